"""Reads one agent's checkpoints, and takes its files or its conversation back to one."""

from collections.abc import Collection
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from cordis import Context
from dsh.core.agent import Agent, Inbox
from dsh.core.llm import HUMAN, Source, Text, UserMessage
from dsh.core.session import SESSIONS, EventType, Session
from dsh.core.session.events import MODEL_CHOICE, WORKING_DIRECTORY
from dsh.core.ui import DiffCard
from dsh.features.checkpoints import (
    CHECKPOINT_CLOSED,
    CHECKPOINT_OPENED,
    Changes,
    CheckpointError,
    Closed,
    Opened,
    Restore,
    Snapshot,
    TurnSummary,
    history,
)
from dsh.features.checkpoints.files import Moves, diff_cards, listed, move
from dsh.features.checkpoints.history import Span
from dsh.features.checkpoints.recorder import Recorder, close_late, explained
from dsh.features.checkpoints.store import MISSING, UNKNOWN, Store, Version, reason_for
from dsh.safety.credentials import CREDENTIALS
from dsh.safety.decisions import carry_decisions
from dsh.safety.sandbox import SANDBOX, Policy
from dsh.world.fs.access import one_line

_SOURCE = Source("plugin", "checkpoints")
_CHOICES: list[EventType[Any]] = [MODEL_CHOICE, WORKING_DIRECTORY]
_PREVIEWED = 20
_NAMED_TO_MODEL = 30


class _Trail(msgspec.Struct):
    """One file through a series of spans."""

    first: Version
    last: Version
    #: The versions that the session has accounted for. Any other is someone else's work.
    known: set[Version]
    #: Someone else may have changed it in between.
    mixed: bool = False


