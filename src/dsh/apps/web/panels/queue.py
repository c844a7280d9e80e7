"""The messages that wait in the inbox, which can be edited, hurried or taken back."""

from msgspec.structs import replace

from cordis import Context, CordisError
from dsh.core.agent import AGENT_STATUS, INBOX_SPLICED, Agent, Lane
from dsh.core.llm import HUMAN, Content, Image, Text, UserMessage
from dsh.core.session.events import USER_MESSAGE
from dsh.core.ui.slots import SLOTS, Panel, Tab

inject = [SLOTS]

_LANES: tuple[Lane, ...] = ("next-step", "next-turn")


def draw(tab: Tab) -> str:
    waiting = _waiting(tab.agent) if tab.agent else []
    return tab.render("queue.html", waiting=waiting) if waiting else ""


def edit(tab: Tab, message: str) -> None:
    tab.dialog(tab.render("queue_edit.html", message=_find(tab, message)[2]))


def save(tab: Tab, message: str, text: str) -> None:
    agent, lane, found = _find(tab, message)
    images = [block for block in found.content if isinstance(block, Image)]
    content: list[Content] = [Text(text), *images] if text.strip() else [*images]
    if content:
        agent.inbox.put(lane, replace(found, content=content))
    else:
        agent.inbox.remove([found])
    tab.dialog("")


def hurry(tab: Tab, message: str) -> None:
    agent, _, found = _find(tab, message)
    agent.inbox.put("next-step", found)
    agent.wake()


def remove(tab: Tab, message: str) -> None:
    agent, _, found = _find(tab, message)
    agent.inbox.remove([found])


def _waiting(agent: Agent) -> list[tuple[Lane, UserMessage]]:
    return [(lane, message) for lane in _LANES for message in agent.inbox.waiting(lane) if message.source == HUMAN]


def _find(tab: Tab, message_id: str) -> tuple[Agent, Lane, UserMessage]:
    for lane, message in _waiting(tab.agent) if tab.agent else ():
        if tab.agent and message.id == message_id:
            return tab.agent, lane, message
    raise CordisError(tab.t("That message no longer waits."))


def apply(ctx: Context) -> None:
    follows = (INBOX_SPLICED, USER_MESSAGE, AGENT_STATUS)
    ctx[SLOTS].add(ctx, Panel("dock", "queue", draw, order=20, follows=follows, actions=[edit, save, hurry, remove]))
