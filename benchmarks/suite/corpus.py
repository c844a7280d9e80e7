"""Inputs that nothing was tuned to: seeded cuts from Python's own library and manual."""

import html
import os
import random
import sysconfig
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

_random = random.Random(7)


@cache
def _source_lines() -> list[str]:
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return [line for module in modules for line in module.read_text().splitlines(keepends=True)]


@cache
def _paragraphs() -> list[str]:
    blocks = (block for topic in topics.values() for block in topic.split("\n\n"))
    return [" ".join(block.split()) for block in blocks if len(block) > 150 and block[0].isalpha()]


def code(lines: int) -> str:
    start = _random.randrange(len(_source_lines()) - lines)
    return "".join(_source_lines()[start : start + lines])


def prose() -> str:
    return _random.choice(_paragraphs())


def markdown(size: int) -> str:
    """Prose, code, lists and tables, as in a long answer."""
    blocks: list[str] = []
    while sum(map(len, blocks)) < size:
        words = prose().replace("|", "").split()
        rows = "".join(f"| {name} | {meaning} |\n" for name, meaning in zip(words[:6], words[6:], strict=False))
        points = "".join(f"- {prose()[:90]}\n" for _ in range(4))
        blocks += [f"## {' '.join(words[:4])}", prose(), f"````python\n{code(20)}````", prose(), points]
        blocks.append(f"| Name | Meaning |\n|---|---|\n{rows}")
    return "\n\n".join(blocks)


def page(size: int) -> bytes:
    sections, length = [], 0
    while length < size:
        text, listing = html.escape(prose()), html.escape(code(8))
        sections.append(
            f"<section><h2><a href='/{length}'>{text[:30]}</a></h2><p>{text}</p><pre>{listing}</pre></section>"
        )
        length += len(sections[-1])
    return f"<!doctype html><title>Manual</title><main>{''.join(sections)}</main>".encode()


def tree(folder: Path, files: int) -> list[str]:
    """Source files of 20 to 100 lines, last changed long ago. Gives their relative paths."""
    names = [f"package{number // 1000}/module{number // 25}/file{number}.py" for number in range(files)]
    for name in names:
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(code(_random.randint(20, 100)))
        os.utime(path, (1e9, 1e9))
    return names
