"""Holding one call, or one thing that it is about to do, to the rules."""

from urllib.parse import urlsplit

from cordis import Context
from dsh.core.data import encode
from dsh.core.tools import Ask, Call, ToolError
from dsh.core.ui import TextCard
from dsh.safety.rules import Action, Change, Script, Visit, log_allowed
from dsh.safety.rules.book import Book, prevailing
from dsh.safety.rules.concerns import Concerns
from dsh.safety.rules.syntax import Rule, fits, host_name
from dsh.safety.sandbox import SANDBOX, forbidden
from dsh.world.fs import FS
from dsh.world.fs.access import Files


async def review(ctx: Context, book: Book, call: Call, action: Action) -> Ask | None:
    concerns = Concerns()
    match action:
        case Script():
            from dsh.safety.rules.scripts.judge import Judge

            await Judge(ctx, book, call, concerns).script(action)
        case Change() if book.entries:
            await _change(ctx, book, call, action.path, concerns)
        case Visit():
            _visit(book, call, action.url, concerns)
    log_allowed(call, concerns.allowed_by)
    return concerns.ask()


async def review_call(ctx: Context, book: Book, call: Call) -> Ask | None:
    """For a tool that does not review itself: its name, and the paths that its view says it reads."""
    concerns, tool = Concerns(), call.tool
    view = tool.view(call.arguments) if tool.view else None
    paths = view.paths if view and view.kind in ("read", "search") else []
    by_name = book.asks_for(tool.name)
    if paths and (by_name or book.rules("ask", "read")):
        from dsh.safety.rules.paths import path_rule, screen_for

        files = Files(ctx[FS], await ctx[SANDBOX].policy(call.agent))
        screen = await screen_for(files.fs, call.agent, book, files.policy)
        resolved = [await files.resolve(path) for path in paths]
        for path in resolved:
            if rule := screen.asks(path, writing=False):
                concerns.by_rule(rule, path_rule("read", path, files.policy))
        if all(screen.matching("allow", path, "read") for path in resolved):
            by_name = None
    if by_name:
        concerns.by_rule(by_name, Rule("tool", (tool.name,)))
    return concerns.ask(TextCard(view.subject if view else encode(dict(call.arguments)).decode()))


async def _change(ctx: Context, book: Book, call: Call, path: str, concerns: Concerns) -> None:
    from dsh.safety.rules.paths import path_rule, screen_for

    policy = await ctx[SANDBOX].policy(call.agent)
    policy.check_rules(path, writing=True)
    screen = await screen_for(ctx[FS], call.agent, book, policy)
    by_name = prevailing(book.asks_for(call.tool.name), screen.matching("allow", path, "write"))
    if rule := screen.asks(path, writing=True):
        concerns.by_rule(rule, path_rule("write", path, policy))
    elif by_name:
        concerns.by_rule(by_name, Rule("tool", (call.tool.name,)))


def _visit(book: Book, call: Call, url: str, concerns: Concerns) -> None:
    try:
        host = host_name(urlsplit(url).hostname or "")
    except ValueError:
        host = ""
    # Parsers disagree on where the host ends if a backslash is near it.
    if not host or "*" in host or "\\" in urlsplit(url).netloc:
        raise ToolError(f"{url[:200]} is not a URL with a host.", "INVALID_ARGUMENTS")

    def matches(rule: Rule) -> bool:
        return fits(rule.parts[0], host) or rule.parts[0] == f"*.{host}"

    if denied := book.first("deny", "site", matches):
        raise forbidden(str(denied), f"visiting {host}")
    allow = book.first("allow", "site", matches) or book.naming("allow", call.tool.name)
    ask = book.first("ask", "site", matches) or book.asks_for(call.tool.name)
    if not allow or prevailing(ask, allow):
        concerns.add(f"The agent asks to visit {host}.", Rule("site", (host,)))
    else:
        concerns.allowed_by.append(str(allow))
