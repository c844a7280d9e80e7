"""Markdown and cards as lines for a terminal. Every escape in them is made here, from a style."""

import io
from collections.abc import Iterable
from typing import assert_never

from markdown_it import MarkdownIt
from rich import box, markdown
from rich.color import ColorSystem
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.padding import Padding
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text
from rich.theme import Theme

from dsh.apps.chat.terminal import Terminal, visible
from dsh.core.ui import Card, DiffCard, ListCard, TableCard, TerminalCard, TextCard, printable

#: Only the terminal's own sixteen colours, so that it suits a light background too.
_THEME = Theme(
    {
        "markdown.code": "cyan",
        "markdown.block_quote": "italic",
        "markdown.list": "none",
        "markdown.item.bullet": "dim",
        "markdown.item.number": "dim",
        "markdown.link_url": "cyan underline",
        "markdown.table.border": "dim",
        "markdown.table.header": "bold",
    }
)
_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim cyan"}
#: HTML stays text: rich would drop it, and `<T>` with it.
_PARSER = MarkdownIt("js-default")


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = str(self.text).removesuffix("\n")
        text = Syntax(code, self.lexer_name, theme="ansi_dark").highlight(code)
        text.remove_suffix("\n")
        text.no_wrap, text.overflow = False, "fold"
        yield indented(text)


class _Heading(markdown.Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(self.text.plain, "bold underline" if self.tag == "h1" else "bold")


class Markdown(markdown.Markdown):
    elements = {**markdown.Markdown.elements, "fence": _Code, "code_block": _Code, "heading_open": _Heading}

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = _PARSER.parse(printable(text))


class Ink:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._console = Console(file=io.StringIO(), theme=_THEME, markup=False, emoji=False, highlight=False)

    @property
    def width(self) -> int:
        return self._terminal.width

    def lines(self, drawing: RenderableType) -> list[str]:
        options = self._console.options.update_width(self.width)
        lines = [
            "".join(map(self._paint, line)).rstrip() for line in self._console.render_lines(drawing, options, pad=False)
        ]
        while lines and not lines[-1]:
            lines.pop()
        return lines[next((index for index, line in enumerate(lines) if line), 0) :]

    def print(self, drawing: RenderableType, *, gap: bool = True) -> None:
        if lines := self.lines(drawing):
            self._terminal.write("\n" * gap + "\n".join(lines) + "\n")

    def _paint(self, segment: Segment) -> str:
        text, style = printable(segment.text), segment.style
        if not (style and self._terminal.styled and text.strip()):
            return text
        style = (style if self._terminal.colour else style.without_color).clear_meta_and_links()
        return style.render(text, color_system=ColorSystem.STANDARD)


def words(text: str, style: str = "") -> Text:
    return Text(printable(text), style, overflow="fold")


def one_line(*parts: tuple[str, str]) -> Text:
    """From pairs of text and style. What does not fit is cut."""
    safe = ((visible(text[:500]).replace("\n", " ⏎ "), style) for text, style in parts)
    return Text.assemble(*safe, no_wrap=True, overflow="ellipsis")


def indented(drawing: RenderableType) -> RenderableType:
    return Padding(drawing, (0, 0, 0, 2), expand=False)


def marked(mark: str, mark_style: str, drawing: RenderableType) -> RenderableType:
    grid = Table.grid()
    grid.add_column(width=2, style=mark_style)
    grid.add_column(overflow="fold")
    grid.add_row(mark, drawing)
    return grid


def card(shown: Card, limit: int | None = None) -> RenderableType:
    """With `limit`, a diff or a list is cut to that many lines, and a diff goes without its path."""
    match shown:
        case TextCard():
            return Markdown(shown.text) if shown.markdown else words(visible(shown.text))
        case DiffCard():
            lines = visible(shown.diff).rstrip("\n").split("\n")
            drawn = (words(line[: limit and 500], _DIFF_STYLES.get(line[:1], "dim")) for line in lines[:limit])
            return Group(*([] if limit else [words(visible(shown.path), "bold")]), _cut(drawn, len(lines), limit))
        case TerminalCard():
            return marked("$", "dim", words(visible(shown.command), "bold"))
        case ListCard():
            return _cut(map(words, shown.items[:limit]), len(shown.items), limit)
        case TableCard():
            table = Table(box=box.SIMPLE_HEAD, border_style="dim", show_edge=False, pad_edge=False)
            for column in shown.columns:
                table.add_column(words(column), overflow="fold")
            for row in shown.rows[:limit]:
                table.add_row(*map(words, row))
            return _cut([table], len(shown.rows), limit)
        case _:
            assert_never(shown)


def _cut(drawn: Iterable[RenderableType], count: int, limit: int | None) -> RenderableType:
    return Group(*drawn, *([words(f"… {count - limit} more lines", "dim")] if limit and count > limit else []))
