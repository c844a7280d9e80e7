"""`dsh why`: explains a session from its log."""

import re
from collections.abc import Iterator

from cordis import Context, did_you_mean
from dsh.core.agent.opening import working_folder
from dsh.core.data import encode
from dsh.core.llm import Image, Message, ToolCall, ToolMessage, UserMessage
from dsh.core.session import SESSIONS, Session
from dsh.core.ui import Card, ListCard, TableCard, TextCard
from dsh.core.ui.console import show, show_json
from dsh.features.explain import CallStory, RequestStory, Seen
from dsh.features.explain.calls import explain_calls
from dsh.features.explain.requests import explain_requests, seen_at
from dsh.features.library import LIBRARY
from dsh.launch import APP, HOST, UsageError
from dsh.launch.arguments import Parser
from dsh.world import WORLD
from dsh.world.fs import FS

inject = [HOST, SESSIONS, LIBRARY, FS, WORLD]


def apply(ctx: Context) -> None:
    ctx.provide(APP, lambda: run(ctx))


async def run(ctx: Context) -> int:
    host, sessions = ctx[HOST], ctx[SESSIONS]
    parser = Parser(host, "Say which plugin allowed, refused or changed a call, and why a request missed the cache.")
    parser.add_argument("session", nargs="?", metavar="SESSION", help="an id, or its start; default: the latest here")
    one = parser.add_mutually_exclusive_group()
    one.add_argument("call", nargs="?", metavar="CALL", help="a call's number or id")
    one.add_argument("--step", metavar="TURN.STEP", help="show all that the model saw at a step")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse_args(host.args)
    if options.session:
        session_id: str | None = (await ctx[LIBRARY].find(options.session)).id
    else:
        session_id = sessions.latest(await working_folder(ctx, None))
    if not session_id:
        raise UsageError("there is no session in this folder. Name one from: dsh sessions")
    session = sessions.read(session_id)
    try:
        data, cards = _answer(session, options.call, options.step)
    finally:
        sessions.close(session)
    if options.json:
        show_json(data)
    else:
        show(cards)
    return 0


def _answer(session: Session, call: str | None, step: str | None) -> tuple[object, Iterator[Card]]:
    if step:
        if not (place := re.fullmatch(r"([0-9]{1,9})\.([0-9]{1,9})", step)):
            raise UsageError("--step takes a turn and a step, as in --step 1.2")
        seen = seen_at(session, int(place[1]), int(place[2]))
        return seen, _seen(seen)
    calls = explain_calls(session)
    if not call:
        requests = explain_requests(session)
        return {"calls": calls, "requests": requests}, _overview(session.id, calls, requests)
    known = {str(number): story for number, story in enumerate(calls, 1)} | {story.call_id: story for story in calls}
    if call not in known:
        hint = did_you_mean(call, [story.call_id for story in calls]) or f" See them with: dsh why {session.id}"
        raise UsageError(f"this session has no call '{call}'.{hint}")
    return known[call], _call(known[call])


def _overview(session_id: str, calls: list[CallStory], requests: list[RequestStory]) -> Iterator[Card]:
    rows = [
        [
            str(number),
            f"{story.turn}.{story.step}",
            f"{story.tool} {' '.join(story.subject.split())}"[:50],
            story.outcome,
            ", ".join(f"{act.kind} ({act.by})" if act.by else act.kind for act in story.acts),
        ]
        for number, story in enumerate(calls, 1)
    ]
    yield TableCard(["Call", "Step", "What", "Outcome", "Decisions"], rows) if rows else TextCard("No tool was called.")
    misses = [
        [
            f"{story.turn}.{story.step}",
            f"{story.usage.cache_read:,} of {story.usage.prompt:,}" if story.usage else "unknown",
            " ".join(cause.text for cause in story.causes),
        ]
        for story in requests
        if story.causes
    ]
    if misses:
        yield TableCard(["Step", "Tokens cached", "Why not all"], misses)
    yield TextCard(f"For more: dsh why {session_id} CALL, or dsh why {session_id} --step TURN.STEP")


def _call(story: CallStory) -> Iterator[Card]:
    outcome = f"{story.outcome} ({story.code})" if story.code else story.outcome
    yield TextCard(f"{story.call_id}, step {story.turn}.{story.step}: {outcome}\n{story.tool} {story.arguments}")
    yield ListCard([act.text for act in story.acts] or ["No plugin stopped it, asked about it or changed it."])


def _seen(seen: Seen) -> Iterator[Card]:
    yield TextCard(f"[model] {seen.header.model}\n[tools] {', '.join(tool.name for tool in seen.header.tools)}")
    yield TextCard(f"[system]\n{seen.header.system}")
    yield from (TextCard("\n".join(_message(message))) for message in seen.messages)


def _message(message: Message) -> Iterator[str]:
    if isinstance(message, UserMessage):
        yield f"[user: {f'{message.source.kind} {message.source.name}'.strip()}]"
    else:
        yield f"[result of {message.call_id}]" if isinstance(message, ToolMessage) else "[assistant]"
    for block in message.content:
        if isinstance(block, ToolCall):
            yield f"{block.id}: {block.name} {block.arguments}"
        else:
            yield encode(block).decode() if isinstance(block, Image) else block.text
