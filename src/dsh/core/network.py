"""For all that speaks HTTP: the proxies and authorities that the environment names, and failures in words."""

from __future__ import annotations

import asyncio
import importlib
import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, TypedDict
from urllib.parse import urlsplit

from cordis import CordisError

if TYPE_CHECKING:
    import ssl

    class Way(TypedDict):
        """How to reach an address, as options of an aiohttp request."""

        proxy: str | None
        ssl: ssl.SSLContext | bool


_CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


Kind = Literal["setup", "unreachable", "transport"]


class NetworkError(CordisError):
    def __init__(self, kind: Kind, message: str) -> None:
        super().__init__(message)
        self.kind = kind


async def load_client() -> None:
    """Import aiohttp, which is slow, off the event loop."""
    if not hasattr(sys.modules.get("aiohttp"), "ClientSession"):
        await asyncio.to_thread(importlib.import_module, "aiohttp")


async def way_to(url: str, env: Mapping[str, str]) -> Way:
    tls = await asyncio.to_thread(tls_context, env) if url.lower().startswith("https") else None
    return {"proxy": proxy_for(url, env), "ssl": tls or True}


def proxy_for(url: str, env: Mapping[str, str]) -> str | None:
    """The proxy to reach `url` through. A variable that does not apply to it is not judged."""
    target = urlsplit(url)
    names = [spelling for name in (f"{target.scheme}_proxy", "all_proxy") for spelling in (name, name.upper())]
    name = next((name for name in names if env.get(name, "").strip()), None)
    if name is None:
        return None
    listed = f"localhost,127.0.0.0/8,::1,{env.get('no_proxy', '')},{env.get('NO_PROXY', '')}"
    host, port = target.hostname or "", target.port or (443 if target.scheme == "https" else 80)
    if any(covers(entry, host, port) for entry in listed.lower().replace(",", " ").replace(";", " ").split()):
        return None
    proxy = env[name].strip()
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    try:
        parts = urlsplit(proxy)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return proxy
    except ValueError:
        pass
    problem = "names a SOCKS proxy, which is not supported" if proxy.startswith("socks") else "is not a valid address"
    advice = f"Set {target.scheme}_proxy to http://HOST:PORT, or add {host} to NO_PROXY"
    raise NetworkError("setup", f"{name} {problem}. {advice}")


def covers(entry: str, host: str, port: int) -> bool:
    """`entry` is as in `NO_PROXY`: a domain, an address or a range, with a port or without."""
    from ipaddress import ip_address, ip_network

    entry = entry.removesuffix(f":{port}").strip("[]")
    try:
        return ip_address(host) in ip_network(entry, strict=False)
    except ValueError:
        domain = entry.lstrip("*.")
        return entry == "*" or host == domain or host.endswith(f".{domain}")


def tls_context(env: Mapping[str, str]) -> ssl.SSLContext | None:
    """The system's authorities with the environment's added, if it names any. It blocks."""
    import ssl

    named = {name: env[name] for name in _CA_VARIABLES if env.get(name)}
    if not named:
        return None
    context = ssl.create_default_context()
    for name, path in named.items():
        try:
            if name == "SSL_CERT_DIR" or os.path.isdir(path):
                context.load_verify_locations(capath=path)
            else:
                context.load_verify_locations(cafile=path)
        except OSError as error:
            problem = f"{name} names {path}, from which no certificate could be read ({error.strerror})"
            raise NetworkError("setup", f"{problem}. Point it at a PEM file, or unset it") from None
    return context


def network_failure(error: Exception, url: str, proxy: str | None) -> NetworkError:
    """An error of aiohttp's, in words."""
    import aiohttp

    where = place(url) + (f" through the proxy {place(proxy)}" if proxy else "")
    match error:
        case aiohttp.ClientConnectorCertificateError():
            reason = getattr(error.certificate_error, "verify_message", "unknown reason")
            advice = "If your network has its own authority, set SSL_CERT_FILE to its PEM file"
            return NetworkError("setup", f"the certificate of {where} is not trusted ({reason}). {advice}")
        case aiohttp.ClientHttpProxyError():
            kind: Kind = "unreachable" if error.status >= 500 else "setup"
            return NetworkError(kind, f"no way to {where}, which answered {error.status}. Check HTTPS_PROXY")
        case aiohttp.ClientConnectorError():
            cause = error.os_error
            reason = "connection refused" if isinstance(cause, ConnectionRefusedError) else cause.strerror or cause
            return NetworkError("unreachable", f"could not connect to {where} ({reason})")
        case aiohttp.ConnectionTimeoutError():
            return NetworkError("unreachable", f"could not connect to {where} (timed out)")
        case aiohttp.InvalidURL():
            return NetworkError("setup", f"{where} is not a valid address")
        case aiohttp.ClientPayloadError():
            return NetworkError("transport", "the connection dropped before the reply was complete")
    return NetworkError("transport", f"the connection to {where} failed ({type(error).__name__})")


def place(url: str) -> str:
    """A URL's host and port: never its password or its query."""
    return urlsplit(url).netloc.rpartition("@")[2]


def join(base_url: str, path: str, *, bare: str = "") -> str:
    """`path` under a base URL, which may end in it already and may have a query. `bare` is the path of a lone host."""
    parts = urlsplit(base_url)
    base = parts.path.rstrip("/") or bare
    return parts._replace(path=base.removesuffix(path) + path).geturl()
