"""Explaining. `calls` and `requests` answer from a session's log alone; `dsh doctor` examines the set-up."""

from typing import Literal

import msgspec

from cordis import Parallel
from dsh.core.data import Json
from dsh.core.llm import Header, Message, ModelChoice, Usage
from dsh.launch import Host


class Act(msgspec.Struct, frozen=True, rename="camel"):
    """Something that was decided about a call."""

    kind: Literal["rewrote", "hook", "allowed", "asked", "answered", "refused", "wrapped", "changed-result"]
    #: A plugin's name; for a hook, the file that declares it. Empty where the log does not say.
    by: str
    #: A whole sentence.
    text: str


class CallStory(msgspec.Struct, frozen=True, rename="camel"):
    call_id: str
    tool: str
    turn: int
    step: int
    subject: str
    #: As the model wrote them.
    arguments: str
    #: Those that ran, if a plugin changed them.
    rewritten: Json | None
    outcome: Literal["ran", "failed", "refused", "stopped", "unfinished"]
    code: str | None
    #: In the order in which they happened. With none, the call passed every plugin untouched.
    acts: list[Act]


class Cause(msgspec.Struct, frozen=True, rename="camel"):
    """Why a request could not use all that the provider had cached."""

    kind: Literal["first", "model", "options", "system", "tools", "compaction", "pruning", "pause", "unknown"]
    text: str


class RequestStory(msgspec.Struct, frozen=True, rename="camel"):
    turn: int
    step: int
    #: Of the reply.
    seq: int
    model: ModelChoice | None
    usage: Usage | None
    #: Whether the provider read clearly less from its cache than the previous request held; `None` if unknown.
    missed: bool | None
    causes: list[Cause]


class Seen(msgspec.Struct, frozen=True, rename="camel"):
    """All that a step's request held."""

    header: Header
    messages: list[Message]


class Finding(msgspec.Struct, frozen=True, rename="camel"):
    subject: str
    state: Literal["ok", "warning", "failed"]
    text: str
    remedy: str = ""


class Checkup(msgspec.Struct, frozen=True):
    host: Host
    #: Whether the user lets checks spend money, as on a request to a model.
    may_request: bool = True
    findings: list[Finding] = []


#: `dsh doctor` is running. Append to `findings`.
DOCTOR_CHECK: Parallel[Checkup] = Parallel("doctor/check")
