"""Following a URL to its page. Each hop passes the rules, and the check of the address that it connects to."""

import asyncio
import socket
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urljoin

from aiohttp import AddrInfoType
from msgspec.structs import replace
from yarl import URL

from dsh.core import images
from dsh.core.llm import Text
from dsh.core.network import NetworkError, covers, proxy_for
from dsh.core.tools import Call, Result, ToolError
from dsh.core.ui import TextCard
from dsh.features.web.addresses import is_public
from dsh.features.web.fetch import Limits
from dsh.features.web.http import Response, request
from dsh.features.web.pages import as_text
from dsh.launch import HOST
from dsh.safety.approval import APPROVAL
from dsh.safety.rules import RULES, Visit

_MAX_REDIRECTS = 10
_ACCEPT = "text/markdown, text/html;q=0.9, */*;q=0.8"


async def fetch(call: Call, address: str, limits: Limits) -> Result:
    url = first = _parsed(address.strip() if "://" in address else f"https://{address.strip()}")
    approved = set()
    for _ in range(_MAX_REDIRECTS + 1):
        guard = _Guard(url, limits)
        # A name is looked up only after approval, since the look-up itself tells somebody something.
        with suppress(ValueError):
            guard.check(guard.host)
        if guard.host not in approved and (ask := await call.ctx[RULES].review(call, Visit(str(url)))):
            await call.ctx[APPROVAL].require(call, replace(ask, card=TextCard(str(url))))
        approved.add(guard.host)
        response = await guard.get(call.ctx[HOST].env)
        if not response.location:
            return await _result(call, str(url), response, f"Redirected to {url}\n\n" if url != first else "")
        url = _parsed(response.location, str(url))
    raise ToolError(f"{first} redirects more than {_MAX_REDIRECTS} times.")


def _parsed(address: str, base: str = "") -> URL:
    with suppress(ValueError):
        url = URL(urljoin(base, address)).with_fragment(None)
        if url.scheme in ("http", "https") and url.host and not (url.user or url.password):
            return url
    raise ToolError(f"{address[:200]} is not an http or https URL without a password.", "INVALID_ARGUMENTS")


class _Guard:
    def __init__(self, url: URL, limits: Limits) -> None:
        self.host = url.raw_host or ""
        self._url, self._limits = url, limits
        self._refusal: ToolError | None = None

    def check(self, address: str) -> None:
        port, entries = self._url.port or 0, self._limits.private_hosts
        listed = any(covers(entry.lower(), name, port) for entry in entries for name in (self.host, address))
        if not listed and not is_public(address):
            what = f"{self.host} is" if address == self.host else f"{self.host} leads to {address},"
            advice = "The user can list it under fetch.privateHosts in settings.yml."
            raise ToolError(f"{what} a private address, which is not fetched. {advice}", "PRIVATE_ADDRESS")

    async def get(self, env: Mapping[str, str]) -> Response:
        url, limits = str(self._url), self._limits
        try:
            if proxy := proxy_for(url, env):
                await self._check_name()
            return await request(
                "GET",
                url,
                env,
                seconds=limits.timeout_ms / 1000,
                max_bytes=limits.max_bytes,
                sockets=None if proxy else self._socket,
                headers={"accept": _ACCEPT},
            )
        except NetworkError as error:
            raise self._refusal or ToolError(f"{error}.") from None

    def _socket(self, target: AddrInfoType) -> socket.socket:
        """Every connection begins here, with the very address that it goes to."""
        family, kind, protocol, _, address = target
        try:
            self.check(address[0])
        except ToolError as refusal:
            self._refusal = refusal
            raise PermissionError from None
        return socket.socket(family, kind, protocol)

    async def _check_name(self) -> None:
        """The proxy makes the connection. A name that only it can resolve is left to it."""
        with suppress(socket.gaierror):
            for *_, address in await asyncio.get_running_loop().getaddrinfo(self.host, None):
                self.check(str(address[0]))


async def _result(call: Call, url: str, response: Response, preface: str) -> Result:
    if response.status < 300 and images.is_image(response.body[:16]):
        try:
            picture = await asyncio.to_thread(images.prepare, response.body)
        except images.ImageError as error:
            raise ToolError(str(error), "BAD_IMAGE") from None
        return Result([Text(f"{preface}It is {picture.caption}"), picture.attach(call.agent.session)])
    text = await asyncio.to_thread(as_text, response, url)
    if response.status >= 300:
        raise ToolError(f"{url} answered HTTP {response.status}. {(text or '')[:1000]}".strip())
    if text is None:
        what = f"{response.media_type} of {len(response.body):,} bytes"
        raise ToolError(f"{url} is {what}, not text. If you need it, download it with a command.", "NOT_TEXT")
    return Result.of(preface + (text if text.strip() else "The page has no text. It may need JavaScript."))
