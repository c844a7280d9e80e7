"""The model's to-do list, while any of it is still to be done."""

from cordis import Context
from dsh.core.ui.slots import SLOTS, Panel, Tab
from dsh.features.todo import TODO_WRITE

inject = [SLOTS]


def draw(tab: Tab) -> str:
    latest = tab.session.last(TODO_WRITE) if tab.session else None
    left = [todo for todo in latest.todos if todo.status != "completed"] if latest else []
    if not latest or not left:
        return ""
    current = next((todo for todo in left if todo.status == "in_progress"), left[0])
    return tab.render("todos.html", todos=latest.todos, done=len(latest.todos) - len(left), current=current)


def apply(ctx: Context) -> None:
    ctx[SLOTS].add(ctx, Panel("dock", "todos", draw, order=10, follows=[TODO_WRITE]))
