"""A permission gate with a config: the user is asked before certain files are changed."""

from fnmatch import fnmatch

from cordis import Context, Next, Options
from dsh.core.tools import TOOLS_PRE_EXECUTE, Allow, Ask, Call, Decision


class Config(Options):
    patterns: tuple[str, ...] = ("*.lock", "*migrations/*")


def apply(ctx: Context, config: Config) -> None:
    async def gate(call: Call, next: Next[Decision]) -> Decision:
        decision = await next()
        if call.tool.name in ("write", "edit") and isinstance(decision, Allow):
            path = call.arguments["file_path"]
            if any(fnmatch(path, pattern) for pattern in config.patterns):
                return Ask(f"{path} is a file that you asked to be told about.")
        return decision

    ctx.on(TOOLS_PRE_EXECUTE, gate)
