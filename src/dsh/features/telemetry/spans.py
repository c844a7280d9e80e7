"""The fold from one session's events to spans, in the JSON form of OTLP."""

import hashlib

from dsh.core.data import Json
from dsh.core.llm import Usage, text_of
from dsh.core.session import Event, SessionHeader
from dsh.core.session import events as log
from dsh.features.compaction import COMPACTION_END, COMPACTION_START
from dsh.features.usage import USAGE_SPENT

_INTERNAL, _CLIENT = 1, 3
_ERROR = 2
_MAX_CONTENT = 8192

Value = str | int | None


def attributes(values: dict[str, Value]) -> list[Json]:
    return [
        {"key": key, "value": {"stringValue": value} if isinstance(value, str) else {"intValue": str(value)}}
        for key, value in values.items()
        if value is not None
    ]


class Spans:
    """Each turn is a trace. Only the spans that are still open are held."""

    def __init__(self, header: SessionHeader, content: bool) -> None:
        self._header = header
        self._content = content
        self._open: dict[str, Json] = {}

    def apply(self, event: Event) -> Json | None:
        """The span that the event ends, if any."""
        if turn := log.TURN_START.match(event):
            self._open.clear()
            about: dict[str, Value] = {"dsh.turn": turn.turn, "dsh.parent_session": self._header.parent}
            self._begin("turn", event, "turn", "", {"gen_ai.operation.name": "invoke_agent", **about})
        elif step := log.STEP_START.match(event):
            self._begin("step", event, "step", "turn", {"gen_ai.operation.name": "chat", "dsh.step": step.step})
        elif call := log.TOOL_CALL.match(event):
            about = {"gen_ai.tool.name": call.name, "gen_ai.tool.call.id": call.call_id}
            about |= {"gen_ai.operation.name": "execute_tool", "dsh.subject": self._text(call.view.subject)}
            self._begin(f"call {call.call_id}", event, f"execute_tool {call.name}", "step", about)
        elif began := COMPACTION_START.match(event):
            self._begin("compaction", event, "compaction", "turn", {"dsh.trigger": began.trigger})
        elif (said := log.ASSISTANT_MESSAGE.match(event)) and not said.replaces:
            self._note_request("step", said.message.provider, said.message.model, said.usage)
            self._note("step", {"dsh.reply": self._text(text_of(said.message.content))})
        elif spent := USAGE_SPENT.match(event):
            self._note_request("compaction", spent.provider, spent.model, spent.usage)
        else:
            return self._ended_by(event)
        return None

    def _ended_by(self, event: Event) -> Json | None:
        if (answered := log.TOOL_RESULT.match(event)) and not answered.replaces:
            key = f"call {answered.message.call_id}"
            self._note(key, {"gen_ai.tool.call.result": self._text(text_of(answered.message.content))})
            return self._end(key, event, answered.code)
        if compacted := COMPACTION_END.match(event):
            return self._end("compaction", event, "failed" if compacted.error else None)
        if end := log.TURN_END.match(event):
            self._note("turn", {"dsh.end": end.reason.kind, "dsh.cause": end.reason.cause or None})
            return self._end("turn", event, end.reason.cause if end.reason.kind == "error" else None)
        return self._end("step", event, None) if event.type == log.STEP_END.name else None

    def _text(self, text: str) -> str | None:
        return text[:_MAX_CONTENT] if self._content else None

    def _begin(self, key: str, event: Event, name: str, parent_key: str, values: dict[str, Value]) -> None:
        digest = hashlib.sha256(f"{self._header.id} {event.seq}".encode()).hexdigest()
        parent = self._open.get(parent_key)
        self._open[key] = {
            "traceId": parent["traceId"] if parent else digest[:32],
            "spanId": digest[32:48],
            "parentSpanId": parent["spanId"] if parent else "",
            "name": name,
            "kind": _CLIENT if key == "step" else _INTERNAL,
            "startTimeUnixNano": f"{event.time}000000",
            "attributes": {"gen_ai.conversation.id": self._header.id, **values},
        }

    def _note(self, key: str, values: dict[str, Value]) -> None:
        if span := self._open.get(key):
            span["attributes"] |= values

    def _note_request(self, key: str, provider: str, model: str, usage: Usage | None) -> None:
        self._note(key, {"gen_ai.provider.name": provider, "gen_ai.request.model": model})
        if usage:
            counts = {"input": usage.prompt, "output": usage.output, "cache_read.input": usage.cache_read}
            self._note(key, {f"gen_ai.usage.{name}_tokens": count for name, count in counts.items()})

    def _end(self, key: str, event: Event, error: str | None) -> Json | None:
        if not (span := self._open.pop(key, None)):
            return None
        return span | {
            "endTimeUnixNano": f"{event.time}000000",
            "attributes": attributes(span["attributes"] | {"error.type": error}),
            "status": {"code": _ERROR} if error else {},
        }