class Rewinder:
    def __init__(self, ctx: Context, recorder: Recorder, agent: Agent) -> None:
        self._ctx, self._recorder, self._agent, self._session = ctx, recorder, agent, agent.session

    def turns(self) -> list[TurnSummary]:
        return history.turns(self._session)

    async def changes(self, turn: int | None, diffs: int | Collection[str]) -> Changes:
        spans = history.spans(self._session) if turn is None else self._spans_of(turn, onwards=False)
        if not spans:
            return Changes()
        with explained():
            policy = await self._ctx[SANDBOX].policy(self._agent)
            store = await self._recorder.store(policy)
            latest = spans[-1].closed = spans[-1].closed or Closed(await store.snapshot(policy))
            trails, expired = await self._trails(store, policy, spans)
            moves = {path: (trail.first, trail.last) for path, trail in trails.items() if trail.first != trail.last}
            uncovered = {} if spans[-1].opened.turn in expired else await _uncovered(store, latest.after)
            return Changes(listed(moves), await self._cards(store, moves, diffs), uncovered, expired)

    async def revert(
        self, turn: int, onwards: bool, paths: Collection[str] | None, force: bool, preview: bool
    ) -> Restore:
        async with self._recorder.lock(self._agent):
            store, now = await self._present()
            spans = self._spans_of(turn, onwards)
            undoes = [span.opened.turn for span in spans if span.opened.turn] if paths is None else []
            opened = Opened(store.workspace, now, "restore", undoes=undoes)
            return await self._restore(store, opened, spans, paths, force, preview)

    async def redo(self, force: bool, preview: bool) -> Restore:
        async with self._recorder.lock(self._agent):
            store, now = await self._present()
            if not (standing := history.standing_restores(history.spans(self._session))):
                raise CheckpointError("no files have been restored, so there is nothing to redo.")
            return await self._restore(store, Opened(store.workspace, now, "redo"), standing[-1:], None, force, preview)

    def fork_before(self, turn: int, restore: Restore | None) -> str:
        sessions, start = self._ctx[SESSIONS], history.find_turn(self.turns(), turn)
        fork = sessions.fork(self._session.id, through=start.seq - 1)
        try:
            inbox = Inbox(fork)
            queued = inbox.waiting("next-turn")
            inbox.remove([*queued, *(message for message in inbox.waiting("next-step") if message.source == HUMAN)])
            self._carry_choices(fork)
            if restore and restore.changes.files:  # So that /redo works there too.
                last = history.spans(self._session)[-1]
                fork.append(CHECKPOINT_OPENED, replace(last.opened, undoes=[]))
                fork.append(CHECKPOINT_CLOSED, last.closed or Closed(last.opened.before))
            changed_since = any(span.changed for span in self._spans_of(turn, onwards=True))
            if changed_since and (not restore or restore.conflicts or restore.failed):
                text = "The user rewound the conversation. Files may hold later changes: read them again before use."
                inbox.put("next-step", UserMessage([Text(text)], _SOURCE))
        finally:
            sessions.close(fork)
        return fork.id

    def _carry_choices(self, fork: Session) -> None:
        """Going back must not bring back wider rights, or a model or a folder that the user has left."""
        carry_decisions(self._session, fork)
        for kind in _CHOICES:
            if (chosen := self._session.last(kind)) and chosen != fork.last(kind):
                fork.append(kind, chosen)

    def _spans_of(self, turn: int, onwards: bool) -> list[Span]:
        start = history.find_turn(self.turns(), turn).seq
        spans = history.spans(self._session)
        return [span for span in spans if span.seq > start and (onwards or span.opened.turn == turn)]

    async def _present(self) -> tuple[Store, Snapshot]:
        if self._agent.status != "idle":
            raise CheckpointError("files cannot be restored during a turn. Wait for the turn, or stop it.")
        store, now = await self._recorder.snapshot(self._agent)
        close_late(self._session, store, now)
        return store, now

    async def _trails(
        self, store: Store, policy: Policy, spans: list[Span], *, of_restores: bool = False
    ) -> tuple[dict[str, _Trail], list[int]]:
        """The files that the turns among `spans` changed, and the turns that are no longer kept."""
        trails: dict[str, _Trail] = {}
        expired = []
        for span in spans:
            if not span.changed or not span.closed:
                continue
            # Any other span counts only for the files that are already being followed.
            leads = of_restores or span.opened.cause == "turn"
            try:
                differences = await store.differences(span.opened.before, span.closed.after)
            except (CheckpointError, FileNotFoundError):
                if leads:
                    expired.append(span.opened.turn)
                continue
            for path, (old, new) in differences.items():
                if (leads or path in trails) and not policy.hides(f"{store.workspace}/{path}"):
                    trail = trails.setdefault(path, _Trail(old, new, {old}))
                    trail.mixed |= span.closed.late or (leads and old not in trail.known)
                    trail.known.add(new)
                    trail.last = new
        return dict(sorted(trails.items())), expired

    async def _restore(
        self,
        store: Store,
        opened: Opened,
        spans: list[Span],
        paths: Collection[str] | None,
        force: bool,
        preview: bool,
    ) -> Restore:
        with explained():
            policy = await self._ctx[SANDBOX].policy(self._agent)
            trails, expired = await self._trails(store, policy, spans, of_restores=opened.cause == "redo")
            if expired:
                which = f"turn {expired[-1]}" if expired[-1] else "that restore"
                raise CheckpointError(f"the checkpoint of {which} is no longer kept for this folder. Nothing changed.")
            if paths is not None:
                if strangers := [path for path in paths if path not in trails]:
                    raise CheckpointError(f"no checkpoint has a change to {one_line(strangers[0])} there. See /diff.")
                trails = {path: trails[path] for path in paths}
            moves, conflicts, failed = await _plan(store, opened.before, trails, force)
            cards = await self._cards(store, moves, _PREVIEWED if preview else 0)
            # With nothing to move it is still logged, so that the next /undo or /redo goes on to the one before.
            if not preview and (moves or not conflicts):
                self._session.append(CHECKPOINT_OPENED, opened)
                await self._session.sync()
                try:
                    failed |= await move(store, moves)
                finally:
                    moves = {path: pair for path, pair in moves.items() if path not in failed}
                    self._tell_model(list(moves))
                self._session.append(CHECKPOINT_CLOSED, Closed(await store.snapshot(policy)))
            return Restore(Changes(listed(moves), cards, await _uncovered(store, opened.before)), conflicts, failed)

    async def _cards(self, store: Store, moves: Moves, which: int | Collection[str]) -> list[DiffCard]:
        chosen = islice(moves, which) if isinstance(which, int) else (path for path in moves if path in which)
        return await diff_cards(store, {path: moves[path] for path in chosen}, self._ctx[CREDENTIALS].mask)

    def _tell_model(self, paths: list[str]) -> None:
        if paths:
            names = ", ".join(map(one_line, paths[:_NAMED_TO_MODEL]))
            more = f" and {len(paths) - _NAMED_TO_MODEL} more" if len(paths) > _NAMED_TO_MODEL else ""
            text = f"The user restored these files from a checkpoint, so read them again before use: {names}{more}"
            self._agent.inject(text, _SOURCE)


async def _plan(
    store: Store, now: Snapshot, trails: dict[str, _Trail], force: bool
) -> tuple[Moves, list[str], dict[str, str]]:
    present, left_out = await store.files(now), await store.left_out(now)
    moves: Moves = {}
    conflicts, failed = [], {}
    for path, trail in trails.items():
        current = present.get(path, MISSING)
        reason = current == MISSING and reason_for(path, left_out)
        if reason and await store.fs.stat(f"{store.workspace}/{path}"):
            failed[path] = f"it is now {reason}, so its content could not be saved first"
        elif current != trail.first:
            # Nothing is lost by bringing back a file that was out of reach and has since been removed.
            is_foreign = trail.mixed or (current not in trail.known and (current, trail.last) != (MISSING, UNKNOWN))
            if is_foreign:
                conflicts.append(path)
            if force or not is_foreign:
                moves[path] = current, trail.first
    return moves, conflicts, failed


async def _uncovered(store: Store, snapshot: Snapshot) -> dict[str, str]:
    try:
        left_out = await store.left_out(snapshot)
    except FileNotFoundError:
        return {}
    return {path: why for path, why in left_out.items() if why != "secret" or not path.endswith("/")}
