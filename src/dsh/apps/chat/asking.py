"""Whatever has to be put to the user, one thing at a time."""

import asyncio
import time
from collections.abc import Sequence

from rich.console import Group, RenderableType

from cordis import Context, Next
from dsh.apps.chat.ink import Ink, card, indented, marked, words
from dsh.apps.chat.items import warning
from dsh.apps.chat.terminal import Dialog, Picked, Terminal, visible
from dsh.core.agent import Agent
from dsh.core.llm import LLM, ModelChoice
from dsh.core.questions import Asked, Choice, Response
from dsh.core.session.events import STEP_START, TOOL_CALL
from dsh.core.ui import TextCard, counted
from dsh.features.library import LIBRARY, Entry
from dsh.launch import UsageError
from dsh.safety.approval import Answer, Asking
from dsh.safety.credentials import CREDENTIALS, is_key

_MAX_SESSIONS = 200


class Asker:
    def __init__(self, ctx: Context, terminal: Terminal, ink: Ink) -> None:
        self._ctx, self._terminal, self._ink = ctx, terminal, ink
        self._one_at_a_time = asyncio.Lock()

    async def approve(self, asking: Asking, next: Next[Answer]) -> Answer:
        question = asking.question
        options = [(Choice("Yes, once"), Answer("allowed-once"))]
        if rules := ", ".join(question.rules):
            options += [
                (Choice("Yes, for this session", rules), Answer("allowed-once", remember="session")),
                (Choice("Yes, always in this project", rules), Answer("allowed-once", remember="project")),
            ]
        options.append((Choice("No"), Answer("rejected")))
        about = [marked("?", "bold yellow", words(visible(question.reason), "yellow"))]
        about.append(indented(card(question.card or TextCard(_subject(asking)))))
        choices = [choice for choice, _ in options]
        picked = await self._ask(Dialog(f"Allow {question.tool}?", choices, words="say why not"), about)
        if not picked:
            self._terminal.client.stop()
            return Answer("cancelled")
        return options[picked.indexes[0]][1] if picked.indexes else Answer("rejected", picked.text)

    async def answer(self, agent: Agent, asked: Asked) -> Response | None:
        inquiry = asked.inquiry
        invitation = "say what to change" if inquiry.kind == "plan" else "answer in your own words"
        dialog = Dialog(inquiry.text, inquiry.choices, inquiry.multiple, invitation if inquiry.free_text else "")
        picked = await self._ask(dialog, [card(each) for each in inquiry.cards])
        return Response([inquiry.choices[index].label for index in picked.indexes], picked.text) if picked else None

    async def confirm(self, line: str) -> bool:
        return await self._ask(Dialog(f"Run {line}?", [Choice("Go ahead"), Choice("Leave it")])) == Picked([0])

    async def key_if_missing(self, model: ModelChoice) -> None:
        provider, credentials = self._ctx[LLM].providers().get(model.provider), self._ctx[CREDENTIALS]
        if not provider or not provider.key_name or provider.key_optional or credentials.get(provider.key_name):
            return
        title = f"There is no API key for {model.provider} yet.\nFor another provider, see: dsh login --list"
        dialog = Dialog(title, words="paste the key; it is stored privately", secret=True, expected=True)
        while picked := await self._ask(dialog):
            if is_key(picked.text):
                await credentials.store(provider.key_name, picked.text)
                self._ink.print(words(f"· Stored the key for {model.provider}.", "dim"))
                return
            self._ink.print(warning("That is not a key, which is one word of plain characters."))

    async def session(self, prefix: str, workspace: str, besides: str = "") -> str | None:
        """The session whose id starts so, or else one that the user picks."""
        if not (library := self._ctx.get(LIBRARY)):
            raise UsageError("finding a session needs the row `library`, which is not running.")
        if prefix:
            return (await library.find(prefix)).id
        # Two sessions can look alike, so a choice is known by its identity. Keeping it keeps that from being reused.
        ids: dict[int, tuple[Choice, str]] = {}

        async def search(query: str) -> list[Choice]:
            if query.strip():
                entries = [hit.session for hit in await library.search(query, limit=_MAX_SESSIONS)]
            else:
                entries = await library.listing(workspace=workspace, limit=_MAX_SESSIONS)
            found = [(_describe(entry, workspace), entry.id) for entry in entries if entry.id != besides]
            ids.update((id(pair[0]), pair) for pair in found)
            return [choice for choice, _ in found]

        dialog = Dialog(
            "Carry on which session?",
            await search(""),
            words="search every folder's sessions",
            search=search,
            expected=True,
        )
        picked = await self._ask(dialog)
        return ids[id(dialog.choices[picked.indexes[0]])][1] if picked else None

    async def _ask(self, dialog: Dialog, about: Sequence[RenderableType] = ()) -> Picked | None:
        """What it is about goes to the scrollback, whole, however long it is."""
        async with self._one_at_a_time:
            self._ink.print(Group(*about))
            return await self._terminal.ask(dialog)


def _subject(asking: Asking) -> str:
    session = asking.agent.session
    calls = session.all(TOOL_CALL, since=session.last_seq(STEP_START))
    return next((call.view.subject for call in calls if call.call_id == asking.question.call_id), "")


def _describe(entry: Entry, workspace: str) -> Choice:
    when = time.strftime("%d %b %H:%M", time.localtime(entry.modified / 1000))
    notes = [when, counted(entry.turns, "turn"), "" if entry.workspace == workspace else entry.workspace]
    return Choice(entry.title[:50] or entry.id, " · ".join(filter(None, notes)))
