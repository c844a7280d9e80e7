"""What a provider's error means, judged on its status and its words together, and what the user can do about it."""

import math
import re
import time
from collections.abc import Mapping

import msgspec

from cordis import did_you_mean
from dsh.core.llm import Endpoint, ErrorKind, ModelChoice, ModelError
from dsh.core.ui.text import printable

_OVERFLOW = (
    r"maximum context length|context[_ ]length[_ ]exceeded|prompt is too long|exceed_context_size"
    r"|exceeds? (?:the )?(?:available |model's )?context (?:window|size|limit)|input token count.{0,40}exceeds"
    r"|range of input length|input (?:length|is too long)|maximum (?:prompt|model|input) length"
    r"|longer than the model's context|maximum context limit|input tokens exceed|input too long|tokens must be reduced"
    r"|reduce the length of the messages|exceeded model token limit"
)
_WINDOW = r"(?:maximum context length is|maximum model length of|tokens >|n_ctx':|configured limit of) (\d{3,9})\b"
_QUOTA = (
    r"insufficient[_ ](?:quota|balance|credit|funds)|credit balance|out of credit|spend(?:ing)?[_ ](?:cap|limit)"
    r"|(?:credits?|balance|quota) (?:\w+ ){0,2}(?:used up|exhausted|depleted)|billing_(?:error|hard_limit)"
    r"|(?:used up|exhausted) (?:\w+ ){0,2}(?:credit|balance)|usage limits?\b.{0,20}(?:reached|regain)"
)
#: Gemini advises a wait of seconds even when it is the day's quota that is used up.
_DAILY_QUOTA = "perdayperproject"
_FILTERED = r"(?<!image_)content[_ ](?:filter|policy|exists risk)|bio_policy|misalignment_policy|(?:was|been) flagged"
#: Gemini answers these with 400.
_BAD_KEY = r"api[_ ]key[_ ](?:not valid|invalid|expired)|pass a valid api key"
_PASSING = r"per[ _-]?(?:minute|second)|retry in|try again in"
#: For an error that comes inside a stream, without a status of its own.
_STATUS_OF = {
    "rate_limit": 429, "authentication": 401, "permission": 403, "not_found": 404, "invalid_": 400, "_policy": 400,
    "image_": 400, "data_residency": 400,
}  # fmt: skip


def failure(status: int | None, error: object, headers: Mapping[str, str] | None = None) -> ModelError:
    """`error` is a response's body, or an error from inside a stream."""
    headers = headers or {}
    if isinstance(error, bytes):
        try:
            error = msgspec.json.decode(error)
        except (ValueError, msgspec.DecodeError, RecursionError):
            error = re.sub(r"<[^<>]*>", " ", error.decode(errors="replace")) if isinstance(error, bytes) else ""
    words = str(error).lower()
    said = _one_line(_message(error)) or "no reason was given"
    kind = _kind(status or _status(error, words), words)
    wait = (_seconds(headers.get("retry-after-ms")) or 0) / 1000 or _seconds(headers.get("retry-after"))
    should_retry = {"true": True, "false": False}.get(headers.get("x-should-retry", ""))
    asked = f" (it asks for a wait of {wait:.0f} s)" if wait and wait > 60 else ""
    window = int(named[1]) if kind == "overflow" and (named := re.search(_WINDOW, words)) else None
    message = f"HTTP {status}: {said}{asked}" if status else said
    return ModelError(kind, message, retry_after=wait, should_retry=should_retry, window=window)


def declined(why: object = None) -> ModelError:
    reason = f": {_one_line(str(why))}" if why else ""
    return ModelError("refused", f"the model declined, or a content filter stopped the reply{reason}")


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())[:1000]


def _message(error: object) -> str:
    if isinstance(error, list):
        return " ".join(map(_message, error))
    if isinstance(error, dict):
        inner = next((error[key] for key in ("error", "message", "detail", "code", "type") if error.get(key)), "")
        said = _message(inner) if isinstance(inner, dict | str) else str(error)
        # OpenRouter says only that the provider behind it failed, and keeps that one's words here.
        passed_on = metadata.get("raw") if isinstance(metadata := error.get("metadata"), dict) else None
        return f"{said}: {passed_on}" if passed_on else said
    return str(error)


def _status(error: object, words: str) -> int:
    code = str(error.get("code")) if isinstance(error, dict) else ""
    if re.fullmatch(r"[45]\d\d", code):
        return int(code)
    return next((status for word, status in _STATUS_OF.items() if word in words), 500)


def _kind(status: int, words: str) -> ErrorKind:
    if re.search(_OVERFLOW, words):
        return "overflow"
    if status == 402 or _DAILY_QUOTA in words or (re.search(_QUOTA, words) and not re.search(_PASSING, words)):
        return "quota"
    if status == 429:
        return "rate-limit"
    # llama.cpp answers 500 to an image that its model cannot take.
    if (status >= 500 or status in (408, 409)) and "image input is not supported" not in words:
        return "server"
    if status != 401 and re.search(_FILTERED, words):
        return "refused"
    if status in (401, 403) or re.search(_BAD_KEY, words):
        return "auth"
    if re.search(r"(?<![a-z])(?:images?|multimodal)(?![a-z])", words):
        return "image"
    return "overflow" if status == 413 else "invalid"


def _seconds(retry_after: str | None) -> float | None:
    if not retry_after:
        return None
    try:
        seconds = float(retry_after)
    except ValueError:
        from email.utils import mktime_tz, parsedate_tz

        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else 0
    return max(seconds, 0) if math.isfinite(seconds) else None


def explained(error: ModelError, endpoint: Endpoint, choice: ModelChoice) -> ModelError:
    """The error as the user sees it: with the provider's name and the next step, and without the key."""
    said = str(error).rstrip(".")
    if endpoint.key and len(endpoint.key) >= 8:
        said = said.replace(endpoint.key, "[the key]")
    message = f"{endpoint.name}: {said}. {_advice(error, endpoint, choice)}".rstrip()
    smaller = error.window if error.window and error.window < endpoint.model.info.context_window else None
    return ModelError(
        error.kind, message, retry_after=error.retry_after, should_retry=error.should_retry, window=smaller
    )


def _advice(error: ModelError, endpoint: Endpoint, choice: ModelChoice) -> str:
    provider = endpoint.provider
    setting = f"providers.{endpoint.name}"
    address = " or ".join(filter(None, (provider.base_url_name, f"{setting}.baseUrl in settings.yml")))
    match error.kind:
        case "auth" if provider.key_name:
            return f"Check the key: {provider.key_name} if that is set, else run `dsh login {endpoint.name}`."
        case "auth":
            return f"If it needs a key, set {setting}.keyName in settings.yml and run `dsh login {endpoint.name}`."
        case "quota":
            return "Add credit there, or choose another model."
        case "overflow":
            return "The conversation is too long for this model: shorten it, or start a new session."
        case "refused":
            return "Reword the request, or choose another model."
        case "unreachable":
            return f"Check the network, that the server is running, and its address ({address})."
        case "invalid" if str(error).startswith(("HTTP 2", "HTTP 3", "HTTP 404", "HTTP 405")):
            hint = "" if choice.model in provider.models else did_you_mean(choice.model, provider.models)
            return (
                f"Check the address ({address}), that it speaks the format '{provider.format or 'chat'}', "
                f"and the model's name, '{choice.model}'.{hint}"
            )
    return ""
