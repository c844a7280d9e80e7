"""How each finished item of a transcript looks."""

from rich.console import Group, RenderableType

from dsh.apps.chat.ink import card, indented, marked, one_line, words
from dsh.core.commands import Output
from dsh.core.llm import HUMAN, text_of
from dsh.core.ui import TerminalCard, printable
from dsh.core.ui.transcript import CallItem, CommandItem, EndItem, Item, NoticeItem, PromptItem, QuestionItem, RetryItem

_MAX_CARD_LINES = 40
_MAX_OUTPUT_LINES = 6
_MAX_PROMPT_LINES = 20
#: What else can set the agent to work, by the kind of its source.
_WAKERS = {
    "job": "A job has ended",
    "subagent": "A subagent has reported",
    "goal": "On with the goal",
    "schedule": "A schedule is due",
}


def finished(item: Item) -> RenderableType | None:
    match item:
        case PromptItem(message=message) if message.source == HUMAN:
            return prompt(text_of(message.content))
        case PromptItem(message=message) if message.source.kind in _WAKERS:
            return words(f"· {_WAKERS[message.source.kind]}", "dim")
        case CallItem() if item.result:
            return _call(item)
        case CommandItem():
            return Group(prompt(item.line), indented(_output(item.output)))
        case QuestionItem(open=False, response=response):
            answer = str(response) if response else "dismissed"
            return marked("?", "cyan", words(f"{item.asked.inquiry.text} ") + words(answer, "bold"))
        case RetryItem():
            return warning(f"{item.retry.message} Trying again.")
        case NoticeItem(notice=notice):
            return warning(notice.text) if notice.level == "warning" else words(f"· {notice.text}", "dim")
        case EndItem(reason=reason) if reason.kind == "error":
            return failure(reason.message)
        case EndItem(reason=reason) if reason.kind != "completed":
            return words(f"■ {reason.message or 'Stopped.'}", "yellow")
    return None


def prompt(text: str) -> RenderableType:
    lines = text.split("\n")
    rest = [words(f"… {len(lines) - _MAX_PROMPT_LINES} more lines", "dim")] if len(lines) > _MAX_PROMPT_LINES else []
    return marked("›", "bold cyan", Group(words("\n".join(lines[:_MAX_PROMPT_LINES])[:5000], "bold"), *rest))


def warning(text: str) -> RenderableType:
    return marked("!", "yellow", words(text, "yellow"))


def failure(text: str) -> RenderableType:
    return marked("✗", "red", words(text, "red"))


def last_lines(output: str, count: int) -> list[RenderableType]:
    """As a terminal would have left them, after progress bars have drawn over themselves."""
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in output[-4000:].rstrip().split("\n")[-count:])
    return [one_line((f"  {printable(line)}", "dim")) for line in lines if line.strip()]


def _output(output: Output) -> RenderableType:
    return Group(
        *([words(output.text, "red" if output.failed else "")] if output.text else []), *map(card, output.cards)
    )


def _call(item: CallItem) -> RenderableType | None:
    shown, failed = item.card, item.failed
    if item.view.kind == "think" and item.call.name in ("ask_user_question", "exit_plan_mode") and not failed:
        return None  # The question and its answer have been shown.
    mark = ("✗ ", "red") if failed else ("✓ ", "green")
    parts: list[RenderableType] = [one_line(mark, (item.call.name, "bold"), (f" {item.view.subject}", ""))]
    if item.status == "error":
        parts.append(indented(words(item.output.strip()[:600], "dim")))
    elif isinstance(shown, TerminalCard):
        if (hidden := item.output.rstrip().count("\n") + 1 - _MAX_OUTPUT_LINES) > 0:
            parts.append(words(f"  … {hidden} earlier lines", "dim"))
        parts += last_lines(item.output, _MAX_OUTPUT_LINES)
    elif shown and item.view.kind not in ("read", "search", "fetch"):
        parts.append(indented(card(shown, _MAX_CARD_LINES)))
    return Group(*parts)
