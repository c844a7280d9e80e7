"""What the tests of compaction, cost and limits share."""

from dsh.core.tools import TOOLS, tool
from dsh.testing.model import Step

QUICK_RETRIES = "- {id: llm-retry, config: {firstDelayMs: 1, maxDelayMs: 2}}\n"


@tool
def emit(label: str, size: int = 10) -> str:
    """Give some text."""
    return f"{label}:".ljust(size, ".") + f":{label}"


def work(count, size=10, label="n"):
    """Steps that never repeat each other."""
    return [Step(reasoning="Next.", calls=[("emit", {"label": f"{label}{n}", "size": size})]) for n in range(count)]


async def start(boot, *, window=None, format="messages", fields="", patch="", settings="", server_window=None):
    """Boots on `mock/m`, the scripted model, which has the `emit` tool."""
    size = f"contextWindow: {window}," if window else ""
    entry = f"format: {format}, baseUrlName: DEEPSEEK_BASE_URL, defaults: {{images: true, {size} {fields}}}"
    dsh = await boot(QUICK_RETRIES + patch, settings=f"model: mock/m\nproviders:\n  mock: {{{entry}}}\n{settings}")
    dsh.model.window = server_window or window
    await dsh.mount(lambda ctx: ctx[TOOLS].register(ctx, emit), TOOLS)
    return dsh
