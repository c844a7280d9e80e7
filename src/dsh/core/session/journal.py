"""One session's file: appending to it, finding events in it, and mending it."""

import asyncio
import hashlib
import os
import time
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import msgspec

from cordis.files import write_whole
from dsh.core.data import encode
from dsh.core.session.events import FORMAT_VERSION, NOTICE, OWN_SHAPES, Event, Notice, SessionHeader
from dsh.core.session.lock import Lock
from dsh.core.session.store import NewerFormatError, SessionError

#: A jump in `seq` beyond this is taken for damage to the number itself.
_MAX_GAP = 10_000
_UNREADABLE = (ValueError, RecursionError, msgspec.DecodeError)

_decode = msgspec.json.Decoder(Event).decode


class _Versioned(msgspec.Struct):
    version: int


@contextmanager
def storage_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SessionError(
            f"the session log {path} cannot be used: {error.strerror}. Mend that, then resume."
        ) from None


def read_header(path: Path, line: bytes) -> SessionHeader:
    try:
        line = line.decode("utf-8-sig").encode()
        if (version := msgspec.json.decode(line, type=_Versioned).version) > FORMAT_VERSION:
            raise NewerFormatError(f"{path} has format {version}, from a newer dsh. Upgrade dsh to open it.")
        return msgspec.json.decode(line, type=SessionHeader)
    except _UNREADABLE:
        remedy = f"Mend a copy with: dsh sessions repair {path.stem.partition('~')[0]}"
        raise SessionError(f"{path} is damaged: its first line is not a session's header. {remedy}") from None


def write_log(path: Path, header: SessionHeader, events: Iterable[Event]) -> None:
    write_whole(path, (encode(record) + b"\n" for record in chain([header], events)))


def recover(damaged: Path, header: SessionHeader, lines: Iterable[bytes]) -> tuple[Path, str]:
    """Write what can be read of `lines` to the next generation's file. Gives that, and a sentence for the user."""
    session_id, _, generation = damaged.stem.partition("~")
    successor = damaged.with_name(f"{session_id}~{int(generation or 0) + 1}.jsonl")
    lost: list[int] = []
    write_log(successor, header, _salvage(lines, lost))
    return successor, f"It is left as it is, and continues in {successor.name}. Lines lost: {len(lost)}."


