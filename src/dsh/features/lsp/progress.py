"""A server's work in the background. While it loads a project, it answers from the part that it has read."""

import asyncio
from contextlib import suppress
from typing import Any

#: Seconds to wait for work to end, and for the next stage of it to begin.
_PATIENCE, _BETWEEN_STAGES = 20, 0.2


class Progress:
    def __init__(self) -> None:
        #: By token, whether it has begun or has only been announced.
        self._work: dict[object, bool] = {}
        #: Indexing can take an hour, so no work is waited for twice.
        self._outwaited: set[object] = set()
        self._ended = asyncio.Event()

    @property
    def busy(self) -> bool:
        return any(self._work.values())

    def heard(self, method: str, params: Any) -> None:
        if method == "window/workDoneProgress/create":
            self._work[params["token"]] = False
        elif method == "$/progress" and isinstance(value := params["value"], dict):
            if value.get("kind") == "begin":
                self._work[params["token"]] = True
            elif value.get("kind") == "end":
                self._work.pop(params["token"], None)
                self._outwaited.discard(params["token"])
                self._ended.set()

    def abandon(self) -> None:
        self._work.clear()
        self._ended.set()

    async def wait(self) -> bool:
        """Whether there was anything to wait for."""
        if not self._is_pending():
            return False
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                while self._is_pending():
                    self._ended.clear()
                    await self._ended.wait()
                    await asyncio.sleep(_BETWEEN_STAGES)
        self._outwaited = set(self._work)
        return True

    def _is_pending(self) -> bool:
        return not self._work.keys() <= self._outwaited
