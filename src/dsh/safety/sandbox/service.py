"""The sandbox's modes and grants, and each agent's policy."""

import re
from collections.abc import Awaitable, Callable, Collection

from msgspec.structs import replace

from cordis import Context, Effect, Registry, Service
from dsh.core.agent import AGENT_STATUS, AGENTS, Agent, Step
from dsh.core.prompt import PROMPT
from dsh.core.settings import SETTINGS, Setting
from dsh.core.tools import Ask, Call, ToolError
from dsh.core.ui import Card
from dsh.launch import HOST
from dsh.safety.approval import APPROVAL
from dsh.safety.rules import log_allowed
from dsh.safety.sandbox import (
    GRANTS,
    MODES,
    SANDBOX,
    SANDBOX_MODE,
    SANDBOX_PRIVATE_TMP,
    Limit,
    Mode,
    ModeSet,
    Policy,
    inside,
)
from dsh.safety.sandbox.layout import SandboxSettings
from dsh.safety.sandbox.places import Places
from dsh.world.fs import FS
from dsh.world.subprocess import SUBPROCESS

_AGENT_SOCKET = "SSH_AUTH_SOCK"
_WRITES = {
    "read-only": "only $TMPDIR is writable",
    "workspace-write": "the workspace and $TMPDIR are writable, but not git's config or hooks",
}


