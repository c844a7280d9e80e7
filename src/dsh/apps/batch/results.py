"""The output folder. A task is finished exactly when `results.jsonl` has a whole line for it."""

import os
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dsh.apps.batch.work import Done, TaskResult
from dsh.core.data import encode
from dsh.core.session.lock import Lock
from dsh.launch import UsageError


def written_in(folder: Path) -> tuple[str, ...]:
    """The real path of all that a batch writes there."""
    return tuple(os.path.realpath(folder / name) for name in ("results.jsonl", ".lock", "diffs", "logs"))


class Results:
    """One process at a time. Its methods block, and raise `OSError`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self.path = self._folder / "results.jsonl"
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._lock = Lock(self._folder / ".lock")
        except BlockingIOError:
            raise UsageError(f"another batch is writing to {folder}.") from None
        self.by_id = {str(result.id): result for result in self._read()}

    def record(self, done: Done) -> None:
        name = done.result.id
        diff, log = self._save(f"diffs/{name}.diff", done.diff), self._save(f"logs/{name}.jsonl", done.log)
        result = replace(done.result, diff=diff, log=log)
        _write(self.path, "ab", encode(result) + b"\n")
        self.by_id[str(name)] = result

    def close(self) -> None:
        self._lock.release()

    def _read(self) -> list[TaskResult]:
        *lines, rest = self.path.read_bytes().split(b"\n") if self.path.exists() else [b""]
        if rest and _parse(rest):
            _write(self.path, "ab", b"\n")
            lines.append(rest)
        elif rest:  # A crash tore it, so that task runs again.
            os.truncate(self.path, self.path.stat().st_size - len(rest))
        results = {number: _parse(line) for number, line in enumerate(lines, 1) if line.strip()}
        if bad := next((number for number, result in results.items() if not result), None):
            raise UsageError(f"{self.path}:{bad}: not a result. Delete that line, and its task runs again.")
        return list(filter(None, results.values()))

    def _save(self, name: str, data: bytes | None) -> str | None:
        if data is None:
            return None
        (path := self._folder / name).parent.mkdir(exist_ok=True)
        _write(path, "wb", data)
        return str(path)


def _parse(line: bytes) -> TaskResult | None:
    try:
        return msgspec.json.decode(line.decode("utf-8-sig"), type=TaskResult)
    except (ValueError, msgspec.DecodeError):
        return None


def _write(path: Path, mode: str, data: bytes) -> None:
    with path.open(mode) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
