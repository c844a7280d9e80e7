"""A project's `.env`. Once trusted, its variables reach commands. They never reach dsh itself."""

import io
from collections.abc import Mapping

from cordis import Context, Next
from dsh.core.agent import Agent
from dsh.core.session.events import TURN_START
from dsh.core.ui import ListCard
from dsh.safety.sandbox import SANDBOX, inside
from dsh.safety.trust import TRUST, Content
from dsh.world.fs import FS
from dsh.world.shell import SHELL_VARIABLES
from dsh.world.subprocess import SUBPROCESS

inject = [TRUST, FS, SANDBOX, SUBPROCESS]

_MAX_BYTES = 100_000
_EFFECT = "Trusting it gives these variables to the agent's commands."


def apply(ctx: Context) -> None:
    fs, trust = ctx[FS], ctx[TRUST]

    async def find(workspace: str) -> list[Content]:
        path = f"{workspace.rstrip('/')}/.env"
        try:
            # A link out of the project could lead to any secret.
            loaded = await fs.load(real, _MAX_BYTES) if inside(real := await fs.resolve(path), [workspace]) else None
        except OSError:
            return []
        if not loaded or not loaded.whole or not (names := list(_variables(loaded.data, {}))):
            return []
        return [Content("env", path, {real: loaded.data}, _EFFECT, [ListCard(names)])]

    async def of_this_turn(agent: Agent) -> list[tuple[Content, dict[str, str]]]:
        turn = agent.session.last_seq(TURN_START)
        known: tuple[int, list[tuple[Content, dict[str, str]]]] | None = agent.cache.get("project-env")
        if not known or known[0] != turn:
            policy, own = await ctx[SANDBOX].policy(agent), ctx[SUBPROCESS].environment()
            found = [(each, file) for each in await find(policy.workspace) for file in each.files.items()]
            usable = [(each, _variables(data, own)) for each, (path, data) in found if not policy.hides(path)]
            known = agent.cache["project-env"] = turn, usable
        return known[1]

    async def add(agent: Agent, next: Next[dict[str, str]]) -> dict[str, str]:
        variables = await next()
        for content, own in await of_this_turn(agent):
            if await trust.require(agent, content):
                variables = own | variables
        return variables

    trust.find_with(ctx, "env", find)
    ctx.on(SHELL_VARIABLES, add)


def _variables(data: bytes, environment: Mapping[str, str]) -> dict[str, str]:
    """As is usual, the environment wins. The library's own expansion would read ours, with the keys in it."""
    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    variables: dict[str, str] = {}
    for name, value, *_ in parse_stream(io.StringIO(data.decode("utf-8-sig", "replace"), newline=None)):
        if name and value is not None and name.isidentifier() and "\0" not in value and name != "TMPDIR":
            known = {**variables, **environment} if "${" in value else {}
            variables[name] = "".join(atom.resolve(known) for atom in parse_variables(value))[:_MAX_BYTES]
    return {name: value for name, value in variables.items() if name not in environment}
