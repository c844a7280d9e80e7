"""The checks of `dsh doctor`. Each tries the real thing, through the services that an agent would use."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, suppress

from msgspec.structs import replace

from cordis import ConfigError, Context, CordisError, describe
from cordis.loader import LOADER, Mount
from dsh.core.agent import AGENTS, Agent
from dsh.core.agent.opening import working_folder
from dsh.core.llm import LLM, ModelError
from dsh.core.llm.probe import probe
from dsh.core.session import SESSIONS, STORE
from dsh.core.tools import ToolError, own_call
from dsh.features.explain import DOCTOR_CHECK, Checkup, Finding
from dsh.features.mcp import MCP
from dsh.launch import HOST
from dsh.launch.boot import announce_ready
from dsh.launch.profiles import is_built_in
from dsh.safety.credentials import CREDENTIALS
from dsh.safety.sandbox import SANDBOX, inside
from dsh.world import WORLD
from dsh.world.search import SEARCH, Scope
from dsh.world.shell import SHELL, SHELL_CONFINEMENT, Confinement
from dsh.world.subprocess import SUBPROCESS, Command

_PATIENCE_SECONDS = 45
_GET_BUBBLEWRAP = "Install bubblewrap, and allow user namespaces. docs/security.md has the details."
_NOT_GIVEN = {
    "landlock": "It gives no private loopback, so a local server needs the network grant. It does not stop chmod, "
    "and git's config and hooks are restored after a command rather than protected.",
    "seatbelt": "It gives no private loopback or /tmp, so a local server needs the network grant.",
}
_MODEL_REMEDIES = {
    "auth": "Store a valid key with `dsh login`.",
    "quota": "Add credit with the provider.",
    "unreachable": "Check the provider's address, your network and HTTPS_PROXY.",
    "invalid": "Check `model` in settings.yml, and the provider's address.",
}


async def check_up(root: Context, *, may_request: bool) -> list[Finding]:
    checkup = Checkup(root[HOST], may_request)
    checkup.findings.extend(_rows(list(root[LOADER].mounts.values())))
    if refusal := await announce_ready(root):
        checkup.findings.append(Finding("start", "failed", refusal, "Mend that; dsh does not start until then."))
    for subject, check in ("model", _model), ("tools", _tools), ("mcp", _mcp):
        async with _reporting_failure(subject, checkup):
            async for finding in check(root, checkup):
                checkup.findings.append(finding)
    async with _reporting_failure("plugins", checkup):
        await root.parallel(DOCTOR_CHECK, checkup)
    mask = credentials.mask if (credentials := root.get(CREDENTIALS)) else str
    return [replace(each, text=mask(each.text), remedy=mask(each.remedy)) for each in checkup.findings]


@asynccontextmanager
async def _reporting_failure(subject: str, checkup: Checkup) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            yield
    except TimeoutError:
        text = f"There was no answer in {_PATIENCE_SECONDS} s."
        checkup.findings.append(Finding(subject, "failed", text, "Check your network, and try again."))
    except Exception as error:
        remedy = "Mend that, or disable the plugin behind it with `dsh plugin disable ROW`."
        checkup.findings.append(Finding(subject, "failed", describe(error), remedy))


def _rows(mounts: list[Mount]) -> Iterator[Finding]:
    failed = [mount for mount in mounts if mount.error]
    waiting = [mount for mount in mounts if mount.problem and not mount.error]
    for mount in failed:
        row = mount.planned.row
        can_go = row.id and not (mount.planned.required and is_built_in(row))
        remedy = "Mend that line" if isinstance(mount.error, ConfigError) else "Mend it (DSH_DEBUG=1 shows where)"
        way_out = f", or run `dsh plugin disable {row.id}`" if can_go else ""
        yield Finding("rows", "failed", mount.problem or "", f"{remedy}{way_out}.")
    if failed and len(waiting) > 3:
        yield Finding("rows", "warning", f"{len(waiting)} more rows wait for a service.", "Mend the failures first.")
        return
    for mount in waiting:
        remedy = f"Enable the row that provides it, or run `dsh plugin disable {mount.planned.name}`."
        yield Finding("rows", "failed" if mount.planned.required else "warning", mount.problem or "", remedy)
    if not failed and not waiting:
        yield Finding("rows", "ok", f"All {len(mounts)} are running.")


def _unchecked(subject: str) -> Finding:
    return Finding(subject, "warning", "Not checked, as its rows are not running.", "See `dsh plugin list`.")


async def _model(root: Context, checkup: Checkup) -> AsyncIterator[Finding]:
    if not (llm := root.get(LLM)):
        yield _unchecked("key")
        return
    try:
        llm.check(choice := llm.choose())
    except ModelError as error:
        cause, _, remedy = str(error).partition(". ")
        yield Finding("key", "failed", f"{cause}." if remedy else "The provider is not set up.", remedy or cause)
        return
    name = provider.key_name if (provider := llm.providers().get(choice.provider)) else None
    if name and root[CREDENTIALS].get(name):
        place = name if checkup.host.env.get(name, "").strip() else "dsh login"
        yield Finding("key", "ok", f"That of {choice.provider} comes from {place}.")
    else:
        yield Finding("key", "ok", f"{choice.provider} needs none.")
    if not checkup.may_request:
        return
    try:
        yield Finding("endpoint", "ok", f"{choice} answered in {await probe(llm, root, choice):.1f} s.")
    except ModelError as error:
        remedy = _MODEL_REMEDIES.get(error.kind, "Try again later, or choose another provider in settings.yml.")
        yield Finding("endpoint", "failed", str(error), remedy)


async def _tools(root: Context, checkup: Checkup) -> AsyncIterator[Finding]:
    if root.get(AGENTS) is None or root.get(SESSIONS) is None or root.get(SANDBOX) is None:
        yield _unchecked("sandbox")
        return
    session = root[SESSIONS].create(await working_folder(root, None))
    try:
        agent = await root[AGENTS].create(session)
        try:
            yield await _sandbox(root, agent) if root.get(SHELL) else _unchecked("sandbox")
            if finding := await _installation(root, agent):
                yield finding
            yield await _search(root, agent) if root.get(SEARCH) else _unchecked("search")
        finally:
            await agent.dispose()
    finally:
        with suppress(CordisError):
            root[STORE].delete(session.id)


async def _sandbox(root: Context, agent: Agent) -> Finding:
    shell, policy = root[SHELL], await root[SANDBOX].policy(agent)
    if not shell.confines:
        remedy = "To confine them, enable the row `shell` in place of the one that provides the shell now."
        return Finding("sandbox", "warning", "Commands are not confined, as a patch chose.", remedy)
    if policy.mode == "danger-full-access":
        remedy = "Set sandbox.mode to workspace-write in settings.yml."
        return Finding("sandbox", "warning", "Commands are not confined, as the mode is danger-full-access.", remedy)
    if not (bash := await root[SUBPROCESS].which("bash")):
        return Finding("sandbox", "failed", "bash is not on PATH.", "Install it.")
    call = own_call(root, agent, "doctor")
    try:
        running = await shell.spawn(agent.ctx, call, policy, Command([bash, "-c", "true"], agent.session.cwd))
        problem = "it ended with an error" if (await running.process.wait()).code != 0 else ""
        await running.review("", False)
    except ToolError as error:
        problem = str(error)
    used = agent.session.last(SHELL_CONFINEMENT) or Confinement("The shell's own backend")
    passed = "".join(f" {name} does not work here: {why.rstrip('.')}." for name, why in used.passed_over.items())
    if used.backend == "none":
        return Finding("sandbox", "failed", f"No backend works, so every command asks.{passed}", _GET_BUBBLEWRAP)
    if problem:
        return Finding("sandbox", "failed", f"A command could not be run: {problem}", _GET_BUBBLEWRAP)
    text = f"{used.backend}, in mode {policy.mode}. {_NOT_GIVEN.get(used.backend, '')}".strip()
    if used.backend == "landlock":
        return Finding("sandbox", "warning", text + passed, _GET_BUBBLEWRAP)
    return Finding("sandbox", "ok", text)


async def _installation(root: Context, agent: Agent) -> Finding | None:
    policy = await root[SANDBOX].policy(agent)
    is_writable = any(inside(os.path.realpath(path), policy.writable) for path in (sys.prefix, __file__))
    if not is_writable or policy.mode != "workspace-write" or root[WORLD].machine:
        return None
    text = "dsh is installed where the agent can write, so a command could change code that runs outside the sandbox."
    return Finding("install", "warning", text, "Install dsh outside the workspace, with `uv tool` or pipx.")


async def _search(root: Context, agent: Agent) -> Finding:
    scope = Scope(agent.session.cwd, await root[SANDBOX].policy(agent))
    try:
        async with aclosing(root[SEARCH].files(scope)) as batches:
            await anext(batches, None)
    except ToolError as error:
        return Finding("search", "failed", str(error).removesuffix(" Use bash instead."), "Install ripgrep.")
    if await root[SUBPROCESS].which("rg"):
        return Finding("search", "ok", "It works, and ripgrep is installed.")
    return Finding("search", "warning", "It works without ripgrep, but more slowly.", "Install ripgrep.")


async def _mcp(root: Context, checkup: Checkup) -> AsyncIterator[Finding]:
    mcp = root.get(MCP)
    for server in await mcp.check(root[WORLD].cwd) if mcp else ():
        text = f"{server.name}: {server.problem or server.state}"
        if server.state == "failed":
            yield Finding("mcp", "failed", text, f"Mend its entry, or run `dsh mcp remove {server.name}`.")
        elif server.state == "needs-login":
            yield Finding("mcp", "failed", text, f"Run `dsh mcp login {server.name}`.")
        elif server.state == "untrusted":
            yield Finding("mcp", "warning", text, "Review it with `dsh trust`.")
        else:
            yield Finding("mcp", "ok", f"{text}, with {len(server.tools)} tools.")
