"""Keeps the digest of what the user has trusted, in the home, and asks about the rest."""

import asyncio
import hashlib

from cordis import Context, Effect, Registry, Service
from dsh.core.agent import Agent
from dsh.core.data import Data
from dsh.core.questions import QUESTIONS, Choice, Inquiry
from dsh.launch import HOST
from dsh.safety.ledger import Ledger
from dsh.safety.sandbox import inside
from dsh.safety.trust import TRUST, TRUST_CHANGED, Content, Finder, State


class Decision(Data):
    digest: str
    trusted: bool


class TrustService(Service):
    key = TRUST
    inject = [HOST, QUESTIONS]

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self._finders = Registry[Finder]("kind of trusted content")
        #: By path, then by kind.
        self._ledger = Ledger(ctx[HOST].home / "trust.json", dict[str, dict[str, Decision]])

    def find_with(self, owner: Context, kind: str, finder: Finder) -> Effect:
        return self._finders.add(owner, kind, finder)

    async def found(self, workspace: str) -> list[Content]:
        return [content for entry in self._finders.visible().values() for content in await entry.value(workspace)]

    def state(self, content: Content) -> State:
        decision = self._ledger.read().get(content.path, {}).get(content.kind)
        if decision and decision.digest == _digest(content):
            return "trusted" if decision.trusted else "declined"
        return "changed" if decision and decision.trusted else "new"

    async def require(self, agent: Agent, content: Content) -> bool:
        lock, asked = agent.cache.setdefault(TRUST.name, (asyncio.Lock(), set()))
        async with lock:
            state, digest = self.state(content), _digest(content)
            if state in ("new", "changed") and digest not in asked and not agent.session.header.parent:
                await self._ask(agent, content, state)
                asked.add(digest)
                state = self.state(content)
        return state == "trusted"

    async def grant(self, content: Content) -> None:
        await self._decide(content, trusted=True)
        await self.ctx.parallel(TRUST_CHANGED, content.path)

    async def revoke(self, folder: str) -> list[str]:
        paths = [path for path in self._ledger.read() if inside(path, [folder])]
        await self._ledger.update(lambda decisions: [decisions.pop(path, None) for path in paths])
        for path in paths:
            await self.ctx.parallel(TRUST_CHANGED, path)
        return paths

    def trusted(self) -> list[tuple[str, str]]:
        decisions = self._ledger.read()
        return sorted((path, kind) for path in decisions for kind, made in decisions[path].items() if made.trusted)

    async def _ask(self, agent: Agent, content: Content, state: State) -> None:
        news = f"{content.path} {'has changed since you trusted it' if state == 'changed' else 'is not trusted yet'}"
        choices = [Choice("Trust", "Until it changes."), Choice("Leave it off", "You are asked again if it changes.")]
        inquiry = Inquiry(f"{news}. {content.effect}", choices, free_text=False, kind="trust", cards=content.cards)
        response = await self.ctx[QUESTIONS].ask(agent, inquiry)
        if response and response.picked:
            await self._decide(content, trusted=response.picked == ["Trust"])
        else:
            agent.session.notice(f"{news}, so it is not used. To review it, run `dsh trust` in that project.")

    async def _decide(self, content: Content, *, trusted: bool) -> None:
        decision = {content.kind: Decision(_digest(content), trusted)}
        await self._ledger.update(lambda decisions: decisions.setdefault(content.path, {}).update(decision))


def _digest(content: Content) -> str:
    files = sorted((path, hashlib.sha256(data).hexdigest()) for path, data in content.files.items())
    return hashlib.sha256(ascii((content.kind, content.path, files)).encode()).hexdigest()


apply = TrustService
