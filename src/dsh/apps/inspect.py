"""`dsh inspect`: starts a profile without its app, and shows its plugins."""

from cordis import Context
from dsh.core.ui.console import show, show_json
from dsh.features.plugins.report import report
from dsh.features.plugins.tree import snapshot
from dsh.features.plugins.trial import COMMON_PROFILE, examined
from dsh.launch import APP, HOST, Host
from dsh.launch.arguments import Parser

inject = [HOST]


def apply(ctx: Context) -> None:
    ctx.provide(APP, lambda: run(ctx[HOST]))


async def run(host: Host) -> int:
    parser = Parser(host, "Show each plugin's state, and each event's listeners in order. In a session: /inspect")
    parser.add_argument("profile", nargs="?", metavar="PROFILE", help=f"default: {COMMON_PROFILE}")
    parser.add_argument("--show", default="", metavar="NAME", help="all about one row, service or event")
    parser.add_argument("--json", action="store_true", help="print the whole tree as JSON")
    options = parser.parse_args(host.args)
    async with examined(host, options.profile) as found:
        tree = snapshot(found.root)
    if options.json:
        show_json(tree)
    else:
        show(report(tree, options.show))
    return found.warn_of_mistake()
