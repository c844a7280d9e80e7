"""`/trust`: shows the project's own configuration, and trusts it or takes that back."""

from cordis import Context, CordisError
from dsh.core.agent import Agent
from dsh.core.commands import COMMANDS, Command, Output
from dsh.safety.trust import TRUST
from dsh.world.fs import FS

inject = [COMMANDS, TRUST, FS]


def apply(ctx: Context) -> None:
    trust = ctx[TRUST]

    async def run(agent: Agent, text: str) -> Output | str:
        from dsh.safety.trust.report import NOTHING, describe, fingerprint

        flag, _, shown = text.partition(" ")
        if flag not in ("", "--yes", "--revoke"):
            raise CordisError("write /trust, /trust --yes or /trust --revoke.")
        workspace = await ctx[FS].resolve(agent.session.cwd)
        if flag == "--revoke":
            paths = await trust.revoke(workspace)
            return "\n".join(f"{path}: not trusted." for path in paths) or "Nothing here was trusted."
        found = await trust.found(workspace)
        pending = [content for content in found if trust.state(content) != "trusted"]
        if shown and pending and shown != fingerprint(pending):
            raise CordisError("it has changed since it was shown. Run /trust again.")
        for content in pending if flag else ():
            await trust.grant(content)
        confirm = f"/trust --yes {fingerprint(pending)}" if pending and not flag else None
        return Output(cards=describe(trust, found), confirm=confirm) if found else NOTHING

    summary = "Review and trust the project's own configuration"
    ctx[COMMANDS].register(ctx, Command("trust", summary, run, "[--yes|--revoke]"))
