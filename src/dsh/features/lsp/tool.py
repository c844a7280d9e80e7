"""The `lsp` tool, offered when a server is installed. All that talks to one is imported on first use."""

from typing import Annotated

from cordis import Context
from dsh.core.agent import AGENT_CREATED, AGENTS, Agent
from dsh.core.settings import SETTINGS, Setting
from dsh.core.tools import TOOLS, Arguments, Call, tool
from dsh.core.ui import CallView
from dsh.features.lsp import KNOWN, Action, ServerSettings
from dsh.safety.sandbox import SANDBOX
from dsh.world.fs import FS
from dsh.world.search import SEARCH
from dsh.world.shell import SHELL
from dsh.world.subprocess import SUBPROCESS

inject = [TOOLS, SETTINGS, SANDBOX, FS, SEARCH, SHELL, SUBPROCESS]

#: `null` switches a known server off.
SERVERS = Setting[dict[str, ServerSettings | None]]("languageServers", dict[str, ServerSettings | None], {})


class Installed:
    """The server for each ending. Those of the settings are taken to be there, so that a wrong one is reported."""

    def __init__(self, ctx: Context) -> None:
        self._subprocess = ctx[SUBPROCESS]
        self._settings = ctx[SETTINGS].declare(ctx, SERVERS)
        self._on_path: list[str] | None = None

    async def search(self, _: Agent) -> None:
        if self._on_path is None:
            self._on_path = [name for name, known in KNOWN.items() if await self._subprocess.which(known.command[0])]

    def servers(self) -> list[ServerSettings]:
        own = self._settings()
        return [*filter(None, own.values()), *(KNOWN[name] for name in self._on_path or () if name not in own)]


def _view(arguments: Arguments) -> CallView:
    subject = " ".join(filter(None, [arguments["action"], arguments.get("symbol"), arguments["file_path"]]))
    return CallView(subject, "read", [arguments["file_path"]])


async def apply(ctx: Context) -> None:
    installed = Installed(ctx)

    @tool(view=_view, read_only=True, when=lambda _: bool(installed.servers()))
    async def lsp(
        call: Call,
        action: Action,
        file_path: str,
        line: int | None = None,
        symbol: Annotated[str, "Its name, on that line. For symbols: search the project for it."] = "",
    ) -> str:
        """Ask a language server about a symbol, or for a file's symbols or diagnostics."""
        from dsh.features.lsp.desk import desk_of

        return await desk_of(ctx, call.agent).answer(call, installed.servers(), action, file_path, line, symbol)

    ctx.on(AGENT_CREATED, installed.search)
    ctx[TOOLS].register(ctx, lsp)
    # After a reload there are agents already.
    if (agents := ctx.get(AGENTS)) and (agent := next(iter(agents), None)):
        await installed.search(agent)
