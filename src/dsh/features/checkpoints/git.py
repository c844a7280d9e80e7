"""Running git on our own repository, with nothing that the user, the project or the agent has configured."""

import asyncio
from collections.abc import Iterable

from cordis import Context
from dsh.features.checkpoints import CheckpointError
from dsh.world.subprocess import SUBPROCESS, Command, Process
from dsh.world.subprocess.reading import Kept

_SETTINGS = ("core.hooksPath=/dev/null", "core.protectNTFS=false", "core.bare=false", "index.skipHash=true")
_MAX_OUTPUT = 256_000_000


class TooLargeError(CheckpointError):
    """Trying again would only be slow again."""


class Git:
    def __init__(self, ctx: Context, program: str, folder: str, workspace: str) -> None:
        self.program = program
        self._ctx = ctx
        self._folder = folder
        self._workspace = workspace

    async def create(self, folder: str) -> None:
        await self._run(["init", "--quiet", "--bare", "--template=", folder], {}, b"", 60)

    async def __call__(self, *arguments: str, index: str = "", feed: bytes = b"") -> bytes:
        return (await self.with_warnings(*arguments, index=index, feed=feed))[0]

    async def with_warnings(
        self, *arguments: str, index: str = "", feed: bytes = b"", seconds: float = 600
    ) -> tuple[bytes, bytes]:
        places = {"GIT_DIR": self._folder, "GIT_WORK_TREE": self._workspace}
        return await self._run(arguments, places | ({"GIT_INDEX_FILE": index} if index else {}), feed, seconds)

    async def _run(
        self, arguments: Iterable[str], places: dict[str, str], feed: bytes, seconds: float
    ) -> tuple[bytes, bytes]:
        subprocess = self._ctx[SUBPROCESS]
        env: dict[str, str | None] = dict.fromkeys(subprocess.environment())
        env |= {"LC_ALL": "C", "HOME": "/dev/null", "PATH": "/usr/bin:/bin", **places}
        env |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
        argv = [self.program, *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
        process = await subprocess.spawn(self._ctx, Command(argv, self._workspace, env, stdin=bool(feed)))
        output, warnings = Kept(_MAX_OUTPUT), Kept(_MAX_OUTPUT)
        try:
            async with asyncio.timeout(seconds):
                await asyncio.gather(_feed(process, feed), output.drain(process.stdout), warnings.drain(process.stderr))
                ended = await process.wait()
        except TimeoutError:
            raise TooLargeError(f"git took more than {seconds:g} s over the workspace") from None
        finally:
            await process.stop()
        if ended.code != 0:
            raise CheckpointError(f"git failed: {warnings.text[-500:] or ended}")
        if _MAX_OUTPUT in (len(output.data), len(warnings.data)):
            raise TooLargeError("the workspace has too many files")
        return bytes(output.data), bytes(warnings.data)


async def _feed(process: Process, data: bytes) -> None:
    if data:
        try:
            await process.write(data)
        except OSError:  # It has exited, and says why.
            return
        process.close_stdin()


def to_text(raw: bytes) -> str:
    return raw.decode(errors="surrogateescape")


def records(lines: Iterable[str]) -> bytes:
    """As git reads them with `-z`."""
    return "".join(f"{line}\0" for line in lines).encode(errors="surrogateescape")
