"""The latest output of a job, and how far the model has read."""

from collections.abc import Callable

KEPT_BYTES = 1_000_000


class JobOutput:
    """`render` makes bytes fit to show. It gets whole lines wherever possible, so that it can mask keys."""

    def __init__(self, render: Callable[[bytes], str]) -> None:
        self._render = render
        self._kept = bytearray()
        self._dropped = 0
        self._read = 0

    def write(self, data: bytes) -> None:
        self._kept += data
        if len(self._kept) > 2 * KEPT_BYTES:
            cut = self._line_start(len(self._kept) - KEPT_BYTES)
            del self._kept[:cut]
            self._dropped += cut

    def tail(self, size: int = 20_000) -> str:
        """About the last `size` bytes, read or not."""
        return self._render(bytes(self._kept[self._line_start(len(self._kept) - size) :]))

    def unread(self, *, ended: bool) -> str:
        """What is new. An unfinished last line is given again next time, with its rest."""
        lost, start = max(self._dropped - self._read, 0), max(self._read - self._dropped, 0)
        text = self._render(bytes(self._kept[start:]))
        self._read = self._dropped + (len(self._kept) if ended else max(self._kept.rfind(b"\n") + 1, start))
        return f"[... {lost:,} earlier bytes were not kept ...]\n{text}" if lost else text

    def _line_start(self, position: int) -> int:
        """The first start of a line at or soon after `position`."""
        if position <= 0:
            return 0
        return self._kept.find(b"\n", position - 1, position + 4096) + 1 or position
