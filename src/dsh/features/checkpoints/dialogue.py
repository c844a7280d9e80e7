"""What `/diff`, `/undo`, `/redo` and `/rewind` understand and say."""

import posixpath
import shlex
from collections.abc import Iterable
from typing import NoReturn

from dsh.core.agent import Agent
from dsh.core.commands import Output
from dsh.core.ui import TableCard, counted
from dsh.features.checkpoints import Changes, CheckpointError, Checkpoints, Restore
from dsh.features.checkpoints.history import find_turn
from dsh.world.fs.access import one_line

_MAX_DIFFS = 50
_MAX_NAMED = 100
_VERBS = {"added": "bring back", "modified": "restore", "deleted": "delete"}


class Dialogue:
    def __init__(self, checkpoints: Checkpoints, agent: Agent, name: str, usage: str, text: str) -> None:
        self._checkpoints, self._agent, self._name, self._usage = checkpoints, agent, name, usage
        try:
            words = shlex.split(text)
        except ValueError:
            self._refuse("a quote is not closed")
        for word in words:
            if word.startswith("--") and f"[{word}]" not in usage:
                self._refuse(f"there is no option {word}")
        self._preview, self._force = "--yes" not in words, "--force" in words
        self._words = [word for word in words if not word.startswith("--")]
        self._turns = checkpoints.turns(agent)

    async def run(self) -> Output:
        return await {"diff": self._diff, "undo": self._undo, "redo": self._redo, "rewind": self._rewind}[self._name]()

    async def _diff(self) -> Output:
        turn, paths = self._take_turn(), self._paths()
        changes = await self._checkpoints.changes(self._agent, turn, diffs=paths or _MAX_DIFFS)
        subject = f"Turn {turn}" if turn is not None else "This session"
        files = [file for file in changes.files if not paths or file.path in paths]
        lines = [f"{subject} changed {_count(len(files))}{':' if files else ' that checkpoints cover.'}"]
        lines += _rows(f"{file.kind:<8}  {one_line(file.path)}" for file in files)
        if len(files) > len(changes.diffs):
            lines.append(f"The first {len(changes.diffs)} diffs follow. Name a file to see another.")
        if changes.expired:
            lines.append(f"No longer kept for this folder: turn {', '.join(map(str, changes.expired))}.")
        return Output("\n".join(lines + _uncovered(changes)), list(changes.diffs))

    async def _undo(self) -> Output:
        turn, paths = self._take_turn(), self._paths()
        if turn is None:
            standing = [summary.turn for summary in self._turns if summary.changed and not summary.undone]
            if not standing:
                return Output("There is nothing to undo: no turn has changes that a checkpoint covers.")
            turn = await self._latest_to_change(paths[0], standing) if paths else standing[-1]
        restore = await self._checkpoints.revert(
            self._agent, turn, paths=paths or None, force=self._force, preview=self._preview
        )
        return self._report(f"Undoing {self._describe(turn)}", restore, [str(turn), *paths])

    async def _redo(self) -> Output:
        if self._words:
            self._refuse(f"'{self._words[0]}' is not understood")
        restore = await self._checkpoints.redo(self._agent, force=self._force, preview=self._preview)
        return self._report("Taking back the last restore", restore, [])

    async def _rewind(self) -> Output:
        if not self._words:
            return self._list_turns()
        turn, what = self._take_turn(), " ".join(self._words) or "both"
        if turn is None or what not in ("both", "files", "conversation"):
            self._refuse("give a turn's number, then what to rewind")
        heading, restore = f"Rewinding to before {self._describe(turn)}", None
        if what != "conversation":
            restore = await self._checkpoints.revert(
                self._agent, turn, onwards=True, force=self._force, preview=self._preview
            )
        said = self._report(heading, restore, [str(turn), what])
        if what == "files":
            return said
        if self._preview:
            text = f"{said.text}\nThe conversation will go on in a new session. This one stays as it is."
            return Output(text, said.cards, confirm=self._line([str(turn), what], "--yes"))
        fork = self._checkpoints.fork_before(self._agent, turn, restore=restore)
        text = f"{said.text}\nThe conversation goes on in session {fork}. The whole of it stays in {self._agent.id}."
        return Output(text, switch_to=fork, draft=find_turn(self._turns, turn).prompt or None)

    def _list_turns(self) -> Output:
        if not self._turns:
            return Output("This session has no turns yet.")
        rows = [
            [str(turn.turn), "undone" if turn.undone else "changed" if turn.changed else "", _brief(turn.prompt)]
            for turn in self._turns
        ]
        hint = "Go back to before a turn with: /rewind TURN [both|files|conversation]"
        return Output(hint, [TableCard(["Turn", "Files", "Prompt"], rows)])

    def _report(self, heading: str, restore: Restore | None, words: list[str]) -> Output:
        if not restore:
            return Output(f"{heading}. Files stay as they are.")
        files = restore.changes.files
        if not files:
            lines = [f"{heading} changes no file."]
        else:
            lines = [f"{heading} {'will change' if self._preview else 'changed'} {_count(len(files))}:"]
            lines += _rows(f"{_VERBS[file.kind]:<10}  {one_line(file.path)}" for file in files)
        if restore.conflicts:
            outcome = "overwritten" if self._force else "left alone"
            lines.append(f"These may hold changes of yours, and {'will be' if self._preview else 'were'} {outcome}:")
            lines += _rows(map(one_line, restore.conflicts))
            if not self._force and (self._preview or self._name != "redo" or not files):
                lines.append(f"To overwrite them too: {self._line(words, '--force')}")
        if restore.failed:
            lines.append("These cannot be restored:")
            lines += _rows(f"{one_line(path)}: {reason}" for path, reason in restore.failed.items())
        if self._preview:
            confirm = self._line(words, "--yes") if files or not restore.conflicts else None
            return Output("\n".join(lines + _uncovered(restore.changes)), list(restore.changes.diffs), confirm)
        if files and self._name != "redo":
            lines.append("/redo takes this back.")
        return Output("\n".join(lines))

    async def _latest_to_change(self, path: str, turns: list[int]) -> int:
        for turn in reversed(turns):
            if any(file.path == path for file in (await self._checkpoints.changes(self._agent, turn)).files):
                return turn
        raise CheckpointError(f"no checkpoint has a change to {one_line(path)}. See /diff.")

    def _take_turn(self) -> int | None:
        if self._words[:1] == ["last"]:
            del self._words[0]
            return max((summary.turn for summary in self._turns if summary.changed), default=len(self._turns) or 1)
        return int(self._words.pop(0)) if self._words and self._words[0].isdecimal() else None

    def _paths(self) -> list[str]:
        return [posixpath.normpath(word).removeprefix(f"{self._agent.session.cwd}/") for word in self._words]

    def _describe(self, turn: int) -> str:
        prompt = _brief(find_turn(self._turns, turn).prompt)
        return f'turn {turn} ("{prompt}")' if prompt else f"turn {turn}"

    def _line(self, words: list[str], flag: str) -> str:
        flags = ["--force", flag] if self._force else [flag]
        return f"/{self._name} {shlex.join(words + flags)}"

    def _refuse(self, problem: str) -> NoReturn:
        raise CheckpointError(f"{problem}. Use: /{self._name} {self._usage}")


def _count(files: int) -> str:
    return counted(files, "file") if files else "no files"


def _brief(prompt: str) -> str:
    line = " ".join(prompt[:500].split())
    return line if len(line) <= 60 else f"{line[:59]}…"


def _rows(rows: Iterable[str]) -> list[str]:
    lines = [f"  {row}" for row in rows]
    return lines if len(lines) <= _MAX_NAMED else [*lines[:_MAX_NAMED], f"  and {len(lines) - _MAX_NAMED} more"]


def _uncovered(changes: Changes) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for path in sorted(changes.uncovered, key=lambda path: (path.count("/", 0, -1), path)):
        by_reason.setdefault(changes.uncovered[path], []).append(path)
    return [
        f"Not covered ({reason}): {', '.join(map(one_line, paths[:8]))}"
        + (f" and {len(paths) - 8} more" if len(paths) > 8 else "")
        for reason, paths in sorted(by_reason.items())
    ]
