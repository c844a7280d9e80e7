"""`dsh login`: keeps a provider's API key in the private store."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from cordis import Context, did_you_mean
from dsh.core.llm import LLM, Provider
from dsh.core.ui.console import fresh_input, readable
from dsh.features.web import WEB_SEARCH
from dsh.launch import APP, HOST, UsageError
from dsh.launch.arguments import Parser
from dsh.safety.credentials import CREDENTIALS, MAX_KEY_BYTES, is_key

inject = [HOST, LLM, CREDENTIALS]


class Login:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._host = ctx[HOST]
        self._llm = ctx[LLM]
        self._credentials = ctx[CREDENTIALS]

    async def run(self) -> int:
        parser = Parser(self._host, "Store a provider's API key, typed at a hidden prompt or piped to stdin.")
        parser.add_argument("provider", nargs="?", help="default: that of the default model")
        action = parser.add_mutually_exclusive_group()
        action.add_argument("--list", action="store_true", help="show the providers, and which of them have a key")
        action.add_argument("--remove", action="store_true", help="delete the stored key")
        options, extra = parser.parse_known_args(self._host.args)
        if extra and not extra[0].startswith("-"):  # It may be the key, so it is not repeated.
            parser.error("the key is not an argument: type it at the prompt, or pipe it to stdin")
        parser.parse_args(self._host.args)  # For its error about any other extra.
        if options.list:
            self._list()
            return 0
        provider = options.provider or self._llm.choose().provider
        variable = self._key_name(provider)
        if options.remove:
            await self._remove(provider, variable)
        else:
            await self._store(provider, variable)
        if self._in_environment(variable):
            print(f"{variable} is set in the environment, and is used for as long as it is.")
        return 0

    def _providers(self) -> dict[str, Provider]:
        """Those of models, then the search engines that have a key of their own."""
        providers, search = dict(self._llm.providers()), self._ctx.get(WEB_SEARCH)
        for name, engine in (search.engines() if search else {}).items():
            if engine.key_name:
                providers.setdefault(name, Provider(key_name=engine.key_name))
        return providers

    def _list(self) -> None:
        stored, providers = self._credentials.stored(), self._providers()
        width = max(map(len, providers))
        for name, provider in providers.items():
            if not provider.key_name:
                state = "needs no key"
            elif self._in_environment(provider.key_name):
                state = f"key from {provider.key_name}" + (", over a stored one" if provider.key_name in stored else "")
            elif provider.key_name in stored:
                state = "key stored"
            else:
                state = "key optional" if provider.key_optional else f"no key ({provider.key_name})"
            print(f"{name:{width}}  {state}")

    async def _store(self, provider: str, variable: str) -> None:
        key = await _read_key(f"API key for {provider} (hidden): ")
        if not key:
            raise UsageError("No key was given, so nothing was stored. Type it at the prompt, or pipe it to stdin.")
        if not is_key(key):
            raise UsageError("That is not a key, which is one word of plain characters. Nothing was stored.")
        await self._credentials.store(variable, key)
        print(f"Stored the key for {provider}.")

    async def _remove(self, provider: str, variable: str) -> None:
        if variable in self._credentials.stored():
            await self._credentials.store(variable, None)
            print(f"Removed the key for {provider}.")
        else:
            print(f"No key is stored for {provider}.")

    def _key_name(self, name: str) -> str:
        providers = self._providers()
        if name not in providers:
            hint = did_you_mean(name, providers)
            raise UsageError(f"That is not a provider.{hint} The providers are {', '.join(providers)}.")
        if variable := providers[name].key_name:
            return variable
        settings = self._host.home / "settings.yml"
        raise UsageError(f"{name} takes no key. If your server needs one, set providers.{name}.keyName in {settings}.")

    def _in_environment(self, variable: str) -> bool:
        return bool(self._host.env.get(variable, "").strip())


async def _read_key(prompt: str) -> str:
    """A line from a terminal, or all of anything else. Unlike `getpass`, it can be cancelled."""
    stdin = sys.stdin.fileno()
    typed = os.isatty(stdin)
    data = b""
    with _hidden(stdin, prompt) if typed else nullcontext():
        while len(data) < MAX_KEY_BYTES and not (typed and data.endswith(b"\n")):
            await readable(stdin)
            if not (chunk := os.read(stdin, MAX_KEY_BYTES)):
                break
            data += chunk
    return data.decode("utf-8-sig", "replace").strip()


@contextmanager
def _hidden(terminal: int, prompt: str) -> Iterator[None]:
    try:
        with fresh_input(terminal, hidden=True):
            print(prompt, end="", file=sys.stderr, flush=True)
            yield
    finally:
        print(file=sys.stderr)


def apply(ctx: Context) -> None:
    ctx.provide(APP, Login(ctx).run)
