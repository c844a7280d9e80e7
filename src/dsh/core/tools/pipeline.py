"""One call's passage through the stages: admit, execute, finish. A failure anywhere becomes its result."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, TypeVar

from msgspec.structs import replace

from cordis import Entry, Next, Waterfall, describe, did_you_mean
from cordis.errors import log
from dsh.core.agent import Agent
from dsh.core.data import Json, encode
from dsh.core.json_input import parse_json
from dsh.core.llm import Text, ToolCall, ToolMessage
from dsh.core.session import SessionError
from dsh.core.session.events import TOOL_CALL, TOOL_RESULT, TOOL_REWRITE, CallBegan, CallRewritten, ToolAnswered
from dsh.core.tools import (
    TOOLS_EXECUTE,
    TOOLS_POST_EXECUTE,
    TOOLS_PRE_EXECUTE,
    TOOLS_RESULT,
    TOOLS_REWRITE,
    Allow,
    Ask,
    Call,
    Deny,
    Outcome,
    Result,
    Tool,
    ToolError,
)
from dsh.core.ui import CallView
from dsh.safety.approval import APPROVAL

P = TypeVar("P")
R = TypeVar("R")

_NOT_DISPATCHED = Result.failure("the turn was stopped before this call ran.", "ABORTED_BEFORE_DISPATCH")
_ABORTED = Result.failure("the turn was stopped during this call, which may have had some effect.", "ABORTED")


class Passage:
    """`result` is set as soon as it is known; once it is, the body does not run."""

    def __init__(
        self,
        agent: Agent,
        requested: ToolCall,
        offered: Mapping[str, Entry[Tool]],
        objection: Callable[[Call], tuple[str, str] | None],
    ) -> None:
        self.result: Result | None = None
        self._agent = agent
        self._requested = requested
        self._objection = objection
        self._decided_by: dict[str, list[str]] = {}
        self._announced = self._dispatched = self._skip_review = False
        self._call: Call | None = None
        if entry := offered.get(requested.name):
            self._call = Call(requested.id, agent, entry.value, {}, entry.owner)
            try:
                self._call = _with_arguments(self._call, _parse(requested.arguments))
            except Exception as error:
                self._fail(error)
        else:
            hint = did_you_mean(requested.name, offered)
            self.result = Result.failure(f"there is no tool '{requested.name}'.{hint}", "UNKNOWN_TOOL")

    @property
    def may_overlap(self) -> bool:
        if self.result or not self._call:
            return True
        parallel = self._call.tool.parallel
        try:
            return (parallel(self._call.arguments) if callable(parallel) else parallel) is True
        except Exception as error:
            self._fail(error)
            return True

    async def admit(self) -> None:
        """Log the call, then let plugins rewrite it, and policies, the user and guards refuse it."""
        self._announce()
        if self.result or not self._call:
            return
        try:
            self._call = call = await self._rewritten(self._call)
            decision = await self._stage(TOOLS_PRE_EXECUTE, call, Allow())
            if isinstance(decision, Deny):
                raise ToolError(decision.reason, "DENIED")
            if not isinstance(decision, Allow | Ask):
                raise TypeError(f"plugin {self._last_to_decide(TOOLS_PRE_EXECUTE)} gave no Allow, Deny or Ask")
            if isinstance(decision, Ask):
                self._check_guards(call)  # Nobody is asked about what would be refused anyway.
                if not (approval := self._agent.ctx.get(APPROVAL)):
                    raise ToolError("this call needs approval, and no plugin provides that service.", "DENIED")
                await approval.require(call, decision)
        except Exception as error:
            self._fail(error)

    async def execute(self) -> None:
        if self.result or not (call := self._call):
            return
        try:
            if not call.tool.read_only:
                await self._agent.session.sync()
            self._check_guards(call)
            self._dispatched = True
            self.result = await self._result_of(TOOLS_EXECUTE, call, lambda: _run_body(call))
        except Exception as error:
            self._fail(error)

    def abort(self) -> None:
        """Note that the turn was stopped while this call was under way. What it gave back is kept."""
        if not self._dispatched:
            self.result = self.result or _NOT_DISPATCHED
        elif self.result:
            self.result = replace(self.result, content=[*self.result.content, *_ABORTED.content], code=_ABORTED.code)
        else:
            self.result = _ABORTED

    async def finish(self) -> Result:
        """Let plugins review the result, then log it."""
        self._announce()
        result = self.result or _NOT_DISPATCHED
        if call := self._call:
            try:
                if not self._skip_review:
                    # Should the review be cancelled, a second try must not log what it has not passed.
                    self._skip_review = True
                    self.result = _ABORTED if self._dispatched else result
                    result = await self._result_of(TOOLS_POST_EXECUTE, Outcome(call, result), result)
            except Exception as error:
                result = _failure(error)
            try:
                result = call.tool.finalize(call, result) if call.tool.finalize else result
            except Exception as error:
                result = _failure(error)
            self._agent.ctx.notify(TOOLS_RESULT, Outcome(call, result))
        return self._log(result)

    def _announce(self) -> None:
        if not self._announced:
            view = CallView("") if self.result or not self._call else _view(self._call)
            self._agent.session.append(TOOL_CALL, CallBegan(self._requested.id, self._requested.name, view))
            self._announced = True

    async def _rewritten(self, call: Call) -> Call:
        arguments = await self._stage(TOOLS_REWRITE, call, dict(call.arguments))
        if arguments != call.arguments:
            call = _with_arguments(call, arguments)
            self._agent.session.append(TOOL_REWRITE, CallRewritten(call.id, dict(call.arguments), _view(call)))
        return call

    def _check_guards(self, call: Call) -> None:
        if objection := self._objection(call):
            plugin, reason = objection
            self._decided_by["guard"] = [plugin]
            raise ToolError(reason, "DENIED")

    async def _stage(self, event: Waterfall[P, R], payload: P, default: R | Next[R]) -> R:
        return await self._agent.ctx.waterfall(
            event,
            payload,
            default,
            decided=lambda fiber: self._decided_by.setdefault(event.name, []).append(fiber.name),
        )

    async def _result_of(self, event: Waterfall[P, Result], payload: P, default: Result | Next[Result]) -> Result:
        if not isinstance(result := await self._stage(event, payload, default), Result):
            raise TypeError(f"plugin {self._last_to_decide(event)} gave no Result")
        return result

    def _last_to_decide(self, event: Waterfall[Any, Any]) -> str:
        return self._decided_by[event.name][-1]

    def _fail(self, error: Exception) -> None:
        self.result = _failure(error)
        self._skip_review = not isinstance(error, ToolError)

    def _log(self, result: Result) -> Result:
        def append(result: Result) -> Result:
            message = ToolMessage(self._requested.id, result.content, is_error=result.code is not None)
            self._agent.session.append(TOOL_RESULT, ToolAnswered(message, result.code, result.card, self._decided_by))
            return result

        try:
            return append(result)
        except SessionError as error:
            problem = f"the call ran, but its result could not be stored: {error}"
            return append(Result.failure(problem, "INVALID_OUTPUT"))


def _parse(text: str) -> Json:
    try:
        arguments = parse_json(text.strip() or "{}", strict=False)
    except ValueError as error:
        raise ToolError(f"the arguments are not valid JSON: {error}", "INVALID_ARGUMENTS") from None
    if not isinstance(arguments, dict):
        raise ToolError("the arguments must be a JSON object.", "INVALID_ARGUMENTS")
    return arguments


def _with_arguments(call: Call, arguments: Json) -> Call:
    return replace(call, arguments=MappingProxyType(call.tool.validate(arguments)))


def _view(call: Call) -> CallView:
    try:
        if call.tool.view:
            return call.tool.view(call.arguments)
    except Exception as error:
        log.error("the view of tool %s failed: %s", call.tool.name, describe(error), exc_info=error)
    return CallView(", ".join(f"{name}={encode(value).decode()}" for name, value in call.arguments.items())[:300])


async def _run_body(call: Call) -> Result:
    try:
        value = await call.tool.run(call)
        shown = call.tool.render(value) if call.tool.render and not isinstance(value, Result) else value
        if isinstance(shown, Result):
            return shown
        return Result([Text(shown if isinstance(shown, str) else encode(shown).decode())], value=value)
    except (Exception, SystemExit) as error:
        return _failure(error)


def _failure(error: BaseException) -> Result:
    if isinstance(error, ToolError):
        return Result.failure(str(error), error.code)
    log.debug("a call failed", exc_info=error)
    return Result.failure(describe(error))
