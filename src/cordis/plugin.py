"""The shapes that a plugin can take, reduced to one."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from cordis.config import convert
from cordis.errors import ConfigError
from cordis.services import Key

if TYPE_CHECKING:
    from cordis.context import Context


class Service:
    """A class that is a plugin and provides its own instance under `key`.

    An optional `start` method, sync or async, is treated like a plugin's body: it may return or yield
    disposers, and dependents start only when it has finished.
    """

    key: ClassVar[Key[Any]]
    inject: ClassVar[Sequence[Key[Any]]] = ()

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx


class Plugin(msgspec.Struct, frozen=True):
    """A body taking `(ctx)` or `(ctx, config)`, and what it declares."""

    apply: Callable[..., object]
    name: str = "anonymous"
    inject: Sequence[Key[Any] | str] = ()
    config: type[Any] | None = None

    @classmethod
    def of(cls, source: object) -> Plugin:
        """Read a function, a class, or a module or object with `apply`. Anything else is a `TypeError`."""
        if isinstance(source, Plugin):
            return source
        body = source if isinstance(source, type) else getattr(source, "apply", source)
        name = getattr(source, "name", None) or getattr(source, "__name__", type(source).__name__)
        if not callable(body):
            raise TypeError(f"{name} is not a plugin: it needs a function apply(ctx), or to be a function or a class")

        def declared(attribute: str) -> Any:
            return getattr(source, attribute, None) or getattr(body, attribute, None)

        return cls(body, name, declared("inject") or (), declared("Config"))

    def validate(self, raw: object) -> object:
        """The config that the body will get, with defaults filled in."""
        if self.config:
            return raw if isinstance(raw, self.config) else convert({} if raw is None else raw, self.config)
        if raw and not self._takes_config():
            raise ConfigError("this plugin takes no config.")
        return raw

    def run(self, ctx: Context, config: object) -> object:
        result = self.apply(ctx, config) if self._takes_config() else self.apply(ctx)
        if not isinstance(self.apply, type):
            return result
        if isinstance(result, Service):
            ctx.provide(result.key, result)
        return result.start() if hasattr(result, "start") else None

    def _takes_config(self) -> bool:
        return len(inspect.signature(self.apply).parameters) > 1
