"""What Stategate lists of its runs. For a terminated run, that is all there is to go by."""

import asyncio
import json
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from sqlalchemy import Row, text

from benchmarks.chaos.audit import Claim
from stategate.storage import Database, DatabaseUnavailable

_FOR_PEOPLE = "SELECT workflow_id FROM stategate_runs WHERE waits_for NOT IN ('stalled', 'close')"
_ALL = "SELECT id, outcome, waits_for, status FROM stategate_runs"


async def watch(url: str, waiting: set[str]) -> None:
    """Keep the ids of the runs that wait for people. Asking every run would swamp the workers."""
    with closing(Database(url)) as database:
        while True:
            with suppress(DatabaseUnavailable):
                rows = await _rows(database, _FOR_PEOPLE)
                waiting.clear()
                waiting.update(row.workflow_id for row in rows)
            await asyncio.sleep(0.5)


async def as_listed(url: str, claims: list[Claim], patience: float) -> list[Claim]:
    """The claims, once the terminated runs have been seen through."""
    until = time.monotonic() + patience
    with closing(Database(url)) as database:
        while True:
            rows = {row.id: row for row in await _rows(database, _ALL)}
            if all(row.outcome for row in rows.values()) or time.monotonic() > until:
                return [_completed(claim, rows) for claim in claims]
            await asyncio.sleep(0.5)


async def _rows(database: Database, query: str) -> Sequence[Row[Any]]:
    return await asyncio.to_thread(database.read, lambda c: c.execute(text(query)).all())


def _completed(claim: Claim, rows: dict[str, Row[Any]]) -> Claim:
    claim = replace(claim, first=claim.first and _completed(claim.first, rows))
    if (row := rows.get(claim.run)) is None:  # it repeated another, or never took a step
        return claim
    claim = replace(claim, is_listed=row.waits_for is not None)
    if row.outcome is None:
        return replace(claim, outcome=None)
    if not claim.is_terminated or row.outcome in ("cancelled", "rejected", "completed"):
        return claim
    status = json.loads(row.status)
    result = {"outcome": row.outcome} | {key: status[key] for key in ("state", "effects", "spent")}
    effect = next((each["status"] for each in status["effects"]), None)
    return replace(claim, outcome=row.outcome, effect=effect, result=result)
