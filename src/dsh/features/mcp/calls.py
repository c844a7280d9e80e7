"""Calling a server's tool or reading its resources, and what the model gets of that."""

import asyncio
import base64
from collections.abc import Mapping, Sequence
from contextlib import suppress

from mcp import Client, types
from mcp.shared.exceptions import MCPError

from dsh.core import images
from dsh.core.data import encode
from dsh.core.llm import Content, Image, Text
from dsh.core.tools import Call, Result
from dsh.features.mcp.link import pages
from dsh.features.mcp.server import Server

Block = types.ContentBlock | types.TextResourceContents | types.BlobResourceContents
_MAX_IMAGES = 10
#: Only a result of text alone is moved to a file when it is large.
_MAX_TEXT_BESIDE_IMAGES = 40_000


async def call_tool(server: Server, name: str, renamed: Mapping[str, str], call: Call) -> Result:
    async def progress(progress: float, total: float | None, message: str | None) -> None:
        call.report(f"{message or f'{progress:g}' + (f' of {total:g}' if total else '')}\n")

    arguments = {renamed.get(key, key): value for key, value in call.arguments.items()}
    result = await server.request(lambda client: client.call_tool(name, arguments, None, progress))
    blocks: list[Block] = list(result.content)
    if result.structured_content is not None and not any(isinstance(block, types.TextContent) for block in blocks):
        blocks.append(types.TextContent(text=encode(result.structured_content).decode()))
    return await _result(call, blocks, failed=result.is_error)


async def resources(server: Server, call: Call) -> Result:
    if uri := call.arguments.get("uri"):
        return await _result(call, (await server.request(lambda client: client.read_resource(str(uri)))).contents)
    return Result.of("\n".join(await server.request(_catalogue)) or "It has no resources.")


async def _catalogue(client: Client) -> list[str]:
    lines = [_line(each.uri, each) for page in await pages(client.list_resources) for each in page.resources]
    with suppress(MCPError):  # Not every server has templates.
        for page in await pages(client.list_resource_templates):
            lines += [_line(each.uri_template, each) for each in page.resource_templates]
    return lines


def _line(uri: str, about: types.Resource | types.ResourceTemplate) -> str:
    return f"{uri}: {about.description or about.name}"


async def _result(call: Call, blocks: Sequence[Block], *, failed: bool = False) -> Result:
    texts: list[str] = []
    pictures: list[Image] = []
    for block in (each.resource if isinstance(each, types.EmbeddedResource) else each for each in blocks):
        if isinstance(block, types.TextContent | types.TextResourceContents):
            texts.append(block.text)
        elif isinstance(block, types.ResourceLink):
            texts.append(f"Resource {_line(block.uri, block)}")
        else:
            encoded = block.blob if isinstance(block, types.BlobResourceContents) else block.data
            text, picture = await asyncio.to_thread(_decoded, encoded, block.mime_type or "", len(pictures))
            texts.append(text)
            pictures += [picture.attach(call.agent.session)] if picture else []
    text = "Error: " * failed + ("\n".join(texts) or "(no output)")
    if pictures and len(text) > _MAX_TEXT_BESIDE_IMAGES:
        text = f"{text[:_MAX_TEXT_BESIDE_IMAGES]}\n[{len(text) - _MAX_TEXT_BESIDE_IMAGES} more characters omitted.]"
    content: list[Content] = [Text(text), *pictures]
    return Result(content, code="FAILED" if failed else None)


def _decoded(encoded: str, media_type: str, images_so_far: int) -> tuple[str, images.Picture | None]:
    try:
        data = base64.b64decode(encoded)
        if media_type.startswith("text/"):
            return data.decode(errors="replace"), None
        if images.is_image(data[:16]) and images_so_far < _MAX_IMAGES:
            picture = images.prepare(data)
            return f"Attached: {picture.caption}", picture
    except (ValueError, images.ImageError) as error:
        return f"[{media_type} is left out: {error}]", None
    return f"[{len(data):,} bytes of {media_type or 'binary data'} are left out.]", None
