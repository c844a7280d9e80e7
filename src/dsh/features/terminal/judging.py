"""Holding what the model types to the rules that bind a bash command."""

import re

from dsh.core.tools import Ask, Call, ToolError
from dsh.features.terminal import EOF, INT, QUIT, TSTP
from dsh.safety.rules import Rules, Script

#: Bytes. A terminal that reads whole lines drops the rest of a longer one.
_LONGEST_LINE = 4000
MAX_TEXT = 100_000


class Typed:
    """Remembers the line that is not finished, so that a command sent in pieces is judged whole."""

    def __init__(self) -> None:
        self._unfinished = ""

    async def review(self, rules: Rules, call: Call, keys: str, cwd: str, *, at_shell: bool) -> list[Ask]:
        if len(keys) > MAX_TEXT:
            raise ToolError(f"the text is longer than {MAX_TEXT:,} characters. Put it in a file.")
        if keys in ("", INT, EOF, TSTP, QUIT):
            return []
        text = self._unfinished + keys.replace("\r", "\n")
        if at_shell and any(len(line.encode()) > _LONGEST_LINE for line in text.split("\n")):
            raise ToolError(f"a terminal takes lines of up to {_LONGEST_LINE} bytes. Put it in a file.")
        # Such keys change the line, so what would run is not what is written.
        editing = r"[\0-\x08\x0b-\x1f\x7f]" if at_shell else r"[\x03\x04\x08\x15\x17\x7f]"
        doubt = "it holds editing keys" if re.search(editing, text) else ""
        scripts = [Script(text, cwd, loose=not at_shell, continues=True, doubt=doubt)]
        if not at_shell and "\n" in text.strip():
            # A shell would go on after a line that it cannot read.
            scripts += [
                Script(line, cwd, loose=True, continues=True)
                for line in dict.fromkeys(text.split("\n"))
                if line.strip()
            ]
        asks = [await rules.review(call, script) for script in scripts]
        return list({ask.reason: ask for ask in asks if ask}.values())

    def record(self, keys: str) -> None:
        text = "" if keys in (INT, TSTP, QUIT) else self._unfinished + keys.replace("\r", "\n").strip(EOF)
        self._unfinished = re.split(r"(?<!\\)\n", text)[-1][-MAX_TEXT:]


def as_one(asks: list[Ask]) -> Ask | None:
    rules = [rule for ask in asks for rule in ask.rules] if all(ask.rules for ask in asks) else []
    return Ask(" ".join(ask.reason for ask in asks[:6]), rules) if asks else None
