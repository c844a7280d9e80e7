"""Each agent's paths: a survey that the agents in one workspace share, and a temporary folder of its own."""

import asyncio
from collections.abc import Callable

from cordis import Context
from dsh.core.agent import Agent
from dsh.launch import HOST
from dsh.safety.sandbox import Policy
from dsh.safety.sandbox.layout import SandboxSettings, survey, with_temp
from dsh.safety.sandbox.temporary import leave_temp, open_temp
from dsh.world.fs import FS
from dsh.world.subprocess import SUBPROCESS


class _Place:
    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.temp = ""
        #: The survey that `policy` was made from.
        self.survey: Policy | None = None
        self.policy: Policy | None = None


class Places:
    def __init__(self, ctx: Context, settings: Callable[[], SandboxSettings]) -> None:
        self._fs, self._subprocess, self._our_home = ctx[FS], ctx[SUBPROCESS], str(ctx[HOST].home)
        self._ctx = ctx
        self._settings = settings
        self._surveying = asyncio.Lock()
        self._surveys: dict[str, tuple[SandboxSettings, Policy]] = {}
        self._places: dict[str, _Place] = {}

    async def policy(self, agent: Agent) -> Policy:
        """The `workspace-write` policy, without grants."""
        place = self._places.get(agent.id) or self._new_place(agent)
        async with place.lock:
            surveyed = await self._survey(agent.session.cwd)
            if place.policy is None or place.survey is not surveyed:
                base = self._subprocess.environment().get("TMPDIR", "")
                place.temp = place.temp or await open_temp(self._fs, agent.session, base)
                place.survey, place.policy = surveyed, with_temp(surveyed, place.temp)
            return place.policy

    def survey_again(self, agent: Agent) -> None:
        self._surveys.pop(agent.session.cwd, None)

    async def _survey(self, cwd: str) -> Policy:
        async with self._surveying:
            settings, known = self._settings(), self._surveys.get(cwd)
            if not known or known[0] != settings:
                env = {**self._subprocess.environment(), **self._subprocess.withheld()}
                policy = await survey(self._fs, env, settings, cwd=cwd, our_home=self._our_home)
                known = self._surveys[cwd] = settings, policy
            return known[1]

    def _new_place(self, agent: Agent) -> _Place:
        async def leave() -> None:
            del self._places[agent.id]
            if place.temp and all(other.temp != place.temp for other in self._places.values()):
                await leave_temp(self._fs, place.temp)

        self._ctx.adopt(agent.ctx.defer(leave, "temporary folder"))
        place = self._places[agent.id] = _Place()
        return place
