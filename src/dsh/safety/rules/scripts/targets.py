"""What the paths in a script lead to, and whether losing them would lose the user's work."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from posixpath import basename, dirname, join, normpath

from dsh.core.session import Session
from dsh.safety.rules.scripts.disposable import Disposables, is_generated
from dsh.safety.rules.scripts.reading import Run
from dsh.safety.rules.scripts.state import START, TEMP, Move
from dsh.safety.rules.scripts.words import FRESH
from dsh.safety.rules.scripts.wrappers import operands
from dsh.safety.rules.syntax import UNKNOWN
from dsh.safety.sandbox import Policy, inside
from dsh.safety.sandbox.look import Look
from dsh.world.fs import FileSystem

#: Folders that wildcards may have listed, and the places that a script may be in, before we give up and ask.
_MAX_LISTINGS, _MAX_PLACES = 2000, 16
_SHARED_TEMP = ("/tmp/", "/var/tmp/", "/private/tmp/", "/dev/shm/")


class Targets:
    def __init__(
        self, fs: FileSystem, session: Session, policy: Policy, workdir: str | None, runs: Sequence[Run]
    ) -> None:
        self.policy = policy
        self._look = Look(fs)
        self._disposables = Disposables(fs, self._look, session, policy.workspace)
        self._start = normpath(policy.locate(workdir or "."))
        self._listings = 0
        self._created = {FRESH, *(path for run in runs if run.words[0] == "mkdir" for path in operands(run.words[1:]))}
        self._relocations = [run for run in runs if basename(run.words[0]) in ("mv", "ln")]

    def in_temp(self, path: str) -> bool:
        policy = self.policy
        if inside(path, [policy.temp]) or (policy.cache and inside(path, [policy.cache])):
            return True
        kept = [policy.workspace, policy.user_home, *policy.host_tmp]
        return path.startswith(_SHARED_TEMP) and not inside(path, kept) and not any(inside(k, [path]) for k in kept)

    async def is_temporary(self, moves: Sequence[Move]) -> bool:
        places = await self._places(moves)
        return places is not None and all(map(self.in_temp, places))

    async def resolved(self, word: str, moves: Sequence[Move]) -> list[str] | None:
        """All that a word may name, or `None` if that cannot be known."""
        if UNKNOWN in word or (patterns := await self._absolute(word, moves)) is None:
            return None
        found = await self._expanded(patterns)
        return None if found is None else [await self._look.resolve(path) for path in found]

    async def holds_users_work(self, word: str, moves: Sequence[Move], spares_named: bool = False) -> bool:
        if not word:
            return False
        fixed, unknown, rest = word.partition(UNKNOWN)
        if unknown and ("/" not in fixed or ".." in rest):
            return not is_generated(basename(rest) if "/" in rest else f"*{rest}")
        if (patterns := await self._absolute(word.replace(UNKNOWN, "*"), moves)) is None:
            return not is_generated(basename(word))
        if await self._receives_users_files(patterns):
            return True
        patterns = [
            p for p in patterns if not (is_generated(basename(p)) and inside(normpath(p), self.policy.writable))
        ]
        if (paths := await self._expanded(patterns)) is None:
            return True
        named = spares_named and not unknown and "*" not in word and "?" not in word
        for path in paths:
            if await self._is_users_work(path, named):
                return True
        return False

    async def _is_users_work(self, path: str, named: bool) -> bool:
        # Deleting a link deletes nothing behind it, unless the path goes on through it.
        if basename(path) in ("", ".", ".."):
            path = await self._look.resolve(path)
        else:
            path = join(await self._look.resolve(dirname(path)), basename(path))
        if not (kind := await self._look.kind_alone(path)) or self.in_temp(path):
            return False
        ours = inside(path, [self.policy.workspace])
        if ours and kind != "directory" and (named or kind == "link"):
            return False
        return not await self._disposables.holds(path)

    async def _receives_users_files(self, patterns: list[str]) -> bool:
        """Whether this script first moves or links the user's files there, as in `mv src old && rm -r old`."""
        for run in self._relocations:
            *sources, target = operands(run.words[1:]) or [""]
            for landing in await self._absolute(target.replace(UNKNOWN, "*"), run.moves) or ():
                doomed = [normpath(pattern.partition("*")[0]) for pattern in patterns]
                if not inside(normpath(landing), doomed) and not any(inside(p, [normpath(landing)]) for p in doomed):
                    continue
                for source in sources:
                    paths = await self.resolved(source, run.moves)
                    if paths is None or [path for path in paths if await self._is_users_work(path, named=False)]:
                        return True
        return False

    async def _absolute(self, word: str, moves: Sequence[Move]) -> list[str] | None:
        places = [self._start] if word.startswith(("/", "~", TEMP, START)) else await self._places(moves)
        return None if places is None else [self._from(place, word) for place in places]

    def _from(self, place: str, word: str) -> str:
        for prefix, folder in ((TEMP, self.policy.temp), (START, self._start)):
            if word.startswith(prefix):
                return folder + word.removeprefix(prefix)
        return self.policy.locate(word) if word.startswith(("/", "~")) else join(place, word)

    async def _places(self, moves: Sequence[Move]) -> list[str] | None:
        """Each folder that the script may be in. A `cd` that fails leaves it where it was."""
        places = [self._start]
        for move in moves:
            patterns = [normpath(self._from(place, move.target)) for place in places]
            reached = None if UNKNOWN in move.target else await self._expanded(patterns)
            if reached is None:
                return None
            reached = [await self._look.resolve(path) for path in reached]
            exists = move.target in self._created or all([await self._look.kind_alone(path) for path in reached])
            arrived = move.certainty == "sure" or (move.certainty == "tried" and exists)
            places = list(dict.fromkeys(reached if arrived else places + reached))
            if len(places) > _MAX_PLACES:
                return None
        return places

    async def _expanded(self, patterns: list[str]) -> list[str] | None:
        found: list[str] = []
        for pattern in patterns:
            paths = ["/"]
            for name in pattern.split("/")[1:]:
                paths = [match for path in paths for match in await self._matches(path, name)]
            found += paths
        return None if self._listings > _MAX_LISTINGS else found

    async def _matches(self, folder: str, pattern: str) -> list[str]:
        if not {*"*?["} & {*pattern} or self._listings > _MAX_LISTINGS:
            return [join(folder, pattern)]
        self._listings += 1
        entries = await self._look.entries(await self._look.resolve(folder))
        if pattern == "**":
            below = [name for name, kind in entries.items() if kind == "directory" and not is_generated(name)]
            deeper = [await self._matches(join(folder, name), pattern) for name in below if name != ".git"]
            return [folder, *(path for paths in deeper for path in paths)]
        # Quoted, it stands for itself.
        return [join(folder, name) for name in {pattern, *(name for name in entries if fnmatchcase(name, pattern))}]
