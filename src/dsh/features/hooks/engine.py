"""Runs an agent's hooks for an event: those that match and may run, all at once. Each run is logged."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress

from cordis import Context
from dsh.core.agent import AGENTS, Agent, model_of
from dsh.core.data import Json, encode
from dsh.core.llm import LLM, ModelError, Source, Text, UserMessage
from dsh.core.session.events import NOTICE, Notice
from dsh.features.hooks import HOOK_RAN, Config, Hook, HookFile, HookRan
from dsh.features.hooks.consent import Consent, project_folder
from dsh.features.hooks.dialects import Use
from dsh.features.hooks.matching import matches_name, meets
from dsh.features.hooks.process import run
from dsh.features.hooks.verdicts import Verdict, judge
from dsh.features.plan import is_planning
from dsh.features.subagents import GENERAL, SUBAGENT_DESCRIPTOR
from dsh.safety.sandbox import SANDBOX_MODE, ModeSet
from dsh.safety.trust import TRUST
from dsh.world.fs.project import Project

SOURCE = Source("plugin", "hooks")
#: Seconds that a closing session waits for a hook.
PARTING = 1.5
#: Seconds after which the user is told what they are waiting for.
_SLOW = 3
_EVERY_DIALECT = ("claude", "codex", "dsh")


class Engine:
    def __init__(self, ctx: Context, config: Config, agent: Agent, project: Project) -> None:
        self.ctx, self.config, self.agent, self.project = ctx, config, agent, project
        self.files: list[HookFile] = []
        #: Why a hook wants this turn to end.
        self.halt = ""
        self.background: set[asyncio.Task[Verdict]] = set()
        self._context: list[str] = []
        self._told: set[str] = set()

    @property
    def agent_type(self) -> str:
        descriptor = self.agent.session.last(SUBAGENT_DESCRIPTOR)
        return descriptor.preset.name if descriptor else GENERAL.name

    async def use(self, project: Project, files: list[HookFile]) -> None:
        """Take these files for the turn that begins. What needs the user's trust is put to them now."""
        self.project, self.files, self.halt = project, [file for file in files if not file.disables], ""
        if self.agent.session.header.parent:
            return
        for file in self.files:
            for problem in file.problems:
                self._tell_once(f"In {file.path}, {problem}")
            if file.hooks:
                await self._permitted(file, [], may_ask=True)

    def add_context(self, hook: Hook, text: str) -> None:
        self._context.append(f'<hook event="{hook.event}">\n{text}\n</hook>')

    def take_context(self) -> list[UserMessage]:
        texts, self._context = self._context, []
        return [UserMessage([Text(text)], SOURCE) for text in texts]

    def inform(self, text: str) -> None:
        self.agent.session.append(NOTICE, Notice(text, "info"))

    async def fire(
        self,
        event: str,
        subject: str | Use | None,
        fields: Json | None = None,
        dialects: Collection[str] = _EVERY_DIALECT,
    ) -> list[Verdict]:
        """`subject` is what matchers look at. Gives the verdicts of the hooks that are waited for."""
        chosen: dict[object, tuple[HookFile, Hook]] = {}
        for file in self.files:
            hooks = [hook for hook in file.hooks if hook.event == event and hook.dialect in dialects]
            if hooks := [hook for hook in hooks if self._applies(hook, subject)]:
                for hook in await self._permitted(file, hooks, may_ask=event != "SessionEnd"):
                    same = hook.command, hook.args, project_folder(file, self.project)
                    chosen.setdefault(same, (file, hook))
        waited_for, fields = [], fields or {}
        async with asyncio.TaskGroup() as group:
            for file, hook in chosen.values():
                if event != "SessionEnd" and (hook.background or event == "Notification"):
                    task = self.ctx.spawn(self._run_aside(file, hook, subject, fields), "hook")
                    self.background.add(task)
                    task.add_done_callback(self.background.discard)
                else:
                    waited_for.append(group.create_task(self._run_now(file, hook, subject, fields)))
        verdicts = [task.result() for task in waited_for]
        refused_prompt = event == "UserPromptSubmit" and any(each.decision == "block" or each.halt for each in verdicts)
        for verdict in verdicts:
            self.halt = self.halt or verdict.halt
            if verdict.context and not refused_prompt:
                self.add_context(verdict.hook, verdict.context)
        return verdicts

    def _applies(self, hook: Hook, subject: str | Use | None) -> bool:
        if not isinstance(subject, Use):
            return not hook.condition and (subject is None or matches_name(hook.matcher, [subject]))
        names = subject.names(hook.dialect)
        return matches_name(hook.matcher, names) and (
            not hook.condition or meets(hook.condition, names, subject.input("dsh"), subject.cwd, subject.user_home)
        )

    async def _permitted(self, file: HookFile, hooks: list[Hook], *, may_ask: bool) -> list[Hook]:
        """Asked before every run, since the agent can change a script in the middle of a turn."""
        consent, trust = Consent(self.ctx, self.project), self.ctx[TRUST]
        if not consent.is_adopted(file):
            self._tell_once(f"The hooks in {file.path} are off: they have changed. Run `dsh hooks adopt` again.")
            return []
        if not (content := await consent.in_project(file)):
            return hooks
        if await trust.require(self._eldest(), content) if may_ask else trust.state(content) == "trusted":
            return hooks
        return [hook for hook in hooks if file.origin != "project" and not await consent.scripts(file, [hook])]

    def _eldest(self) -> Agent:
        agent = self.agent
        while parent := self.ctx[AGENTS].get(agent.session.header.parent or ""):
            agent = parent
        return agent

    def _tell_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self.agent.session.notice(text)

    async def _run_now(self, file: HookFile, hook: Hook, subject: str | Use | None, fields: Json) -> Verdict:
        reminder = asyncio.get_running_loop().call_later(_SLOW, self.inform, f"Waiting for the {hook}.")
        try:
            return await self._run(file, hook, subject, fields)
        finally:
            reminder.cancel()

    async def _run_aside(self, file: HookFile, hook: Hook, subject: str | Use | None, fields: Json) -> Verdict:
        verdict = await self._run(file, hook, subject, fields)
        if verdict.context:
            self.add_context(hook, verdict.context)
        if verdict.decision == "block":
            self.agent.session.notice(f"Too late to change anything, {verdict.objection}")
        return verdict

    async def _run(self, file: HookFile, hook: Hook, subject: str | Use | None, fields: Json) -> Verdict:
        session, began, use = self.agent.session, time.monotonic(), subject if isinstance(subject, Use) else None
        payload = {
            **self._common(),
            "hook_event_name": hook.event,
            **(use.fields(hook.dialect) if use else {}),
            **fields,
        }
        folder = project_folder(file, self.project)
        finished = await run(self.ctx, hook, encode(payload), self.project.workspace, folder, self._timeout(hook))
        verdict = judge(hook, finished)
        duration, message = round((time.monotonic() - began) * 1000), verdict.failure or verdict.reason
        call_id = use.id if use else None
        ran = HookRan(hook.event, hook.line, file.path, duration, finished.code, verdict.decision, message, call_id)
        session.append(HOOK_RAN, ran)
        if verdict.failure:
            session.notice(f"The {hook} in {file.path} {verdict.failure}.")
        if verdict.message:
            session.notice(f"The {hook} says: {verdict.message}")
        return verdict

    def _timeout(self, hook: Hook) -> float:
        prompt = self.config.prompt_timeout
        defaults = {"SessionStart": prompt, "UserPromptSubmit": prompt, "SessionEnd": PARTING}
        return hook.timeout or defaults.get(hook.event, self.config.timeout)

    def _common(self) -> Json:
        session = self.agent.session
        subagent = {"agent_id": session.id, "agent_type": self.agent_type, "agent_transcript_path": _log(self.agent)}
        unconfined = session.last(SANDBOX_MODE) == ModeSet("danger-full-access")
        return {
            "session_id": self._eldest().id,
            "transcript_path": _log(self._eldest()),
            "cwd": session.cwd,
            "permission_mode": "plan" if is_planning(session) else "bypassPermissions" if unconfined else "default",
            "model": self._model(),
            "turn_id": str(session.turn_number),
            **(subagent if session.header.parent else {}),
        }

    def _model(self) -> str:
        with suppress(ModelError):  # The request will say what is wrong with the choice.
            if llm := self.ctx.get(LLM):
                return model_of(self.agent, llm).model
        return ""


def _log(agent: Agent) -> str | None:
    path = getattr(agent.session.journal, "path", None)
    return path and str(path)
