"""What `dsh hooks` and `/hooks` do and show."""

from cordis import CordisError
from dsh.core.ui import Card, TableCard, TextCard
from dsh.features.hooks import Hook, Hooks

ACTIONS = ("list", "adopt", "drop")


def table(hooks: list[Hook]) -> Card:
    rows = [[hook.event, f"{hook.matcher or '*'} {hook.condition}".strip(), hook.line] for hook in hooks]
    return TableCard(["Event", "For", "Command"], rows)


async def perform(hooks: Hooks, action: str, workspace: str) -> list[Card]:
    if action not in ACTIONS:
        raise CordisError("write /hooks, /hooks adopt or /hooks drop.")
    if action == "drop":
        return [TextCard("\n".join(f"{path}: off." for path in await hooks.drop()) or "No hooks were adopted.")]
    if action == "adopt":
        adopted = await hooks.adopt()
        listed = [(file, "adopted until its hooks change" if file.hooks else "nothing to adopt") for file in adopted]
        nothing = "You have no hooks in Claude Code's or Codex's home."
    else:
        listed, nothing = await hooks.listing(workspace), "There are no hooks."
    cards: list[Card] = []
    for file, state in listed:
        cards.append(TextCard("\n".join([f"{file.path}: {state}.", *(f"  Note: {each}" for each in file.problems)])))
        cards += [table(file.hooks)] if file.hooks else []
    return cards or [TextCard(nothing)]
