"""`!expr`: a small, safe subset of Python expressions."""

from collections.abc import Mapping
from typing import Any

from cordis.errors import ConfigError, describe


class Expression:
    def __init__(self, source: str) -> None:
        self.source = source

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and other.source == self.source

    def __hash__(self) -> int:
        return hash(self.source)


class Environment(dict[str, str]):
    """For `env.NAME`, which is "" when the variable is not set."""

    def __missing__(self, name: str) -> str:
        return ""


def evaluate(value: Any, names: Mapping[str, object], path: tuple[str | int, ...] = ()) -> Any:
    """A copy of plain data, with each expression replaced by its result."""
    if isinstance(value, dict):
        return {key: evaluate(item, names, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [evaluate(item, names, (*path, index)) for index, item in enumerate(value)]
    if not isinstance(value, Expression):
        return value
    # Bundles choose rows by platform, which is not worth the time that the evaluator takes to import.
    match value.source.split(" "):
        case [name, "==" | "!=" as operator, text] if name in names and text[0:1] == text[-1:] == '"':
            if text[1:-1].isalnum():
                return (names[name] == text[1:-1]) == (operator == "==")
    import ast

    from simpleeval import DEFAULT_OPERATORS, EvalWithCompoundTypes

    functions = {"int": int, "float": float, "str": str, "bool": bool}
    evaluator = EvalWithCompoundTypes(DEFAULT_OPERATORS | {ast.Pow: _power}, functions, dict(names))
    try:
        # Left to itself, the library would take `platform = "x"` for "x", which is true.
        return evaluator.eval(value.source, ast.parse(value.source.strip(), "!expr", "eval").body)
    except Exception as error:
        message = f"!expr {value.source[:200]} failed: {describe(error)[:300]}. It can use: {', '.join(names)}."
        raise ConfigError(message, path) from None


def _power(base: Any, exponent: Any) -> Any:
    float(base) ** exponent  # It overflows at once where whole numbers would take minutes.
    return base**exponent
