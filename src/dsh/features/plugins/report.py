"""How `/inspect` and `dsh inspect` show the tree."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import msgspec

from cordis import did_you_mean
from dsh.core.ui import Card, ListCard, TableCard, TextCard
from dsh.features.plugins import EventInfo, Node, PluginError, RowInfo, Tree

_LISTENER_COLUMNS = ["Plugin", "Priority", "Agents"]


def report(tree: Tree, name: str = "") -> list[Card]:
    """Everything in brief; or all about the row, service or event with that name."""
    if not name:
        return [*listing(tree.rows), _events(tree.events)]
    cards: list[Card] = [ListCard(list(_details(row))) for row in tree.rows if row.plugin.name == name]
    if name in tree.services:
        users = [row.plugin.name for row in tree.rows if any(name in each.injects for each in _family(row.plugin))]
        used = ", ".join(users) or "no row"
        cards.append(TextCard(f"The service {name} is provided by {tree.services[name]}, and injected by {used}."))
    for event in tree.events:
        if event.name == name:
            lines = [[each.plugin, str(each.priority), each.scope or "all"] for each in event.listeners]
            cards += [TextCard(f"{name} ({event.mode}) calls, in order:"), TableCard(_LISTENER_COLUMNS, lines)]
    if not cards:
        known = [*(row.plugin.name for row in tree.rows), *tree.services, *(event.name for event in tree.events)]
        raise PluginError(f"no row, service or event with listeners is called '{name}'.{did_you_mean(name, known)}")
    return cards


def listing(rows: list[RowInfo]) -> list[Card]:
    lines = [
        [
            row.plugin.name,
            row.plugin.state,
            ", ".join(_provided(row.plugin)),
            row.origin if row.built_in else row.module,
        ]
        for row in rows
    ]
    problems = [row.problem for row in rows if row.problem]
    return [TableCard(["Row", "State", "Provides", "From"], lines), *([ListCard(problems)] if problems else [])]


def _events(events: list[EventInfo]) -> Card:
    lines = [[event.name, event.mode, _counted(each.plugin for each in event.listeners)] for event in events]
    return TableCard(["Event", "Mode", "Listeners, in order"], lines)


def _details(row: RowInfo) -> Iterator[str]:
    yield f"{row.module}, from {row.origin}{', required' * row.required}. {row.summary}".strip()
    if row.config is not None:
        yield f"config: {msgspec.json.encode(row.config).decode()}"
    if (schema := row.config_schema) and "$ref" in schema:
        yield f"config keys: {', '.join(schema['$defs'][schema['$ref'].rpartition('/')[2]].get('properties', ()))}"
    yield from describe_node(row.plugin)


def describe_node(node: Node, indent: str = "") -> Iterator[str]:
    yield f"{indent}{node.name}: {node.state}"
    waits = [wait.service + (f" (did you mean {wait.nearest}?)" if wait.nearest else "") for wait in node.waits_for]
    facts = {
        "error": node.error,
        "waits for": ", ".join(waits),
        "provides": ", ".join(node.provides),
        "injects": ", ".join(node.injects),
        "effects": _counted(node.effects),
    }
    yield from (f"{indent}  {label}: {text}" for label, text in facts.items() if text)
    for child in node.children:
        yield from describe_node(child, f"{indent}  ")


def _family(node: Node) -> Iterator[Node]:
    yield node
    for child in node.children:
        yield from _family(child)


def _provided(node: Node) -> list[str]:
    return [name for each in _family(node) for name in each.provides]


def _counted(names: Iterable[str]) -> str:
    """With each run of one name given once."""
    runs = ((name, len(list(run))) for name, run in groupby(names))
    return ", ".join(name if count == 1 else f"{name} x{count}" for name, count in runs)
