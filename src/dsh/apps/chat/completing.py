"""What could follow the text before the cursor."""

import re

from cordis import Context
from dsh.apps.chat.terminal import Completion
from dsh.core.agent import Agent
from dsh.core.commands import COMMANDS
from dsh.core.ui import printable
from dsh.features.mentions import MENTIONS


async def complete(ctx: Context, agent: Agent, before: str) -> list[Completion]:
    mentions = ctx.get(MENTIONS)
    if mentions and (mention := re.search(r'(?<![A-Za-z0-9_])@("[^"\n]*|[^\s"]*)\Z', before[-500:])):
        return [Completion(path, len(mention[1])) for path in await mentions.complete(agent, mention[1])]
    if not (line := re.fullmatch(r"/([\w:-]*)(?: (\S*))?", before)):
        return []
    commands, (name, start) = ctx[COMMANDS].available(agent), line.groups()
    if start is None:
        fitting = sorted(each for each in commands if each.startswith(name))
        return [Completion(f"/{each}", len(before), printable(commands[each].summary)) for each in fitting]
    values = commands[name].suggest(agent) if name in commands else ()
    return [Completion(value, len(start)) for value in values if start in value and value.isprintable()]
