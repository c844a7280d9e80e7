"""A model adapter. It takes the default provider's place, and repeats what it is told."""

from cordis import Context
from dsh.core.llm import LLM, AssistantMessage, ModelInfo, Reply, Request, Text, text_of

inject = [LLM]


class Parrot:
    def describe(self, model: str) -> ModelInfo:
        return ModelInfo(context_window=100_000, max_output=4_000, images=False)

    async def stream(self, request: Request) -> Reply:
        text = f"You said: {text_of(request.messages[-1].content)}"
        request.on_delta("text", text)
        model = request.header.model
        return Reply(AssistantMessage([Text(text)], model.provider, model.model))


def apply(ctx: Context) -> None:
    ctx[LLM].register(ctx, "deepseek-official", Parrot())
