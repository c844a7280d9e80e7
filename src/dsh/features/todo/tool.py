"""The `todo_write` tool. If compaction hides the call, the model is shown the list again."""

from typing import Annotated

from msgspec import Meta

from cordis import Context
from dsh.core.agent import Step
from dsh.core.prompt import PROMPT
from dsh.core.tools import TOOLS, Call, Result, tool
from dsh.core.ui import CallView, ListCard
from dsh.features.todo import TODO_WRITE, Todo, TodoList

inject = [TOOLS, PROMPT]


@tool(read_only=True, view=lambda arguments: CallView(f"{len(arguments['todos'])} items", "think"))
async def todo_write(call: Call, todos: Annotated[list[Todo], Meta(max_length=200)]) -> Result:
    """Replace your to-do list, which the user sees. Keep one for work of several steps, and update it as you go."""
    call.agent.session.append(TODO_WRITE, TodoList(todos, call.id))
    done = sum(todo.status == "completed" for todo in todos)
    return Result.of(f"{done} of {len(todos)} done.", ListCard([str(todo) for todo in todos]))


def hidden_list(step: Step) -> str | None:
    session = step.agent.session
    latest = session.last(TODO_WRITE)
    if not latest or latest.call_id in session.surface.call_ids:
        return None
    return "\n".join(map(str, latest.todos))


def apply(ctx: Context) -> None:
    ctx[TOOLS].register(ctx, todo_write)
    ctx[PROMPT].fact(ctx, "todo-list", hidden_list)
