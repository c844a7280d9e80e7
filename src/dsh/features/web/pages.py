"""A response as text, and HTML as Markdown. All of it blocks."""

import codecs
import html
import re
from collections.abc import Iterator

from dsh.features.web.http import Response

#: Browsers read these labels as a larger character set, and pages rely on it.
_WIDER = {"iso8859-1": "cp1252", "ascii": "cp1252", "gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "cp932"}
_MARKS = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_DECLARED = re.compile(rb"""<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_TITLE = re.compile(r"<title[^<>]*>([^<]*)", re.IGNORECASE)
_UNSEEN = re.compile(r"<!--.*?(?:-->|\Z)|<(script|style)[\s>].*?(?:</\1\s*>|\Z)", re.IGNORECASE | re.DOTALL)
_BLOCK = re.compile(r"<(?:h[1-6]|p|div|section|table|tr|li)[\s>]", re.IGNORECASE)
#: The converter needs 35 times the size of its input, so a longer page goes through it in pieces.
_PIECE = 1_000_000


def as_text(response: Response, url: str) -> str | None:
    """`None` if it is not text."""
    if response.body.startswith(b"%PDF-") or "\0" in (text := _decoded(response))[:4096]:
        return None
    undeclared = response.media_type == "application/octet-stream"
    if "html" in response.media_type or (undeclared and text[:200].lstrip().lower().startswith(("<!doctype", "<html"))):
        return _markdown(text, url)
    return text


def _decoded(response: Response) -> str:
    body = response.body
    marked = next((name for mark, name in _MARKS.items() if body.startswith(mark)), None)
    declared = _DECLARED.search(body[:4096])
    try:
        name = codecs.lookup(marked or response.charset or (declared[1].decode() if declared else "utf-8")).name
        return body.decode(_WIDER.get(name, name), "replace")
    except (LookupError, ValueError):
        return body.decode(errors="replace")


def _markdown(page: str, url: str) -> str:
    from html_to_markdown import ConversionOptions, convert

    options = ConversionOptions(
        extract_metadata=False, compact_tables=True, base_url=url, exclude_selectors=["svg", 'img[src^="data:"]']
    )
    parts = []
    for converted in (convert(piece, options) for piece in _pieces(page)):
        parts.append((converted.content or "").strip())
        parts += [f"[Part of the page may be missing: {warning.message}]" for warning in converted.warnings[:1]]
    text = "\n\n".join(parts).strip()
    found = _TITLE.search(page[:_PIECE])
    title = " ".join(html.unescape(found[1]).split()) if found else ""
    return text if title in text[:500] else f"Title: {title}\n\n{text}"


def _pieces(page: str) -> Iterator[str]:
    if len(page) > _PIECE:
        page = _UNSEEN.sub("", page)  # A cut inside one of these would make text of the rest.
    start, reopened = 0, ""
    while start < len(page):
        block = _BLOCK.search(page, start + _PIECE, start + 2 * _PIECE)
        end = block.start() if block else start + 2 * _PIECE
        yield (piece := reopened + page[start:end])
        lower = piece.lower()  # Outside a table, cells would run together.
        start, reopened = end, "<table>" * (lower.rfind("<table") > lower.rfind("</table"))
