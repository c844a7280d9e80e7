from dsh.apps.web.drawing import fill, from_source
from dsh.core.ui import ListCard


def test_a_list_that_is_to_be_decided_on_is_shown_whole():
    names = [*(f"FIRST_{n}" for n in range(1000)), "LD_PRELOAD\u202e", *(f"LAST_{n}" for n in range(1000))]
    html = fill(None, from_source("{{ ui.card(card, whole=True) }}"), {"card": ListCard(names)})
    assert "LD_PRELOAD\\u202e" in html
