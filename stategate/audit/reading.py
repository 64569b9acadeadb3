"""A run's entries as an auditor reads them: masked, and without kinds that explain nothing."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime

from sqlalchemy import Connection, bindparam

from stategate.chunking import chunked
from stategate.gate.events import EVENT, Event
from stategate.journal.rows import AnyRow, Stored, entries_in, unreadable
from stategate.jsondata import Json
from stategate.masking import Mask
from stategate.storage.schema import journal

_c = journal.c
_IS_WANTED = _c.run_id.in_(bindparam("runs", expanding=True))
_OF_RUNS = journal.select().where(_IS_WANTED).order_by(_c.run_id, _c.seq)
_TELLING = {
    *("started", "upgraded", "looked", "allowed", "denied", "performed", "frozen", "doubted"),
    *("requested", "answered", "settled", "resumed", "ignored", "drifted", "committed"),
    *("rechecking", "delivered", "unwound", "abandoned", "ended", "closed", "acted"),
}


def with_rows(
    connection: Connection, runs: Iterable[AnyRow]
) -> Iterator[tuple[AnyRow, list[Stored]]]:
    """Each run with its entries on all forks, in the order of their positions."""
    for chunk in chunked(runs, 25):
        found: dict[str, list[Stored]] = {run.id: [] for run in chunk}
        for row in connection.execute(_OF_RUNS, {"runs": list(found)}).all():
            found[row.run_id] += entries_in(row)
        yield from ((run, sorted(found[run.id], key=lambda x: x.seq)) for run in chunk)


def mask_of(rows: Iterable[Stored]) -> Mask:
    """For all that any entry of the run marks, however late and on whichever fork."""
    marking = (body_of(row) for row in rows if row.body and '"secrets":["' in row.body)
    return Mask((each for body in marking for each in body.get("secrets", ())), keys=True)


def body_of(row: Stored) -> Json:
    try:
        body = json.loads(row.body or "")
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise unreadable(row)
    return body


def events_of(line: Iterable[Stored], mask: Mask) -> Iterator[tuple[Event, datetime]]:
    for row in line:
        if row.body is not None and row.kind in _TELLING:
            try:
                event = EVENT.validate_json(row.body)
            except ValueError:
                raise unreadable(row) from None
            yield mask(event), row.at
