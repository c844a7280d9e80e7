"""JSON that others wrote, as plain data that is safe to walk and to store. Both functions raise `ValueError`."""

import json
import re
from typing import Any

from dsh.core.data import Json, clean

MAX_DEPTH = 100
#: By what stands at the place of a mistake.
_HINTS = {
    r",?\s*[}\]]": "look for a comma too many",
    r"//|/\*|#": "JSON has no comments",
    r"```": "remove the ``` lines",
    r"['“”]": 'JSON takes only straight double quotes (")',
    r"\xa0": "replace the no-break space with an ordinary one",
}


def parse_json(source: str | bytes, **options: Any) -> Any:
    """Bytes may be UTF-8, UTF-16 or UTF-32. The options are those of `json.loads`."""
    too_deep = f"it is nested past the limit of {MAX_DEPTH} levels"
    try:
        value = json.loads(source, **options)
    except RecursionError:
        raise ValueError(too_deep) from None
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        groups = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if not groups:
            return clean(value)
        level = [item for group in groups for item in group]
    raise ValueError(too_deep)


def parse_typed_json(source: str | bytes) -> Any:
    """For what a person typed: nothing at all is `{}`, no key may be given twice, and a usual slip is named."""
    try:
        return parse_json(source, object_pairs_hook=_each_once)
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            return {}
        hint = next((f"; {hint}" for sign, hint in _HINTS.items() if re.match(sign, error.doc[error.pos :])), "")
        line = f"line {error.lineno}, " if "\n" in error.doc else ""
        raise ValueError(f"it is not JSON at {line}column {error.colno} ({error.msg}){hint}") from None
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text; save it as that") from None


def _each_once(pairs: list[tuple[str, Any]]) -> Json:
    found: Json = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            raise ValueError(f"the key {key!r} is given twice in one object; join the two")
    return found
