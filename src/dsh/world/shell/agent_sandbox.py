"""One agent's sandbox: the backend that works for it, and the checks around each command."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module

from msgspec.structs import replace

from cordis import Context
from dsh.core.agent import Agent
from dsh.core.tools import ToolError
from dsh.safety.sandbox import Policy
from dsh.safety.sandbox.look import Look
from dsh.world.fs import FS
from dsh.world.shell import SHELL_CONFINEMENT, Confinement, Running
from dsh.world.shell.backends import Backend, BackendName, UnavailableError, first_line
from dsh.world.shell.caches import cache_variables
from dsh.world.shell.commands import launch
from dsh.world.shell.hints import ASK_FOR_FULL_ACCESS, hints
from dsh.world.shell.watch import Watch
from dsh.world.subprocess import SUBPROCESS, Command


class AgentSandbox:
    def __init__(self, ctx: Context, agent: Agent) -> None:
        self.opened = False
        self.backend: Backend | None = None
        self.passed_over: dict[str, str] = {}
        self._ctx = ctx
        self._fs = ctx[FS]
        self._look = Look(self._fs)
        #: For the checks after a command. Each takes one for itself, since they can overlap.
        self._spare_looks: list[Look] = []
        self._agent = agent
        self._lock = asyncio.Lock()
        self._watch: Watch | None = None
        #: Something was left running, so paths can appear between commands too.
        self._lingers = False

    async def open(self, policy: Policy, names: Iterable[BackendName]) -> None:
        """Choose the first backend that really runs a command."""
        async with self._lock:
            if self.opened:
                return
            with suppress(OSError):
                await self._make_folders(policy, self._look)
            for name in names:
                backend: Backend = import_module(f"dsh.world.shell.backends.{name}").create(self._ctx, self._agent.ctx)
                try:
                    await self._probe(backend, policy)
                    self.backend, self.opened = backend, True
                    return
                except ConnectionError:  # No reason to go without a sandbox.
                    raise
                except (UnavailableError, ToolError, OSError) as error:
                    self.passed_over[name] = str(error)
                finally:
                    if not self.opened:
                        await backend.close()
            self.opened = True

    def record(self) -> None:
        confinement = Confinement(self.backend.name if self.backend else "none", self.passed_over)
        if self._agent.session.last(SHELL_CONFINEMENT) != confinement:
            self._agent.session.append(SHELL_CONFINEMENT, confinement)

    async def spawn(self, owner: Context, policy: Policy, command: Command) -> Running:
        backend = self.backend
        assert backend
        async with self._lock:
            earlier_watch, notes = self._watch, await self.settle()
            look = self._look
            await look.again()
            watch = await Watch.begin(self._fs, look, policy)
            # What was left running can still write where this command cannot.
            self._watch = earlier_watch if earlier_watch and policy.mode == "read-only" else watch
            try:
                await self._make_folders(policy, look)
                caches = await cache_variables(look, policy, self._ctx[SUBPROCESS].environment(), backend.name)
                command = replace(command, env={**caches, **command.env})
                confined = await backend.confine(policy, command, look)
            except (UnavailableError, OSError) as error:
                message = f"the command did not run, as the sandbox ({backend.name}) could not be set up: {error}"
                raise ToolError(message, "SANDBOX_FAILED") from None
            process = await launch(self._ctx, owner, policy, confined.command)

        async def review(output: str, failed: bool) -> list[str]:
            self._lingers = self._lingers or bool(await process.survivors())
            restored = await confined.restore() if confined.restore else []
            repairs = self._tell([*restored, *await self._check(watch)])
            if repairs:
                repairs.append(ASK_FOR_FULL_ACCESS)
            earlier = notes.copy()
            notes.clear()  # A terminal reviews after each command, and says these once.
            return earlier + repairs + hints(policy, backend.refusal, output, failed)

        return Running(process, review)

    async def settle(self) -> list[str]:
        """Deal with what a process that was left running has done since the last command."""
        watch, self._watch = self._watch, None
        return self._tell(await self._check(watch)) if watch and self._lingers else []

    async def close(self) -> None:
        if self.backend:
            await self.backend.close()
        await self.settle()

    async def _check(self, watch: Watch) -> list[str]:
        look = self._spare_looks.pop() if self._spare_looks else Look(self._fs)
        await look.again()
        notes = await watch.check(look)
        self._spare_looks.append(look)
        return notes

    def _tell(self, repairs: list[str]) -> list[str]:
        for repair in repairs:
            self._agent.session.notice(repair)
        return repairs

    async def _make_folders(self, policy: Policy, look: Look) -> None:
        if not await look.kind_alone(policy.temp):
            await self._fs.make_directory(policy.temp, mode=0o700)
            look.forget()
        if policy.cache in policy.writable and policy.cache and not await look.kind_alone(policy.cache):
            with suppress(OSError):  # Without a home to keep it in, downloads go to the temporary folder.
                await self._fs.make_directory(policy.cache, mode=0o700)
                look.forget()

    async def _probe(self, backend: Backend, policy: Policy) -> None:
        try:
            await self._try(backend, policy)
        except (UnavailableError, ToolError, OSError):
            # Nothing in a workspace may talk us into a weaker backend.
            await self._try(backend, replace(policy, workspace="/", writable=(policy.temp,), protected=(), anchors=()))

    async def _try(self, backend: Backend, policy: Policy) -> None:
        command = Command(["/bin/sh", "-c", ":"], policy.workspace, merge=True)
        confined = await backend.confine(policy, command, self._look)
        process = await launch(self._ctx, self._agent.ctx, policy, confined.command)
        try:
            if (await process.wait()).code != 0:
                raise UnavailableError(first_line(await process.stdout.read(4096)))
        finally:
            await process.stop()
