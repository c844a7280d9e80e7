"""Text from models, files and commands, made safe for a terminal."""

import re

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Without escape sequences, control characters and direction overrides. Tabs and newlines stay."""
    return _CONTROL.sub("", _ESCAPE.sub("", text))
