"""Reloads the rows whose patch or plugin file was saved. What the sandbox can write needs trust first."""

import asyncio
from pathlib import Path
from typing import TypeVar

from cordis import Context, CordisError, Next, Options
from cordis.errors import log
from cordis.files import read_if_possible
from cordis.loader import LOADER
from dsh.core.agent import AGENTS, PRE_STEP, Agent
from dsh.core.llm import LLM_STREAM
from dsh.core.session.events import NOTICE, Notice
from dsh.core.tools import TOOLS_EXECUTE, Call, Result
from dsh.core.ui import TextCard
from dsh.launch import COMPOSE, HOST
from dsh.safety.sandbox import SANDBOX, inside
from dsh.safety.trust import TRUST, Content

T = TypeVar("T")

inject = [HOST, COMPOSE, LOADER]

_EFFECT = "The agent could have written it. Trusting it runs it inside dsh, outside the sandbox, with your rights."


class Config(Options):
    #: A few files are watched, so looking at them is cheaper than importing a library that is told of changes.
    poll_ms: int = 40
    #: Editors save in several steps. Nothing reloads until the files have been still for this long.
    debounce_ms: int = 100


class Reloader:
    def __init__(self, ctx: Context, config: Config) -> None:
        self._ctx = ctx
        self._config = config
        self._loader = ctx[LOADER]
        self._compose = ctx[COMPOSE]
        self._patches = self._compose().files
        #: What each file held when it last ran.
        self._accepted = {**self._patches, **self._loader.sources.files}
        #: Wherever an agent of this process has been able to write.
        self._writable = {str(ctx[HOST].cwd.resolve())}
        self._home = ctx[HOST].home
        self._untrusted: dict[str, Content] = {}
        self._reloading: asyncio.Future[None] | None = None

    async def watch(self) -> None:
        seen = self._contents() | self._accepted
        while True:
            await asyncio.sleep(self._config.poll_ms / 1000)
            if (contents := self._contents()).items() <= seen.items():
                continue
            while seen != contents:
                await asyncio.sleep(self._config.debounce_ms / 1000)
                seen, contents = contents, self._contents()
            # A reload may unload this very plugin, and must still finish.
            self._reloading = asyncio.ensure_future(self._reload())
            await self.quiet()
            seen = {**self._patches, **self._loader.sources.files, **seen}

    async def quiet(self) -> None:
        """Wait out a reload, during which a tool or an adapter may be missing for a moment."""
        if self._reloading and not self._reloading.done():
            await asyncio.wait([self._reloading])

    async def note_reach(self, agent: Agent) -> None:
        if sandbox := self._ctx.get(SANDBOX):
            self._writable.update((await sandbox.policy(agent)).writable)

    async def found(self, workspace: str) -> list[Content]:
        return list(self._untrusted.values())

    def _contents(self) -> dict[Path, bytes | None]:
        # A decision in `dsh trust` is a reason to try again.
        files = [*self._patches, *self._loader.sources.files, self._home / "trust.json"]
        return {path: read_if_possible(path) for path in files}

    async def _reload(self) -> None:
        before = {key: (mount.fiber, mount.planned.row.config) for key, mount in self._loader.mounts.items()}
        self._untrusted.clear()
        self._loader.sources.vet = self._vet
        try:
            composition = self._compose()
            self._patches = composition.files
            for path, text in composition.files.items():
                self._vet(path, text)
            await self._loader.reload(composition.rows)
        except CordisError as error:
            self._tell(Notice(f"Not reloaded: {error}"))
            return
        self._accepted = {**self._patches, **self._loader.sources.files}
        mounts = self._loader.mounts
        changed = [mount for key, mount in mounts.items() if before.get(key) != (mount.fiber, mount.planned.row.config)]
        gone = [key for key in before if key not in mounts and not key.startswith("#")]
        if names := [*(mount.planned.name for mount in changed), *(f"{key} (removed)" for key in gone)]:
            self._tell(Notice(f"Reloaded: {', '.join(names)}.", "info"))
        for mount in mounts.values():
            if mount.problem and (mount in changed or gone):
                self._tell(Notice(mount.problem))

    def _vet(self, path: Path, text: bytes | None) -> None:
        if text == self._accepted.get(path) or not self._is_within_reach(path):
            return
        shown = TextCard((text or b"(deleted)").decode("utf-8-sig", "replace"))
        content = Content("reload", str(path), {str(path): text or b""}, _EFFECT, [shown])
        if not (trust := self._ctx.get(TRUST)) or trust.state(content) != "trusted":
            self._untrusted[content.path] = content
            raise CordisError(f"{path} has changed, and the agent could have written it. Review it with /trust.")

    def _is_within_reach(self, path: Path) -> bool:
        forms = (str(path), str(path.resolve()))
        return any(inside(form, self._writable) and not inside(form, [str(self._home)]) for form in forms)

    def _tell(self, notice: Notice) -> None:
        agents = [agent for agent in self._ctx.get(AGENTS) or () if not agent.session.header.parent]
        for agent in agents:
            agent.session.append(NOTICE, notice)
        if not agents and notice.level == "warning":
            log.warning("%s", notice.text)


def apply(ctx: Context, config: Config) -> None:
    reloader = Reloader(ctx, config)

    async def before_a_call(call: Call, next: Next[Result]) -> Result:
        await reloader.note_reach(call.agent)
        return await next()

    async def between_reloads(payload: object, next: Next[T]) -> T:
        await reloader.quiet()
        result = await next()
        await reloader.quiet()
        return result

    ctx.on(TOOLS_EXECUTE, before_a_call)
    ctx.on(PRE_STEP, between_reloads)
    ctx.on(LLM_STREAM, between_reloads)
    ctx.inject([TRUST], lambda ctx: ctx[TRUST].find_with(ctx, "reload", reloader.found))
    ctx.spawn(reloader.watch(), "watching plugins")