class FileJournal:
    """Keeps only an index in memory. With a lock it is the session's one writer; without, it changes nothing."""

    def __init__(self, path: Path, lock: Lock | None) -> None:
        self.repairs: list[str] = []
        self._lock = lock
        self._attachments = path.with_name(path.stem.partition("~")[0] + ".files")
        #: A write failed half way, and has yet to be rolled back.
        self._torn = False
        #: How many events are known to be on the disk; -1 until the folder's entry is too.
        self._synced = -1
        self.header: SessionHeader
        self._open(path)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def read(self, types: Collection[str] | None = None, since: int = 0) -> Iterator[Event]:
        if types is None:
            return map(self._event, range(max(since, 0), len(self)))
        indexes = [self._seqs[name] for name in types if name in self._seqs]
        return map(self._event, sorted(chain.from_iterable(seqs[bisect_left(seqs, since) :] for seqs in indexes)))

    def last_seq(self, type: str) -> int:
        return self._seqs[type][-1] if type in self._seqs else -1

    def append(self, event: Event) -> None:
        if not self._lock or self._file.closed:
            raise SessionError(f"session '{self.header.id}' is not open for writing.")
        line = encode(event) + b"\n"
        with storage_errors(self.path):
            try:
                if self._torn:
                    self._roll_back()
                self._torn = True
                written = self._file.write(line)
                while written < len(line):
                    written += self._file.write(line[written:])
                self._torn = False
            except OSError:
                with suppress(OSError):
                    self._roll_back()
                raise
        self._index(event, len(line))

    async def sync(self) -> None:
        if (length := len(self)) > self._synced:
            with storage_errors(self.path):
                await asyncio.to_thread(self._sync, os.dup(self._file.fileno()), first=self._synced < 0)
            self._synced = max(self._synced, length)

    def attach(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        with storage_errors(self._attachments):
            self._attachments.mkdir(mode=0o700, exist_ok=True)
            if not (self._attachments / digest).exists():
                write_whole(self._attachments / digest, [data])
        return digest

    def attachment(self, digest: str) -> bytes:
        if not digest.isalnum():
            raise SessionError(f"{digest!r} is not the digest of an attachment.")
        with storage_errors(self._attachments / digest):
            return (self._attachments / digest).read_bytes()

    def digests(self) -> list[str]:
        return [path.name for path in self._attachments.glob("[0-9a-f]*")]

    def reader(self) -> "FileJournal":
        """The log as it stands, without the cost of indexing it again. Any thread may call this."""
        reader = copy(self)
        reader.repairs, reader._lock, reader._offsets = [], None, self._offsets[:]
        # An event that is being appended meanwhile may be in the second index and not in the first.
        seqs = {name: seqs[: bisect_left(seqs, len(reader))] for name, seqs in self._seqs.copy().items()}
        reader._seqs = defaultdict(None, {name: each for name, each in seqs.items() if each})
        reader._file = self.path.open("rb", buffering=0)
        return reader

    @property
    def is_open(self) -> bool:
        return not self._file.closed

    def close(self) -> None:
        self._file.close()
        if self._lock:
            self._lock.release()

    def _open(self, path: Path) -> None:
        self.path = path
        self._seqs: defaultdict[str, array[int]] = defaultdict(lambda: array("I"))
        with path.open("rb") as file:
            first = file.readline()
            self.header = read_header(path, first)
            #: Where each event starts, and then where the last one ends.
            self._offsets = array("Q", [len(first)])
            rest = self._scan(file)
            # A bad line that lacks its end is only the last record, cut short. Any other is damage.
            if rest.endswith(b"\n") or not first.endswith(b"\n"):
                file.seek(len(first))
                self._recover(file)
                return
        self._file: BinaryIO = path.open("a+b" if self._lock else "rb", buffering=0)
        if rest and self._lock:
            kept = path.with_name(f"{path.name}.torn-{time.time_ns()}")
            write_whole(kept, [rest])
            self._roll_back()
            self.repairs.append(f"The log's last record was cut short, and is left out. Its bytes are in {kept}.")

    def _scan(self, file: BinaryIO) -> bytes:
        """Index the sound lines, and give the first that is not."""
        for seq, line in enumerate(file):
            try:
                event = _checked(line)
            except _UNREADABLE:
                return line
            if event.seq != seq or not line.endswith(b"\n"):
                return line
            self._index(event, len(line))
        return b""

    def _recover(self, file: BinaryIO) -> None:
        damaged = self.path
        problem = f"The log {damaged} is damaged at line {len(self) + 2}."
        if not self._lock:
            self._file = damaged.open("rb", buffering=0)
            self.repairs.append(f"{problem} What follows is left out until the session is resumed or repaired.")
            return
        successor, outcome = recover(damaged, self.header, file)
        self._open(successor)
        self.repairs.append(f"{problem} {outcome}")

    def _index(self, event: Event, size: int) -> None:
        self._seqs[event.type].append(event.seq)
        self._offsets.append(self._offsets[-1] + size)

    def _event(self, seq: int) -> Event:
        start = self._offsets[seq]
        self._file.seek(start)
        try:
            return _decode(self._file.read(self._offsets[seq + 1] - start))
        except _UNREADABLE:
            raise SessionError(f"{self.path} was changed by another program. Resume the session to mend it.") from None

    def _roll_back(self) -> None:
        self._file.truncate(self._offsets[-1])
        self._torn = False

    def _sync(self, descriptor: int, *, first: bool) -> None:
        # A descriptor of its own stays valid even if the journal is closed meanwhile.
        with open(descriptor, "rb", buffering=0):
            os.fsync(descriptor)
        if first and os.name == "posix":
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


def _salvage(lines: Iterable[bytes], lost: list[int]) -> Iterator[Event]:
    """Every readable event. A notice stands in for each missing one, since events cite each other by `seq`."""
    placeholder = msgspec.Raw(encode(Notice("An event was lost here when the log was damaged.")))
    seq = 0
    for number, line in enumerate(lines):
        # A crash can leave NULs, or a torn record with the next one fused to it.
        line = line.replace(b"\0", b"").strip()
        event = _readable(line) or _readable(line[line.rfind(b'{"seq":') :])
        if event and seq <= event.seq <= seq + _MAX_GAP:
            yield from (Event(missing, event.time, NOTICE.name, placeholder) for missing in range(seq, event.seq))
            yield event
            seq = event.seq + 1
        elif line:
            lost.append(number)


def _checked(line: bytes) -> Event:
    event = _decode(line)
    if shape := OWN_SHAPES.get(event.type):
        msgspec.json.decode(event.data, type=shape)  # Damage can leave valid JSON that lacks a field.
    return event


def _readable(line: bytes) -> Event | None:
    try:
        line.decode()
        return _checked(line)
    except _UNREADABLE:
        return None
