"""`/permissions`: shows the rules, and adds or removes one."""

from cordis import Context
from dsh.core.agent import Agent
from dsh.core.commands import COMMANDS, Command, Output
from dsh.core.tools import TOOLS
from dsh.core.ui import TableCard
from dsh.safety.rules import RULES, Entry, RuleError, Scope, Verdict
from dsh.safety.rules.syntax import check_name, parse

inject = [COMMANDS, RULES, TOOLS]

_USAGE = "[allow|ask|deny|remove RULE [--project|--settings]]"
_VERDICTS: dict[str, Verdict] = {"allow": "allow", "ask": "ask", "deny": "deny"}
_SCOPES: dict[str, Scope] = {"--session": "session", "--project": "project", "--settings": "settings"}


def apply(ctx: Context) -> None:
    rules = ctx[RULES]

    async def permissions(agent: Agent, text: str) -> Output:
        if text:
            await change(agent, text)
        rows = [[entry.verdict, entry.rule, entry.scope] for entry in rules.entries(agent)]
        if not rows:
            return Output("There are no rules. Add one as in: /permissions deny bash(git push *)")
        return Output(cards=[TableCard(["Verdict", "Rule", "Kept for"], rows)])

    async def change(agent: Agent, text: str) -> None:
        verb, _, rest = text.partition(" ")
        before, _, flag = rest.rpartition(" ")
        scope = _SCOPES.get(flag)
        if not rest or verb not in (*_VERDICTS, "remove"):
            raise RuleError(f"write: /permissions {_USAGE}")
        rule = parse(before if scope else rest)
        if verb in _VERDICTS:
            check_name(rule, ctx[TOOLS].names())
            return await rules.add(agent, Entry(_VERDICTS[verb], str(rule), scope or "session"))
        found = [entry for entry in rules.entries(agent) if parse(entry.rule) == rule and scope in (None, entry.scope)]
        if not found:
            raise RuleError(f"there is no rule {rule}. /permissions lists them.")
        for entry in dict.fromkeys(found):
            await rules.remove(agent, entry)
        return None

    summary = "Show or change what is allowed, asked about and denied"
    command = Command("permissions", summary, permissions, _USAGE, suggest=lambda _: [*_VERDICTS, "remove"])
    ctx[COMMANDS].register(ctx, command)
