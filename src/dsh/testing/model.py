"""A strict, scripted model on loopback. It speaks Anthropic Messages, Chat Completions and OpenAI Responses.

    with ScriptedModel({"fix": [Step(calls=[("read", {"file_path": "a.py"})]), Step(text="Done.")]}) as model:
        ...  # With DEEPSEEK_BASE_URL set to model.url, the prompt "[[fix]]" plays those two steps.

A history that a real provider would refuse gets HTTP 400 here too.
"""

import itertools
import json
import re
import ssl
import threading
from collections import Counter, defaultdict

from dsh.testing.history import refusal
from dsh.testing.script import Exchange, Message, Raw, Step
from dsh.testing.server import Server
from dsh.testing.streams import STREAMS

__all__ = ["Exchange", "Message", "Raw", "ScriptedModel", "Step"]

# Call ids and summaries say how far a script has come, since compaction can hide the prompt that named it.
_MARKER = re.compile(r"\[\[([\w-]+)(?:@(\d+))?\]\]")
_CALL_ID = re.compile(r"call_([\w-]+)_(\d+)_\d+")


class ScriptedModel(Server):
    """A prompt that holds `[[name]]` plays that script, one step for each assistant message after it."""

    def __init__(
        self,
        scripts: dict[str, list[Step]] | None = None,
        port: int = 0,
        *,
        window: int | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        super().__init__(port, tls)
        self.scripts = {} if scripts is None else scripts
        #: Every request, in order of arrival.
        self.exchanges: list[Exchange] = []
        #: The prompt, at four characters a token, and the output limit have to fit in this.
        self.window = window
        #: A request asks for a summary if its last message matches this, or if it has no tools and names no script.
        self.summary_cue = re.compile(r"summar\w+ (?:of )?(?:this|the|our) conversation", re.IGNORECASE)
        #: The replies to the next requests for a summary. When none is left, they get a short text.
        self.summaries: list[Step] = []
        self._attempts: Counter[tuple[str | None, int]] = Counter()
        self._reasoned: defaultdict[str, set[str]] = defaultdict(set)
        self._call_numbers = itertools.count(1)
        self._lock = threading.Lock()

    def played(self, script: str) -> list[Exchange]:
        """The requests that played one script, in order of arrival."""
        return [exchange for exchange in self.exchanges if exchange.script == script]

    def respond(self, exchange: Exchange) -> tuple[Raw, Step]:
        path = exchange.path.partition("?")[0]
        stream = next((stream for ending, stream in STREAMS.items() if path.endswith(ending)), None)
        if stream is None:
            return _error(404, f"no route {path}"), Step()
        tokens = _tokens(exchange)
        with self._lock:
            reasoned = self._reasoned[exchange.body["model"]]
            step = self._step_for(exchange)
            exchange.refusal = refusal(exchange.history, reasoned) or self._overflow(exchange, tokens)
            self.exchanges.append(exchange)
            if exchange.refusal:
                return _error(400, exchange.refusal), Step()
            attempt = self._attempts[exchange.script, exchange.index]
            self._attempts[exchange.script, exchange.index] += 1
            ids = [f"call_{exchange.script}_{exchange.index}_{next(self._call_numbers)}" for _ in step.calls]
            reasoned.update(ids if step.reasoning else ())

        match fault := step.faults[attempt] if attempt < len(step.faults) else step.raw:
            case None | "":
                return Raw(list(stream(step, ids, tokens))), step
            case Raw():
                return fault, step
            case "empty":
                return Raw(list(stream(Step(), [], tokens))), step
            case "overflow":
                return _error(400, "This model's maximum context length is 1048576 tokens."), step
            case "cut" | "stall" | "garbage":
                events = list(stream(step, ids, tokens))
                half = events[: len(events) // 2]
                return Raw([*half, "data: {not json\n\n"]) if fault == "garbage" else Raw(half, then=fault), step
            case _:
                return _error(int(fault), f"scripted error {fault}"), step

    def _step_for(self, exchange: Exchange) -> Step:
        script, index = self._position(exchange.history)
        prompt = exchange.history[-1].text
        cued = self.summary_cue.search(prompt) and not _MARKER.search(prompt)
        if cued or not (script or exchange.body.get("tools")):
            exchange.summary = True
            position = f" [[{script}@{index}]]" if script else ""
            return self.summaries.pop(0) if self.summaries else Step(text=f"A short summary{position}", piece=99)
        if script is None:
            return Step(text="No script was named.")
        exchange.script, exchange.index = script, index
        steps = self.scripts[script]
        return steps[index] if index < len(steps) else Step(text="The script is over.")

    def _position(self, history: list[Message]) -> tuple[str | None, int]:
        replies = 0
        for from_model, messages in itertools.groupby(reversed(history), lambda message: message.role == "assistant"):
            if from_model:
                for message in messages:
                    replies += 1
                    if message.calls and (call := _CALL_ID.fullmatch(message.calls[0])) and call[1] in self.scripts:
                        return call[1], int(call[2]) + replies
                continue
            found = [marker for message in messages for marker in reversed(_MARKER.findall(message.text))]
            if script := next((name for name, _ in found if name in self.scripts), None):
                return script, max(int(index or 0) for name, index in found if name == script) + replies
        return None, 0

    def _overflow(self, exchange: Exchange, tokens: int) -> str | None:
        limits = ("max_tokens", "max_completion_tokens", "max_output_tokens")
        output = sum(exchange.body.get(name, 0) for name in limits)
        if self.window is None or tokens + output <= self.window:
            return None
        return (
            f"This model's maximum context length is {self.window} tokens. However, you requested "
            f"{tokens + output} tokens ({tokens} in the messages, {output} in the completion)."
        )


def _tokens(exchange: Exchange) -> int:
    prompt = [exchange.body.get(key) for key in ("system", "instructions", "tools", "messages", "input")]
    images = [image for message in exchange.history for image in message.images]
    return (len(json.dumps(prompt, ensure_ascii=False)) - sum(map(len, images))) // 4 + 1000 * len(images)


def _error(status: int, message: str) -> Raw:
    kind = "invalid_request_error" if status == 400 else "api_error"
    headers = {"retry-after": "1"} if status == 429 else {}
    return Raw(status=status, headers=headers, body={"type": "error", "error": {"type": kind, "message": message}})
