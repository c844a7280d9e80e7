"""The `ask_user_question` tool. It is offered only when somebody is there to answer."""

from typing import Annotated

import msgspec

from cordis import Context
from dsh.core.questions import QUESTIONS, Choice, Inquiry
from dsh.core.tools import TOOLS, Arguments, Call, tool
from dsh.core.ui import CallView

inject = [TOOLS, QUESTIONS]


class Question(msgspec.Struct):
    question: str
    options: list[Choice] = []
    multi_select: bool = False


def _view(arguments: Arguments) -> CallView:
    return CallView(arguments["questions"][0]["question"], "think")


def apply(ctx: Context) -> None:
    @tool(view=_view, read_only=True, when=ctx[QUESTIONS].can_ask)
    async def ask_user_question(
        call: Call, questions: Annotated[list[Question], msgspec.Meta(min_length=1, max_length=8)]
    ) -> str:
        """Ask the user about a decision that is theirs to make. They can also answer in their own words."""
        answers = []
        for each in questions:
            response = await ctx[QUESTIONS].ask(call.agent, Inquiry(each.question, each.options, each.multi_select))
            if response is None:
                answers.append(f"Q: {each.question}\nThe user dismissed this, and was not asked any that follow.")
                break
            answers.append(f"Q: {each.question}\nA: {response}")
        return "\n\n".join(answers)

    ctx[TOOLS].register(ctx, ask_user_question)
