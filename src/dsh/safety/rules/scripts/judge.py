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


class Judge:
    def __init__(self, ctx: Context, book: Book, call: Call, concerns: Concerns) -> None:
        self._ctx, self._book, self._call, self._concerns = ctx, book, call, concerns
        # Rules about bash hold for every tool that runs command text.
        self._by_name = book.asks_for(call.tool.name) or book.asks_for("bash")
        self._allowing_all = sorted({"bash", call.tool.name, str(_EVERY_COMMAND)} & book.granted)[:1]
        self._targets: Targets | None = None

    async def script(self, script: Script) -> None:
        book = self._book
        if denied := book.naming("deny", "bash"):
            raise forbidden(str(denied))
        self._workdir, self._reading = script.workdir, Reading(script.text)
        # To bash, the arithmetic `6*7` is a pattern for a program's name.
        expected = [NOT_BASH] if "$" in script.text or "`" in script.text else [NOT_BASH, COMPUTED_NAME, COMPUTED_TOOL]
        restricted = book.rules("deny", "bash") or book.rules("ask", "bash")
        doubts = [doubt for doubt in self._reading.doubts if not (script.loose and doubt in expected)]
        if not (restricted or self._by_name or book.limits_paths or script.continues):
            doubts = [doubt for doubt in doubts if doubt != COMPUTED_TOOL]
        for doubt in [script.doubt] if script.doubt else doubts[:1]:
            reason = f"This command cannot be checked, as {doubt}; a plainer one would not need approval."
            if restricted:
                self._concerns.add(reason, None)
            elif self._allowing_all:
                self._concerns.allowed_by += self._allowing_all
            else:
                self._concerns.add(reason, Rule("tool", ("bash",)))
        for run in self._reading.runs:
            await self._run(run)
        if book.limits_paths or self._by_name:
            for redirect in self._reading.redirects:
                await self._path(redirect.path, redirect.moves, writing=redirect.writes, blanket=self._by_name)

    async def _run(self, run: Run) -> None:
        book, words, plain = self._book, run.words, plain_words(run.words)

        def surely(rule: Rule) -> bool:
            return rule.covers(words) or rule.covers(plain)

        def perhaps(rule: Rule) -> bool:
            return not (run.incidental and rule == _EVERY_COMMAND) and (
                surely(rule) or rule.covers(plain, perhaps=True)
            )

        if denied := book.first("deny", "bash", surely):
            raise forbidden(str(denied))
        if denied := book.first("deny", "bash", perhaps):
            self._concerns.add(f"Your rule {denied} may forbid this, depending on a value that is not known yet.", None)
        allows = [rule for rule in book.rules("allow", "bash") if rule.covers(words)]
        ask = book.first("ask", "bash", perhaps) or (None if run.incidental else self._by_name)
        if danger := danger_of(plain):
            if allowing := [str(rule) for rule in allows if _names(rule, danger)][:1] or self._allowing_all:
                self._concerns.allowed_by += allowing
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
                await self._path(
                    word.partition("=")[2] if word[:1] == "-" else word, run.moves, writing=word in written
                )

    async def _danger(self, run: Run, danger: Danger) -> None:
        effect = danger.effect
        if danger.local and await (await self._load_targets()).is_temporary(run.moves):
            return
        if danger.paths is not None:
            targets = await self._load_targets()
            lost = [
                path for path in danger.paths if await targets.holds_users_work(path, run.moves, danger.spares_named)
            ]
            if not lost:
                return
            names = ["paths that are not known before it runs" if UNKNOWN in path else path for path in lost]
            effect += f" {', '.join(list(dict.fromkeys(names))[:5])}" + " and more" * (len(lost) > 5)
        remedy = _exact(run.words)
        self._concerns.add(
            f"This {effect[:-1]}this folder." if effect.endswith(" in .") else f"This {effect}.",
            remedy if remedy and _names(remedy, danger) else None,
        )

    async def _path(self, word: str, moves: Sequence[Move], *, writing: bool, blanket: Rule | None = None) -> None:
        """`blanket` asks about any file that is written, so that allowing `ls` does not allow `ls > notes`."""
        from dsh.safety.rules.paths import path_rule, screen_for

        if not word or word.startswith("/dev/") or "\n" in word:
            return
        targets = await self._load_targets()
        policy = targets.policy
        screen = await screen_for(self._ctx[FS], self._call.agent, self._book, policy)
        if (paths := await targets.resolved(word, moves)) is None and blanket and writing:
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


def _names(rule: Rule, danger: Danger) -> bool:
    return {*danger.marks} <= {*plain_words(rule.parts), *rule.parts}


def _exact(words: Sequence[str]) -> Rule | None:
    """The rule for just this command. There is none if a word would become a wildcard for any arguments."""
    return None if any(UNKNOWN in word or word == "*" for word in words) else Rule("bash", tuple(words))


def _prefix(words: Sequence[str]) -> Rule | None:
    """The program and its subcommand or first argument, with any further arguments."""
    known = list(takewhile(lambda word: UNKNOWN not in word and "*" not in word, words))
    kept = known[: 3 if known[1:2] in (["run"], ["-m"], ["exec"], ["-c"], ["-e"]) else 2]
    return Rule("bash", (*kept, "*")) if kept else None
