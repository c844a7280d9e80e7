"""Takes the snapshots around a turn, and logs them."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from posixpath import basename

from cordis import Context
from cordis.errors import log
from dsh.core.agent import Agent
from dsh.core.session import Session
from dsh.features.checkpoints import (
    CHECKPOINT_CLOSED,
    CHECKPOINT_OPENED,
    CheckpointError,
    Closed,
    Opened,
    Snapshot,
    upkeep,
)
from dsh.features.checkpoints.config import Config
from dsh.features.checkpoints.git import TooLargeError, records
from dsh.features.checkpoints.store import Store
from dsh.launch import HOST
from dsh.safety.sandbox import SANDBOX, Policy, inside
from dsh.world.fs import FS
from dsh.world.fs.access import digest_of
from dsh.world.subprocess import SUBPROCESS
from dsh.world.subprocess.lookup import find_safe, is_safe


class _State:
    """What is remembered of one agent."""

    def __init__(self) -> None:
        #: Held while a checkpoint is opened or closed, and throughout a restore.
        self.lock = asyncio.Lock()
        self.said = ""
        #: The folder that proved too large.
        self.given_up = ""


class Recorder:
    def __init__(self, ctx: Context, config: Config) -> None:
        self._ctx = ctx
        self._config = config
        self._stores: dict[str, Store] = {}
        self._swept = False
        self._tidying: dict[Store, asyncio.Task[None]] = {}

    def lock(self, agent: Agent) -> asyncio.Lock:
        return _state(agent).lock

    async def open(self, agent: Agent, *, takes_over: bool) -> Store | None:
        """If that fails, the user is told once and the turn goes on. `takes_over` from one that a subagent holds."""
        session, state = agent.session, _state(agent)
        if state.given_up == session.cwd:
            return None
        try:
            async with state.lock:
                store, before = await self.snapshot(agent)
                close_late(session, store, before, late=not takes_over)
                turn = session.turn_number
                session.append(CHECKPOINT_OPENED, Opened(store.workspace, before, "turn", turn))
        except CheckpointError as error:
            self._complain(agent, error)
            return None
        if store not in self._tidying:
            self._tidying[store] = self._ctx.spawn(self._keep_up(store), "tidying checkpoints")
        return store

    async def close(self, agent: Agent, store: Store, last_writer: Agent) -> None:
        try:
            with explained():
                async with self.lock(agent):
                    after = await store.snapshot(await self._ctx[SANDBOX].policy(last_writer))
                    agent.session.append(CHECKPOINT_CLOSED, Closed(after))
                # Runs that are always over before the tidying is must not let the store grow for ever.
                if (tidying := self._tidying.get(store)) and await upkeep.pressure(store) >= 2:
                    await asyncio.wait([tidying])
        except CheckpointError as error:
            self._complain(agent, error)

    async def recover(self, agent: Agent) -> None:
        try:
            close_late(agent.session, *await self.snapshot(agent))
        except CheckpointError as error:
            self._complain(agent, error)

    async def snapshot(self, agent: Agent) -> tuple[Store, Snapshot]:
        with explained():
            policy = await self._ctx[SANDBOX].policy(agent)
            store = await self.store(policy)
            return store, await store.snapshot(policy)

    async def store(self, policy: Policy) -> Store:
        workspace = policy.workspace
        if (known := self._stores.get(workspace)) and is_safe(known.git.program, policy):
            return known
        if inside(policy.user_home, [workspace]):
            raise CheckpointError("a workspace that holds your whole home folder is not covered. Work in a subfolder")
        fs, home = self._ctx[FS], str(self._ctx[HOST].home)
        if not (program := await find_safe(fs, self._ctx[SUBPROCESS], "git", policy)):
            raise CheckpointError("they need git on PATH, outside the workspace")
        # On another machine our home is not there. The sandbox hides the default one in every world.
        if not (policy.hides(home) and await fs.stat(home)):
            home = await fs.resolve(f"{policy.user_home}/.dsh-py")
            await fs.make_directory(home, mode=0o700)
        folder = f"{home}/checkpoints/{basename(workspace)[:40]}-{digest_of(records([workspace]))[:16]}"
        if (known := self._stores.get(workspace)) is None or known.git.program != program:
            known = self._stores[workspace] = Store(self._ctx, self._config, program, folder, workspace)
        return known

    async def _keep_up(self, store: Store) -> None:
        try:
            if await upkeep.pressure(store) >= 1:
                await upkeep.tidy(store)
            if not self._swept:
                self._swept = True
                await upkeep.remove_unused(store)
        except FileNotFoundError:  # Another process is at the same work.
            pass
        except (OSError, CheckpointError) as error:
            log.warning("old checkpoints in %s could not be dropped: %s", store.folder, error)
        finally:
            del self._tidying[store]

    def _complain(self, agent: Agent, error: CheckpointError) -> None:
        state, text = _state(agent), f"No checkpoints, so /undo cannot take changes back: {str(error).rstrip('.')}."
        if isinstance(error, TooLargeError):
            state.given_up = agent.session.cwd
            text += " List bulky folders in .gitignore, then resume the session."
        if text != state.said:
            state.said = text
            agent.session.notice(text)


def close_late(session: Session, store: Store, now: Snapshot, *, late: bool = True) -> None:
    """Close the checkpoint that a crash or a failure left open, if there is one."""
    opened = session.last(CHECKPOINT_OPENED)
    if opened and session.last_seq(CHECKPOINT_OPENED) > session.last_seq(CHECKPOINT_CLOSED):
        after = now if opened.workspace == session.as_logged(store.workspace) else opened.before
        session.append(CHECKPOINT_CLOSED, Closed(after, late=late))


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CheckpointError(f"{error.filename or 'a file'}: {error.strerror or error}") from None


def _state(agent: Agent) -> _State:
    state: _State = agent.cache.setdefault(__name__, _State())
    return state
