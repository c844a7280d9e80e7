"""Credentials: keys from the environment or the private store, kept out of everything else."""

from collections.abc import Callable, Iterable
from typing import Protocol

import msgspec

from cordis import Context, Effect, Key
from dsh.core.data import encode

#: What stands in for a key, with the credential's name in the braces.
PLACEHOLDER = "[masked secret: {}]"
MAX_KEY_BYTES = 16 * 1024


def is_key(text: str) -> bool:
    """Whether what a person gave could be a key: one word of plain characters."""
    return 0 < len(text) < MAX_KEY_BYTES and " " not in text and text.isascii() and text.isprintable()


def masked_json(mask: Callable[[str], str], raw: bytes) -> bytes:
    text = raw.decode()
    # Replacing within the JSON itself could cut an escape in two.
    return raw if mask(text) == text else encode(_masked(msgspec.json.decode(raw), mask))


def _masked(value: object, mask: Callable[[str], str]) -> object:
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, dict):
        return {mask(key): _masked(item, mask) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, mask) for item in value]
    return value


class Credentials(Protocol):
    """A credential is named like its environment variable, such as `DEEPSEEK_API_KEY`."""

    def get(self, name: str) -> str | None:
        """From the environment, else from the store."""

    async def store(self, name: str, value: str | None) -> None:
        """Keep a key in the private store, or remove it with `None`."""

    def stored(self) -> list[str]:
        """The names in the store."""

    def protect(self, owner: Context, names: Callable[[], Iterable[str]]) -> Effect:
        """Treat these variables as credentials, whatever they are called. `names` is called often: keep it cheap."""

    def learn(self, name: str, value: str) -> None:
        """From now on, mask the credential in a setting or a header that was written elsewhere, if it holds one."""

    def is_secret(self, name: str, value: str) -> bool:
        """Whether an environment variable holds a credential, judged by its name and by its value."""

    def mask(self, text: str) -> str:
        """`text` with each known key replaced by a placeholder."""


CREDENTIALS = Key[Credentials]("credentials")
#: There while known keys are kept out of the log. No step starts and no tool runs without it.
MASKING = Key[bool]("secret-masking")
