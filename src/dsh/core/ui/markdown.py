"""Markdown from a model or a file, as HTML that is safe in a page. This is slow to import: do so on first use."""

import re
from collections.abc import Sequence
from functools import lru_cache
from html import escape
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from dsh.core.ui.streaming import Blocks, Piece

#: Longer code is shown plain, as some lexers are slow on large or odd input.
_MAX_HIGHLIGHTED = 20_000
_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_DEFINITION = re.compile(r"^[-+*>.)\d \t]*\[[^\]\n]+\]:", re.MULTILINE)
_REL = "noopener noreferrer nofollow"


def to_html(text: str) -> str:
    """Raw HTML stays text, links lead only to the web or to mail, and an image is a link, so nothing is fetched.

    There are no inline styles: code has Pygments' classes, and a table's cells `left`, `center` or `right`.
    """
    return str(_markdown.render(text))


class MarkdownStream:
    """Finished pieces are rendered once, so the cost of an update does not grow with the whole."""

    def __init__(self) -> None:
        #: How many characters it has been fed.
        self.length = 0
        self._blocks = Blocks()
        self._is_exact = True

    @property
    def exact(self) -> bool:
        """Whether the pieces add up to what `to_html` gives for the whole. If not, draw the whole at the end."""
        return self._is_exact and not _DEFINITION.search(self._blocks.open.text)

    def feed(self, text: str) -> tuple[str, str]:
        """The HTML to add for good, and the HTML that follows it for now."""
        self.length += len(text)
        settled = self._blocks.feed(text)
        pairs = pairwise([*settled, self._blocks.open])
        self._is_exact = self._is_exact and all(_are_apart(*pair) for pair in pairs)
        return "".join(to_html(piece.text) for piece in settled), to_html(self._blocks.open.text)


def highlighted_lines(code: str, path: str) -> list[str]:
    """A file's lines as HTML, coloured by its name's ending."""
    name = path.rpartition("/")[2].lower()
    return (_highlighted(code, name.rpartition(".")[2], "") or escape(code)).removesuffix("\n").split("\n")


def _are_apart(piece: Piece, following: Piece) -> bool:
    """Not if a block was cut, a list goes on after a blank line, or a link may be defined for another piece."""
    if following.joined or not piece.text.endswith("\n\n") or "\r" in piece.text or _DEFINITION.search(piece.text):
        return False
    tokens: list[Token] = []
    _markdown.block.parse(piece.text + following.text.partition("\n")[0], _markdown, {}, tokens)
    return any(token.map and not token.level and token.map[0] == piece.text.count("\n") for token in tokens)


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
