import pytest
from loopback import serve

from dsh.core.tools import TOOLS, tool

__all__ = ["serve"]

QUICK_RETRIES = """
- id: llm-retry
  config: { firstDelayMs: 1, maxDelayMs: 4 }
"""


@pytest.fixture
def echoed():
    """What the `echo` tool has been called with."""
    return []


@pytest.fixture
def start(boot, model, echoed):
    """Boots with quick retries and an `echo` tool, on a provider `mock` that is the scripted model."""

    @tool
    def echo(text: str = "") -> str:
        """Repeat the text."""
        echoed.append(text)
        return text

    async def start(format="chat", *, patch="", url=None, fields="", settings=None):
        entry = f"{{ format: {format}, baseUrl: '{url or model.url}', keyName: DEEPSEEK_API_KEY, {fields} }}"
        settings = f"model: mock/m\nproviders:\n  mock: {entry}\n" if settings is None else settings
        dsh = await boot(QUICK_RETRIES + patch, settings=settings)
        await dsh.mount(lambda ctx: ctx[TOOLS].register(ctx, echo), TOOLS)
        return dsh

    return start


@pytest.fixture(params=["messages", "chat", "responses"])
def wire(request):
    return request.param
