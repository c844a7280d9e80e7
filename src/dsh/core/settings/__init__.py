"""Settings: how plugins work, from `settings.yml` in the home. A change applies at once."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, Protocol, TypeVar

from cordis import Context, Key

T = TypeVar("T")


class Setting(Generic[T]):
    """A top-level key of the file, its type, and its value when absent. Structured types extend `cordis.Options`."""

    def __init__(self, name: str, shape: Any, default: T) -> None:
        self.name = name
        self.shape: type[T] = shape
        self.default = default


class Settings(Protocol):
    def declare(self, owner: Context, setting: Setting[T]) -> Callable[[], T]:
        """Claim a key, and get the function that gives its current value. Call that on each use: it is cheap.

        The value stays the same object until the file changes. A mistake in the file raises `ConfigError` here,
        with its line; a mistake made later is logged, and the last good value stands.
        """

    async def write(self, path: Sequence[str], value: object) -> None:
        """Set one key, or remove it with `None`, keeping the rest of the file and its comments.

        Raises `ConfigError`, and changes nothing, if the file does not parse or the value is not valid.
        """


SETTINGS = Key[Settings]("settings")
