"""What a turn or the session has changed, file by file, and the way back."""

from cordis import Context, CordisError
from dsh.core.agent import AGENT_STATUS
from dsh.core.session.events import TOOL_RESULT
from dsh.core.ui.slots import SLOTS, Panel, Tab
from dsh.features.checkpoints import CHECKPOINT_CLOSED, CHECKPOINTS, Changes

inject = [SLOTS, CHECKPOINTS]

#: Up to this many files come with their diffs. Of more, each is fetched as it is opened.
_EAGER = 12


def apply(ctx: Context) -> None:
    checkpoints = ctx[CHECKPOINTS]

    async def draw(tab: Tab) -> str:
        agent, turn = tab.agent, tab.state.get("changes/turn")
        changes = await checkpoints.changes(agent, turn, diffs=_EAGER) if agent else Changes()
        diffs = {card.path: card for card in changes.diffs}
        if agent and (opened := tab.state.get("changes/opened", set()) - diffs.keys()):
            diffs |= {card.path: card for card in (await checkpoints.changes(agent, turn, diffs=opened)).diffs}
        turns = [summary for summary in checkpoints.turns(agent) if summary.changed] if agent else []
        return tab.render("changes.html", changes=changes, diffs=diffs, turns=turns[::-1][:200], turn=turn)

    def scope(tab: Tab, value: int) -> None:
        tab.state["changes/turn"] = value or None

    def load(tab: Tab, path: str) -> None:
        tab.state.setdefault("changes/opened", set()).add(path)

    async def revert(tab: Tab, path: str, force: bool = False) -> None:
        agent, turn = await tab.open(), tab.state.get("changes/turn")
        first = turn or next((summary.turn for summary in checkpoints.turns(agent) if summary.changed), 1)
        restore = await checkpoints.revert(agent, first, onwards=not turn, paths=[path], force=force)
        if restore.failed:
            raise CordisError(f"{path}: {restore.failed.get(path, '')}")
        is_held_back = bool(restore.conflicts) and not force
        tab.dialog(tab.render("overwrite.html", path=path) if is_held_back else "")
        if not is_held_back:
            tab.toast(tab.t("Reverted {path}. /redo takes this back.", path=path))

    follows = (CHECKPOINT_CLOSED, TOOL_RESULT, AGENT_STATUS)
    ctx[SLOTS].add(ctx, Panel("side", "changes", draw, "Changes", 10, follows, actions=[scope, load, revert]))
