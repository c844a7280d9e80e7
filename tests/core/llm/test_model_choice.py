import pytest

from dsh.core.llm import LLM, AssistantMessage, ModelChoice, ModelError, ModelInfo, Prices, Reply, Text, text_of
from dsh.core.llm.wire.anthropic import messages_url
from dsh.core.settings import SETTINGS
from dsh.launch import UsageError
from dsh.testing import Step

DONE = Step(text="Done.")


async def test_the_default_is_deepseek_flash(boot):
    request = (await (await boot()).run(DONE)).requests[0]
    assert (request.path, request.body["model"]) == ("/v1/messages", "deepseek-flash")
    assert request.headers["x-api-key"] == "sk-scripted-0123456789"


@pytest.mark.parametrize(
    ("base", "url"),
    [
        ("https://api.deepseek.com", "https://api.deepseek.com/anthropic/v1/messages"),
        ("https://api.deepseek.com/v1/", "https://api.deepseek.com/anthropic/v1/messages"),
        ("https://api.deepseek.com/anthropic", "https://api.deepseek.com/anthropic/v1/messages"),
        ("https://gateway.test/anthropic/v1", "https://gateway.test/anthropic/v1/messages"),
        ("https://gateway.test/v1/messages?team=a", "https://gateway.test/v1/messages?team=a"),
    ],
)
def test_a_base_url_can_be_given_in_any_usual_way(base, url):
    assert messages_url(base) == url


async def test_ways_to_name_a_model(boot):
    llm = (await boot(settings="effort: low"))[LLM]
    assert llm.choose("openrouter/vendor/model") == ModelChoice("openrouter", "vendor/model", "low")
    assert str(llm.choose("anthropic")) == "anthropic/claude-sonnet-5-6"
    assert str(llm.choose("deepseek-v4-pro")) == "deepseek-official/deepseek-v4-pro"
    for spec, hint in (("antropic/x", "'anthropic'"), ("deepseek/x", "'deepseek-official'"), ("vllm", "vllm/MODEL")):
        with pytest.raises(ModelError, match=hint):
            llm.choose(spec)


@pytest.mark.parametrize(
    ("variable", "value", "advice"),
    [
        ("DEEPSEEK_API_KEY", " ", "Run `dsh login deepseek-official` to store one, or set DEEPSEEK_API_KEY"),
        ("DEEPSEEK_API_KEY", "sk-a\nb", "line break"),
        ("DEEPSEEK_BASE_URL", "localhost:8000", "Set DEEPSEEK_BASE_URL to an address"),
    ],
)
async def test_a_faulty_set_up_says_what_to_do(boot, dsh_env, variable, value, advice):
    dsh_env[variable] = value
    dsh = await boot()
    with pytest.raises(ModelError, match=advice):
        dsh[LLM].check(dsh[LLM].choose())
    run = await dsh.run(DONE)
    assert (run.reason.cause, run.requests) == ("setup", [])


async def test_a_provider_added_to_the_settings_serves_the_next_request(boot, model, dsh_env):
    dsh_env["WORK"] = "k"
    dsh = await boot()
    await dsh.run(DONE)
    big = {"contextWindow": 50_000, "maxOutput": 700, "prices": {"input": 1, "output": 2}, "body": {"top_k": 3}}
    entry = {"baseUrl": f"{model.url}/x", "keyName": "WORK", "keyHeader": "api-key", "headers": {"X-Team": "tools"}}
    await dsh[SETTINGS].write(["providers", "work"], entry | {"models": {"big": big}})
    await dsh[SETTINGS].write(["model"], "work/big")

    request = (await dsh.run(DONE)).requests[0]
    assert (request.path, request.headers["api-key"], request.headers["x-team"]) == (
        "/x/chat/completions",
        "k",
        "tools",
    )
    assert (request.body["max_tokens"], request.body["top_k"]) == (700, 3)
    assert dsh[LLM].describe(dsh[LLM].choose()) == ModelInfo(50_000, 700, False, Prices(1, 2))


async def test_an_override_changes_only_what_it_names(boot):
    llm = (await boot(settings="providers: {deepseek-official: {models: {deepseek-flash: {images: false}}}}"))[LLM]
    info = llm.describe(llm.choose())
    assert (info.images, info.context_window, info.prices.output) == (False, 1_048_576, 1.2)


async def test_a_misspelt_field_is_named(boot):
    with pytest.raises(UsageError, match=r"settings\.yml.*'baseUrl'"):
        await boot(settings="providers: { work: { base_url: x } }")


class Parrot:
    def describe(self, model):
        return ModelInfo()

    async def stream(self, request):
        return Reply(AssistantMessage([Text(text_of(request.messages[-1].content).upper())], "parrot", "any"))


async def test_a_plugin_can_serve_a_provider(boot):
    dsh = await boot(settings="model: parrot/any")
    await dsh.mount(lambda ctx: ctx[LLM].register(ctx, "parrot", Parrot()), LLM)
    assert (await dsh.run(prompt="hello")).text.endswith("HELLO")


async def test_a_plugin_can_replace_an_adapter(boot):
    dsh = await boot("[{ id: llm-messages, disabled: true }]")
    assert "no running plugin speaks" in (await dsh.run(DONE)).reason.message
    await dsh.mount(lambda ctx: ctx[LLM].adapt(ctx, "messages", lambda _, request: Parrot().stream(request)), LLM)
    assert (await dsh.run(prompt="hello")).text.endswith("HELLO")
