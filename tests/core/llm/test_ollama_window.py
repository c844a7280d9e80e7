import pytest
from aiohttp import web

from dsh.core.llm import LLM
from dsh.testing import Step
from dsh.testing.streams import chat


@pytest.fixture
def asked():
    return []


@pytest.fixture
async def dsh(boot, serve, asked):
    """On a server with the shapes of Ollama 0.24, which lists a model only once it is loaded."""

    async def handle(request):
        asked.append(request.path)
        if request.path == "/v1/chat/completions":
            return web.Response(text="".join(chat(Step(text="Done."), [], 100)))
        loaded = [{"name": "small:latest", "context_length": 4096}] if "/api/generate" in asked else []
        return web.json_response({"models": loaded})

    url = f"http://127.0.0.1:{await serve(handle)}/v1"
    return await boot(settings=f"{{ model: ollama/small, providers: {{ ollama: {{ baseUrl: '{url}' }} }} }}")


async def test_the_window_is_asked_for_once_and_the_user_is_told(dsh, asked):
    first, second = await dsh.run(), await dsh.run()
    assert (first.text, second.notices) == ("Done.", [])
    assert "only 4,096 tokens. Raise OLLAMA_CONTEXT_LENGTH" in first.notices[0]
    assert dsh[LLM].describe(dsh[LLM].choose()).context_window == 4096
    assert (asked.count("/api/ps"), asked.count("/v1/chat/completions")) == (1, 2)


async def test_a_prompt_that_would_be_cut_is_not_sent(dsh, asked):
    run = await dsh.run(prompt="word " * 6000)
    assert (run.reason.cause, "OLLAMA_CONTEXT_LENGTH" in run.reason.message) == ("overflow", True)
    assert "/v1/chat/completions" not in asked
