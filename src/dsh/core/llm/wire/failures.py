"""What a provider's error means, judged on its status and its words together, and what the user can do about it."""

import math
import re
import time

import msgspec

from cordis import did_you_mean
from dsh.core.llm import Endpoint, ErrorKind, ModelChoice, ModelError
from dsh.core.ui.text import printable

_OVERFLOW = (
    r"maximum context length|context[_ ]length[_ ]exceeded|prompt is too long|exceed_context_size"
    r"|exceeds? (?:the )?(?:available |model's )?context (?:window|size|limit)|input token count.{0,40}exceeds"
    r"|range of input length|input (?:length|is too long)|maximum (?:prompt|model) length"
)
_WINDOW = r"(?:maximum context length is|maximum model length of|tokens >|n_ctx':) (\d{3,9})\b"
_QUOTA = (
    r"insufficient[_ ](?:quota|balance|credit|funds)|credit balance|out of credit|spend(?:ing)?[_ ](?:cap|limit)"
    r"|(?:credits?|balance|quota) (?:\w+ ){0,2}(?:used up|exhausted|depleted)|billing_(?:error|hard_limit)"
    r"|(?:used up|exhausted) (?:\w+ ){0,2}(?:credit|balance)|usage limits?\b.{0,20}(?:reached|regain)"
)
_PASSING = r"per[ _-]?(?:minute|second)|retry in|try again in"
#: For an error that comes inside a stream, without a status of its own.
_STATUS_OF = {"rate_limit": 429, "authentication": 401, "permission": 403, "not_found": 404, "invalid_": 400}


def failure(status: int | None, error: object, retry_after: str | None = None) -> ModelError:
    """`error` is a response's body, or an error from inside a stream."""
    if isinstance(error, bytes):
        try:
            error = msgspec.json.decode(error)
        except (ValueError, msgspec.DecodeError, RecursionError):
            error = re.sub(r"<[^<>]*>", " ", error.decode(errors="replace")) if isinstance(error, bytes) else ""
    words = str(error).lower()
    said = " ".join(printable(_message(error)).split())[:1000] or "no reason was given"
    kind = _kind(status or _status(error, words), words)
    wait = _seconds(retry_after)
    asked = f" (it asks for a wait of {wait:.0f} s)" if wait and wait > 60 else ""
    window = int(named[1]) if kind == "overflow" and (named := re.search(_WINDOW, words)) else None
    return ModelError(kind, f"HTTP {status}: {said}{asked}" if status else said, retry_after=wait, window=window)


def _message(error: object) -> str:
    if isinstance(error, list):
        return " ".join(map(_message, error))
    if isinstance(error, dict):
        inner = next((error[key] for key in ("error", "message", "detail", "code", "type") if error.get(key)), "")
        return _message(inner) if isinstance(inner, dict | str) else str(error)
    return str(error)


def _status(error: object, words: str) -> int:
    code = str(error.get("code")) if isinstance(error, dict) else ""
    if re.fullmatch(r"[45]\d\d", code):
        return int(code)
    return next((status for word, status in _STATUS_OF.items() if word in words), 500)


def _kind(status: int, words: str) -> ErrorKind:
    if re.search(_OVERFLOW, words):
        return "overflow"
    if status == 402 or (re.search(_QUOTA, words) and not re.search(_PASSING, words)):
        return "quota"
    if status in (401, 403):
        return "auth"
    if status == 429:
        return "rate-limit"
    if status >= 500 or status == 408:
        return "server"
    if re.search(r"content[_ ](?:filter|policy|exists risk)", words):
        return "refused"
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
    return ModelError(error.kind, message, retry_after=error.retry_after, window=smaller)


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