class SandboxService(Service):
    key = SANDBOX
    inject = [HOST, SETTINGS, FS, SUBPROCESS, APPROVAL, PROMPT, AGENTS]

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self._settings = ctx[SETTINGS].declare(ctx, Setting("sandbox", SandboxSettings, SandboxSettings()))
        self._fs, self._subprocess, self._approval = ctx[FS], ctx[SUBPROCESS], ctx[APPROVAL]
        self._limits: Registry[Callable[[Agent], Limit | None]] = Registry("sandbox limit")
        self._narrowings: Registry[Callable[[Agent, Policy], Awaitable[Policy]]] = Registry("sandbox narrowing")
        self._places = Places(ctx, self._settings)
        ctx[PROMPT].fact(ctx, "sandbox", self._fact)
        # The repository may change between turns, and in a call outside the sandbox.
        ctx.on(AGENT_STATUS, self._places.survey_again)

    def mode(self, agent: Agent) -> Mode:
        logged, parent = agent.session.last(SANDBOX_MODE), self._parent(agent)
        modes = [limit.mode for limit in self._limits_on(agent)]
        if parent:
            modes.append(self.mode(parent))
        if logged or not parent:
            modes.append(logged.mode if logged else self.default_mode())
        return min(modes, key=MODES.index)

    def default_mode(self) -> Mode:
        return self._settings().mode

    def set_mode(self, agent: Agent, mode: Mode) -> None:
        if agent.session.last(SANDBOX_MODE) != ModeSet(mode):
            agent.session.append(SANDBOX_MODE, ModeSet(mode))

    def limit(self, owner: Context, name: str, limit: Callable[[Agent], Limit | None]) -> Effect:
        return self._limits.add(owner, name, limit)

    def narrow(self, owner: Context, name: str, narrow: Callable[[Agent, Policy], Awaitable[Policy]]) -> Effect:
        return self._narrowings.add(owner, name, narrow)

    async def policy(self, agent: Agent) -> Policy:
        return await self._policy(agent, self.mode(agent), self._grants(agent))

    def survey_again(self, agent: Agent) -> None:
        self._places.survey_again(agent)

    async def widen(
        self, call: Call, permissions: str | None, justification: str | None, card: Card, *also: Ask | None
    ) -> Policy:
        agent = call.agent
        mode, grants = self.mode(agent), self._grants(agent)
        held = {*MODES[: MODES.index(mode) + 1], *grants}
        if mode == "danger-full-access":
            held |= {"network", "ssh-agent"}
        asks = [ask for ask in also if ask]
        named = self._parse(permissions) if permissions else []
        log_allowed(call, (rule for rule in named if rule in grants))
        if wanted := [rule for rule in named if rule not in held]:
            if limits := self._limits_on(agent):
                raise ToolError(f"The sandbox cannot be widened: {limits[0].reason}", "SANDBOX_DENIED")
            wishes = " and ".join(GRANTS.get(rule) or f"see ${rule.removeprefix('env:')}" for rule in wanted)
            reason = f"The agent asks to {wishes}." + (f" Its reason: {justification}" if justification else "")
            asks.append(Ask(reason, wanted))
        if asks:
            await self._approval.require(call, *(replace(ask, card=card) for ask in asks))
        mode = max([mode, *(wider for wider in MODES if wider in wanted)], key=MODES.index)
        policy = await self._policy(agent, mode, [*grants, *wanted])
        if "danger-full-access" in wanted:
            self._places.survey_again(agent)
        return policy

    def _parse(self, permissions: str) -> list[str]:
        rules = list(dict.fromkeys(re.findall(r"[^\s,]+", permissions)))
        for rule in rules:
            if rule not in GRANTS and not rule.startswith("env:"):
                known = ", ".join([*GRANTS, "env:NAME"])
                raise ToolError(f"unknown sandbox_permissions '{rule}'. Use: {known}.", "INVALID_ARGUMENTS")
        return rules

    def _grants(self, agent: Agent) -> list[str]:
        if not (granted := self._approval.granted(agent)) or self._limits_on(agent):
            return []
        rules = ["network", "ssh-agent", *(f"env:{name}" for name in self._subprocess.withheld())]
        return [rule for rule in rules if rule in granted]

    def _parent(self, agent: Agent) -> Agent | None:
        parent = agent.session.header.parent
        return self.ctx[AGENTS].get(parent) if parent else None

    def _limits_on(self, agent: Agent) -> list[Limit]:
        limits = [limit for entry in self._limits.visible(agent.ctx.scope).values() if (limit := entry.value(agent))]
        parent = self._parent(agent)
        return limits + self._limits_on(parent) if parent else limits

    async def _policy(self, agent: Agent, mode: Mode, grants: Collection[str]) -> Policy:
        policy = await self._granted_policy(agent, mode, grants)
        for entry in self._narrowings.visible(agent.ctx.scope).values():
            policy = await entry.value(agent, policy)
        return policy

    async def _granted_policy(self, agent: Agent, mode: Mode, grants: Collection[str]) -> Policy:
        policy = await self._places.policy(agent)
        withheld = self._subprocess.withheld()
        variables = [name for name in withheld if f"env:{name}" in grants]
        if _AGENT_SOCKET in withheld and ("ssh-agent" in grants or mode == "danger-full-access"):
            variables.append(_AGENT_SOCKET)
        policy = replace(policy, mode=mode, network="network" in grants, variables=tuple(variables))
        if mode == "danger-full-access":
            return replace(policy, writable=("/",), protected=(), anchors=(), network=True, cache=None)
        if _AGENT_SOCKET in variables:
            policy = replace(policy, sockets=(await self._fs.resolve(withheld[_AGENT_SOCKET]),))
        if agent.ctx.bail(SANDBOX_PRIVATE_TMP, agent) and not inside("/tmp", policy.writable):
            policy = replace(policy, private_tmp=True)
        if mode == "read-only":
            return replace(policy, writable=(policy.temp,), protected=(), anchors=(), cache=f"{policy.temp}/.cache")
        return policy

    def _fact(self, step: Step) -> str:
        agent = step.agent
        if not agent.session.last(SANDBOX_MODE):
            parent = self._parent(agent)
            inherited = parent and parent.session.last(SANDBOX_MODE)
            self.set_mode(agent, inherited.mode if inherited else self._settings().mode)
        mode = self.mode(agent)
        if mode == "danger-full-access":
            return "Sandbox: off (danger-full-access)."
        limits = self._limits_on(agent)
        network = "open" if not limits and "network" in self._approval.granted(agent) else "closed"
        if limits:
            more = f"It cannot be widened: {limits[0].reason}"
        elif self._approval.policy(agent) == "never":
            more = "Approval: never. Requests for more are refused."
        else:
            more = "Approval: ask. If it blocks something needed, repeat the call with sandbox_permissions."
        return f"Sandbox: {mode}; {_WRITES[mode]}. The network is {network}.\n{more}"


apply = SandboxService
