"""`--json`: the session as one JSON object a line."""

import sys

import msgspec

from cordis.timers import throttle
from dsh.core.agent import Agent
from dsh.core.data import encode
from dsh.core.session import SESSION_EVENT, Event, Logged
from dsh.core.session.events import STEP_END, STEP_START, TURN_START
from dsh.core.ui.transcript import CallItem, EndItem, NoticeItem, ReplyItem, RetryItem, Transcript

_PHASES = {TURN_START.name: "turn_start", STEP_START.name: "step_start", STEP_END.name: "step_end"}


class JsonLines:
    """Text is printed whole, once its reply is complete, so that a retry never prints any twice."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._transcript = Transcript()
        self._usage: dict[str, object] = {}
        self._events: list[Event] = []
        # Events are printed a few at a time, which keeps the work, and waking the reader, out of a step's way.
        self._flush_soon = throttle(agent.ctx, 0.02, self._flush_or_stop)
        self.write("session", sessionId=agent.id, cwd=agent.session.cwd)
        self._flush_soon()
        agent.ctx.on(SESSION_EVENT, self._on_event)

    def write(self, type: str, **fields: object) -> None:
        sys.stdout.buffer.write(encode({"type": type, **fields}) + b"\n")

    def flush(self) -> None:
        events, self._events = self._events, []
        for event in events:
            self._describe(event)
        sys.stdout.buffer.flush()

    def _flush_or_stop(self) -> None:
        try:
            self.flush()
        except BrokenPipeError:
            self._agent.cancel("reader-gone", keep_inbox=True)

    def _on_event(self, logged: Logged) -> None:
        self._events.append(logged.event)
        self._flush_soon()

    def _describe(self, event: Event) -> None:
        if phase := _PHASES.get(event.type):
            self.write("status", phase=phase, **msgspec.json.decode(event.data), **self._usage)
            self._usage = {}
        match item := self._transcript.apply(event):
            case ReplyItem(status="complete" | "interrupted"):
                self._describe_reply(item)
            case CallItem():
                self._describe_call(item, is_new=item.seq == event.seq)
            case RetryItem(retry=retry):
                self.write("status", phase="retry", **msgspec.to_builtins(retry))
            case NoticeItem(notice=notice):
                self.write("status", phase="notice", text=notice.text)
            case EndItem():
                self.write("status", phase="turn_end", turn=item.turn, reason=item.reason)

    def _describe_reply(self, reply: ReplyItem) -> None:
        interrupted = {"interrupted": True} if reply.status == "interrupted" else {}
        for kind, text in (("thinking", reply.reasoning), ("text", reply.text)):
            if text:
                self.write(kind, text=text, **interrupted)
        if usage := reply.usage:
            counts = {"inputTokens": usage.input + usage.cache_write, "outputTokens": usage.output}
            totals = {"cacheReadTokens": usage.cache_read, "totalTokens": usage.prompt + usage.output}
            self._usage = {"usage": counts | totals}

    def _describe_call(self, item: CallItem, *, is_new: bool) -> None:
        call = item.call
        if is_new:
            try:
                arguments = msgspec.json.decode(call.arguments)
            except (msgspec.DecodeError, RecursionError):
                arguments = call.arguments
            self.write("tool_call", callId=call.id, tool=call.name, input=arguments)
        if item.result:
            code = {"code": item.result.code} if item.result.code else {}
            self.write("tool_result", callId=call.id, status=item.status, result=item.output, **code)
