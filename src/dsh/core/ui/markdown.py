"""Markdown from a model or a file, as HTML that is safe in a page. This is slow to import: do so on first use."""

import re
from collections.abc import Sequence
from functools import lru_cache
from html import escape

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

#: Longer code is shown plain, as some lexers are slow on large or odd input.
_MAX_HIGHLIGHTED = 20_000
_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_REL = "noopener noreferrer nofollow"


def to_html(text: str) -> str:
    """Raw HTML stays text, links lead only to the web or to mail, and an image is a link, so nothing is fetched.

    There are no inline styles: code has Pygments' classes, and a table's cells `left`, `center` or `right`.
    """
    return str(_markdown.render(text))


def blocks(text: str) -> list[Token]:
    """The tokens that open blocks, each with the lines that it spans. Nothing inline is parsed."""
    tokens: list[Token] = []
    _markdown.block.parse(text, _markdown, {}, tokens)
    return [token for token in tokens if token.map]


def highlighted_lines(code: str, path: str) -> list[str]:
    """A file's lines as HTML, coloured by its name's ending."""
    name = path.rpartition("/")[2].lower()
    return (_highlighted(code, name.rpartition(".")[2], "") or escape(code)).removesuffix("\n").split("\n")


class _Renderer(RendererHTML):
    def link_open(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        tokens[idx].attrs |= {"rel": _REL, "target": "_blank"}
        return self.renderToken(tokens, idx, options, env)

    def image(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        address = escape(str(tokens[idx].attrs["src"]))
        return f'<a href="{address}" rel="{_REL}" target="_blank">[image: {escape(tokens[idx].content) or address}]</a>'

    def td_open(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        if style := tokens[idx].attrs.pop("style", None):
            tokens[idx].attrs["class"] = str(style).removeprefix("text-align:")
        return self.renderToken(tokens, idx, options, env)

    th_open = td_open


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        return bool(_LINK.match(url))


@lru_cache(256)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None


def _highlighted(code: str, language: str, attributes: str) -> str:
    lexer = _lexer(language) if language and len(code) <= _MAX_HIGHLIGHTED else None
    return highlight(code, lexer, _formatter) if lexer else ""


_formatter = HtmlFormatter(nowrap=True)
_markdown = _Markdown("js-default", {"html": False, "highlight": _highlighted}, renderer_cls=_Renderer)
