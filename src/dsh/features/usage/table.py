"""Spending as a table."""

from collections.abc import Mapping

from dsh.core.ui import TableCard
from dsh.features.usage import Spend

UNPRICED = "Some costs are unknown. Give the model its `prices` under `providers` in settings.yml."


def table(heading: str, rows: Mapping[str, Spend]) -> TableCard:
    return TableCard(
        [heading, "Requests", "Tokens in", "Cached", "Tokens out", "Cost"],
        [[label, *_cells(spend)] for label, spend in rows.items()],
    )


def _cells(spend: Spend) -> list[str]:
    cached = "-" if spend.cache_hit_rate is None else f"{spend.cache_hit_rate:.0%}"
    return [f"{spend.requests:,}", f"{spend.prompt:,}", cached, f"{spend.output:,}", spend.money]
