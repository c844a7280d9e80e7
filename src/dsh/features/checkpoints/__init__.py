"""Checkpoints: the workspace before and after each turn that could change it, and the way back."""

from collections.abc import Collection
from typing import Literal, Protocol

from cordis import CordisError, Key
from dsh.core.agent import Agent
from dsh.core.data import Data
from dsh.core.session import EventType
from dsh.core.ui import DiffCard


class CheckpointError(CordisError):
    pass


class Snapshot(Data):
    #: A git tree in the workspace's store.
    tree: str
    #: Names the store's list of the paths that were there, and are not in the tree.
    left_out: str = ""


class Opened(Data):
    """Files are about to change: in a turn, or by a restore."""

    workspace: str
    before: Snapshot
    cause: Literal["turn", "restore", "redo"]
    turn: int = 0
    #: For a restore, the turns that it takes back whole.
    undoes: list[int] = []


class Closed(Data):
    after: Snapshot
    #: Taken only some time later, as after a crash, so it may hold the user's changes too.
    late: bool = False


CHECKPOINT_OPENED = EventType("checkpoint/opened", Opened)
CHECKPOINT_CLOSED = EventType("checkpoint/closed", Closed)


class FileChange(Data):
    #: Relative to the workspace.
    path: str
    kind: Literal["added", "modified", "deleted"]


class Changes(Data):
    files: list[FileChange] = []
    #: For the files that were asked for, in their order. Known keys are masked.
    diffs: list[DiffCard] = []
    #: The paths that no checkpoint covers, each with the reason. Those of folders end in a slash.
    uncovered: dict[str, str] = {}
    #: Turns that are left out because their checkpoints are no longer kept.
    expired: list[int] = []


class Restore(Data):
    """What a restore did, or in a preview would do."""

    changes: Changes
    #: Files that someone else has changed since. Without `force` they stay as they are, and are not in `changes`.
    conflicts: list[str] = []
    #: Files that cannot be restored, each with the reason.
    failed: dict[str, str] = {}


class TurnSummary(Data):
    turn: int
    prompt: str
    #: Of its `turn/start`.
    seq: int
    #: Whether the workspace differed after it.
    changed: bool = False
    undone: bool = False


class Checkpoints(Protocol):
    """All raise `CheckpointError`. What restores needs an idle agent, tells the model, and is undone by `redo`."""

    def turns(self, agent: Agent) -> list[TurnSummary]: ...

    async def changes(self, agent: Agent, turn: int | None = None, *, diffs: int | Collection[str] = 0) -> Changes:
        """Of one turn, even a running one, or of the session. `diffs` is how many files get one, or which."""

    async def revert(
        self,
        agent: Agent,
        turn: int,
        *,
        onwards: bool = False,
        paths: Collection[str] | None = None,
        force: bool = False,
        preview: bool = False,
    ) -> Restore:
        """Put the files that a turn changed, or with `onwards` that and all later ones, back as they were before."""

    async def redo(self, agent: Agent, *, force: bool = False, preview: bool = False) -> Restore:
        """Take back the latest restore that still stands."""

    def fork_before(self, agent: Agent, turn: int, *, restore: Restore | None = None) -> str:
        """The id of a new, closed session that ends before a turn. Pass the `revert` just made with it, if any."""


CHECKPOINTS = Key[Checkpoints]("checkpoints")
