"""Who may use the server. It runs commands as the user, so being on loopback proves nothing."""

import hmac
import ipaddress
import secrets
import ssl
from urllib.parse import urlsplit

from dsh.apps.web.options import Listening
from dsh.launch import UsageError
from dsh.safety.credentials import Credentials, is_key

#: Kept with the other credentials, it is hidden from tools and masked in logs as they are.
TOKEN_NAME = "DSH_WEB_TOKEN"
_MIN_TOKEN = 20

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-cache",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Access:
    def __init__(self, token: str, listening: Listening) -> None:
        self.token = token
        self._is_local = is_loopback(listening.host)
        self._names = {name.lower() for name in (listening.host, *listening.allow_host)}

    def accepts(self, token: str) -> bool:
        return hmac.compare_digest(token.encode(errors="replace"), self.token.encode())

    def refusal(self, host: str, origin: str | None) -> str | None:
        """Why a request with these headers is refused. The port is free, as a tunnel may change it."""
        try:
            name, origin_host = urlsplit(f"//{host}").hostname or "", urlsplit(origin or "").netloc
        except ValueError:
            return "The Host or the Origin is malformed."
        # Another site can point its own name at this machine, but cannot be an address of it.
        if not (is_loopback(name) or name in self._names or (not self._is_local and _address(name))):
            return "This server does not answer to that name. To allow it, start dsh web with --allow-host NAME."
        if origin is not None and origin_host.lower() != host.lower():
            return "Other pages may not use this server."
        return None


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


async def token_for(credentials: Credentials, listening: Listening) -> str:
    """It outlasts the process, so that open pages carry on after a restart."""
    token = credentials.get(TOKEN_NAME)
    if listening.new_token or not token:
        await credentials.store(TOKEN_NAME, fresh := secrets.token_urlsafe(32))
        if (token := credentials.get(TOKEN_NAME) or "") != fresh and listening.new_token:
            raise UsageError(f"the token comes from the variable {TOKEN_NAME}. Change or unset that.")
    if len(token) < _MIN_TOKEN or not is_key(token):
        raise UsageError(f"{TOKEN_NAME} must be one word of at least {_MIN_TOKEN} plain characters, or be unset.")
    return token


def tls_for(listening: Listening) -> ssl.SSLContext | None:
    if listening.tls_cert:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(listening.tls_cert, listening.tls_key, password="")
        except OSError as error:
            remedy = "Give PEM files without a passphrase, with --tls-cert and --tls-key."
            raise UsageError(f"the certificate or its key cannot be used: {error.strerror}. {remedy}") from None
        return context
    if not is_loopback(listening.host) and not listening.insecure:
        raise UsageError(
            f"on '{listening.host}', the token and your code would cross the network in the clear. "
            "Give --tls-cert and --tls-key, or forward the port over SSH, or accept that with --insecure."
        )
    return None


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
