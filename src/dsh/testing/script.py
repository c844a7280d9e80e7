"""What a scripted model is told to say, and its record of what it was asked."""

import threading
from collections.abc import Sequence

import msgspec

from dsh.core.data import Json


class Raw(msgspec.Struct, frozen=True):
    """A response spelt out, for a provider's quirks."""

    #: A dict is sent as one `data:` event, and text or bytes as they are.
    frames: Sequence[Json | str | bytes] = ()
    status: int = 200
    headers: dict[str, str] = {}
    #: Sent whole, in place of frames.
    body: Json | str | None = None
    #: What follows the frames: "end", "cut", "stall", or "comments", which are keep-alives without end.
    then: str = "end"


class Step(msgspec.Struct):
    """One reply of the model."""

    text: str = ""
    reasoning: str = ""
    #: (tool, arguments). Arguments given as a string are sent as they are, valid JSON or not.
    calls: Sequence[tuple[str, Json | str]] = ()
    #: What the first attempts get, counted over all clients: a `Raw`, an HTTP status, "cut" (the connection drops
    #: halfway), "stall" (silence from halfway), "garbage", "empty" or "overflow".
    faults: Sequence[str | Raw] = ()
    #: End with the output-limit finish reason.
    truncated: bool = False
    #: Characters in a delta, and seconds between deltas.
    piece: int = 16
    delay: float = 0.0
    #: Sent in place of the reply.
    raw: Raw | None = None
    #: The stream stalls halfway until this is set.
    hold: threading.Event | None = None


class Message(msgspec.Struct):
    """An entry of a request's history, the same for every wire format."""

    role: str
    text: str = ""
    reasoning: str = ""
    calls: list[str] = []
    arguments: list[object] = []
    #: Each result's text, by the id of its call.
    results: dict[str, str] = {}
    #: In base64, those in results included.
    images: list[str] = []


class Exchange(msgspec.Struct):
    """A request as it arrived, and what became of it. Times are from `time.perf_counter`."""

    path: str
    #: With names in lower case.
    headers: dict[str, str]
    raw: bytes
    body: Json
    history: list[Message]
    received: float
    #: The client's port, which is the same for requests that shared a connection.
    connection: int
    script: str | None = None
    index: int = 0
    #: It asked for a summary, and so played no step.
    summary: bool = False
    refusal: str | None = None
    #: When the first and the last byte of the reply left.
    began: float = 0.0
    answered: float = 0.0

    @property
    def size(self) -> int:
        return len(self.raw)

    @property
    def results(self) -> list[str]:
        """Every tool result in the history, oldest first."""
        return [text for message in self.history for text in message.results.values()]
