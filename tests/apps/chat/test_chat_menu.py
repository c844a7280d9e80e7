from dsh.apps.chat.menu import Menu
from dsh.apps.chat.terminal import Dialog
from dsh.core.questions import Choice


async def test_words_where_only_a_choice_will_do_get_a_hint():
    menu = Menu(Dialog("Run it?", [Choice("Go ahead"), Choice("Leave it")], expected=True), preselect=True)
    assert menu.hint("yes").startswith("Type a number from 1 to 2")
    assert "Enter confirms" in menu.hint("2")
