"""`dsh demo --web`: the same project in the app, with a script that shows reasoning, to-dos and decisions too."""

import asyncio
import re
from functools import partial
from itertools import takewhile

from cordis import Context
from dsh.apps.demo.play import FIX, NOT_FIXED, TASK, TEST
from dsh.core.agent.opening import Opening
from dsh.core.data import Json, encode, new_id
from dsh.core.llm import (
    LLM,
    AssistantMessage,
    DeltaKind,
    ModelInfo,
    Prices,
    Reasoning,
    Reply,
    Request,
    Text,
    ToolCall,
    ToolMessage,
    Usage,
    UserMessage,
    text_of,
)
from dsh.core.session.events import USER_MESSAGE
from dsh.core.ui.slots import SITE, SLOTS, Panel, Tab
from dsh.launch import UsageError

_PROVIDER = "demo"
_SECONDS_A_WORD = 0.025


def _todos(done: int) -> tuple[str, Json]:
    steps = ["Reproduce the failure", "Find the cause and fix it", "Run the tests again"]
    states = [*["completed"] * done, "in_progress", "pending", "pending"]
    return "todo_write", {"todos": [{"content": step, "status": states[n]} for n, step in enumerate(steps)]}


_QUESTION: Json = {
    "question": "What should the median of an even number of values be?",
    "options": [
        {"label": "The mean of the middle two", "description": "As the docstring and the test say."},
        {"label": "You decide", "description": "Go by the test."},
    ],
}
_PLAN = """\
`median` takes the upper middle value of an even-sized list.

1. In `stats.py`, average the two middle values.
2. Remove `notes/`, which is stale.
3. Run the tests again.
"""
_REPORT = """\
Fixed. `median` took the upper middle value of an even-sized list; it now averages the two.

```python
if len(ordered) % 2:
    return ordered[middle]
return (ordered[middle - 1] + ordered[middle]) / 2
```

| Test | Before | After |
|---|---|---|
| `test_odd` | passed | passed |
| `test_even` | **failed**: 3, not 2.5 | passed |
"""
_BEFORE = "I am only a script, and know one task. In the demo's folder, press **Fix the failing tests**."
_ERRAND = {"description": "Find the callers of median", "prompt": "Which files call median?"}
_AFTERWARDS = (
    "I am only a script, and my part is over. The rest is real: try **Changes** and **Terminal** in the side panel, "
    "the **Trajectory**, or `/` for commands. For a real model, run `dsh web` in your own project."
)

#: Reasoning, text and calls.
_STEPS: list[tuple[str, str, list[tuple[str, Json]]]] = [
    ("The failure itself will say most.", "I'll run the tests first, to see the failure.", [_todos(0), ("bash", TEST)]),
    ("", "", [("grep", {"pattern": "def median"}), ("read", {"file_path": "stats.py"})]),
    ("", "", [("subagent", _ERRAND)]),
    ("With four values, index 2 is the upper middle one.", "", [("ask_user_question", {"questions": [_QUESTION]})]),
    ("", "", [("exit_plan_mode", {"plan": _PLAN})]),
    ("", "First the fix.", [("edit", FIX), _todos(2)]),
    ("", "Removing your notes needs your approval.", [("bash", {"command": "rm -rf notes"})]),
    ("", "Now the tests, as a background job.", [("bash", TEST | {"run_in_background": True})]),
    ("", "", [("job_output", {"job_id": "job-1", "wait": True}), _todos(3)]),
]


class TourRoute:
    """Plays the steps after the task. Its token counts are estimates, and it costs nothing."""

    def describe(self, model: str) -> ModelInfo:
        return ModelInfo(context_window=128_000, max_output=8_000, images=True, prices=Prices(0, 0))

    async def stream(self, request: Request) -> Reply:
        reasoning, text, calls = _next_step(request)
        await _say(request, "reasoning", reasoning)
        await _say(request, "text", text)
        said: list[Text | Reasoning | ToolCall] = [block for block in (Reasoning(reasoning), Text(text)) if block.text]
        said += [ToolCall(new_id(), tool, encode(arguments).decode()) for tool, arguments in calls]
        sent, earlier = len(encode([request.header, request.messages])) // 4, request.cache.get("demo/sent", 0)
        request.cache["demo/sent"] = sent
        usage = Usage(input=max(sent - earlier, 0), cache_read=min(earlier, sent), output=len(encode(said)) // 4)
        return Reply(AssistantMessage(said, _PROVIDER, request.header.model.model), usage)


def _next_step(request: Request) -> tuple[str, str, list[tuple[str, Json]]]:
    if any(_says(message, _ERRAND["prompt"]) for message in request.messages):
        return "", "Only the tests call `median`, so its result can change.", []
    since = list(takewhile(lambda message: not _says(message, TASK), reversed(request.messages)))
    results = [text_of(message.content) for message in since if isinstance(message, ToolMessage)]
    plans_sent_back = sum("did not approve" in result for result in results)
    played = sum(isinstance(message, AssistantMessage) for message in since) - plans_sent_back
    if len(since) == len(request.messages):
        return "", _BEFORE, []
    if played > len(_STEPS):
        return "", _AFTERWARDS, []
    if played < len(_STEPS):
        return _STEPS[played]
    return "", _REPORT if any("\nOK" in result for result in results) else NOT_FIXED, []


def _says(message: object, text: str) -> bool:
    return isinstance(message, UserMessage) and text_of(message.content).startswith(text)


async def _say(request: Request, kind: DeltaKind, text: str) -> None:
    for word in re.findall(r"\S+\s*", text):
        request.on_delta(kind, word)
        await asyncio.sleep(_SECONDS_A_WORD)


def _invitation(folder: str, tab: Tab) -> str:
    """Only in the demo's own folder, as the script edits and deletes."""
    said = tab.session.all(USER_MESSAGE) if tab.session else ()
    is_subagent = tab.session and tab.session.header.parent
    if tab.workspace != folder or is_subagent or any(_says(each.message, TASK) for each in said):
        return ""
    template = """<div class="read-only">{{ icon("info") }}
        <span>{{ _("The model in this demo is a script, not an AI. The tools are real.") }}</span>
        <button class="primary" data-do="begin">{{ _("Fix the failing tests") }}</button></div>"""
    return tab.html(template)


async def begin(tab: Tab) -> None:
    await tab.act("composer.send", {"key": new_id(), "text": f"/plan {TASK}"})


async def serve(ctx: Context, folder: str, args: list[str]) -> int:
    if not (site := ctx.get(SITE)) or not (slots := ctx.get(SLOTS)):
        raise UsageError("--web needs the row `web-site`, which is not running.")
    ctx[LLM].register(ctx, _PROVIDER, TourRoute())
    slots.add(ctx, Panel("dock", "demo", partial(_invitation, folder), follows=[USER_MESSAGE], actions=[begin]))
    return await site.run(args, Opening(cwd=folder, model=f"{_PROVIDER}/scripted"))
