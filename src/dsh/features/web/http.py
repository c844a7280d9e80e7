"""One HTTP request, by the environment's proxy and authorities, within limits of size and time."""

import asyncio
from collections.abc import Mapping
from typing import Any

import aiohttp
import msgspec

from dsh.core.network import NetworkError, network_failure, place, way_to
from dsh.core.tools import ToolError


class Response(msgspec.Struct, frozen=True):
    status: int
    media_type: str
    charset: str | None
    #: Where it redirects to, if it does.
    location: str | None
    body: bytes


async def request(
    method: str,
    url: str,
    env: Mapping[str, str],
    *,
    seconds: float,
    max_bytes: int,
    sockets: aiohttp.SocketFactoryType | None = None,
    **options: Any,
) -> Response:
    """It follows no redirect and keeps no cookie. `options` are aiohttp's. Raises `ToolError` or `NetworkError`."""
    way = await way_to(url, env)
    connector = aiohttp.TCPConnector(socket_factory=sockets)
    try:
        async with (
            aiohttp.ClientSession(connector=connector, headers={"user-agent": "dsh-py"}) as client,
            asyncio.timeout(seconds),
            client.request(method, url, allow_redirects=False, **way, **options) as response,
        ):
            location = response.headers.get("location") if 300 <= response.status < 400 else None
            body = b"" if location else await _body(response, max_bytes)
            return Response(response.status, response.content_type, response.charset, location, body)
    except TimeoutError:
        raise NetworkError("transport", f"{place(url)} did not finish answering within {seconds:g} s") from None
    except aiohttp.ClientError as error:
        raise network_failure(error, url, way["proxy"]) from None


async def _body(response: aiohttp.ClientResponse, max_bytes: int) -> bytes:
    too_large = f"the response is larger than {max_bytes / 1e6:g} MB. If you need it, download it with a command."
    if (response.content_length or 0) > max_bytes:
        raise ToolError(too_large, "TOO_LARGE")
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > max_bytes:
            raise ToolError(too_large, "TOO_LARGE")
    return bytes(body)
