"""What the rows share: offering a loop, and starting a program that comes with an extra."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from importlib.util import find_spec

from cordis import Context, CordisError
from dsh.core.agent import Turn, steps
from dsh.core.session.events import EndReason
from dsh.features.delegation.relay import Relay, TurnOverError
from dsh.features.subagents import SUBAGENTS, Preset
from dsh.launch import HOST, missing_extra
from dsh.safety.sandbox import SANDBOX
from dsh.world import WORLD
from dsh.world.subprocess import SUBPROCESS, Command, Process

NEEDS = [*steps.NEEDS, HOST, SANDBOX, SUBAGENTS, SUBPROCESS, WORLD]

#: For a program whose own tools are off.
BORROWED_TOOLS = (
    "Your usual tools are off: use the ones that you have now. They act in the working directory that <environment> "
    "names, whatever you were told above."
)


def offer(ctx: Context, preset: Preset, provider: str, run: Callable[[Relay], Awaitable[EndReason]]) -> None:
    async def loop(turn: Turn) -> EndReason:
        relay = Relay(steps.Steps(ctx), turn, provider)
        try:
            async with relay.keeping_last_words():
                return await run(relay)
        except TurnOverError as over:
            return over.reason

    ctx[SUBAGENTS].offer(ctx, preset, loop)


async def bundled(package: str, path: str, extra: str) -> str:
    """The program inside an SDK's package. The SDK itself would hand it all of our environment, so it is not used."""
    spec = await asyncio.to_thread(find_spec, package)
    if not spec or not spec.submodule_search_locations:
        raise missing_extra("this subagent", extra)
    return f"{spec.submodule_search_locations[0]}/{path}"


def granted(ctx: Context, names: Iterable[str]) -> dict[str, str]:
    """The credentials of these names in the user's environment. Those in our store are never passed on."""
    withheld = ctx[SUBPROCESS].withheld()
    return {name: withheld[name] for name in names if name in withheld}


async def start_apart(ctx: Context, relay: Relay, argv: list[str], env: Mapping[str, str]) -> Process:
    """Start a program in an empty folder of ours, where it finds nothing that a project could have put there."""
    if machine := ctx[WORLD].machine:
        raise CordisError(f"this subagent runs only on this machine, and the session works on {machine}.")
    folder = ctx[HOST].home / "delegation"
    try:
        folder.mkdir(exist_ok=True)
        env = {"GIT_CEILING_DIRECTORIES": str(folder.parent), **env}
        return await ctx[SUBPROCESS].spawn(relay.agent.ctx, Command(argv, str(folder), env, stdin=True))
    except OSError as error:
        raise CordisError(f"cannot start {argv[0]}: {error.strerror}.") from None
