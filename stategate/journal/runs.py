"""What waits for a person, by the database alone. Keep its imports light: `pending` needs it."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, func, select

from stategate.gate.awaited import awaited
from stategate.storage.schema import runs

_c = runs.c


@dataclass(frozen=True)
class Waiting:
    run: str
    workflow_id: str
    agent: str
    state: str
    waits_for: str  # approve, resume, reconcile or close; or stalled, if it waits for no person
    since: datetime
    expires_at: datetime | None
    status: dict[str, Any]  # as the run's `status` query gives it, with sensitive values masked


def summary_of(status: dict[str, Any]) -> str:
    """What a person is asked about. It holds users' text."""
    if stalled := status.get("stalled"):
        return str(stalled["cause"])
    wait = awaited(status) if status else None
    return str(status.get("unfinished") or (wait.summary if wait else ""))


def list_waiting(
    connection: Connection,
    *,
    limit: int | None = None,
    offset: int = 0,
    agent: str | None = None,
) -> list[Waiting]:
    """A page of the runs that wait, the longest waiting first."""
    query = _waiting(runs, agent=agent).limit(limit).offset(offset)
    return [
        Waiting(
            run=row.id,
            workflow_id=row.workflow_id,
            agent=row.agent,
            state=row.state,
            waits_for=row.waits_for,
            since=row.waiting_since,
            expires_at=row.expires_at,
            status=json.loads(row.status),
        )
        for row in connection.execute(query)
    ]


def count_waiting(connection: Connection, *, agent: str | None = None) -> int:
    return connection.scalar(select(func.count()).select_from(runs).where(*_waits(agent))) or 0


def _waiting(*columns: Any, agent: str | None = None) -> Select[Any]:
    return select(*columns).where(*_waits(agent)).order_by(_c.waiting_since, _c.id)


def _waits(agent: str | None) -> list[ColumnElement[bool]]:
    return [_c.waits_for.is_not(None), *([_c.agent == agent] if agent else [])]
