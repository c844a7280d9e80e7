"""The fold from session events to the items that people see. Front ends only draw these."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec

from dsh.core.commands import COMMAND_RAN, Output
from dsh.core.llm import Reasoning, ToolCall, Usage, UserMessage, text_of
from dsh.core.questions import QUESTION_ANSWERED, QUESTION_ASKED, Answered, Asked, Response
from dsh.core.session import Event, EventType
from dsh.core.session import events as log
from dsh.core.session.events import EndReason, Retry, ToolAnswered
from dsh.core.ui.cards import CallView, Card, TerminalCard
from dsh.safety.approval import APPROVAL_ASKED, APPROVAL_DECIDED, Answer, Decided, Question


class Item(msgspec.Struct, eq=False):
    """Changes in place as later events arrive. `seq`, that of its first event, identifies it."""

    seq: int
    time: int


class PromptItem(Item, eq=False):
    message: UserMessage


class ReplyItem(Item, eq=False):
    """While it streams, text only grows, unless a new attempt starts it afresh."""

    text: str = ""
    reasoning: str = ""
    status: Literal["streaming", "complete", "interrupted"] = "streaming"
    attempt: int = 1
    usage: Usage | None = None


class CallItem(Item, eq=False):
    call: ToolCall
    view: CallView
    question: Question | None = None
    answer: Answer | None = None
    result: ToolAnswered | None = None

    @property
    def status(self) -> Literal["running", "waiting", "completed", "error"]:
        if self.result:
            return "error" if self.result.code else "completed"
        return "waiting" if self.question and not self.answer else "running"

    @property
    def card(self) -> Card | None:
        return self.result.card if self.result else None

    @property
    def failed(self) -> bool:
        """As people see it: to the model, a command that exits with 1 is a result like any other."""
        if isinstance(card := self.card, TerminalCard) and not card.interactive and card.exit_code != 0:
            return True
        return self.status == "error"

    @property
    def output(self) -> str:
        return text_of(self.result.message.content) if self.result else ""


class CommandItem(Item, eq=False):
    line: str
    output: Output


class QuestionItem(Item, eq=False):
    asked: Asked
    open: bool = True
    response: Response | None = None


class RetryItem(Item, eq=False):
    retry: Retry


class NoticeItem(Item, eq=False):
    notice: log.Notice


class EndItem(Item, eq=False):
    turn: int
    reason: EndReason


class Transcript:
    """Holds only what is still open, so its cost does not grow with the session. Start it at a turn or a step."""

    def __init__(self) -> None:
        self._reply: ReplyItem | None = None
        self._requested: dict[str, ToolCall] = {}
        self._calls: dict[str, CallItem] = {}
        self._asking: dict[str, CallItem] = {}
        self._questions: dict[str, QuestionItem] = {}

    def apply(self, event: Event) -> Item | None:
        """The item that the event adds or changes, if any."""
        if event.type not in FOLDS:
            return None
        kind, fold = FOLDS[event.type]
        return fold(self, event, kind.read(event))

    def _prompt(self, event: Event, prompt: log.UserSaid) -> PromptItem | None:
        return None if prompt.replaces else PromptItem(event.seq, event.time, prompt.message)

    def _stream(self, event: Event, chunk: log.Chunk) -> ReplyItem:
        reply = self._reply = self._reply or ReplyItem(event.seq, event.time)
        if chunk.attempt != reply.attempt:
            reply.text, reply.reasoning, reply.attempt = "", "", chunk.attempt
        if chunk.kind == "text":
            reply.text += chunk.text
        else:
            reply.reasoning += chunk.text
        return reply

    def _complete(self, event: Event, said: log.AssistantSaid) -> ReplyItem | None:
        if said.replaces:
            return None
        reply, self._reply = self._reply or ReplyItem(event.seq, event.time), None
        content = said.message.content
        reply.text = text_of(content)
        reply.reasoning = "\n".join(block.text for block in content if isinstance(block, Reasoning))
        reply.status = "interrupted" if said.interrupted else "complete"
        reply.usage = said.usage
        self._requested = {call.id: call for call in said.message.calls}
        return reply

    def _begin_call(self, event: Event, began: log.CallBegan) -> CallItem:
        item = self._calls[began.call_id] = self._open(event, began.call_id, began.view)
        return item

    def _rewrite_call(self, event: Event, rewritten: log.CallRewritten) -> CallItem | None:
        if item := self._calls.get(rewritten.call_id):
            item.view = rewritten.view
        return item

    def _ask_approval(self, event: Event, question: Question) -> CallItem | None:
        if item := self._calls.get(question.call_id):
            item.question, item.answer = question, None
            self._asking[question.id] = item
        return item

    def _decide(self, event: Event, decided: Decided) -> CallItem | None:
        if item := self._asking.pop(decided.id, None):
            item.answer = decided.answer
        return item

    def _end_call(self, event: Event, answered: ToolAnswered) -> CallItem | None:
        if answered.replaces:
            return None
        call_id = answered.message.call_id
        item = self._calls.pop(call_id, None) or self._open(event, call_id, CallView(""))
        item.result = answered
        return item

    def _ask(self, event: Event, asked: Asked) -> QuestionItem:
        return self._questions.setdefault(asked.id, QuestionItem(event.seq, event.time, asked))

    def _answer(self, event: Event, answered: Answered) -> QuestionItem | None:
        if item := self._questions.pop(answered.id, None):
            item.open, item.response = False, answered.response
        return item

    def _end_turn(self, event: Event, end: log.TurnEnd) -> EndItem:
        self._reply = None
        return EndItem(event.seq, event.time, end.turn, end.reason)

    def _open(self, event: Event, call_id: str, view: CallView) -> CallItem:
        return CallItem(event.seq, event.time, self._requested.pop(call_id, ToolCall(call_id, "?", "")), view)


_Fold = tuple[EventType[Any], Callable[[Transcript, Event, Any], Item | None]]
_EVERY_FOLD: list[_Fold] = [
    (log.USER_MESSAGE, Transcript._prompt),
    (log.ASSISTANT_CHUNK, Transcript._stream),
    (log.ASSISTANT_MESSAGE, Transcript._complete),
    (log.TOOL_CALL, Transcript._begin_call),
    (log.TOOL_REWRITE, Transcript._rewrite_call),
    (APPROVAL_ASKED, Transcript._ask_approval),
    (APPROVAL_DECIDED, Transcript._decide),
    (log.TOOL_RESULT, Transcript._end_call),
    (QUESTION_ASKED, Transcript._ask),
    (QUESTION_ANSWERED, Transcript._answer),
    (log.TURN_END, Transcript._end_turn),
    (log.LLM_RETRY, lambda _, event, retry: RetryItem(event.seq, event.time, retry)),
    (log.NOTICE, lambda _, event, notice: NoticeItem(event.seq, event.time, notice)),
    (COMMAND_RAN, lambda _, event, ran: CommandItem(event.seq, event.time, ran.line, ran.output)),
]
#: By the name of each event that a transcript takes in.
FOLDS = {kind.name: (kind, fold) for kind, fold in _EVERY_FOLD}
