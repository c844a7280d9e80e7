"""Holding a script to the rules, command by command."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

from cordis import Context
from dsh.core.tools import Call
from dsh.safety.rules import Script
from dsh.safety.rules.book import Book, prevailing
from dsh.safety.rules.concerns import Concerns
from dsh.safety.rules.scripts.dangers import Danger, danger_of, plain_words, written_by
from dsh.safety.rules.scripts.reading import COMPUTED_NAME, COMPUTED_TOOL, NOT_BASH, Reading, Run
from dsh.safety.rules.scripts.state import Move
from dsh.safety.rules.syntax import UNKNOWN, Rule
from dsh.safety.sandbox import SANDBOX, forbidden
from dsh.world.fs import FS

if TYPE_CHECKING:
    from dsh.safety.rules.scripts.targets import Targets

_EVERY_COMMAND = Rule("bash", ("*",))
_MAX_NAMED = 5


class Judge:
    def __init__(self, ctx: Context, book: Book, call: Call, concerns: Concerns) -> None:
        self._ctx, self._book, self._call, self._concerns = ctx, book, call, concerns
        # Rules about bash hold for every tool that runs command text.
        self._by_name = book.asks_for(call.tool.name) or book.asks_for("bash")
        #: The rule, if any, that allows every command.
        self._allowing_all = min({"bash", call.tool.name, str(_EVERY_COMMAND)} & book.granted, default=None)
        self._targets: Targets | None = None

    async def script(self, script: Script) -> None:
        if denied := self._book.naming("deny", "bash"):
            raise forbidden(str(denied))
        self._workdir, self._reading = script.workdir, Reading(script.text)
        self._check_readable(script)
        for run in self._reading.runs:
            await self._run(run)
        if self._book.limits_paths or self._by_name:
            for redirect in self._reading.redirects:
                await self._path(redirect.path, redirect.moves, writing=redirect.writes, blanket=self._by_name)

    def _check_readable(self, script: Script) -> None:
        book = self._book
        restricted = book.rules("deny", "bash") or book.rules("ask", "bash")
        excused: set[str] = set()
        if script.loose:
            excused.add(NOT_BASH)
            if "$" not in script.text and "`" not in script.text:
                excused |= {COMPUTED_NAME, COMPUTED_TOOL}  # To bash, the arithmetic `6*7` is a pattern for a name.
        if not (restricted or self._by_name or book.limits_paths or script.continues):
            excused.add(COMPUTED_TOOL)
        doubt = script.doubt or next((doubt for doubt in self._reading.doubts if doubt not in excused), "")
        if not doubt:
            return
        reason = f"This command cannot be checked, as {doubt}; a plainer one would not need approval."
        if restricted:
            self._concerns.add(reason, None)
        elif self._allowing_all:
            self._concerns.allowed_by.append(self._allowing_all)
        else:
            self._concerns.add(reason, Rule("tool", ("bash",)))

    async def _run(self, run: Run) -> None:
        book, words, plain = self._book, run.words, plain_words(run.words)

        def surely(rule: Rule) -> bool:
            return rule.covers(words) or rule.covers(plain)

        def perhaps(rule: Rule) -> bool:
            if run.incidental and rule == _EVERY_COMMAND:
                return False
            return surely(rule) or rule.covers(plain, perhaps=True)

        if denied := book.first("deny", "bash", surely):
            raise forbidden(str(denied))
        if denied := book.first("deny", "bash", perhaps):
            self._concerns.add(f"Your rule {denied} may forbid this, depending on a value that is not known yet.", None)
        allows = [rule for rule in book.rules("allow", "bash") if rule.covers(words)]
        ask = book.first("ask", "bash", perhaps) or (None if run.incidental else self._by_name)
        if danger := danger_of(plain):
            allowing = next((str(rule) for rule in allows if _spells_out(rule, danger)), self._allowing_all)
            if allowing:
                self._concerns.allowed_by.append(allowing)
            else:
                await self._danger(run, danger)
        if ask and prevailing(ask, allows[0] if allows else None):
            remedies = [_exact(words)] if danger else [_prefix(words), _exact(words)]
            self._concerns.by_rule(ask, next((rule for rule in remedies if rule and not prevailing(ask, rule)), None))
        elif ask:
            self._concerns.allowed_by.append(str(allows[0]))
        if book.limits_paths and plain[0] not in ("echo", "printf"):
            written = written_by(plain)
            for word in words[1:]:
                path = word.partition("=")[2] if word.startswith("-") else word
                await self._path(path, run.moves, writing=word in written)

    async def _danger(self, run: Run, danger: Danger) -> None:
        effect = danger.effect
        if danger.local:
            targets = await self._load_targets()
            if await targets.is_temporary(run.moves):
                return
        if danger.paths is not None:
            targets = await self._load_targets()
            lost = [p for p in danger.paths if await targets.holds_users_work(p, run.moves, danger.spares_named)]
            if not lost:
                return
            effect += f" {_listed(lost)}"
        if effect.endswith(" in ."):
            effect = effect.removesuffix(".") + "this folder"
        remedy = _exact(run.words)
        self._concerns.add(f"This {effect}.", remedy if remedy and _spells_out(remedy, danger) else None)

    async def _path(self, word: str, moves: Sequence[Move], *, writing: bool, blanket: Rule | None = None) -> None:
        """`blanket` asks about any file that is written, so that allowing `ls` does not allow `ls > notes`."""
        from dsh.safety.rules.paths import path_rule, screen_for

        if not word or word.startswith("/dev/") or "\n" in word:
            return
        targets = await self._load_targets()
        policy = targets.policy
        screen = await screen_for(self._ctx[FS], self._call.agent, self._book, policy)
        paths = await targets.resolved(word, moves)
        if paths is None and blanket and writing:
            self._concerns.by_rule(blanket, None)
        for path in paths or ():
            policy.check_rules(path, writing=writing)
            rule = screen.asks(path, writing=writing)
            if blanket and writing and not targets.in_temp(path) and not screen.matching("allow", path, "write"):
                rule = rule or str(blanket)
            if rule:
                self._concerns.by_rule(rule, path_rule("write" if writing else "read", path, policy))

    async def _load_targets(self) -> Targets:
        from dsh.safety.rules.scripts.targets import Targets

        if not self._targets:
            agent = self._call.agent
            policy = await self._ctx[SANDBOX].policy(agent)
            self._targets = Targets(self._ctx[FS], agent.session, policy, self._workdir, self._reading.runs)
        return self._targets


def _listed(paths: list[str]) -> str:
    names = list(dict.fromkeys("paths that are not known before it runs" if UNKNOWN in p else p for p in paths))
    return ", ".join(names[:_MAX_NAMED]) + (" and more" if len(names) > _MAX_NAMED else "")


def _spells_out(rule: Rule, danger: Danger) -> bool:
    return {*danger.marks} <= {*plain_words(rule.parts), *rule.parts}


def _exact(words: Sequence[str]) -> Rule | None:
    """The rule for just this command. There is none if a word would become a wildcard for any arguments."""
    return None if any(UNKNOWN in word or word == "*" for word in words) else Rule("bash", tuple(words))


def _prefix(words: Sequence[str]) -> Rule | None:
    """The program and its subcommand or first argument, with any further arguments."""
    known = list(takewhile(lambda word: UNKNOWN not in word and "*" not in word, words))
    kept = known[: 3 if known[1:2] in (["run"], ["-m"], ["exec"], ["-c"], ["-e"]) else 2]
    return Rule("bash", (*kept, "*")) if kept else None
