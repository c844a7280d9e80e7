"""`dsh usage`: tokens and cost by day, model or session."""

import sys
from datetime import date
from typing import get_args

import msgspec

from cordis import Context
from dsh.core.data import Json
from dsh.core.ui.console import show, show_json
from dsh.features.usage import USAGE, Grouping, Spend
from dsh.features.usage.table import UNPRICED, table
from dsh.launch import APP, HOST
from dsh.launch.arguments import Parser

inject = [HOST, USAGE]


def _as_json(spend: Spend) -> Json:
    cost = {"cost": None if spend.unpriced else spend.cost, "knownCost": spend.cost}
    return {**msgspec.to_builtins(spend), **cost, "cacheHitRate": spend.cache_hit_rate}


async def run(ctx: Context) -> int:
    parser = Parser(ctx[HOST], "Show tokens and cost, in US dollars. Subagents and summaries are included.")
    parser.add_argument("--by", choices=get_args(Grouping), default="day", help="what a row stands for (default: day)")
    parser.add_argument("--since", metavar="YYYY-MM-DD", default="", help="leave out the days before this one")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args(ctx[HOST].args)
    try:
        since = options.since and date.fromisoformat(options.since).isoformat()
    except ValueError:
        parser.error(f"--since takes a day such as {date.today()}, not '{options.since}'")

    rows = await ctx[USAGE].report(options.by, since)
    total = Spend(*map(sum, zip(*map(msgspec.structs.astuple, rows.values()), strict=True)))
    if options.json:
        listed = [{options.by: label, **_as_json(spend)} for label, spend in rows.items()]
        show_json({"rows": listed, "total": _as_json(total)})
    elif rows:
        show([table(options.by.capitalize(), {**rows, "In all": total})])
        if total.unpriced:
            print(UNPRICED, file=sys.stderr)
    else:
        print(f"No model has been asked anything {f'since {since}' if since else 'yet'}.")
    return 0


def apply(ctx: Context) -> None:
    ctx.provide(APP, lambda: run(ctx))
