"""Server-sent events, split as bytes: only 0x0A ends a line, and a character may straddle two chunks."""

from dsh.core.llm import ModelError

MAX_EVENT_BYTES = 32 * 1024 * 1024
#: With an event for each token, the longest reply of any model takes about half of this.
MAX_STREAM_BYTES = 256 * 1024 * 1024


class Splitter:
    """Gives the data of each event. Names and comments are dropped, as every format repeats the name in the data."""

    def __init__(self, limit: int = MAX_EVENT_BYTES) -> None:
        self._limit = limit
        self._unfinished = bytearray()
        self._data: list[bytes] = []
        self._held = self._total = 0

    def feed(self, chunk: bytes) -> list[bytes]:
        """The events that `chunk` completes."""
        self._total += len(chunk)
        if self._total > MAX_STREAM_BYTES:
            raise ModelError("invalid", f"the reply is over the limit of {MAX_STREAM_BYTES >> 20} MiB")
        *lines, rest = chunk.split(b"\n")
        if lines and self._unfinished:
            lines[0] = bytes(self._unfinished) + lines[0]
            self._unfinished.clear()
        self._unfinished += rest
        events: list[bytes] = []
        data, held = self._data, self._held
        for line in lines:
            if not line or line == b"\r":
                if event := b"\n".join(data):
                    events.append(event)
                data, held = [], 0
            elif line[:5] == b"data:" or line[:8] == b"\xef\xbb\xbfdata:":
                data.append(line.partition(b":")[2].strip())
                held += len(line)
        self._data, self._held = data, held
        if held + len(self._unfinished) > self._limit:
            raise ModelError("invalid", f"an event in the stream is over the limit of {self._limit >> 20} MiB")
        return events

    def close(self) -> list[bytes]:
        """The last event, if the stream ended without a blank line."""
        return self.feed(b"\n\n")
