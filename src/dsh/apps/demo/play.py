"""The demo's project, and the stand-in for a model that fixes it."""

import asyncio
import os
import shlex
import sys

from dsh.core.data import Json, encode, new_id
from dsh.core.llm import AssistantMessage, ModelInfo, Reply, Request, Text, ToolCall, ToolMessage, text_of

TASK = "The tests fail. Find out why, and fix it."

PROJECT = {
    "notes/old.txt": "Try sorting first?\n",
    "stats.py": '''\
def median(values):
    """The middle value; of an even number, the mean of the middle two."""
    ordered = sorted(values)
    middle = len(ordered) // 2
    return ordered[middle]
''',
    "test_stats.py": """\
import unittest

from stats import median


class MedianTest(unittest.TestCase):
    def test_odd(self):
        self.assertEqual(median([9, 1, 5]), 5)

    def test_even(self):
        self.assertEqual(median([4, 1, 3, 2]), 2.5)
""",
}

# Without a system one, the interpreter itself rather than its environment's link to it, which the sandbox may hide.
_HAS_SYSTEM_PYTHON = sys.platform == "linux" and os.path.exists("/usr/bin/python3")
_PYTHON = "/usr/bin/python3" if _HAS_SYSTEM_PYTHON else shlex.quote(os.path.realpath(sys.executable))
TEST: Json = {"command": f"{_PYTHON} -B -m unittest"}
FIX: Json = {
    "file_path": "stats.py",
    "old_string": "    return ordered[middle]\n",
    "new_string": (
        "    if len(ordered) % 2:\n        return ordered[middle]\n"
        "    return (ordered[middle - 1] + ordered[middle]) / 2\n"
    ),
}
_STEPS: list[tuple[str, str, Json]] = [
    ("I'll run the tests first, to see the failure.", "bash", TEST),
    ("The median of an even number of values is wrong. Where is it worked out?", "grep", {"pattern": "def median"}),
    ("", "read", {"file_path": "stats.py"}),
    ("It returns the upper middle value, where it should average the two.", "edit", FIX),
    ("Now the tests again.", "bash", TEST),
]
FIXED = "Fixed: `median` now averages the two middle values of an even-sized list. Both tests pass."
NOT_FIXED = "The tests still do not pass; the output above says why."


class ScriptedRoute:
    """Plays the steps in order. Only its last words depend on what the tools gave."""

    def __init__(self, seconds_a_word: float) -> None:
        self._pace = seconds_a_word

    def describe(self, model: str) -> ModelInfo:
        return ModelInfo(context_window=128_000, max_output=8_000, images=False)

    async def stream(self, request: Request) -> Reply:
        results = [message for message in request.messages if isinstance(message, ToolMessage)]
        if len(results) < len(_STEPS):
            text, tool, arguments = _STEPS[len(results)]
            calls = [ToolCall(new_id(), tool, encode(arguments).decode())]
        else:
            text, calls = FIXED if "\nOK" in text_of(results[-1].content) else NOT_FIXED, []
        for word in text.split():
            request.on_delta("text", f"{word} ")
            await asyncio.sleep(self._pace)
        model = request.header.model
        return Reply(AssistantMessage([Text(text), *calls] if text else [*calls], model.provider, model.model))
