"""Plain PowerShell, put as the bash that the rules can judge. Anything else is marked as unchecked, and so asks."""

import re
import shlex

from dsh.safety.rules import Script

# PowerShell takes typographic quotes for quotes too.
_WORD = r"""'[^'‘’‚‛]*'|"[^"$`“”„]*"|\$(?:env:)?\w+|2>&1|[\w./\\:*?=+~-]+"""
_SEPARATOR = r"&&|\|\||[;|\r\n]"
_ONLY_LOOKS = (
    r"(?:get|test|select|measure|sort|group|compare|convertto|convertfrom|resolve|split|write)-\w+"
    r"|format-(?:list|table|wide|hex)|out-(?:string|null|host)|join-path|start-sleep|where-object"
)
_MOVES = {"set-location", "push-location", "sl", "chdir", "pushd"}
#: Aliases of cmdlets that change things or run text, and Windows programs that the judge does not know.
_UNCHECKED = """
    rm ri rd rmdir del erase mv mi move cp cpi copy ren rni sc ac clc cli clp ni si sp rp rnp mp tee iex icm ii
    r ihy start saps sajb kill spps sal nal ipal ipmo foreach epcsv cmd pwsh powershell wsl format diskpart robocopy reg
    return throw
"""


def as_bash(text: str, workdir: str | None) -> Script:
    if not re.fullmatch(rf"(?:[ \t]|{_SEPARATOR}|(?>{_WORD})(?=\s|[;|&]|\Z))*+", text):
        # What can be made out is still judged, so that a deny holds.
        pieces = [re.findall(_WORD, piece) for piece in re.split(r"[;|&(){}\r\n]|\$\w+ *=", text)]
        plain = "\n".join(_command(words) for words in pieces if words)
        return Script(plain, workdir, doubt="it is more than plain PowerShell commands")
    commands: list[list[str]] = [[]]
    separators = []
    for token in re.findall(rf"{_WORD}|{_SEPARATOR}", text):
        if not re.fullmatch(_SEPARATOR, token):
            commands[-1].append(token)
        elif commands[-1]:
            commands.append([])
            separators.append(token.strip() or ";")
    lines = [f"{_command(words)} {then}" for words, then in zip(commands, [*separators, ""], strict=True) if words]
    unchecked = next((words[0] for words in commands if words and not _is_checked(words)), "")
    return Script(" ".join(lines), workdir, doubt=unchecked and f"the rules do not know what {unchecked} does")


def _name(word: str) -> str:
    return re.split(r"[\\/]", word.lower())[-1].removesuffix(".exe")


def _is_checked(words: list[str]) -> bool:
    if words[0][0] in "$'\"":
        return len(words) == 1
    name = _name(words[0])
    if "-" in name and "." not in name:
        return name in _MOVES or bool(re.fullmatch(_ONLY_LOOKS, name))
    return name not in _UNCHECKED.split()


def _argument(word: str) -> str:
    if word[0] == "$":
        return '"$unknown"'
    unquoted = word.strip(word[0]) if word[0] in "'\"" else word
    return shlex.quote(unquoted.replace("\\", "/"))


def _command(words: list[str]) -> str:
    if words[0][0] in "$'\"":
        return ":"
    arguments = [_argument(word) for word in words[1:] if word != "2>&1"]
    # Windows finds a program whatever its case.
    program = words[0].replace("\\", "/") if re.search(r"[\\/]", words[0]) else _name(words[0])
    return " ".join(["cd" if program in _MOVES else shlex.quote(program.removesuffix(".exe")), *arguments])
