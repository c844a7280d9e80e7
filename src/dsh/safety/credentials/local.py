"""Provides `credentials` from the environment and from a private file in the home."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, lru_cache

from cordis import Context, CordisError, Disposer, Effect
from dsh.launch import HOST
from dsh.safety.credentials import CREDENTIALS, PLACEHOLDER
from dsh.safety.credentials.recognise import real_key, secret_name, secrets_in, token_like
from dsh.safety.ledger import Ledger

inject = [HOST]


_REMEDY = "Mend the file, or delete it and run `dsh login` again."
#: What a tool puts where it cuts a long line, and how much of a key has to stand before it to be known for one.
_CUT, _TELLING = "… [", 8


class LocalCredentials:
    def __init__(self, ctx: Context) -> None:
        self._env = ctx[HOST].env
        self._file = Ledger(ctx[HOST].home / "credentials.json", dict[str, str], _REMEDY)
        self._protected: list[Callable[[], Iterable[str]]] = []
        # Every command asks about the whole environment again.
        self._looks_secret = lru_cache(1024)(lambda name, value: secret_name(name) or any(secrets_in(value)))
        self._elsewhere: set[tuple[str, str]] = set()
        self._learnt_from: object = None
        #: Each text to mask and its placeholder, longest first. A key stays here after it is removed or replaced.
        self._masks: dict[str, str] = {}

    def get(self, name: str) -> str | None:
        return self._env.get(name, "").strip() or self._file.read().get(name, "").strip() or None

    async def store(self, name: str, value: str | None) -> None:
        await self._file.update(lambda keys: keys.update({name: value}) if value else keys.pop(name, None))

    def stored(self) -> list[str]:
        return sorted(self._file.read())

    def protect(self, owner: Context, names: Callable[[], Iterable[str]]) -> Effect:
        def setup() -> Disposer:
            self._protected.append(names)
            return lambda: self._protected.remove(names)

        return owner.effect(setup, "protected variables")

    def learn(self, name: str, value: str) -> None:
        if found := set(_secrets({name: re.sub(r"^(?:Bearer|Basic|Token) ", "", value)})) - self._elsewhere:
            self._elsewhere |= found
            self._learnt_from = None

    def is_secret(self, name: str, value: str) -> bool:
        return self._looks_secret(name, value) or name in self._names()

    def mask(self, text: str) -> str:
        self._learn()
        begun = [(secret, placeholder) for secret, placeholder in self._masks.items() if secret[:_TELLING] in text]
        for secret, placeholder in begun:
            text = text.replace(secret, placeholder)
        for secret, placeholder in begun:
            *cut, rest = text.split(_CUT)
            text = _CUT.join([*(_without_start(secret, placeholder, part) for part in cut), rest])
        return text

    def _names(self) -> list[str]:
        return [name for names in self._protected for name in names()]

    @cached_property
    def _in_environment(self) -> list[tuple[str, str]]:
        return _secrets(self._env)

    def _learn(self) -> None:
        try:
            stored = self._file.read()
        except CordisError:  # `get` reports it. What was learnt from the file before still holds.
            stored = {}
        names = self._names()
        if (stored, names) == self._learnt_from:
            return
        self._learnt_from = stored, names
        keys = [(name, key.strip()) for name, key in (*stored.items(), *((n, self._env.get(n, "")) for n in names))]
        keys = [(name, key) for name, key in keys if real_key(key)]
        masks = dict(self._masks)
        for name, secret in (*sorted(self._elsewhere), *self._in_environment, *keys):
            placeholder = PLACEHOLDER.format("".join(c if c.isalnum() else "_" for c in name))
            in_json = secret.replace("\\", "\\\\").replace('"', '\\"').replace("\r", "\\r").replace("\n", "\\n")
            masks[secret] = masks[in_json] = placeholder
            # Tools number lines, which takes a private key apart.
            masks |= {line: placeholder for line in secret.splitlines() if re.fullmatch(r"[\w+/=]{24,}", line)}
        self._masks = dict(sorted(masks.items(), key=lambda mask: -len(mask[0])))


def _without_start(secret: str, placeholder: str, text: str) -> str:
    """`text`, less the start of `secret` that it may end in."""
    start = text.rfind(secret[:_TELLING], -len(secret))
    return text[:start] + placeholder if start >= 0 and secret.startswith(text[start:]) else text


def _secrets(variables: Mapping[str, str]) -> list[tuple[str, str]]:
    found = [(name, secret) for name, value in variables.items() for secret in secrets_in(value)]
    found += [(name, value.strip()) for name, value in variables.items() if secret_name(name)]
    return [(name, secret) for name, secret in found if token_like(secret)]


def apply(ctx: Context) -> None:
    ctx.provide(CREDENTIALS, LocalCredentials(ctx))
