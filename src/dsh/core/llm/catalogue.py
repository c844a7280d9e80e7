"""The providers that need no set-up beyond a key. A model that is not listed gets its family's fields."""

from dsh.core.llm.providers import EFFORTS, Effort, Model, Provider
from dsh.core.llm.requests import Peak, Prices

DEFAULT_PROVIDER = "deepseek-official"

# A local server is silent while it loads a model or reads a long prompt.
_LOCAL_SILENCE_MS = 600_000

_DEEPSEEK_PEAK = Peak(hours=((1, 4), (6, 10)), off_peak=0.5)

# Most new models cannot stop reasoning, and refuse a request that asks them to.
_FROM_LOW: tuple[Effort, ...] = ("low", "medium", "high", "xhigh", "max")
_OR_NONE: tuple[Effort, ...] = ("none", *_FROM_LOW)
_CLAUDE_4_5 = Model(context_window=200_000, thinking="budget", efforts=EFFORTS)
#: The window less the 128,000 tokens that only output may use.
_GPT_5_INPUT, _GPT_6_INPUT = 272_000, 922_000

CATALOGUE = {
    DEFAULT_PROVIDER: Provider(
        format="messages",
        base_url="https://api.deepseek.com",
        base_url_name="DEEPSEEK_BASE_URL",
        key_name="DEEPSEEK_API_KEY",
        default_model="deepseek-flash",
        defaults=Model(context_window=1_048_576, max_output=256_000, images=True, thinking="switch", replay="all"),
        models={
            "deepseek-flash": Model(prices=Prices(input=0.30, output=1.20, cache_read=0.006, peak=_DEEPSEEK_PEAK)),
            "deepseek-v4-pro": Model(
                images=False, prices=Prices(input=1.32, output=3.96, cache_read=0.044, peak=_DEEPSEEK_PEAK)
            ),
        },
    ),
    "anthropic": Provider(
        format="messages",
        base_url="https://api.anthropic.com",
        base_url_name="ANTHROPIC_BASE_URL",
        key_name="ANTHROPIC_API_KEY",
        default_model="claude-sonnet-5-6",
        defaults=Model(
            context_window=1_000_000,
            max_output=64_000,
            images=True,
            thinking="adaptive",
            efforts=_FROM_LOW,
            cache_control=True,
        ),
        families={f"claude-{size}-4-5": _CLAUDE_4_5 for size in ("opus", "sonnet", "haiku")},
        models={
            "claude-fable-5-2": Model(),
            "claude-opus-5-6": Model(),
            "claude-sonnet-5-6": Model(),
            "claude-haiku-5-5": Model(efforts=_OR_NONE),
            "claude-opus-4-5": Model(),
            "claude-haiku-4-5": Model(),
        },
    ),
    "openai": Provider(
        format="responses",
        base_url="https://api.openai.com/v1",
        base_url_name="OPENAI_BASE_URL",
        key_name="OPENAI_API_KEY",
        limit_field="max_completion_tokens",
        silence_ms=300_000,  # Nothing is sent during a long stretch of reasoning.
        default_model="gpt-6.2-sol",
        defaults=Model(context_window=_GPT_5_INPUT, images=True, thinking="adaptive"),
        families={
            "gpt-4": Model(context_window=128_000, thinking="effort", efforts=()),
            "gpt-6": Model(context_window=_GPT_6_INPUT, efforts=_FROM_LOW),
        },
        models={
            "gpt-6.3-astra": Model(),
            "gpt-6.2-sol": Model(),
            "gpt-6.1-terra": Model(efforts=_OR_NONE),
            "gpt-6-luna": Model(efforts=_OR_NONE),
        },
    ),
    "openrouter": Provider(
        format="chat",
        base_url="https://openrouter.ai/api/v1",
        key_name="OPENROUTER_API_KEY",
        defaults=Model(context_window=128_000),
        # Unless it is asked to, Anthropic caches nothing, and each step pays in full for the whole history.
        families={"anthropic/": Model(context_window=200_000, images=True, cache_control=True)},
    ),
    "gemini": Provider(
        format="chat",
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_name="GEMINI_API_KEY",
        silence_ms=300_000,
        default_model="gemini-3.8-flash",
        defaults=Model(context_window=1_000_000, images=True, efforts=("low", "medium", "high"), replay="signed"),
        models={"gemini-3.8-flash": Model()},
    ),
    "ollama": Provider(
        format="chat",
        base_url="http://127.0.0.1:11434/v1",
        silence_ms=_LOCAL_SILENCE_MS,
        defaults=Model(context_window=32_768),
    ),
    "vllm": Provider(
        format="chat",
        base_url="http://127.0.0.1:8000/v1",
        key_name="VLLM_API_KEY",
        key_optional=True,
        silence_ms=_LOCAL_SILENCE_MS,
        defaults=Model(context_window=32_768),
    ),
    "llama.cpp": Provider(
        format="chat",
        base_url="http://127.0.0.1:8080/v1",
        key_name="LLAMA_API_KEY",
        key_optional=True,
        silence_ms=_LOCAL_SILENCE_MS,
        default_model="default",  # It serves the model that it was started with, under any name.
        defaults=Model(context_window=32_768),
    ),
}
