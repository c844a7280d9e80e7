"""Which rows need which, laid out for drawing: one row between its neighbours, or all of them by depth."""

from collections.abc import Iterator

import msgspec

from dsh.features.plugins import Node, RowInfo, Tree

#: The height of a row among its neighbours, that of one in the overview, and the overview's width.
_STEP, _LINE, _WIDTH = 28, 15, 760


class Box(msgspec.Struct, frozen=True):
    name: str
    state: str
    x: float
    y: float
    #: The services through which it is linked.
    via: str = ""


class Graph(msgspec.Struct, frozen=True):
    boxes: list[Box]
    #: From a provider to a row that needs it.
    links: list[tuple[Box, Box]]
    height: float


def around(tree: Tree, row: RowInfo) -> Graph:
    """What it needs on the left, and what needs it on the right. A service that nobody provides stands for itself."""
    states, name = {each.plugin.name: each.plugin.state for each in tree.rows}, row.plugin.name
    needs: dict[str, list[str]] = {}
    for service in row.plugin.injects:
        needs.setdefault(tree.services.get(service, service), []).append(service)
    missing = {wait.service for wait in row.plugin.waits_for}
    offered = {service for node in _family(row.plugin) for service in node.provides}
    users = {each.plugin.name: used for each in tree.rows if (used := [s for s in each.plugin.injects if s in offered])}
    height = max(len(needs), len(users), 1) * _STEP

    def column(rows: dict[str, list[str]], x: int) -> list[Box]:
        top = (height - len(rows) * _STEP) / 2
        return [
            Box(
                other,
                "missing" if other in missing else states.get(other, "active"),
                x,
                top + n * _STEP,
                ", ".join(via),
            )
            for n, (other, via) in enumerate(rows.items())
        ]

    centre, left, right = Box(name, row.plugin.state, 270, (height - _STEP) / 2), column(needs, 1), column(users, 539)
    return Graph([*left, centre, *right], [*((box, centre) for box in left), *((centre, box) for box in right)], height)


def overview(tree: Tree) -> Graph:
    """Each row lies one column to the right of the last that it needs."""
    nodes = {row.plugin.name: row.plugin for row in tree.rows}
    needs = {
        name: {tree.services.get(service, "") for service in node.injects} & nodes.keys() - {name}
        for name, node in nodes.items()
    }
    columns: list[list[str]] = []
    placed: set[str] = set()
    while left := [name for name in nodes if name not in placed]:
        columns.append([name for name in left if needs[name] <= placed] or left)
        placed.update(columns[-1])
    height, boxes = max(map(len, columns), default=1) * _LINE, dict[str, Box]()
    for depth, column in enumerate(columns):
        column.sort(key=lambda name: sum(boxes[n].y for n in needs[name] if n in boxes) / (len(needs[name]) or 1))
        for number, name in enumerate(column):
            y = round((number + 0.5) * height / len(column))
            boxes[name] = Box(name, nodes[name].state, 6 + depth * _WIDTH // len(columns), y)
    links = [(boxes[provider], boxes[name]) for name in nodes for provider in sorted(needs[name])]
    return Graph(list(boxes.values()), links, height)


def _family(node: Node) -> Iterator[Node]:
    yield node
    for child in node.children:
        yield from _family(child)
