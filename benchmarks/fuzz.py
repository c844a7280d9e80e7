"""Fuzzes the parsers that we wrote. None may hang, or raise any error but our own. Needs `pip install atheris`.

python benchmarks/fuzz.py stream|log|rpc|patch|front-matter|command|hooks|mcp|glob [SECONDS]

An input that fails is saved in the current folder.
"""

import json
import random
import re
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import atheris

with atheris.instrument_imports(include=["cordis", "dsh"]):
    from cordis import CordisError
    from cordis.loader import Document, apply_patch, dump
    from cordis.loader.editing import preview, with_field
    from cordis.loader.parser import Parser  # noqa: F401
    from cordis.loader.plan import plan
    from dsh.core import front_matter, rpc
    from dsh.core.agent import Inbox
    from dsh.core.data import encode
    from dsh.core.llm import ModelChoice
    from dsh.core.llm.wire import anthropic, chat, responses, sse
    from dsh.core.session import Session
    from dsh.core.session.closing import close_turn
    from dsh.core.session.jsonl import JsonlStore
    from dsh.core.ui.transcript import Transcript
    from dsh.features.hooks import files as hook_files
    from dsh.features.mcp import sources
    from dsh.safety.rules.scripts.reading import Reading
    from dsh.testing import Step
    from dsh.testing.streams import STREAMS
    from dsh.world.search.globs import Glob

ROOT = Path(__file__).parents[1]
COMMANDS = [line for path in ROOT.glob("tests/safety/rules/*.txt") for line in path.read_bytes().splitlines()]
STEP = Step(reasoning="Hm.", text="Hello.", calls=[("read", {"file_path": "a"})])


def stream(data: bytes) -> None:
    for kind in (anthropic.MessagesReader, chat.ChatReader, responses.ResponsesReader):
        with suppress(CordisError):
            reader, splitter = kind(), sse.Splitter()
            reader.take([*splitter.feed(data), *splitter.close()], lambda kind, text: None)
            reader.reply(ModelChoice("p", "m"))


def log(data: bytes) -> None:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, suppress(CordisError):
        Path(folder, "s.jsonl").write_bytes(data)
        with closing(JsonlStore(Path(folder)).open("s", write=True)) as journal:
            close_turn(session := Session(journal))
            Inbox(session)
            list(map(Transcript().apply, session.events()))


def frames(data: bytes) -> None:
    with suppress(CordisError):
        rpc._parse(data)


def patch(data: bytes) -> None:
    with tempfile.NamedTemporaryFile(dir="/dev/shm", buffering=0) as file, suppress(CordisError):
        document = Document(path := Path(file.name), data)
        rows = apply_patch([], document.value, document.at())
        dump(rows)
        list(plan(rows, {"platform": "linux"}))
        file.write(data)
        preview(path, lambda entries: with_field(entries, "a", "disabled", True))


def page(data: bytes) -> None:
    found = front_matter.parse(data, "SKILL.md")
    encode([found.body, found.warnings, *map(found.text, found.fields)])


def command(data: bytes) -> None:
    Reading(data.decode(errors="replace"))


def hooks(data: bytes) -> None:
    for name in ("hooks.json", "config.toml"):
        encode(hook_files.parse(name, "home", "dsh", data))


def servers(data: bytes) -> None:
    with suppress(CordisError):
        entries = sources._entries(data)
        encode([sources._card(name, sources._expanded(entry, {}, set())) for name, entry in entries.items()])


def glob(data: bytes) -> None:
    with suppress(CordisError):
        Glob(data.decode(errors="replace"))("src/" + "a" * 40 + "/b.py")


TARGETS = {
    "stream": (stream, ["".join(events(STEP, ["c"], 9)).encode() for events in STREAMS.values()]),
    "log": (log, [path.read_bytes() for path in ROOT.glob("tests/core/session/version-1/**/*.jsonl")]),
    "rpc": (frames, [b'{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"cwd":"\\ud83e"}}']),
    "patch": (
        patch,
        [
            b"- insert:\n  - {id: a, name: ./a.py, disabled: !expr platform == 'x', isolate: {s: true}}\n"
            b"  - {id: g, group: true, config: [&r {name: ~/b.py}]}\n- {id: g, insert: [*r]}\n"
            b"- {id: a, config: [0x1f]}",
            b'[{"insert": [{"id": "a", "name": "a", "inject": ["s"], "isolate": {"s": true}, "config": {"k": 1}},'
            b' {"id": "g", "group": true, "config": [{"name": "b"}]}]}, {"id": "a", "disabled": true}]',
        ],
    ),
    "front-matter": (page, [b"---\nname: a\ndescription: Tidy: imports\ntools: [&a b, *a]\nx: !expr 1\n---\nBody"]),
    "command": (command, COMMANDS),
    "hooks": (
        hooks,
        [
            b'{"hooks": {"Stop": [{"matcher": "(?<a>b){2}", "hooks": [{"command": "x", "timeout": 1, "if": "a"}]}]}}',
            b'[[hooks.Stop]]\nmatcher = "^a{1,2}"\n[[hooks.Stop.hooks]]\ncommand = "x"',
        ],
    ),
    "mcp": (servers, [b'{"mcpServers": {"m": {"command": "a", "args": ["${B:-\\u00e9}"], "env": {"KEY": 1}}}}']),
    "glob": (glob, [b"!src/**/{a,b{c,d}}*[!a-c]?.py"]),
}


ODD = [None, True, -1, 0, 10**30, 1e308, "", "x", "\ud83e", "\0", [], [None], {}, {"type": None}]


def mutate(data: bytes, max_size: int, seed: int) -> bytes:
    """Random bytes seldom leave JSON valid, so half of the time this changes one value, or repeats or drops a line."""
    chance, lines = random.Random(seed), data.split(b"\n")
    at = chance.randrange(len(lines))
    with suppress(ValueError, RecursionError):
        if chance.random() < 0.5 and (found := re.search(rb"[{\[].*", lines[at])):
            changed = lines[at][: found.start()] + json.dumps(disturbed(json.loads(found[0]), chance)).encode()
            lines[at : at + 1] = chance.choice([[], [lines[at]] * 2, *[[changed]] * 8])
            return b"\n".join(lines)[:max_size]
    return bytes(atheris.Mutate(data, max_size))


def disturbed(value: Any, chance: random.Random) -> Any:
    if not value or not isinstance(value, dict | list) or chance.random() < 0.1:
        return chance.choice(ODD)
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if chance.random() < 0.1:
        del value[key]
    else:
        value[key] = disturbed(value[key], chance)
    return value


def main() -> None:
    target, seeds = TARGETS[sys.argv[1]]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_bytes(seed)
        options = [f"-max_total_time={(sys.argv[2:] or [180])[0]}", "-timeout=5"]
        atheris.Setup([sys.argv[0], corpus, *options], target, custom_mutator=mutate)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
