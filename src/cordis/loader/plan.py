"""What should be running: the enabled rows, with all that their groups pass down to them."""

import itertools
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import msgspec

from cordis.config import Deferred
from cordis.context import Context
from cordis.errors import ConfigError
from cordis.loader.expressions import evaluate
from cordis.loader.modules import locate
from cordis.loader.rows import Row

_anonymous = itertools.count(1)


class Planned(msgspec.Struct, frozen=True):
    row: Row
    #: The row's id. A row without one gets a new key each time, and so is mounted anew.
    key: str = ""
    module: str = ""
    inject: tuple[str, ...] = ()
    labels: dict[str, Hashable] = {}
    intercepts: dict[str, dict[str, Any]] = {}
    required: bool = False

    @property
    def name(self) -> str:
        return self.row.id or self.row.name


def plan(rows: list[Row], variables: Mapping[str, object], group: Planned | None = None) -> Iterator[Planned]:
    outer = group or Planned(Row())
    for row in rows:
        if _is_disabled(row, variables):
            continue
        key = row.id or f"#{next(_anonymous)}"
        labels = {name: ("row", key) if label is True else label for name, label in row.isolate.items() if label}
        intercepts = {name: {**outer.intercepts.get(name, {}), **more} for name, more in row.intercept.items()}
        planned = Planned(
            row,
            key,
            module=locate(row.name, row.origin.document.path),
            inject=(*outer.inject, *row.inject),
            labels={**outer.labels, **labels},
            intercepts={**outer.intercepts, **intercepts},
            required=outer.required or row.required,
        )
        yield from plan(row.children, variables, planned) if row.group else [planned]


def _is_disabled(row: Row, variables: Mapping[str, object]) -> bool:
    try:
        return bool(evaluate(row.disabled, variables))
    except ConfigError as error:
        raise row.origins["disabled"].error(str(error)) from None


class RowConfig(Deferred):
    """A row's config. Its expressions can use the services that the plugin injects."""

    def __init__(self, row: Row, variables: Mapping[str, object]) -> None:
        self._row = row
        self._variables = variables

    def resolve(self, ctx: Context) -> object:
        services = {name: provision.value for name, provision in ctx.fiber.held.items()}
        return evaluate(self._row.config, {**services, **self._variables})

    def explain(self, error: ConfigError) -> ConfigError:
        origin = self._row.origins.get("config", self._row.origin)
        return origin.at(*error.path).error(f"in the config of '{self._row.id or self._row.name}': {error}")
