"""A project's `.env`. Once trusted, its variables reach commands. They never reach dsh itself."""

import io
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from cordis import Context, CordisError, Next
from dsh.core.agent import Agent
from dsh.core.session.events import TURN_START
from dsh.core.ui import ListCard
from dsh.safety.sandbox import SANDBOX, inside
from dsh.safety.trust import TRUST, Content
from dsh.world.fs import FS
from dsh.world.fs.text import Encoding
from dsh.world.shell import SHELL_VARIABLES
from dsh.world.subprocess import SUBPROCESS

if TYPE_CHECKING:
    from dotenv.variables import Atom

inject = [TRUST, FS, SANDBOX, SUBPROCESS]

_MAX_BYTES = 100_000
_EFFECT = "Trusting it gives these variables to the agent's commands."


def apply(ctx: Context) -> None:
    fs, trust = ctx[FS], ctx[TRUST]

    async def find(workspace: str) -> list[Content]:
        path = f"{workspace.rstrip('/')}/.env"
        try:
            # A link out of the project could lead to any secret.
            real = await fs.resolve(path)
            loaded = await fs.load(real, _MAX_BYTES + 1) if inside(real, [workspace]) else None
        except OSError:
            return []
        if not loaded or not (names := list(dict.fromkeys(name for name, *_ in _entries(loaded.data) if name))):
            return []
        return [Content("env", path, {real: loaded.data}, _EFFECT, [ListCard(names)])]

    async def of_this_turn(agent: Agent) -> list[Content]:
        turn = agent.session.last_seq(TURN_START)
        known: tuple[int, list[Content]] | None = agent.cache.get("project-env")
        if not known or known[0] != turn:
            policy = await ctx[SANDBOX].policy(agent)
            usable = [each for each in await find(policy.workspace) if not any(map(policy.hides, each.files))]
            known = agent.cache["project-env"] = turn, usable
        return known[1]

    def variables_of(agent: Agent, content: Content) -> dict[str, str]:
        (data,) = content.files.values()
        known: dict[bytes, dict[str, str]] = agent.cache.setdefault("project-env-values", {})
        if data not in known:
            if unread := [str(line) for name, _, line in _entries(data) if not name]:
                agent.session.notice(f"{content.path}: line {', '.join(unread[:9])} is not NAME=VALUE, and is skipped.")
            try:
                known[data] = _variables(data, ctx[SUBPROCESS].environment())
            except CordisError as error:
                known[data] = {}
                agent.session.notice(f"{content.path} is not used: {error}")
        return known[data]

    async def add(agent: Agent, next: Next[dict[str, str]]) -> dict[str, str]:
        variables = await next()
        for content in await of_this_turn(agent):
            if await trust.require(agent, content):
                variables = variables_of(agent, content) | variables
        return variables

    trust.find_with(ctx, "env", find)
    ctx.on(SHELL_VARIABLES, add)


def _entries(data: bytes) -> Iterator[tuple[str, list["Atom"], int]]:
    """Each name, the parts of its value, and its line. A line that cannot be read has no name."""
    from dotenv.parser import parse_stream
    from dotenv.variables import Literal, parse_variables

    encoding = Encoding.of(data)
    text = data[len(encoding.mark) :].decode(encoding.codec, "replace")
    for name, value, (written, line), failed in parse_stream(io.StringIO(text, newline=None)):
        if failed:
            yield "", [], line + written[: -len(written.lstrip())].count("\n")
        elif name and value is not None and name.isidentifier() and "\0" not in value and name != "TMPDIR":
            is_literal = re.match(r"[^=]*=\s*'", written)  # As in a shell, and unlike in the library.
            yield name, [Literal(value)] if is_literal else list(parse_variables(value)), line


def _variables(data: bytes, environment: Mapping[str, str]) -> dict[str, str]:
    """As is usual, the environment wins. The library's own expansion would read ours, with the keys in it."""
    variables: dict[str, str] = {}
    known, size = ChainMap(dict(environment), variables), 0
    for name, atoms, _ in _entries(data):
        parts = [atom.resolve(known) for atom in atoms]
        size += sum(map(len, parts))
        if max(size, len(data)) > _MAX_BYTES:
            raise CordisError(f"with its variables filled in, it is past the limit of {_MAX_BYTES // 1000} kB.")
        variables[name] = "".join(parts)
    return {name: value for name, value in variables.items() if name and name not in environment}
