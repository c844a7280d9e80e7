"""A tool. Its schema comes from the signature."""

from cordis import Context
from dsh.core.tools import TOOLS, tool

inject = [TOOLS]


@tool
def greet(name: str) -> str:
    """Greet someone by name."""
    return f"Hello, {name}!"


def apply(ctx: Context) -> None:
    ctx[TOOLS].register(ctx, greet)
