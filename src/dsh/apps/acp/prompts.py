"""A client's content blocks as a message's."""

import asyncio
from urllib.parse import unquote, urlsplit

from dsh.apps.acp.params import Block, Contents, Embedded, ImageBlock, Link, TextBlock
from dsh.core import images
from dsh.core.llm import Content, Text
from dsh.core.session import Session


async def content_of(block: Block, session: Session) -> Content:
    """Raises `ImageError`."""
    match block:
        case TextBlock(text):
            return Text(text)
        case Link(uri, name):
            return Text(f"[{name}]({_place(uri)})")
        case Embedded(Contents(uri, str(text))):
            return Text(f"<context from={_place(uri)!r}>\n{text}\n</context>")
        case Embedded(Contents(uri, _, blob)) if not images.is_image(blob):
            return Text(f"[{_place(uri)} was attached, but is neither text nor an image.]")
    data = block.data if isinstance(block, ImageBlock) else block.resource.blob
    return (await asyncio.to_thread(images.prepare, data)).attach(session)


def _place(uri: str) -> str:
    """A file as a path, which tools take. A fragment, such as the lines that are selected, stays."""
    if not uri.startswith("file://"):
        return uri
    parts = urlsplit(uri)
    return unquote(parts.path) + f"#{parts.fragment}" * bool(parts.fragment)
