"""`/model`, `/effort` and `/permission`: each shows a choice of the session's, or changes it from the next step."""

from msgspec.structs import replace

from cordis import Context, CordisError
from dsh.core.agent import Agent, model_of
from dsh.core.commands import COMMANDS, Command
from dsh.core.llm import LLM
from dsh.core.session.events import MODEL_CHOICE
from dsh.safety.sandbox import MODES, SANDBOX

inject = [COMMANDS, LLM, SANDBOX]

EFFORTS = ("default", "none", "low", "medium", "high", "max")


def apply(ctx: Context) -> None:
    llm, sandbox = ctx[LLM], ctx[SANDBOX]

    def models(agent: Agent) -> list[str]:
        return [f"{name}/{model}" for name, provider in llm.providers().items() for model in provider.models]

    async def model(agent: Agent, spec: str) -> str:
        if spec:
            llm.check(choice := llm.choose(spec))
            agent.session.append(MODEL_CHOICE, choice)
        return f"Model: {model_of(agent, llm)}"

    async def effort(agent: Agent, level: str) -> str:
        if level:
            choice = replace(model_of(agent, llm), effort=None if level == "default" else level)
            agent.session.append(MODEL_CHOICE, choice)
        return f"Effort: {model_of(agent, llm).effort or 'default'}"

    async def permission(agent: Agent, mode: str) -> str:
        if mode in MODES:
            sandbox.set_mode(agent, mode)
        elif mode:
            raise CordisError(f"'{mode}' is not a mode. Choose one of: {', '.join(MODES)}.")
        return f"Permission: {sandbox.mode(agent)}"

    for command in (
        Command("model", "Show or change the model", model, "[PROVIDER/MODEL]", suggest=models),
        Command("effort", "Show or change how hard the model thinks", effort, "[LEVEL]", suggest=lambda _: EFFORTS),
        Command("permission", "Show or change the sandbox's mode", permission, "[MODE]", suggest=lambda _: MODES),
    ):
        ctx[COMMANDS].register(ctx, command)
