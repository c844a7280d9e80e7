"""Where rules are kept: the settings, the home's file of projects, the session's log, and this process."""

from typing import get_args

from msgspec.structs import replace

from cordis import Context, Options, Registry
from dsh.core.agent import AGENTS, Agent
from dsh.core.session import SESSIONS, Event, Session
from dsh.core.settings import SETTINGS, Setting
from dsh.launch import HOST
from dsh.safety.ledger import Ledger
from dsh.safety.rules import RULE_ADDED, RULE_REMOVED, RULES, Entry, RuleError, Scope, Verdict
from dsh.safety.rules.book import Book
from dsh.safety.rules.syntax import parse


class Lists(Options, omit_defaults=True):
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for rule in (*self.allow, *self.ask, *self.deny):
            parse(rule)

    def entries(self, scope: Scope) -> list[Entry]:
        return [Entry(verdict, rule, scope) for verdict in get_args(Verdict) for rule in getattr(self, verdict)]

    def changed(self, entry: Entry, present: bool) -> list[str]:
        others = [rule for rule in getattr(self, entry.verdict) if rule != entry.rule]
        return [*others, entry.rule] if present else others


_NONE = Lists()


class _SessionRules:
    types = {RULE_ADDED.name, RULE_REMOVED.name}

    def __init__(self) -> None:
        self.entries: tuple[Entry, ...] = ()

    def apply(self, event: Event) -> None:
        entry = RULE_ADDED.read(event)
        others = tuple(other for other in self.entries if other != entry)
        self.entries = (*others, entry) if event.type == RULE_ADDED.name else others


class RuleStore:
    def __init__(self, ctx: Context) -> None:
        self.for_run = Registry[Entry]("rule")
        self._ctx = ctx
        self._settings = ctx[SETTINGS].declare(ctx, Setting("permissions", Lists, _NONE))
        self._projects = Ledger(ctx[HOST].home / "permissions.json", dict[str, Lists])

    def book(self, agent: Agent) -> Book:
        """The same object until a rule changes."""
        cwd, in_session = self._inherited(agent, agent.session)
        settings, project, for_run = self._settings(), self._projects.read().get(cwd, _NONE), self.for_run.visible()
        sources = settings, project, in_session, for_run
        known: tuple[object, Book] | None = agent.cache.get(RULES.name)
        if not known or known[0] != sources:
            entries = [*settings.entries("settings"), *project.entries("project"), *in_session]
            known = agent.cache[RULES.name] = sources, Book([*entries, *(held.value for held in for_run.values())])
        return known[1]

    async def put(self, agent: Agent, entry: Entry, *, present: bool) -> None:
        if entry.scope == "session":
            root = agent
            while parent := root.session.header.parent:
                if not (live := self._ctx[AGENTS].get(parent)):
                    raise RuleError("a subagent's rules are those of the session that started it, which is not open.")
                root = live
            root.session.append(RULE_ADDED if present else RULE_REMOVED, entry)
        elif entry.scope == "project":
            cwd = self._inherited(agent, agent.session)[0]

            def change(projects: dict[str, Lists]) -> None:
                lists = projects.get(cwd, _NONE)
                projects[cwd] = replace(lists, **{entry.verdict: tuple(lists.changed(entry, present))})

            await self._projects.update(change)
        elif entry.scope == "settings":
            rules = self._settings().changed(entry, present)
            await self._ctx[SETTINGS].write(["permissions", entry.verdict], rules or None)
        else:
            raise RuleError("the rules for a run are set on its command line.")

    def _inherited(self, agent: Agent, session: Session) -> tuple[str, tuple[Entry, ...]]:
        """The workspace and the session rules of the session that a person started."""
        if not (parent := session.header.parent):
            return session.cwd, session.view(_SessionRules).entries
        if live := self._ctx[AGENTS].get(parent):
            agent.cache.pop("rules/inherited", None)
            return self._inherited(agent, live.session)
        if "rules/inherited" not in agent.cache:
            stored = self._ctx[SESSIONS].read(parent)
            try:
                agent.cache["rules/inherited"] = self._inherited(agent, stored)
            finally:
                self._ctx[SESSIONS].close(stored)
        inherited: tuple[str, tuple[Entry, ...]] = agent.cache["rules/inherited"]
        return inherited
