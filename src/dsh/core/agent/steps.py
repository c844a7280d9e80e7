"""The phases of a step, from which loops are built. Each logs what it does before the next can see it."""

import asyncio
from collections.abc import Iterable

from msgspec.structs import replace

from cordis import Context
from dsh.core.agent import (
    AGENT_REQUEST,
    PRE_STEP,
    REQUEST_ERROR,
    TURN_STOPPING,
    Agent,
    Failure,
    Proposal,
    Reject,
    Step,
    Turn,
    model_of,
)
from dsh.core.agent.streaming import ChunkWriter
from dsh.core.data import new_id
from dsh.core.llm import (
    LLM,
    AssistantMessage,
    Header,
    ModelChoice,
    ModelError,
    Reply,
    Request,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from dsh.core.prompt import PROMPT
from dsh.core.session import Session
from dsh.core.session.events import (
    ASSISTANT_MESSAGE,
    REQUEST_HEADER,
    STEP_END,
    STEP_START,
    TOOL_RESULT,
    USER_MESSAGE,
    AssistantSaid,
    EndReason,
    StepMark,
    ToolAnswered,
    UserSaid,
)
from dsh.core.tools import TOOLS, Result

#: What a loop's plugin has to inject.
NEEDS = [LLM, PROMPT, TOOLS]
#: How many replies in a row may have their calls cut off by the output limit before the turn ends.
MAX_CUT_REPLIES = 3

_CUT_SHORT = Result.failure(
    "your reply hit the output limit, so none of its calls ran. Send less at a time: "
    "write a long file in pieces, with one write and then several edits.",
    "TRUNCATED",
)


class Steps:
    def __init__(self, ctx: Context) -> None:
        self._llm = ctx[LLM]
        self._prompt = ctx[PROMPT]
        self._tools = ctx[TOOLS]

    async def work(self, turn: Turn, model: ModelChoice | None = None) -> EndReason | None:
        """Take steps until the model has finished, or a result concludes. Gives a reason if the turn has to end."""
        cut_replies = 0
        while True:
            proposal = await self.begin(turn, model)
            if isinstance(proposal, EndReason):
                return proposal
            reply = await self.ask(proposal.step, proposal.header)
            results = await self.act(proposal.step, reply)

            cut_replies = cut_replies + 1 if reply.truncated else 0
            if reply.truncated and (not results or cut_replies >= MAX_CUT_REPLIES):
                return EndReason("max-tokens", message="The reply hit the model's output limit.")
            if not results or any(result.concludes for result in results):
                return None

    async def begin(self, turn: Turn, model: ModelChoice | None = None) -> Proposal | EndReason:
        """Claim the waiting input and start a step; or say why the turn is over.

        Input leaves the inbox only as it enters the history, so a failure or a crash in between loses none.
        """
        agent, step = turn.agent, Step(turn, turn.steps + 1)
        claimed = agent.inbox.waiting("next-step")
        if step.number == 1:
            claimed += agent.inbox.waiting("next-turn")[:1]
        model = model or model_of(agent, self._llm)
        proposal = Proposal(step, claimed, Header(model, await self._prompt.system(agent), self._tools.schemas(agent)))

        entering = await agent.ctx.waterfall(PRE_STEP, proposal, list(claimed))
        if isinstance(entering, Reject):
            agent.inbox.remove(() if entering.keep_input else claimed)
            return EndReason("blocked", entering.cause, entering.message)
        if not entering and step.number == 1:
            agent.inbox.remove(claimed)
            return EndReason("completed")

        if (schemas := self._tools.schemas(agent)) is not proposal.header.tools:  # A listener has mounted plugins.
            proposal = replace(proposal, header=Header(model, await self._prompt.system(agent), schemas))
        news = await self._prompt.news(step)
        turn.steps += 1
        agent.session.append(STEP_START, StepMark(turn.number, step.number))
        _say(agent.session, [*news, *entering])
        agent.inbox.remove(claimed)
        return proposal

    async def ask(self, step: Step, header: Header) -> Reply:
        """Get the model's reply and log it, retrying as listeners decide. If cancelled, logs the text so far."""
        agent = step.agent
        errors: list[ModelError] = []
        while True:
            model = await agent.ctx.waterfall(AGENT_REQUEST, step, header.model)
            logged = _logged_header(agent, replace(header, model=model))
            try:
                reply = await self._stream(agent, logged, attempt=len(errors) + 1)
                break
            except ModelError as error:
                if not await agent.ctx.waterfall(REQUEST_ERROR, Failure(step, logged, error, list(errors)), False):
                    raise
                errors.append(error)
                _say(agent.session, await self._prompt.news(step))  # A listener may have compacted facts away.

        message = _with_unique_call_ids(reply.message, agent.session.surface.call_ids)
        event = agent.session.append(ASSISTANT_MESSAGE, AssistantSaid(message, reply.usage, reply.truncated))
        return replace(reply, message=ASSISTANT_MESSAGE.read(event).message)

    async def act(self, step: Step, reply: Reply) -> list[Result]:
        """Run the reply's calls, unless it was cut short, and end the step."""
        session, calls = step.agent.session, reply.message.calls
        if reply.truncated:
            results = [_CUT_SHORT for _ in calls]
            for call in calls:
                message = ToolMessage(call.id, _CUT_SHORT.content, is_error=True)
                session.append(TOOL_RESULT, ToolAnswered(message, _CUT_SHORT.code))
        else:
            results = await self._tools.run(step.agent, calls)
        _say(session, (message for result in results for message in result.context))
        session.append(STEP_END, StepMark(step.turn.number, step.number))
        return results

    async def has_more_input(self, turn: Turn) -> bool:
        """For when the model has finished: whether anyone has something to add to this turn."""
        agent = turn.agent
        if not agent.inbox.waiting("next-step"):
            await agent.ctx.serial(TURN_STOPPING, turn)
        return bool(agent.inbox.waiting("next-step"))

    async def _stream(self, agent: Agent, header: Header, attempt: int) -> Reply:
        session = agent.session
        chunks = ChunkWriter(session, attempt)
        messages = list(session.surface.messages)
        request = Request(header, messages, session.id, session.journal.attachment, chunks.add, agent.cache)
        try:
            return await self._llm.stream(agent.ctx, request)
        except asyncio.CancelledError:
            _keep_partial_reply(session, chunks, header.model)
            raise
        finally:
            chunks.flush()


def _say(session: Session, messages: Iterable[UserMessage]) -> None:
    for message in messages:
        session.append(USER_MESSAGE, UserSaid(message))


def _logged_header(agent: Agent, header: Header) -> Header:
    """The header as the log has it. It is logged for an agent's first request, and whenever it changes."""
    if agent.cache.get(REQUEST_HEADER.name) != header:
        agent.session.append(REQUEST_HEADER, header)
        agent.cache[REQUEST_HEADER.name] = header
    return agent.session.last(REQUEST_HEADER) or header


def _keep_partial_reply(session: Session, chunks: ChunkWriter, model: ModelChoice) -> None:
    chunks.flush()
    if content := chunks.received():
        message = AssistantMessage(content, model.provider, model.model)
        session.append(ASSISTANT_MESSAGE, AssistantSaid(message, interrupted=True))


def _with_unique_call_ids(message: AssistantMessage, taken: set[str]) -> AssistantMessage:
    """Some providers send no ids, or the same ones in every reply."""
    content = list(message.content)
    in_this_reply: set[str] = set()
    for index, block in enumerate(content):
        if isinstance(block, ToolCall):
            if not block.id or block.id in taken or block.id in in_this_reply:
                content[index] = replace(block, id=f"call_{new_id()}")
            in_this_reply.add(block.id)
    return replace(message, content=content)
