"""Which models can be used as things stand."""

from dsh.core.llm import Llm, ModelChoice, ModelError


def readiness(llm: Llm, spec: str | None) -> str:
    """Why a new session could not send a request, if it could not."""
    try:
        llm.check(llm.choose(spec))
    except ModelError as error:
        return str(error)
    return ""


def usable_models(llm: Llm) -> list[str]:
    listed = [ModelChoice(name, model) for name, provider in llm.providers().items() for model in provider.models]
    return [str(choice) for choice in listed if not readiness(llm, str(choice))]
