"""A session's mode, model and effort, as the pickers that a client shows."""

from collections.abc import Iterable

from msgspec.structs import replace

from cordis import Context
from dsh.core.agent import Agent, model_of
from dsh.core.commands import COMMANDS
from dsh.core.data import Json
from dsh.core.llm import LLM, ModelChoice
from dsh.core.llm.readiness import usable_models
from dsh.core.rpc import INVALID_PARAMS, RpcError
from dsh.core.session.events import MODEL_CHOICE
from dsh.features.plan import PLAN_MODE, PlanMode, is_planning
from dsh.safety.sandbox import MODES, SANDBOX, SANDBOX_MODE

#: The events after which a picker may have changed.
CHANGES = {MODEL_CHOICE.name, PLAN_MODE.name, SANDBOX_MODE.name}

_MODES = {
    "read-only": ("Read only", "Changes nothing without asking"),
    "workspace-write": ("Workspace", "Changes the workspace, and asks for anything more"),
    "danger-full-access": ("Full access", "Runs outside the sandbox"),
    "plan": ("Plan", "Only looks, until you approve a plan"),
}


class Pickers:
    def __init__(self, ctx: Context, agent: Agent) -> None:
        self._ctx, self._agent = ctx, agent

    @property
    def mode(self) -> str:
        return "plan" if is_planning(self._agent.session) else self._ctx[SANDBOX].mode(self._agent)

    @property
    def model(self) -> ModelChoice:
        return model_of(self._agent, self._ctx[LLM])

    def modes(self) -> Json:
        modes = [{"id": key, "name": name, "description": about} for key, (name, about) in self._modes().items()]
        return {"currentModeId": self.mode, "availableModes": modes}

    def options(self) -> list[Json]:
        modes = [{"value": key, "name": name, "description": about} for key, (name, about) in self._modes().items()]
        model, effort = str(self.model), self.model.effort or "default"
        return [
            _select("mode", "mode", self.mode, modes),
            _select("model", "model", model, _named([*usable_models(self._ctx[LLM]), model])),
            _select("effort", "thought_level", effort, _named([*self._suggested("effort"), effort])),
        ]

    def choose(self, option: str, value: str) -> None:
        """Raises `CordisError`."""
        session, llm = self._agent.session, self._ctx[LLM]
        if option == "model":
            llm.check(choice := llm.choose(value))
            session.append(MODEL_CHOICE, choice)
        elif option == "effort":
            session.append(MODEL_CHOICE, replace(self.model, effort=None if value == "default" else value))
        elif option != "mode":
            raise RpcError(f"there is no option '{option}'. There are: mode, model, effort.", INVALID_PARAMS)
        elif value not in self._modes():
            raise RpcError(f"'{value}' is not a mode. Choose one of: {', '.join(self._modes())}.", INVALID_PARAMS)
        else:
            if value in MODES:
                self._ctx[SANDBOX].set_mode(self._agent, value)
            if is_planning(session) != (value == "plan"):
                session.append(PLAN_MODE, PlanMode(on=value == "plan"))

    def _modes(self) -> dict[str, tuple[str, str]]:
        """Without the row that enforces plan mode, it is not offered."""
        can_plan = "plan" in self._ctx[COMMANDS].available(self._agent)
        return {key: mode for key, mode in _MODES.items() if can_plan or key != "plan"}

    def _suggested(self, name: str) -> Iterable[str]:
        command = self._ctx[COMMANDS].available(self._agent).get(name)
        return command.suggest(self._agent) if command else ()


def _named(values: list[str]) -> list[Json]:
    return [{"value": value, "name": value} for value in dict.fromkeys(values)]


def _select(key: str, category: str, current: str, options: list[Json]) -> Json:
    return {
        "id": key,
        "name": key.title(),
        "category": category,
        "type": "select",
        "currentValue": current,
        "options": options,
    }
