"""Which plugin allowed, refused or changed each call of a session."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from dsh.core.data import encode
from dsh.core.llm import ToolCall, text_of
from dsh.core.session import Event, Session
from dsh.core.session.events import (
    ASSISTANT_MESSAGE,
    STEP_START,
    TOOL_CALL,
    TOOL_RESULT,
    TOOL_REWRITE,
    CallRewritten,
    StepMark,
    ToolAnswered,
)
from dsh.core.tools import TOOLS_EXECUTE, TOOLS_POST_EXECUTE, TOOLS_PRE_EXECUTE, TOOLS_REWRITE
from dsh.features.explain import Act, CallStory
from dsh.features.hooks import HOOK_RAN, HookRan
from dsh.safety.approval import APPROVAL, APPROVAL_ASKED, APPROVAL_DECIDED, Decided, Question
from dsh.safety.rules import RULES, RULES_ALLOWED

_TYPES = (
    STEP_START,
    ASSISTANT_MESSAGE,
    TOOL_CALL,
    TOOL_REWRITE,
    TOOL_RESULT,
    HOOK_RAN,
    APPROVAL_ASKED,
    APPROVAL_DECIDED,
    RULES_ALLOWED,
)


class _Evidence(msgspec.Struct):
    call: ToolCall
    mark: StepMark
    subject: str = ""
    rewrite: CallRewritten | None = None
    hooks: list[HookRan] = []
    questions: list[Question] = []
    allowed_by: list[str] = []
    result: ToolAnswered | None = None


def explain_calls(session: Session) -> list[CallStory]:
    """In the order in which the model made them."""
    found: list[_Evidence] = []
    by_id: dict[str, _Evidence] = {}
    answers: dict[str, Decided] = {}
    mark = StepMark(0, 0)
    for event in session.journal.read([kind.name for kind in _TYPES]):
        if started := STEP_START.match(event):
            mark = started
        elif (said := ASSISTANT_MESSAGE.match(event)) and not said.replaces:
            for call in said.message.calls:
                found.append(_Evidence(call, mark))
                by_id[call.id] = found[-1]
        elif decided := APPROVAL_DECIDED.match(event):
            answers[decided.id] = decided
        else:
            _add_to_its_call(event, by_id)
    return [_story(evidence, answers) for evidence in found]


def _add_to_its_call(event: Event, by_id: dict[str, _Evidence]) -> None:
    if (began := TOOL_CALL.match(event)) and began.call_id in by_id:
        by_id[began.call_id].subject = began.view.subject
    elif (rewrite := TOOL_REWRITE.match(event)) and rewrite.call_id in by_id:
        by_id[rewrite.call_id].rewrite = rewrite
    elif (hook := HOOK_RAN.match(event)) and hook.call_id and hook.call_id in by_id:
        by_id[hook.call_id].hooks.append(hook)
    elif (question := APPROVAL_ASKED.match(event)) and question.call_id in by_id:
        by_id[question.call_id].questions.append(question)
    elif (spared := RULES_ALLOWED.match(event)) and spared.call_id in by_id:
        by_id[spared.call_id].allowed_by += spared.rules
    elif (result := TOOL_RESULT.match(event)) and not result.replaces and result.message.call_id in by_id:
        by_id[result.message.call_id].result = result


def _story(evidence: _Evidence, answers: dict[str, Decided]) -> CallStory:
    call, result, rewrite = evidence.call, evidence.result, evidence.rewrite
    return CallStory(
        call.id,
        call.name,
        evidence.mark.turn,
        evidence.mark.step,
        rewrite.view.subject if rewrite else evidence.subject,
        call.arguments,
        rewrite.arguments if rewrite else None,
        _outcome(result),
        result.code if result else None,
        list(_acts(evidence, answers)),
    )


def _outcome(result: ToolAnswered | None) -> Literal["ran", "failed", "refused", "stopped", "unfinished"]:
    if not result:
        return "unfinished"
    if not result.code:
        return "ran"
    if result.code.endswith("DENIED"):
        return "refused"
    return "stopped" if "ABORTED" in result.code else "failed"


def _acts(evidence: _Evidence, answers: dict[str, Decided]) -> Iterator[Act]:
    decided_by = evidence.result.decided_by if evidence.result else {}
    yield from (_hook(hook) for hook in evidence.hooks if not hook.event.startswith("Post"))
    if evidence.rewrite:
        arguments = encode(evidence.rewrite.arguments).decode()
        *earlier, last = decided_by.get(TOOLS_REWRITE.name) or [""]
        yield from (Act("rewrote", plugin, f"{plugin} changed the arguments.") for plugin in earlier)
        yield Act("rewrote", last, f"{last or 'A plugin'} changed the arguments to {arguments}")
    yield from _admission(evidence, decided_by, answers)
    for plugin in decided_by.get(TOOLS_EXECUTE.name, ()):
        yield Act("wrapped", plugin, f"{plugin} gave a result in place of the tool's own.")
    yield from (_hook(hook) for hook in evidence.hooks if hook.event.startswith("Post"))
    for plugin in decided_by.get(TOOLS_POST_EXECUTE.name, ()):
        yield Act("changed-result", plugin, f"{plugin} changed or added to the result.")


def _admission(evidence: _Evidence, decided_by: dict[str, list[str]], answers: dict[str, Decided]) -> Iterator[Act]:
    result, tool = evidence.result, evidence.call.name
    is_refused = _outcome(result) == "refused"
    reason = text_of(result.message.content).removeprefix("Error: ") if result else ""
    # Of the policies that answered, the outermost had the last word.
    policy = decided_by.get(TOOLS_PRE_EXECUTE.name, [""])[-1]
    for rule in dict.fromkeys(evidence.allowed_by):
        yield Act("allowed", RULES.name, f"Your rule {rule} allowed what would otherwise have been asked about.")
    is_settled = False
    for number, question in enumerate(evidence.questions):
        asker = policy if policy and number == 0 else ""
        yield Act("asked", asker, f"{asker or f'The tool {tool}'} had the user asked: {question.reason}")
        if decided := answers.get(question.id):
            yield Act("answered", decided.by, _answer(question, decided))
            is_settled = decided.answer.outcome != "allowed-once"
    if guards := decided_by.get("guard"):
        yield Act("refused", guards[0], f"A guard of {guards[0]} refused it: {reason}")
    elif is_refused and not is_settled:
        if result and result.code == "SANDBOX_DENIED":
            yield Act("refused", "sandbox", f"The sandbox refused it: {reason}")
        elif policy and not evidence.questions:
            yield Act("refused", policy, f"{policy} refused it: {reason}")
        else:
            yield Act("refused", "", f"It was refused when {tool} checked it against the rules: {reason}")
    elif policy and not evidence.questions and not evidence.allowed_by:
        yield Act("allowed", policy, f"{policy} allowed it.")


def _answer(question: Question, decided: Decided) -> str:
    answer = decided.answer
    words = f' They said: "{answer.reason}"' if answer.reason else ""
    match answer.outcome:
        case "allowed-once" if answer.remember and question.rules:
            return f"It was allowed through {decided.by}, with {', '.join(question.rules)} for the {answer.remember}."
        case "allowed-once":
            return f"It was allowed, this once, through {decided.by}."
        case "rejected" if decided.by == APPROVAL.name:
            return "It was refused without asking, as the approval policy is `never`."
        case "rejected":
            return f"It was refused through {decided.by}.{words}"
        case "cancelled":
            return "The question was dismissed."
        case _:
            return "It was refused, as nobody was there to answer."


def _hook(hook: HookRan) -> Act:
    verdict = f"decided '{hook.decision}'" if hook.decision else "ran and decided nothing"
    said = f": {hook.message}" if hook.message else "."
    return Act("hook", hook.source, f"The {hook.event} hook `{hook.command}` of {hook.source} {verdict}{said}")
