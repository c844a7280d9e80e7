"""Fork, rewind, edit and retry, from any message. All but a rewind of files leave the session as it is."""

from cordis import Context, CordisError
from dsh.core.agent import Agent
from dsh.core.commands import COMMANDS
from dsh.core.llm import Image, UserMessage, text_of
from dsh.core.session import places
from dsh.core.session.events import USER_MESSAGE
from dsh.core.ui.slots import Tab
from dsh.features.checkpoints import CHECKPOINTS
from dsh.features.library import LIBRARY


class GoingBack:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    async def fork(self, tab: Tab, seq: int) -> None:
        if not tab.session or not (library := self._ctx.get(LIBRARY)):
            raise _missing("library")
        await tab.go(f"/s/{await library.fork(tab.session.id, through=places.end_of_message(tab.session, seq))}")

    async def rewind(self, tab: Tab, seq: int) -> None:
        """The command shows what would change, and asks."""
        agent = await tab.open()
        if not (commands := self._ctx.get(COMMANDS)):
            raise _missing("commands")
        await commands.run(agent, f"/rewind {places.turn_at(agent.session, seq)}")
        tab.send("follow")

    async def edit(self, tab: Tab, seq: int) -> None:
        agent, message = await self._before_prompt(tab, seq)
        images = [block for block in message.content if isinstance(block, Image)]
        tab.send("draft", key=agent.id, text=text_of(message.content), images=images)

    async def retry(self, tab: Tab, seq: int) -> None:
        agent, message = await self._before_prompt(tab, seq)
        agent.followup(message.content)

    async def _before_prompt(self, tab: Tab, seq: int) -> tuple[Agent, UserMessage]:
        """Turn the tab to a copy that ends before the person's last message at or before `seq`."""
        agent, checkpoints, library = await tab.open(), self._ctx.get(CHECKPOINTS), self._ctx.get(LIBRARY)
        if not checkpoints or not library:
            raise _missing("library" if checkpoints else "checkpoints")
        if places.steered(agent.session, prompt := places.prompt_at(agent.session, seq)):
            fork = await library.fork(agent.id, through=prompt.seq - 1)  # The start of its turn stays.
        else:
            fork = checkpoints.fork_before(agent, places.turn_at(agent.session, prompt.seq))
        await tab.go(f"/s/{fork}")
        copy, message = await tab.open(), USER_MESSAGE.read(prompt).message
        copy.inbox.remove([message])
        return copy, message


def _missing(row: str) -> CordisError:
    return CordisError(f"this needs the row `{row}`, which is not running. See Settings, Plugins.")
