"""Putting a question to a server, and its answer into lines."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from dsh.core.data import Json, clean
from dsh.core.tools import ToolError
from dsh.features.lsp import Action
from dsh.features.lsp.server import Server, path_of
from dsh.world.fs.access import Files
from dsh.world.fs.text import Encoding, size_in_words

MAX_LINES, MAX_FILE = 100, 4_000_000
_KINDS = """file module namespace package class method property field constructor enum interface function variable
    constant string number boolean array object key null member struct event operator parameter"""
_SEVERITIES = {2: "warning", 3: "note", 4: "hint"}


async def source(files: Files, path: str) -> str:
    if not (loaded := await files.load(path, MAX_FILE)):
        raise files.missing(path)
    if not loaded.whole:
        raise ToolError(f"{files.shown(path)} is past the limit of {size_in_words(MAX_FILE)}. Use grep.")
    text: str = clean(Encoding.of(loaded.data).decode(loaded.data))
    return text


async def ask(server: Server, files: Files, action: Action, path: str, line: int | None, symbol: str) -> str:
    text, request = await source(files, path), server.request
    async with server.opened(path, text) as document:
        if action == "diagnostics":
            found = sorted(await server.diagnostics(document), key=lambda each: (each.get("severity", 1), _line(each)))
            return capped([described(files.shown(path), each) for each in found]) or "No problems."
        if action == "symbols" and not symbol:
            outline = _outline(await request("textDocument/documentSymbol", document) or [])
            return capped(list(outline), 5 * MAX_LINES) or "No symbols."
        if action == "symbols":
            matches = await request("workspace/symbol", {"query": symbol}) or []
            return await _places(files, [each["location"] for each in matches]) or f"No symbol is like {symbol}."
        question = document | {"position": _position(text, line, symbol), "context": {"includeDeclaration": True}}
        answer = await request(f"textDocument/{action}", question)
    if action == "hover":
        return (answer and _prose(answer["contents"])) or f"Nothing is known of {symbol}."
    return await _places(files, [answer] if isinstance(answer, dict) else answer or []) or f"No {action} found."


def described(name: str, diagnostic: Json) -> str:
    severity = _SEVERITIES.get(diagnostic.get("severity", 1), "error")
    code = f" [{diagnostic['code']}]" if diagnostic.get("code") else ""
    return f"{name}:{_line(diagnostic)}: {severity}{code}: {' '.join(diagnostic['message'].split())[:400]}"


def capped(lines: list[str], limit: int = MAX_LINES, total: int = 0) -> str:
    more = (total or len(lines)) - limit
    return "\n".join([*lines[:limit], *([f"[and {more:,} more]"] if more > 0 else [])])


def _lines(text: str) -> list[str]:
    return re.split(r"\r\n|\r|\n", text)


def _line(place: Json) -> int:
    return int(place["range"]["start"]["line"]) + 1 if "range" in place else 1


def _position(text: str, line: int | None, symbol: str) -> Json:
    if not symbol:
        raise ToolError("give the symbol's name, and the line that it is on.", "INVALID_ARGUMENTS")
    pattern = re.compile(rf"(?<!\w){re.escape(symbol)}(?!\w)")
    found = {number: match for number, each in enumerate(_lines(text), 1) if (match := pattern.search(each))}
    if (line := line or next(iter(found), 0)) not in found:
        nearest = sorted(sorted(found, key=lambda number: abs(number - line))[:5])
        where = f"on line {line}, but on: {', '.join(map(str, nearest))}" if found else "in the file"
        raise ToolError(f"{symbol[:100]} is not {where}.", "INVALID_ARGUMENTS")
    # In `a.b` it is `b` that is meant. Servers count UTF-16 units.
    before = found[line].string[: found[line].start() + len(re.sub(r"\w+$", "", symbol))]
    return {"line": line - 1, "character": len(before.encode("utf-16-le")) // 2}


async def _places(files: Files, locations: list[Json]) -> str:
    places = {
        (
            path_of(each.get("uri") or each["targetUri"]),
            _line(each if "uri" in each else {"range": each["targetRange"]}),
        )
        for each in locations
    }
    visible = sorted(place for place in places if not files.policy.hides(place[0]))
    sources: dict[str, list[str]] = {}
    lines = []
    for path, number in visible[:MAX_LINES]:
        if path not in sources:
            sources[path] = []
            with suppress(ToolError):
                sources[path] = _lines(await source(files, await files.resolve(path)))
        lines.append(f"{files.shown(path)}:{number}: {''.join(sources[path][number - 1 : number]).strip()[:200]}")
    return capped(lines, total=len(visible))


def _outline(symbols: list[Json], depth: int = 0) -> Iterator[str]:
    kinds = dict(enumerate(_KINDS.split(), 1))
    for each in symbols:
        yield f"{'  ' * depth}{_line(each.get('location', each))}: {kinds.get(each['kind'], 'symbol')} {each['name']}"
        yield from _outline(each.get("children") or [], depth + 1)


def _prose(contents: Any) -> str:
    if isinstance(contents, list):
        return "\n".join(map(_prose, contents))
    return str(contents["value"] if isinstance(contents, dict) else contents).strip()
