"""Errors that are written for people, and the means to say which plugin raised one."""

import logging
from collections.abc import Iterable

log = logging.getLogger("cordis")

_BLAME = "raised in plugin "


class CordisError(Exception):
    """An error whose message is complete: show it as it is, without a traceback."""


class ConfigError(CordisError):
    """A mistake in configuration. `path` leads to the offending key, where that is known."""

    def __init__(self, message: str, path: tuple[str | int, ...] = ()) -> None:
        super().__init__(message)
        self.path = path


def blame(error: BaseException, plugin: str) -> None:
    """Note on `error` which plugin raised it. The first, innermost note stands."""
    if culprit(error) is None:
        error.add_note(_BLAME + plugin)


def culprit(error: BaseException) -> str | None:
    """The plugin whose listener raised `error`, if one did."""
    notes: list[str] = getattr(error, "__notes__", [])
    return next((note.removeprefix(_BLAME) for note in notes if note.startswith(_BLAME)), None)


def describe(error: BaseException) -> str:
    """One line about any error. An unexpected one gets its type and the plugin that raised it."""
    if isinstance(error, CordisError):
        return str(error)
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(describe(inner) for inner in error.exceptions)
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    plugin = culprit(error)
    return f"{text} (in plugin {plugin})" if plugin else text


def nearest(name: str, known: Iterable[str], *, cutoff: float = 0.6) -> str | None:
    """The known name that `name` is most likely a misspelling of."""
    from difflib import get_close_matches

    return next(iter(get_close_matches(name, list(known), n=1, cutoff=cutoff)), None)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error about `name`, or nothing if no known name is near."""
    match = nearest(name, known)
    return f" Did you mean '{match}'?" if match else ""
