"""Delegation: subagents whose turns another program runs."""

from dsh.core.data import Data
from dsh.core.session import EventType


class Conversation(Data):
    """The other program's name for a subagent's conversation, with which its next turn carries on."""

    id: str
    #: The session that it belongs to. A fork starts a conversation of its own.
    session: str
    #: US dollars so far, for a program that reports a running total.
    cost: float = 0.0


CONVERSATION = EventType("delegation/conversation", Conversation)
