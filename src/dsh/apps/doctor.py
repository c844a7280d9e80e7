"""`dsh doctor`: checks the set-up, and gives the remedy for each failure."""

from collections.abc import Iterator

from cordis import Context
from dsh.core.ui import ListCard, TextCard, counted
from dsh.core.ui.console import show, show_json
from dsh.features.explain import Finding
from dsh.features.explain.checks import check_up
from dsh.features.plugins.trial import COMMON_PROFILE, examined
from dsh.launch import APP, HOST, Host
from dsh.launch.arguments import Parser

inject = [HOST]


def apply(ctx: Context) -> None:
    ctx.provide(APP, lambda: run(ctx[HOST]))


async def run(host: Host) -> int:
    parser = Parser(host, "Check the rows, key, endpoint, sandbox, search and MCP servers. Exits with 1 on a failure.")
    parser.add_argument("profile", nargs="?", metavar="PROFILE", help=f"default: {COMMON_PROFILE}")
    parser.add_argument("--no-request", action="store_true", help="do not spend a few tokens on trying the model")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse_args(host.args)
    async with examined(host, options.profile) as found:
        findings = await check_up(found.root, may_request=not options.no_request)
    if found.mistake:
        remedy = "Mend that line; `dsh plugin remove ID` deletes an entry. The other checks ran without your patches."
        findings.insert(0, Finding("patch", "failed", found.mistake, remedy))
    failures = sum(finding.state == "failed" for finding in findings)
    if options.json:
        show_json(findings)
    else:
        verdict = f"{counted(failures, 'check')} failed." if failures else "dsh is ready."
        show([ListCard(list(_lines(findings))), TextCard(verdict)])
    return int(failures > 0)


def _lines(findings: list[Finding]) -> Iterator[str]:
    width = max(len(finding.subject) for finding in findings)
    for finding in findings:
        yield f"{finding.state:<7}  {finding.subject:<{width}}  {finding.text}"
        if finding.remedy:
            yield f"{'':<{width + 11}}{finding.remedy}"
