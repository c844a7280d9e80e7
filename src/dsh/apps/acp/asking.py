"""Approvals and questions as permission requests, the one way of asking that every client has."""

from collections.abc import Callable

from cordis import Next
from dsh.apps.acp.cards import card_content, describe_call, fenced, text_content
from dsh.apps.acp.drawing import Drawing
from dsh.apps.acp.params import Permission
from dsh.core.agent import Agent
from dsh.core.data import Json
from dsh.core.questions import Asked, Response
from dsh.core.rpc import Peer
from dsh.safety.approval import Answer, Asking

#: By id: a label and a kind.
Options = dict[str, tuple[str, str]]

_ANSWERS = {
    "once": Answer("allowed-once"),
    "session": Answer("allowed-once", remember="session"),
    "project": Answer("allowed-once", remember="project"),
    "reject": Answer("rejected"),
}


class Asker:
    def __init__(self, peer: Peer, agent: Agent, drawing: Drawing, send: Callable[[str, Json], None]) -> None:
        self._peer, self._agent, self._drawing, self._send = peer, agent, drawing, send

    async def approve(self, asking: Asking, next: Next[Answer]) -> Answer:
        question, cwd = asking.question, self._agent.session.cwd
        options = {"once": ("Allow once", "allow_once")}
        if rules := ", ".join(question.rules):
            options["session"] = f"Allow {rules} for this session", "allow_always"
            options["project"] = f"Always allow {rules} in this project", "allow_always"
        options["reject"] = "Reject", "reject_once"
        content = [text_content(fenced(question.reason)), *(card_content(question.card, cwd) if question.card else [])]
        if item := self._drawing.calls.get(question.call_id):
            picked = await self._request(describe_call(item, cwd) | {"content": content}, options)
        else:  # A subagent's call, which the client has not been shown.
            picked = await self._ask_apart(question.id, f"A subagent's {question.tool}", content, options)
        return _ANSWERS.get(picked or "", Answer("cancelled"))

    async def answer(self, agent: Agent, asked: Asked) -> Response | None:
        """Where several choices may be picked, it asks again until the user has done."""
        inquiry, picked = asked.inquiry, list[str]()
        content = [each for card in inquiry.cards for each in card_content(card, agent.session.cwd)]
        content += [
            text_content(f"**{each.label}**: {each.description}") for each in inquiry.choices if each.description
        ]
        while True:
            options = {
                str(index): (each.label, "reject_once" if index and inquiry.kind != "question" else "allow_once")
                for index, each in enumerate(inquiry.choices)
                if each.label not in picked
            }
            if inquiry.kind == "question":
                options["none"] = "That is all" if picked else "I will answer in a message", "reject_once"
            choice = await self._ask_apart(f"{asked.id}-{len(picked)}", inquiry.text, content, options)
            if choice is None or choice == "none":
                return Response(picked) if choice and picked else None
            picked.append(inquiry.choices[int(choice)].label)
            if not inquiry.multiple or len(picked) == len(inquiry.choices):
                return Response(picked)

    async def confirm(self, key: str, line: str) -> bool:
        options = {"yes": ("Go ahead", "allow_once"), "no": ("Leave it", "reject_once")}
        return await self._ask_apart(key, f"Run {line}?", [], options) == "yes"

    async def _ask_apart(self, key: str, title: str, content: list[Json], options: Options) -> str | None:
        """A request has to be about a call, so one is shown for as long as it is open."""
        call, picked = (
            {"toolCallId": key, "title": title, "kind": "other", "status": "pending", "content": content},
            None,
        )
        self._send("tool_call", call)
        try:
            picked = await self._request(call, options)
            return picked
        finally:
            self._send("tool_call_update", {"toolCallId": key, "status": "completed" if picked else "failed"})

    async def _request(self, call: Json, options: Options) -> str | None:
        offered = [{"optionId": key, "name": name, "kind": kind} for key, (name, kind) in options.items()]
        request = {"sessionId": self._agent.id, "toolCall": call, "options": offered}
        picked = (await self._peer.request("session/request_permission", request, Permission)).outcome.option_id
        return picked if picked in options else None
