"""Serves the site for as long as its window is open. The window is a process of its own: it needs a main thread."""

import asyncio
import importlib.util
import sys

import msgspec

from cordis import Context, CordisError
from dsh.core.agent.opening import Opening
from dsh.core.data import encode
from dsh.core.ui.slots import FOLDER_PICKER, SITE
from dsh.launch import APP, HOST, UsageError, missing_extra
from dsh.launch.arguments import Parser

inject = [HOST, SITE]

_STOP_SECONDS = 5


class Window:
    """Speaks JSON lines: the URL goes first, then each folder to start a picker in, and the choice comes back."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process
        self._picking = asyncio.Lock()

    def tell(self, text: str) -> None:
        if self._process.stdin:
            self._process.stdin.write(encode(text) + b"\n")

    async def pick_folder(self, start: str) -> str | None:
        async with self._picking:
            self.tell(start)
            line = await self._process.stdout.readline() if self._process.stdout else b""
        return msgspec.json.decode(line or b'""', type=str) or None

    async def close(self) -> None:
        """The end of its input closes it, as it does if this process dies."""
        if self._process.stdin:
            self._process.stdin.close()
        try:
            await asyncio.wait_for(self._process.wait(), _STOP_SECONDS)
        except TimeoutError:
            self._process.kill()
            await self._process.wait()


async def run(ctx: Context) -> int:
    host = ctx[HOST]
    parser = Parser(host, "Open the app in a window of its own.")
    parser.add_argument("--port", type=int, default=3081, help="default: 3081; drafts and the theme are kept by port")
    port = parser.parse_args(host.args).port
    if not importlib.util.find_spec("webview"):
        raise missing_extra("the window", "desktop")
    if sys.platform == "linux" and not any(map(host.env.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise UsageError("there is no display for a window. Use dsh web, and forward its port.")

    pipe, argv = asyncio.subprocess.PIPE, ["-P", "-m", "dsh.apps.desktop.window", str(host.home / "desktop")]
    process = await asyncio.create_subprocess_exec(
        sys.executable, *argv, stdin=pipe, stdout=pipe, env=host.env, start_new_session=True
    )
    window = Window(process)
    try:
        async with ctx[SITE].serve(port, Opening()) as url:
            ctx.provide(FOLDER_PICKER, window.pick_folder)
            window.tell(url)  # Not as an argument, which other users could read.
            if status := await process.wait():
                raise CordisError(f"the window failed (status {status}); any reason is above. dsh web needs none.")
    finally:
        await window.close()
    return 0


def apply(ctx: Context) -> None:
    ctx.provide(APP, lambda: run(ctx))
