"""What waits for one person."""

from collections.abc import Set
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from stategate.gate.signals import person
from stategate.journal.runs import Waiting, list_waiting, waiting_heads
from stategate.text import clip

_CHUNK = 500


@dataclass(frozen=True, slots=True)
class Item:
    """A line of the list, and whom it is for."""

    run: str
    head: str
    workflow_id: str
    waits_for: str
    since: datetime
    expires_at: datetime | None
    summary: str
    reason: str
    only_for: str | None
    not_for: tuple[str, ...]  # those who have approved it, and whoever asked for it
    roles: tuple[str, ...]
    escalate_to: tuple[str, ...]
    escalate_at: datetime | None

    def is_for(self, name: str, roles: Set[str], now: datetime) -> bool:
        """This only sorts the list. Who may answer is decided by the run."""
        if self.only_for not in (None, name) or name in self.not_for:
            return False
        is_escalated = self.escalate_at is not None and now >= self.escalate_at
        needed = self.roles + self.escalate_to if is_escalated else self.roles
        return not needed or not roles.isdisjoint(needed)


class Queue:
    """Roles are inside each run's status, so a status is parsed once and kept until it changes."""

    def __init__(self) -> None:
        self._items: dict[str, Item] = {}

    def read(self, connection: Connection) -> list[Item]:
        """All that waits, the longest waiting first."""
        heads, known = waiting_heads(connection), self._items
        items = {run: known[run] for run in heads if run in known and known[run].head == heads[run]}
        changed = [run for run in heads if run not in items]
        for start in range(0, len(changed), _CHUNK):
            found = list_waiting(connection, among=changed[start : start + _CHUNK])
            items |= {each.run: _item(each) for each in found}
        self._items = items
        return [items[run] for run in heads if run in items]


def _item(waiting: Waiting) -> Item:
    asked = waiting.status["pending"] if waiting.waits_for == "approve" else {}
    escalate_at, is_confirmation = asked.get("escalate_at"), asked.get("confirmation")
    is_review = asked and not is_confirmation
    requester = [person(waiting.requester)] if waiting.requester and is_review else []
    return Item(
        run=waiting.run,
        head=waiting.head,
        workflow_id=waiting.workflow_id,
        waits_for=waiting.waits_for,
        since=waiting.since,
        expires_at=waiting.expires_at,
        summary=clip(waiting.summary, 200),
        reason=clip("; ".join(asked.get("reasons", ())), 200),
        only_for=person(waiting.owner) if waiting.owner and is_confirmation else None,
        not_for=(*asked.get("approved_by", ()), *requester),
        roles=tuple(asked.get("roles", ())),
        escalate_to=tuple(asked.get("escalate_to", ())),
        escalate_at=datetime.fromisoformat(escalate_at) if escalate_at else None,
    )
