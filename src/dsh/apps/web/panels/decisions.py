"""The approval or the question that the session waits for."""

from typing import Literal

from cordis import Context, CordisError
from dsh.apps.web import DECISIONS, DECISIONS_CHANGED
from dsh.core.questions import Asked, Response
from dsh.core.ui.slots import SLOTS, Panel, Tab
from dsh.safety.approval import Answer

inject = [SLOTS, DECISIONS]


def apply(ctx: Context) -> None:
    decisions = ctx[DECISIONS]

    def draw(tab: Tab) -> str:
        if not tab.session or not (waiting := decisions.waiting(tab.session.id)):
            return ""
        about = waiting[0].about
        return tab.render(
            "question.html" if isinstance(about, Asked) else "approval.html", about=about, count=len(waiting)
        )

    def allow(tab: Tab, decision: str, remember: Literal["session", "project"] | None = None) -> None:
        decisions.settle(decision, Answer("allowed-once", remember=remember))

    def refuse(tab: Tab, decision: str, reason: str = "") -> None:
        decisions.settle(decision, Answer("rejected", reason.strip()))

    def answer(tab: Tab, decision: str, picked: list[int] | None = None, text: str = "") -> None:
        about = next((each.about for each in decisions.waiting() if each.about.id == decision), None)
        choices = about.inquiry.choices if isinstance(about, Asked) else []
        labels = [choice.label for number, choice in enumerate(choices) if number in (picked or ())]
        if about and not labels and not text.strip():
            raise CordisError(tab.t("Pick an answer, or write one."))
        decisions.settle(decision, Response(labels, text.strip()))

    def dismiss(tab: Tab, decision: str) -> None:
        decisions.settle(decision, None)

    actions = (allow, refuse, answer, dismiss)
    ctx[SLOTS].add(ctx, Panel("dock", "decisions", draw, order=30, follows=[DECISIONS_CHANGED], actions=actions))
