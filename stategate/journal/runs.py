"""What waits for a person, by the database alone. Keep its imports light: `pending` needs it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, func, select

from stategate.gate.awaited import awaited
from stategate.storage.schema import journal, runs

_c = runs.c
_STARTED = (
    select(journal.c.body)
    .where(journal.c.run_id == _c.id, journal.c.seq == 1)
    .limit(1)
    .scalar_subquery()
    .label("started")
)


@dataclass(frozen=True)
class Waiting:
    run: str
    head: str
    workflow_id: str
    agent: str
    state: str
    waits_for: str  # approve, resume, reconcile or close; or stalled, if it waits for no person
    since: datetime
    expires_at: datetime | None
    status: dict[str, Any]  # as the run's `status` query gives it, with sensitive values masked
    owner: str | None
    requester: str | None  # who may not approve

    @property
    def summary(self) -> str:
        """What the person is asked about. It holds users' text."""
        if stalled := self.status.get("stalled"):
            return str(stalled["cause"])
        wait = awaited(self.status)
        return str(self.status.get("unfinished") or (wait and wait.summary))


def list_waiting(
    connection: Connection,
    *,
    limit: int | None = None,
    offset: int = 0,
    agent: str | None = None,
    among: Sequence[str] | None = None,
) -> list[Waiting]:
    """A page of the runs that wait, the longest waiting first. `among` holds runs' ids."""
    query = _waiting(runs, _STARTED, agent=agent).limit(limit).offset(offset)
    if among is not None:
        query = query.where(_c.id.in_(among))
    return [
        Waiting(
            run=row.id,
            head=row.head,
            workflow_id=row.workflow_id,
            agent=row.agent,
            state=row.state,
            waits_for=row.waits_for,
            since=row.waiting_since,
            expires_at=row.expires_at,
            status=json.loads(row.status),
            owner=row.user_id,
            requester=json.loads(row.started or "{}").get("requester"),
        )
        for row in connection.execute(query)
    ]


def waiting_heads(connection: Connection) -> dict[str, str]:
    """The head of every run that waits, by its id and in the list's order."""
    return {row.id: row.head for row in connection.execute(_waiting(_c.id, _c.head))}


def count_waiting(connection: Connection, *, agent: str | None = None) -> int:
    return connection.scalar(select(func.count()).select_from(runs).where(*_waits(agent))) or 0


def _waiting(*columns: Any, agent: str | None = None) -> Select[Any]:
    return select(*columns).where(*_waits(agent)).order_by(_c.waiting_since, _c.id)


def _waits(agent: str | None) -> list[ColumnElement[bool]]:
    return [_c.waits_for.is_not(None), *([_c.agent == agent] if agent else [])]
