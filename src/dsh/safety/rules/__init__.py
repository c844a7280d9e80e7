"""Rules: what is allowed, asked about or denied, for tools, commands, paths, sites and the sandbox's grants."""

from collections.abc import Collection, Iterable
from typing import Literal, Protocol

import msgspec

from cordis import Context, CordisError, Effect, Key
from dsh.core.agent import Agent
from dsh.core.data import Data
from dsh.core.session import EventType
from dsh.core.tools import Ask, Call

Verdict = Literal["allow", "ask", "deny"]
#: Where a rule is kept: for this process, in the log, in the home for one workspace, or in `settings.yml`.
Scope = Literal["run", "session", "project", "settings"]


class Entry(Data):
    verdict: Verdict
    rule: str
    scope: Scope


RULE_ADDED = EventType("rules/added", Entry)
RULE_REMOVED = EventType("rules/removed", Entry)


class Spared(Data):
    """The allow rules that spared the user a question about a call."""

    call_id: str
    rules: list[str]


RULES_ALLOWED = EventType("rules/allowed", Spared)


def log_allowed(call: Call, rules: Iterable[str]) -> None:
    if rules := list(dict.fromkeys(rules)):
        call.agent.session.append(RULES_ALLOWED, Spared(call.id, rules))


class RuleError(CordisError, ValueError):
    """A rule is malformed, or cannot be added or removed."""


class Script(msgspec.Struct, frozen=True):
    """Text that bash is to run."""

    text: str
    workdir: str | None = None
    #: It is typed at a program that may or may not be a shell, so syntax that is not bash's is no reason to ask.
    loose: bool = False
    #: It is typed at a shell that keeps its state, so earlier text may have set any variable.
    continues: bool = False
    #: Why `text` does not show all that will run. Completes "This command cannot be checked, as ...".
    doubt: str = ""


class Change(msgspec.Struct, frozen=True):
    """A file that is to be written, by its resolved path."""

    path: str


class Visit(msgspec.Struct, frozen=True):
    """A page that is to be fetched. Review each redirect too."""

    url: str


Action = Script | Change | Visit


class Rules(Protocol):
    """A subagent has the rules of the session that it descends from, and what it adds is kept there."""

    def entries(self, agent: Agent) -> list[Entry]: ...

    async def add(self, agent: Agent, entry: Entry) -> None:
        """Raises `CordisError`."""

    async def remove(self, agent: Agent, entry: Entry) -> None:
        """Raises `CordisError`."""

    def allow_for_run(self, owner: Context, rules: Iterable[str]) -> None:
        """Allow them to every agent until `owner` unloads. Raises `RuleError`."""

    async def review(self, call: Call, action: Action | None) -> Ask | None:
        """What the user has to agree to first: hand that to `Sandbox.widen` or `Approval.require`.

        With no action, only a rule with the tool's name can ask. Raises `ToolError` if a rule denies it.
        """

    def reviews_itself(self, owner: Context, tool: str) -> Effect:
        """Say that every call of a tool passes `review`, so that a rule with the tool's name asks there, and once."""

    def granted(self, agent: Agent) -> Collection[str]:
        """The rules that are allowed and not denied, as they are written."""

    def check_grants(self, agent: Agent, wanted: Collection[str]) -> None:
        """Raises `ToolError` if any of them is denied."""


RULES = Key[Rules]("rules")
