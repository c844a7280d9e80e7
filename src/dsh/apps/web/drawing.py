"""Templates, and the helpers that they use. Everything is escaped unless it was made here."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path

import jinja2
from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from jinja2.bccache import Bucket, FileSystemBytecodeCache
from markupsafe import Markup, escape

import dsh
from cordis import describe
from dsh.core.llm import text_of
from dsh.core.ui import printable
from dsh.core.ui.slots import Drawing, Tab

_tab: ContextVar[Tab] = ContextVar("tab")
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
#: Characters that would make a command or a diff look other than it is.
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2060\u2066-\u2069\ufeff]")
_FIRST_NEEDED = ["parts.html", "layout.html", "sessions.html", "heading.html", "conversation.html", "composer.html"]


def fill(tab: Tab, template: Template, values: Mapping[str, object]) -> Markup:
    token = _tab.set(tab)
    try:
        return Markup(template.render(values, tab=tab).strip())
    finally:
        _tab.reset(token)


def from_file(name: str) -> Template:
    return _environment.get_template(name)


@lru_cache(256)
def from_source(source: str) -> Template:
    return _environment.from_string('{% import "parts.html" as ui %}' + source)


def as_html(tab: Tab, drawn: Drawing) -> str:
    if isinstance(drawn, str):
        return escape(drawn)
    cards = drawn if isinstance(drawn, Sequence) else [drawn]
    return tab.html('<div class="cards">{% for card in cards %}{{ ui.card(card) }}{% endfor %}</div>', cards=cards)


class _Compiled(FileSystemBytecodeCache):
    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):  # On a full disk, the templates are compiled again next time.
            Path(self.directory).mkdir(parents=True, exist_ok=True)
            super().dump_bytecode(bucket)


def prepare(home: Path) -> None:
    """Load the templates. Compiling them takes as long as all the rest of a start, so the home keeps the result."""
    versions = f"{dsh.__version__}-{jinja2.__version__}"
    _environment.bytecode_cache = _Compiled(str(home / "cache" / "templates" / versions))
    for name in [*_FIRST_NEEDED, *(name for name in _environment.list_templates() if "/" not in name)]:
        from_file(name)
    _to_html("")


def icon(name: str) -> Markup:
    return Markup('<svg class="icon" aria-hidden="true"><use href="#icon-{}"/></svg>').format(name)


def markdown(text: str) -> Markup:
    return with_copy_buttons(_tab.get(), _to_html(text))


def with_copy_buttons(tab: Tab, prose: str) -> Markup:
    """For what `to_html` gave, in which any other `<pre>` is escaped."""
    button = Markup('<button class="tool" type="button" data-copy aria-label="{}">{}</button>')
    opening = f'<div class="snippet">{button.format(tab.t("Copy the code"), icon("copy"))}<pre tabindex="0">'
    return Markup(prose.replace("<pre>", opening).replace("</pre>", "</pre></div>"))


@lru_cache(128)
def _to_html(text: str) -> str:
    from dsh.core.ui.markdown import to_html

    return to_html(text)


def with_code(message: str) -> Markup:
    """Services put commands in backticks."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(message))))


def visible(text: str) -> str:
    return _INVISIBLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def diff_lines(diff: str) -> Iterator[tuple[str, int | str, str]]:
    """Each line's kind, its number in the new file (or in the old, if it was removed) and its text."""
    old = new = 0
    for line in diff.removesuffix("\n").split("\n"):
        if hunk := _HUNK.match(line):
            old, new = int(hunk[1]), int(hunk[2])
            yield "hunk", "", line
        elif kind := {"+": "added", "-": "removed", " ": "same"}.get(line[:1]):
            yield kind, old if kind == "removed" else new, visible(line[1:].removesuffix("\r"))
            old, new = old + (kind != "added"), new + (kind != "removed")
        else:
            yield "hunk", "", visible(line)


def diff_counts(diff: str) -> tuple[int, int]:
    return diff.count("\n+"), diff.count("\n-")


def clipped(text: str, limit: int = 12_000) -> str:
    if len(text) > limit:
        gap = _tab.get().t("… {count} characters are not shown …", count=f"{len(text) - limit:,}")
        text = f"{text[: limit // 2]}\n{gap}\n{text[-limit // 2 :]}"
    return printable(text)


def compact(number: float) -> str:
    for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{unit}"
    return f"{number:.0f}"


def duration(milliseconds: float) -> str:
    seconds = milliseconds / 1000
    if seconds < 60:
        return f"{seconds:.1f} s" if seconds >= 1 else f"{milliseconds:.0f} ms"
    return f"{seconds // 60:.0f} min {seconds % 60 // 1:.0f} s"


def age(milliseconds: int) -> str:
    minutes, t = int(time.time() - milliseconds / 1000) // 60, _tab.get().t
    if minutes < 60:
        return t("{n}m", n=minutes) if minutes > 0 else t("now")
    return t("{n}h", n=minutes // 60) if minutes < 24 * 60 else t("{n}d", n=minutes // (24 * 60))


def sentence(error: BaseException | str) -> str:
    """Services begin their messages in lower case, to follow a terminal's `dsh: `."""
    first, space, rest = (error if isinstance(error, str) else describe(error)).partition(" ")
    return (first.capitalize() if first.isalpha() and first.islower() and first != "dsh" else first) + space + rest


_environment = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    auto_reload=False,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals |= {"icon": icon, "_": lambda text, **values: _tab.get().t(text, **values)}
_environment.filters |= {
    each.__name__: each
    for each in (age, clipped, compact, diff_counts, diff_lines, duration, markdown, sentence, text_of, visible)
}
_environment.filters |= {
    "with_code": with_code,
    "kind": lambda value: type(value).__name__,
    "clock": lambda milliseconds: time.strftime("%H:%M:%S", time.localtime(milliseconds / 1000)),
    "basename": lambda path: path.rstrip("/").rpartition("/")[2] or path,
}
