"""Reading what prompts mention. The `read` tool does it, so its limits hold and the file counts as read."""

from itertools import islice

from cordis import Context
from dsh.core.agent import Agent
from dsh.core.data import new_id
from dsh.core.llm import Content, Source, Text, UserMessage, text_of
from dsh.core.session.events import NOTICE, Notice
from dsh.core.tools import TOOLS, Call, Result, ToolError
from dsh.features.mentions.syntax import Mention, mentions
from dsh.safety.credentials import MASKING
from dsh.safety.rules import RULES
from dsh.safety.sandbox import SANDBOX
from dsh.world.fs import FS
from dsh.world.fs.access import Files

MAX_ATTACHMENTS, MAX_CHARACTERS = 20, 150_000
#: A pasted log can hold any number of things that look like mentions.
_MAX_LOOKED_UP = 200


async def attachments(ctx: Context, agent: Agent, prompts: list[str]) -> list[UserMessage]:
    files = Files(ctx[FS], await ctx[SANDBOX].policy(agent))
    attached: dict[str, list[Content]] = {}
    for mention in dict.fromkeys(islice((each for prompt in prompts for each in mentions(prompt)), _MAX_LOOKED_UP)):
        try:
            if not (path := await _find(files, mention)):
                continue
            label = files.shown(path) + (f":{mention.first}-{mention.last}" if mention.first else "")
            size = sum(len(text_of(content)) for content in attached.values())
            if len(attached) == MAX_ATTACHMENTS or size > MAX_CHARACTERS:
                agent.session.notice(f"@{label} and any later paths were not attached: the prompt holds enough.")
                break
            if label not in attached:
                heading = Text(f"The user attached {label}. This is what read gives for it:")
                attached[label] = [heading, *await _read(ctx, agent, path, mention)]
        except ToolError as error:
            if mention.certain or error.code != "FS_FAILED":
                agent.session.notice(f"@{mention.paths[0]} was not attached: {str(error).partition('. ')[0]}")
    if attached:
        agent.session.append(NOTICE, Notice(f"Attached {', '.join(attached)}.", "info"))
    return [UserMessage(content, Source("plugin", "mentions")) for content in attached.values()]


async def _find(files: Files, mention: Mention) -> str | None:
    for spelling in mention.paths:
        if await files.stat(path := await files.resolve(spelling)):
            # A prompt can hold other people's text, such as a pasted issue, so it does not count as a yes.
            if files.policy.screen and (rule := files.policy.screen.asks(path, writing=False)):
                raise ToolError(f"your rule {rule} asks first, which happens when the agent reads it.")
            return path
    if mention.certain:
        raise ToolError("it does not exist.")
    return None


async def _read(ctx: Context, agent: Agent, path: str, mention: Mention) -> list[Content]:
    if not (read := ctx[TOOLS].offered(agent).get("read")):
        raise ToolError("this agent has no read tool.")
    if not (rules := ctx.get(RULES)) or not ctx.get(MASKING):
        raise ToolError("no file is read while a safety service is missing.")
    rules.check_grants(agent, [read.name])
    lines = (
        {"offset": mention.first, "limit": mention.last - mention.first + 1} if mention.first and mention.last else {}
    )
    result = await read.run(Call(new_id(), agent, read, read.validate({"file_path": path, **lines}), ctx))
    return result.content if isinstance(result, Result) else [Text(str(result))]
