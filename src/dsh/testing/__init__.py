"""For testing plugins: a scripted model, and pytest fixtures in `dsh.testing.fixtures` that boot real profiles."""

from dsh.testing.model import Exchange, Raw, ScriptedModel, Step

__all__ = ["Exchange", "Raw", "ScriptedModel", "Step"]
