"""Keeps known keys out of the log, and so from the model; and keeps their placeholders out of the user's files."""

import re
from collections.abc import Callable

import msgspec

from cordis import Context
from dsh.core.data import encode
from dsh.core.session import SESSIONS
from dsh.core.tools import TOOLS, Call
from dsh.safety.credentials import CREDENTIALS, MASKING, PLACEHOLDER

inject = [CREDENTIALS, SESSIONS]

#: Where each tool takes the text that it may put in a file.
_NEW_TEXT = {
    "write": "content",
    "edit": "new_string",
    "bash": "command",
    "pwsh": "command",
    "terminal_open": "command",
    "terminal_send": "text",
}
_PLACEHOLDER_START = PLACEHOLDER.partition("{}")[0]
_ANY_PLACEHOLDER = r"\w+".join(map(re.escape, PLACEHOLDER.split("{}")))


def _masked(value: object, mask: Callable[[str], str]) -> object:
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, dict):
        return {mask(key): _masked(item, mask) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, mask) for item in value]
    return value


def refuse_placeholder(call: Call) -> str | None:
    text = str(call.arguments.get(_NEW_TEXT.get(call.tool.name, ""), ""))
    if _PLACEHOLDER_START in text and (found := re.search(_ANY_PLACEHOLDER, text)):
        return (
            f"{found[0]} stands for a secret that you cannot see; writing it would destroy the real value. "
            "Use `edit` on the text around it, or ask the user to change that line."
        )
    return None


def apply(ctx: Context) -> None:
    mask = ctx[CREDENTIALS].mask

    def redact(raw: bytes) -> bytes:
        text = raw.decode()
        # Replacing within the JSON itself could cut an escape in two.
        return raw if mask(text) == text else encode(_masked(msgspec.json.decode(raw), mask))

    ctx[SESSIONS].redact(ctx, "credentials", redact)
    ctx.provide(MASKING, True)
    ctx.inject([TOOLS], lambda ctx: ctx[TOOLS].guard(ctx, refuse_placeholder))
