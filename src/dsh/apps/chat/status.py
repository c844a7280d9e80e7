"""The last line of the screen: the model, the mode, how full the context is, and the cost."""

from collections.abc import Callable
from contextlib import suppress

from cordis import Context, CordisError
from dsh.core.agent import AGENTS, Agent, model_of
from dsh.core.llm import LLM
from dsh.core.ui import printable
from dsh.features.compaction import COMPACTION
from dsh.features.plan import is_planning
from dsh.features.usage import USAGE
from dsh.safety.sandbox import SANDBOX


class StatusLine:
    def __init__(self, ctx: Context, agent: Agent, redraw: Callable[[], None]) -> None:
        self._ctx, self._agent, self._redraw = ctx, agent, redraw
        self._cost = ""
        if agent.session.turn_number:
            self.update_cost()

    def text(self) -> str:
        try:
            return printable(" · ".join(filter(None, self._parts())))
        except CordisError as error:  # As when the default model has just been misspelt in the settings.
            return printable(str(error))

    def update_cost(self) -> None:
        self._ctx.spawn(self._count_cost(), "cost")

    def _parts(self) -> list[str | None]:
        ctx, agent = self._ctx, self._agent
        model, compaction = model_of(agent, ctx[LLM]), ctx.get(COMPACTION)
        mode = "plan mode" if is_planning(agent.session) else ctx[SANDBOX].mode(agent)
        fill = f"context {compaction.fill(agent).share:.0%}" if compaction else None
        return [model.model, model.effort, mode, fill, self._cost]

    async def _count_cost(self) -> None:
        with suppress(CordisError):
            if (usage := self._ctx.get(USAGE)) and self._ctx[AGENTS].get(self._agent.id) is self._agent:
                spend = (await usage.tally(self._agent)).session
                if spend.requests > spend.unpriced:
                    self._cost = spend.money
                    self._redraw()
