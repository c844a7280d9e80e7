"""Smaller stand-ins for single messages."""

from msgspec.structs import replace

from dsh.core.llm import AssistantMessage, Content, Image, Message, Text, ToolMessage, UserMessage, text_of
from dsh.core.llm.requests import BYTES_PER_TOKEN
from dsh.core.session import Session
from dsh.core.session.events import TOOL_RESULT, USER_MESSAGE, Span, ToolAnswered, UserSaid
from dsh.features.compaction.meter import estimate


def substitute(session: Session, seq: int, message: UserMessage | ToolMessage, content: list[Content]) -> None:
    """From now on the model sees `content` in the message that was logged at `seq`."""
    if isinstance(message, ToolMessage):
        session.append(TOOL_RESULT, ToolAnswered(replace(message, content=content), replaces=Span(seq, seq)))
    else:
        session.append(USER_MESSAGE, UserSaid(replace(message, content=content), Span(seq, seq)))


def clipped(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    head, tail = text[: limit // 2], text[-(limit // 8) :]
    return f"{head}\n[{len(text) - len(head) - len(tail)} characters were removed here to save room.]\n{tail}"


def prune(session: Session, stop: int, limit: int) -> int:
    """Shorten the long tool results among the first `stop` messages, and say how many there were."""
    surface, count = session.surface, 0
    for seq, message in zip(surface.seqs[:stop], surface.messages[:stop], strict=True):
        if isinstance(message, ToolMessage) and len(text := text_of(message.content)) > limit:
            images = [block for block in message.content if isinstance(block, Image)]
            substitute(session, seq, message, [Text(clipped(text, limit)), *images])
            count += 1
    return count


def abridged(message: Message, limit: int) -> Message:
    """For a summary request that was refused: no image, and no text or arguments longer than `limit`."""
    if not isinstance(message, AssistantMessage):
        return replace(message, content=[Text(clipped(text_of(message.content), limit) or "[An image.]")])
    if estimate([message]) * BYTES_PER_TOKEN <= limit:
        return message
    calls = [replace(call, arguments="{}") if len(call.arguments) > limit else call for call in message.calls]
    return replace(message, content=[Text(clipped(text_of(message.content), limit)), *calls])
