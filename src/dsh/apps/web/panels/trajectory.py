"""The session as the log has it: a timeline over a table of events; what the model saw, and who decided."""

from bisect import bisect_right

import msgspec

from cordis import Context, CordisError
from dsh.core.session import Event, Session
from dsh.core.session.events import ASSISTANT_MESSAGE, STEP_END, STEP_START, TOOL_CALL, TOOL_RESULT, TURN_END
from dsh.core.ui.slots import SLOTS, Panel, Tab

inject = [SLOTS]

_BARS, _ROWS, _MESSAGES = 80, 60, 40


async def draw(tab: Tab) -> str:
    from dsh.apps.web.panels.timeline import Timeline, matching

    if not (session := tab.session) or not (steps := session.view(Timeline).steps):
        return tab.render("trajectory.html", steps=[])
    chosen = tab.query.get("event", "")
    event = next(session.events(int(chosen)), None) if chosen.isdecimal() else None
    before = tab.state.get("trajectory/before") or session.next_seq
    place = bisect_right(steps, event.seq if event else before, key=lambda step: step.seq)
    end = len(steps) if place > len(steps) - _BARS else place + _BARS // 2
    current = steps[place - 1] if event and place else None
    detail = _detail(tab, session, event, (current.turn, current.step) if current else None) if event else ""
    rows = [] if event else await matching(session, tab.state.get("trajectory/text", ""), before, _ROWS + 1)
    return tab.render(
        "trajectory.html",
        steps=steps,
        bars=steps[max(end - _BARS, 0) : end],
        current=current,
        detail=detail,
        rows=[(row, bytes(row.data)[:240].decode(errors="ignore")) for row in rows[:_ROWS]],
        older=rows[_ROWS - 1].seq if len(rows) > _ROWS else 0,
    )


def search(tab: Tab, text: str = "") -> None:
    tab.state |= {"trajectory/text": text, "trajectory/before": 0}


def page(tab: Tab, before: int) -> None:
    tab.state["trajectory/before"] = before


def more(tab: Tab) -> None:
    tab.state["trajectory/messages"] = tab.state.get("trajectory/messages", _MESSAGES) * 3


def _detail(tab: Tab, session: Session, event: Event, step: tuple[int, int] | None) -> str:
    from dsh.features.explain.calls import explain_calls
    from dsh.features.explain.requests import explain_requests, seen_at

    seen = request = story = result = None
    if step and event.type in (STEP_START.name, ASSISTANT_MESSAGE.name):
        request = next((each for each in explain_requests(session) if (each.turn, each.step) == step), None)
        try:
            seen = seen_at(session, *step)
        except CordisError:
            seen = None  # It failed, or was stopped, before its request.
    elif call_id := _call_of(event):
        story = next((each for each in explain_calls(session) if each.call_id == call_id), None)
        result = next((each for each in session.all(TOOL_RESULT, event.seq) if each.message.call_id == call_id), None)
    return tab.render(
        "event.html",
        event=event,
        data=msgspec.json.format(bytes(event.data)).decode(),
        step=step,
        seen=seen,
        request=request,
        story=story,
        result=result,
        limit=tab.state.get("trajectory/messages", _MESSAGES),
        pretty=lambda value: msgspec.json.format(msgspec.json.encode(value)).decode(),
    )


def _call_of(event: Event) -> str | None:
    if answered := TOOL_RESULT.match(event):
        return answered.message.call_id
    data = msgspec.json.decode(event.data)
    return data.get("callId") if isinstance(data, dict) else None


def apply(ctx: Context) -> None:
    follows = (STEP_START, TOOL_CALL, STEP_END, TURN_END)
    ctx[SLOTS].add(ctx, Panel("main", "trajectory", draw, "Trajectory", 20, follows, actions=[search, page, more]))
