"""What the model is told about skills."""

import re
import shlex
from collections.abc import Iterable

from dsh.features.skills import Skill

_PREAMBLE = "When a task fits one of these skills, load it with the skill tool first."


def listing(skills: Iterable[Skill], room: int) -> str:
    """The longest descriptions are shortened until the list fits. Every name stays."""
    listed = [skill for skill in skills if skill.for_model]
    room -= sum(len(skill.name) + 5 for skill in listed)
    widths = (1024, 500, 250, 150, 100, 60, 30)
    width = next((most for most in widths if sum(min(len(skill.description), most) for skill in listed) <= room), 0)
    lines = [f"- {skill.name}: {skill.description[:width]}".removesuffix(": ") for skill in listed]
    return "\n".join([_PREAMBLE, *lines]) if lines else ""


def instructions(skill: Skill, arguments: str, folder: str, remark: str) -> str:
    try:
        words = shlex.split(arguments)
    except ValueError:
        words = arguments.split()

    def value(match: re.Match[str]) -> str:
        if index := match["index"] or match["short"]:
            return words[int(index)] if int(index) < len(words) else match[0]
        return arguments if match[0] == "$ARGUMENTS" else folder

    # `$1` is also shell and money, so it counts only in a skill that says that it takes arguments.
    short = r"\d" if skill.argument_hint else "(?!)"
    slots = rf"\$ARGUMENTS(?:\[(?P<index>\d{{1,3}})\])?|\$(?P<short>{short})\b|\$\{{CLAUDE_SKILL_DIR\}}"
    body = re.sub(slots, value, skill.body)
    return f'<skill name="{skill.name}">\n{body}\n</skill>\nPaths in this skill start at {folder}. {remark}'.strip()
