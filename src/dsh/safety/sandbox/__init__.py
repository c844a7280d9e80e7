"""The sandbox: what an agent's tools may touch. File tools check a `Policy`; a confining shell enforces it."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Protocol

import msgspec

from cordis import Bail, Context, Effect, Key
from dsh.core.agent import Agent
from dsh.core.data import Data
from dsh.core.session import EventType
from dsh.core.tools import Ask, Call
from dsh.core.ui import Card
from dsh.safety.sandbox.policy import MODES, Mode, Policy, forbidden, inside

__all__ = [
    "GRANTS", "MODES", "SANDBOX", "SANDBOX_MODE", "SANDBOX_PRIVATE_TMP", "Justification", "Limit", "Mode", "ModeSet",
    "Permissions", "Policy", "Sandbox", "forbidden", "inside",
]  # fmt: skip

#: What can be asked of the sandbox besides `env:NAME`, and what each lets an agent do.
GRANTS = {
    "read-only": "read the workspace",
    "workspace-write": "change the workspace",
    "danger-full-access": "run outside the sandbox, with all that you can read and change",
    "network": "use the network and this machine's services",
    "ssh-agent": "sign with your SSH agent",
}

#: The two parameters with which a tool lets the model ask for more.
Permissions = Annotated[str | None, "Only after a sandbox denial: the permission that it names."]
Justification = Annotated[str | None, "With sandbox_permissions: why, in a sentence for the user."]


class ModeSet(Data):
    mode: Mode


SANDBOX_MODE = EventType("sandbox/mode", ModeSet)


class Limit(msgspec.Struct, frozen=True):
    """A ceiling on an agent and its subagents. No setting, grant or approval lifts it."""

    mode: Mode
    #: Completes "The sandbox cannot be widened: ...".
    reason: str


class Sandbox(Protocol):
    def mode(self, agent: Agent) -> Mode:
        """The session's mode, or less where a limit or its parent's mode says so."""

    def default_mode(self) -> Mode:
        """That of a new session."""

    def limit(self, owner: Context, name: str, limit: Callable[[Agent], Limit | None]) -> Effect:
        """Narrow the mode whenever `limit` gives one. It is asked on every call: keep it cheap."""

    def narrow(self, owner: Context, name: str, narrow: Callable[[Agent, Policy], Awaitable[Policy]]) -> Effect:
        """Have the last word on every policy, in every mode. It is asked on every call: keep it cheap."""

    def set_mode(self, agent: Agent, mode: Mode) -> None: ...

    async def policy(self, agent: Agent) -> Policy:
        """What the agent may touch now, standing grants included. Cheap enough for every call."""

    def survey_again(self, agent: Agent) -> None:
        """Say that the workspace's repository has changed outside the sandbox."""

    async def widen(
        self, call: Call, permissions: str | None, justification: str | None, card: Card, *also: Ask | None
    ) -> Policy:
        """The policy for one call. Raises `ToolError`.

        The user is asked, once, if `permissions` is more than is held or there is something else to ask.
        """


SANDBOX = Key[Sandbox]("sandbox")

#: A shell returns True if its commands see the session's temporary folder at /tmp, so that file tools do too.
SANDBOX_PRIVATE_TMP: Bail[Agent, bool] = Bail("sandbox/private-tmp")
