"""Keeps the rules, and holds every call to them. The judging itself is imported on first use."""

from collections.abc import Collection, Iterable
from itertools import count

from msgspec.structs import replace

from cordis import Context, Effect, Next, Registry, Service
from dsh.core.agent import AGENTS, Agent
from dsh.core.session import SESSIONS
from dsh.core.settings import SETTINGS
from dsh.core.tools import TOOLS, TOOLS_PRE_EXECUTE, Ask, Call, Decision, Deny
from dsh.launch import HOST
from dsh.safety.rules import RULES, Action, Entry, RuleError
from dsh.safety.rules.book import Book
from dsh.safety.rules.store import RuleStore
from dsh.safety.rules.syntax import check_name, parse
from dsh.safety.sandbox import SANDBOX, Policy, forbidden
from dsh.world.fs import FS


class RuleService(Service):
    key = RULES
    inject = [HOST, SETTINGS, SESSIONS, AGENTS, TOOLS, SANDBOX, FS]

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self._store = RuleStore(ctx)
        self._self_reviewing = Registry[None]("review of tool")
        self._numbers = count()
        ctx[TOOLS].guard(ctx, self._guard)
        ctx[SANDBOX].narrow(ctx, "rules", self._narrow)
        # Outermost, so that no other listener's Allow hides a question.
        ctx.on(TOOLS_PRE_EXECUTE, self._before, priority=1000)

    def entries(self, agent: Agent) -> list[Entry]:
        return list(self._store.book(agent).entries)

    async def add(self, agent: Agent, entry: Entry) -> None:
        await self._store.put(agent, replace(entry, rule=str(parse(entry.rule))), present=True)

    async def remove(self, agent: Agent, entry: Entry) -> None:
        if entry not in self.entries(agent):
            raise RuleError(f"there is no rule '{entry.verdict} {entry.rule}' for the {entry.scope}.")
        await self._store.put(agent, entry, present=False)

    def allow_for_run(self, owner: Context, rules: Iterable[str]) -> None:
        for rule in map(parse, rules):
            check_name(rule, self.ctx[TOOLS].names())
            self._store.for_run.add(owner, str(next(self._numbers)), Entry("allow", str(rule), "run"))

    def reviews_itself(self, owner: Context, tool: str) -> Effect:
        return self._self_reviewing.add(owner, tool, None)

    def granted(self, agent: Agent) -> Collection[str]:
        return self._store.book(agent).granted

    def check_grants(self, agent: Agent, wanted: Collection[str]) -> None:
        # Full access would give these two as well.
        for rule in [*wanted, *(["network", "ssh-agent"] if "danger-full-access" in wanted else [])]:
            if rule in self._store.book(agent).denied:
                raise forbidden(rule)

    async def review(self, call: Call, action: Action | None) -> Ask | None:
        from dsh.safety.rules.review import review, review_call

        book = self._store.book(call.agent)
        return await (review(self.ctx, book, call, action) if action else review_call(self.ctx, book, call))

    def _guard(self, call: Call) -> str | None:
        rule = self._store.book(call.agent).naming("deny", call.tool.name)
        return str(forbidden(str(rule))) if rule else None

    async def _before(self, call: Call, next: Next[Decision]) -> Decision:
        decision, book = await next(), self._store.book(call.agent)
        if not book.entries or isinstance(decision, Deny):
            return decision
        self._warn_of_misspelt_names(call.agent, book)
        if call.tool.name in self._self_reviewing.visible(call.agent.id):
            return decision
        from dsh.safety.rules.review import review_call

        if not (ask := await review_call(self.ctx, book, call)):
            return decision
        if not isinstance(decision, Ask):
            return ask
        rules = [*decision.rules, *ask.rules] if decision.rules and ask.rules else []
        return Ask(f"{decision.reason} {ask.reason}", rules, decision.card or ask.card)

    async def _narrow(self, agent: Agent, policy: Policy) -> Policy:
        if not (book := self._store.book(agent)).limits_paths:
            return policy
        from dsh.safety.rules.paths import screen_for

        return (await screen_for(self.ctx[FS], agent, book, policy)).narrowed(policy)

    def _warn_of_misspelt_names(self, agent: Agent, book: Book) -> None:
        if agent.cache.get("rules/checked") is not book and not agent.session.header.parent:
            agent.cache["rules/checked"] = book
            for entry in book.entries:
                try:
                    check_name(parse(entry.rule), self.ctx[TOOLS].names())
                except RuleError as error:
                    agent.session.notice(f"Among the rules for the {entry.scope}, {error}")


apply = RuleService
