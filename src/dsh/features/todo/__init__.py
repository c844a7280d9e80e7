"""The to-do list: the model's plan for the work at hand. `session.last(TODO_WRITE)` is the current one."""

from typing import Literal

from dsh.core.data import Data
from dsh.core.session import EventType


class Todo(Data):
    content: str
    status: Literal["pending", "in_progress", "completed"]

    def __str__(self) -> str:
        mark = {"pending": " ", "in_progress": ">", "completed": "x"}[self.status]
        return f"[{mark}] {self.content}"


class TodoList(Data):
    todos: list[Todo]
    call_id: str


TODO_WRITE = EventType("todo/write", TodoList)
