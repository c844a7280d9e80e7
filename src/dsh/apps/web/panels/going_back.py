"""Fork, rewind, edit and retry, from any message. All but a rewind of files leave the session as it is."""

from cordis import Context, CordisError
from dsh.core.agent import Agent
from dsh.core.commands import COMMANDS
from dsh.core.llm import HUMAN, Image, UserMessage, text_of
from dsh.core.session import Event, Session
from dsh.core.session.events import ASSISTANT_MESSAGE, STEP_END, STEP_START, TURN_END, TURN_START, USER_MESSAGE
from dsh.core.ui.slots import Tab
from dsh.features.checkpoints import CHECKPOINTS
from dsh.features.library import LIBRARY


class GoingBack:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    async def fork(self, tab: Tab, seq: int) -> None:
        if not tab.session or not (library := self._ctx.get(LIBRARY)):
            raise _missing("library")
        # A reply is copied with the results of its calls, and the end of its turn if it was the last.
        ends = tab.session.journal.read([USER_MESSAGE.name, STEP_END.name], seq)
        through = next((event.seq for event in ends), tab.session.next_seq - 1)
        after = next(tab.session.journal.read([STEP_START.name, TURN_END.name], through), None)
        is_prompt = through == seq
        through = after.seq if after and after.type == TURN_END.name and not is_prompt else through
        await tab.go(f"/s/{await library.fork(tab.session.id, through=through)}")

    async def rewind(self, tab: Tab, seq: int) -> None:
        """The command shows what would change, and asks."""
        agent = await tab.open()
        if not (commands := self._ctx.get(COMMANDS)):
            raise _missing("commands")
        await commands.run(agent, f"/rewind {_turn_at(agent.session, seq)[1]}")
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
        prompts = [event for event in _through(agent.session, USER_MESSAGE.name, seq) if _is_human(event)]
        if not prompts:
            raise CordisError("no message of yours comes before this one.")
        prompt, (turn_seq, turn) = prompts[-1], _turn_at(agent.session, prompts[-1].seq)
        if next(agent.session.journal.read([ASSISTANT_MESSAGE.name], turn_seq), prompt).seq < prompt.seq:
            fork = await library.fork(agent.id, through=prompt.seq - 1)  # It steered a turn, whose start stays.
        else:
            fork = checkpoints.fork_before(agent, turn)
        await tab.go(f"/s/{fork}")
        copy, message = await tab.open(), USER_MESSAGE.read(prompt).message
        copy.inbox.remove([message])
        return copy, message


def _through(session: Session, kind: str, seq: int) -> list[Event]:
    return [event for event in session.journal.read([kind]) if event.seq <= seq]


def _turn_at(session: Session, seq: int) -> tuple[int, int]:
    """Where the turn that holds an event starts, and its number."""
    if not (starts := _through(session, TURN_START.name, seq)):
        raise CordisError("that is not part of a turn.")
    return starts[-1].seq, TURN_START.read(starts[-1]).turn


def _is_human(event: Event) -> bool:
    said = USER_MESSAGE.read(event)
    return said.message.source == HUMAN and not said.replaces


def _missing(row: str) -> CordisError:
    return CordisError(f"this needs the row `{row}`, which is not running. See Settings, Plugins.")
