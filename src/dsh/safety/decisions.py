"""What a user has decided about a session's rights, which a fork from an earlier point must not take back."""

from typing import Any

from dsh.core.session import EventType, Session
from dsh.features.plan import PLAN_MODE, PlanMode, is_planning
from dsh.safety.approval import APPROVAL_POLICY
from dsh.safety.rules import RULE_ADDED, RULE_REMOVED
from dsh.safety.sandbox import SANDBOX_MODE

_KINDS: dict[str, EventType[Any]] = {
    kind.name: kind for kind in (SANDBOX_MODE, APPROVAL_POLICY, RULE_ADDED, RULE_REMOVED)
}


def carry_decisions(source: Session, fork: Session) -> None:
    """Give `fork` the source's present mode, policy and rules. If either is in plan mode, the fork is."""
    for event in source.journal.read(_KINDS, since=fork.header.seed_length):
        kind = _KINDS[event.type]
        fork.append(kind, kind.read(event))
    if is_planning(source) and not is_planning(fork):
        fork.append(PLAN_MODE, PlanMode(on=True))
