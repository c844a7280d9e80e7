"""One terminal: a bash on a PTY, its screen, and the wait for what typing brings about."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from msgspec.structs import replace

from cordis import Context, Effect
from dsh.core.data import clean
from dsh.core.session import SESSION_EVENT
from dsh.core.tools import Ask, Call, ToolError
from dsh.core.ui import TerminalCard, printable
from dsh.features.terminal import INT, TERMINAL_CHANGED, TERMINAL_OPENED, Opened
from dsh.features.terminal.judging import Typed, as_one
from dsh.features.terminal.screen import Backlog, Screen
from dsh.safety.credentials import CREDENTIALS
from dsh.safety.rules import RULES
from dsh.safety.sandbox import MODES, SANDBOX, Policy
from dsh.world.fs.disk import to_the_end
from dsh.world.shell import SHELL, SHELL_CONFINEMENT, Running
from dsh.world.shell.commands import how_it_ended, script, stop_gently
from dsh.world.shell.output import excerpt
from dsh.world.subprocess import Size

T = TypeVar("T")

SIZE = Size(40, 160)
#: Seconds of quiet after what looks like a prompt, of quiet after anything else, and in all.
_SETTLE, _SILENCE, _TIMEOUT = 0.1, 3.0, 30.0
_MAX_SHOWN, _REPLAYED = 24_000, 64_000

# With no line editor, history expansion or aliases, what runs is what was judged.
_FLAGS = ("--noprofile", "--norc", "--noediting", "+H", "-i")
#: Unless more input waits, there is a prompt, and in it an invisible mark with the exit code and the directory.
_BEFORE_PROMPT = (
    r"""__code=$?; shopt -u expand_aliases; trap 'exit 143' TERM; PS1=; """
    r"""read -t 0 || PS1='$ \e]633;dsh;$__code;$PWD\a'"""
)
_MARK = rb"\x1b\]633;dsh;(\d+);([^\a]*)\a"
_VARIABLES = {"TERM": "xterm", "PROMPT_COMMAND": _BEFORE_PROMPT, "HISTFILE": "", "PAGER": "cat", "GIT_PAGER": "cat"}


class RunningTerminal:
    def __init__(self, ctx: Context, call: Call, policy: Policy, running: Running, permissions: str | None) -> None:
        self.agent = agent = call.agent
        number = (agent.session.last(TERMINAL_OPENED) or Opened(0)).number + 1
        agent.session.append(TERMINAL_OPENED, Opened(number))
        self.id = f"term-{number}"
        self._ctx, self._policy, self._permissions = ctx, policy, permissions
        self._process, self._review = running.process, running.review
        self._mode = ctx[SANDBOX].mode(agent)
        self._replies: list[str] = []
        self._backlog, self._screen, self._typed = Backlog(), Screen(SIZE, self._replies.append), Typed()
        self._size, self._recent, self._cwd = SIZE, b"", policy.workspace
        self._viewers: list[Callable[[bytes], object]] = []
        #: The last exit code, while the shell is at its prompt.
        self._prompt: int | None = None
        self._ending = ""
        self._activity, self._sending, self._drawing = asyncio.Event(), asyncio.Lock(), asyncio.Lock()
        # Any event may narrow the mode, a parent's too. This listens only while the terminal is open.
        self._mode_listener = ctx.on(SESSION_EVENT, lambda _: self._check_mode(), everywhere=True)
        self._life = ctx.spawn(self._live(), self.id)
        self._with_agent = agent.ctx.defer(self.close, self.id)

    @property
    def ended(self) -> bool:
        return bool(self._ending)

    @property
    def status(self) -> str:
        return self._ending or ("a program is running" if self._prompt is None else f"at the prompt in {self._cwd}")

    async def send(self, call: Call, text: str, seconds: float | None = None) -> str:
        async with self._sending:
            if keys := clean(text):
                await self._authorise(call, keys)
            why = await self._type_and_wait(keys, seconds)
            shown = self._fit(await self._look(Screen.news))
            notes = await self._review(shown, self._prompt != 0)
        return "\n".join(filter(None, [shown, *(f"[{note}]" for note in [f"{self.id}: {why}", *notes])]))

    async def read(self, lines: int) -> str:
        return self._fit(await self._look(lambda screen: screen.tail(lines)))

    def attach(self, owner: Context, show: Callable[[bytes], object]) -> Effect:
        show(self._recent)
        self._viewers.append(show)
        return owner.defer(lambda: self._viewers.remove(show), f"view of {self.id}")

    async def write(self, keys: bytes) -> None:
        self._require_open()
        self._typed.record(keys.decode(errors="replace"))
        if re.search(rb"[\n\r\x03\x04]", keys):
            self._prompt = None
        with suppress(OSError):  # It is ending, and will say how.
            await self._process.write(keys)

    def resize(self, size: Size) -> None:
        self._size = Size(min(max(size.rows, 2), 500), min(max(size.columns, 10), 1000))
        self._process.resize(self._size)

    async def close(self) -> None:
        self._end("closed")
        await asyncio.wait([self._life])
        await self._process.stop()

    async def until_ready(self) -> None:
        await self._type_and_wait("", 10)
        if self.ended:
            raise ToolError(f"the terminal's shell did not start ({self._ending}): {await self.read(5)}")

    async def _authorise(self, call: Call, keys: str) -> None:
        self._require_open()
        if call.tool.name == "terminal_open" and keys == _first_keys(call):
            return  # `start` has asked about them.
        ctx, opened_with = self._ctx, self._policy
        asks = await self._typed.review(ctx[RULES], call, keys, self._cwd, at_shell=self._prompt is not None)
        # A yes covers one call, so what opening the terminal needed is needed again, except to interrupt.
        if keys == INT:
            return
        confinement = self.agent.session.last(SHELL_CONFINEMENT)
        if confinement and confinement.backend == "none" and self._mode != "danger-full-access":
            asks.append(Ask("No sandbox works here. Type this into an unconfined terminal?", ["danger-full-access"]))
        card = TerminalCard(keys.removesuffix("\n"))
        now = await ctx[SANDBOX].widen(call, self._permissions, None, card, as_one(asks))
        if _exceeds(opened_with, now):
            self._end("closed, as the sandbox has been narrowed")

    def _require_open(self) -> None:
        self._check_mode()
        if self.ended:
            raise ToolError(f"{self.id} has ended: {self._ending}. Use terminal_open for another.")

    def _check_mode(self) -> None:
        if not self.ended and MODES.index(mode := self._ctx[SANDBOX].mode(self.agent)) < MODES.index(self._mode):
            self._end(f"closed, as the sandbox became {mode}")

    def _end(self, how: str) -> None:
        if not self.ended:
            self._ending = how
            self._activity.set()

    async def _type_and_wait(self, keys: str, seconds: float | None) -> str:
        try:
            async with asyncio.timeout(seconds or _TIMEOUT):
                if keys:
                    await self.write(keys.encode())
                while not self.ended and self._prompt is None:
                    # One that has the whole screen may only be pausing on its way out.
                    if await self._is_active_within(_SETTLE * (4 if self._screen.full_screen else 1)):
                        continue
                    if await self._look(_invites_input):
                        return "a program seems to be waiting for input"
                    if not await self._is_active_within(seconds or _SILENCE) and not seconds:
                        return f"silent for {_SILENCE:g} s; still running"
        except TimeoutError:
            return f"timed out after {seconds or _TIMEOUT:g} s; still running"
        return self._ending or f"at the shell's prompt; exit code {self._prompt}"

    async def _is_active_within(self, seconds: float) -> bool:
        if self.ended or self._prompt is not None:
            return True
        self._activity.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await self._activity.wait()
        return False

    async def _live(self) -> None:
        watching = asyncio.gather(self._pump(), self._await_exit())
        try:
            self.agent.ctx.notify(TERMINAL_CHANGED, self)
            while not self.ended:
                self._activity.clear()
                await self._activity.wait()
        finally:
            self._end("closed")
            self._mode_listener.undo()
            # At the prompt, clear the line and end the input.
            await (self._process.stop() if self._prompt is None else stop_gently(self._process, b"\x15\x04"))
            await watching
            with suppress(OSError):  # On a machine that cannot be reached.
                await self._review("", False)
            self._with_agent.forget()
            self.agent.ctx.notify(TERMINAL_CHANGED, self)

    async def _await_exit(self) -> None:
        ending = await self._process.wait()
        await self._is_active_within(0.02)  # Its last words may be on their way.
        self._end(ending.lost or f"the shell exited; {how_it_ended(ending)}")

    async def _pump(self) -> None:
        while data := await self._process.stdout.read(1 << 16):
            self._backlog.add(data)
            self._recent = self._recent[-_REPLAYED:] + data
            for show in self._viewers:
                show(data)
            if b"\a" in data and (marks := re.findall(_MARK + rb"(?=[^\a]*\Z)", self._recent[-len(data) - 5000 :])):
                self._prompt, self._cwd = int(marks[-1][0]), marks[-1][1].decode(errors="replace")
            # A program that asks where the cursor is waits for the answer. An attached terminal gives its own.
            if b"\x1b[6n" in data and not self._viewers:
                await self._look(lambda _: None)
                with suppress(OSError):
                    await self._process.write("".join(self._replies[-1:]).encode())
            self._activity.set()

    async def _look(self, see: Callable[[Screen], T]) -> T:
        def draw() -> T:
            self._replies.clear()
            self._screen.resize(self._size.rows, self._size.columns)
            self._screen.feed(data)
            return see(self._screen)

        async with self._drawing:
            if len(data := self._backlog.take()) < 2000:
                return draw()
            return await to_the_end(asyncio.to_thread(draw))

    def _fit(self, text: str) -> str:
        text = self._ctx[CREDENTIALS].mask(printable(text))
        return text if len(text) <= _MAX_SHOWN else excerpt(text, _MAX_SHOWN, "cut")


def _invites_input(screen: Screen) -> bool:
    return screen.full_screen or bool(re.search(r"(?:[>:?$#)\]]|^\.\.\.) *$", screen.before_cursor()))


def _exceeds(old: Policy, new: Policy) -> bool:
    if new.mode == "danger-full-access":
        return False
    lost = {*old.writable, *old.variables} - {*new.writable, *new.variables}
    return bool(lost or old.network > new.network or {*new.hidden} - {*old.hidden})


def _first_keys(call: Call) -> str:
    command: str = call.arguments.get("command", "")
    return command and clean(command) + "\n"


async def start(ctx: Context, call: Call, permissions: str | None, justification: str | None) -> RunningTerminal:
    card = TerminalCard(call.arguments.get("command") or "bash")
    asks = await Typed().review(ctx[RULES], call, _first_keys(call), ".", at_shell=True)
    # A rule with this tool's name asks whatever the command, which may have given that reason too.
    if call.tool.name == "terminal_open" and (named := await ctx[RULES].review(call, None)):
        others = [replace(ask, reason=ask.reason.replace(named.reason, "").strip()) for ask in asks]
        asks = [named, *(ask for ask in others if ask.reason)]
    ask = as_one(asks)
    unconfined = await ctx[SHELL].question(call.agent) if ask or permissions else None
    policy = await ctx[SANDBOX].widen(call, permissions, justification, card, ask, unconfined)
    bash = await script(ctx, policy, "")
    command = replace(bash, argv=[bash.argv[0], *_FLAGS], env=_VARIABLES, pty=SIZE)
    running = await ctx[SHELL].spawn(call.agent.ctx, call, policy, command)
    terminal = RunningTerminal(ctx, call, policy, running, permissions)
    try:
        await terminal.until_ready()
    except BaseException:
        await terminal.close()
        raise
    return terminal
