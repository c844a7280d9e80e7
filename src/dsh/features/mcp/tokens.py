"""OAuth tokens, kept with the other credentials. Each secret is an entry of its own, so that it is masked."""

import hashlib
import json
from collections.abc import Awaitable, Callable

from mcp.client.auth import OAuthClientProvider
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientInformationFull, OAuthClientMetadata, OAuthToken

from dsh.core.data import Json
from dsh.safety.credentials import Credentials

_SECRETS = {"TOKENS": ("access_token", "refresh_token"), "CLIENT": ("client_secret",)}


class Tokens:
    """They belong to a URL, not to a name: no entry in any file can send them elsewhere."""

    def __init__(self, credentials: Credentials, url: str, *, fresh: bool = False) -> None:
        """With `fresh`, what is stored is not used, and is replaced only once there are new tokens."""
        self._credentials, self._url, self._fresh = credentials, url, fresh
        self._prefix = f"MCP_{hashlib.sha256(url.encode()).hexdigest()[:24].upper()}_"
        self._client: OAuthClientInformationFull | None = None
        self.granted = False

    def auth(self) -> OAuthClientProvider | None:
        """What sends and refreshes the stored tokens, if there are any."""
        return self.provider("http://127.0.0.1/callback") if self._load("TOKENS") else None

    def provider(
        self,
        redirect: str,
        show: Callable[[str], Awaitable[None]] | None = None,
        wait: Callable[[], Awaitable[AuthorizationCodeResult]] | None = None,
    ) -> OAuthClientProvider:
        async def as_offered(scopes: list[str]) -> list[str]:
            return scopes

        about = {"client_name": "dsh-py", "redirect_uris": [redirect], "token_endpoint_auth_method": "none"}
        metadata = OAuthClientMetadata.model_validate(about)
        return OAuthClientProvider(self._url, metadata, self, show, wait, select_scopes=as_offered)

    async def get_tokens(self) -> OAuthToken | None:
        return OAuthToken.model_validate(stored) if (stored := self._load("TOKENS")) else None

    async def set_tokens(self, tokens: OAuthToken) -> None:
        if self._client:
            await self._save("CLIENT", self._client.model_dump(mode="json", exclude_none=True))
        await self._save("TOKENS", tokens.model_dump(mode="json", exclude_none=True))
        self.granted = True

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        return OAuthClientInformationFull.model_validate(stored) if (stored := self._load("CLIENT")) else self._client

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        self._client = client_info

    async def forget(self) -> None:
        for name in self._credentials.stored():
            if name.startswith(self._prefix):
                await self._credentials.store(name, None)

    def _load(self, kind: str) -> Json | None:
        if self._fresh or not (rest := self._credentials.get(self._prefix + kind)):
            return None
        secrets = {field: self._credentials.get(self._prefix + field.upper()) for field in _SECRETS[kind]}
        return {**json.loads(rest), **secrets}

    async def _save(self, kind: str, fields: Json) -> None:
        for field in _SECRETS[kind]:
            await self._credentials.store(self._prefix + field.upper(), fields.pop(field, None))
        await self._credentials.store(self._prefix + kind, json.dumps(fields))
