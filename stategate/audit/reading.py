"""A run's entries as an auditor reads them: masked, and without kinds that explain nothing."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, TypeAlias

from sqlalchemy import Connection, Row, bindparam, select

from stategate.chunking import chunked
from stategate.errors import StategateError
from stategate.gate.events import EVENT, Event
from stategate.jsondata import Json
from stategate.masking import Mask
from stategate.storage.schema import journal

AnyRow: TypeAlias = "Row[*tuple[Any, ...]]"

_c = journal.c
_ROWS = select(_c.run_id, _c.seq, _c.kind, _c.at, _c.parent, _c.hash, _c.body)
_OF_RUNS = _ROWS.where(_c.run_id.in_(bindparam("runs", expanding=True))).order_by(_c.run_id, _c.seq)
_TELLING = {
    *("started", "upgraded", "looked", "allowed", "denied", "performed", "frozen", "doubted"),
    *("requested", "answered", "settled", "resumed", "ignored", "drifted", "committed"),
    *("rechecking", "delivered", "unwound", "abandoned", "ended", "closed", "acted"),
}


def with_rows(
    connection: Connection, runs: Iterable[AnyRow]
) -> Iterator[tuple[AnyRow, list[AnyRow]]]:
    """Each run with its entries on all forks, in the order of their positions."""
    for chunk in chunked(runs, 25):
        found: dict[str, list[AnyRow]] = {run.id: [] for run in chunk}
        for row in connection.execute(_OF_RUNS, {"runs": list(found)}).all():
            found[row.run_id].append(row)
        yield from ((run, found[run.id]) for run in chunk)


def mask_of(rows: Iterable[AnyRow]) -> Mask:
    """For all that any entry of the run marks, however late and on whichever fork."""
    marking = (body_of(row) for row in rows if row.body and '"secrets":["' in row.body)
    return Mask((each for body in marking for each in body.get("secrets", ())), keys=True)


def body_of(row: AnyRow) -> Json:
    try:
        body = json.loads(row.body)
    except (TypeError, ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise unreadable(row)
    return body


def events_of(line: Iterable[AnyRow], mask: Mask) -> Iterator[tuple[Event, datetime]]:
    for row in line:
        if row.body is not None and row.kind in _TELLING:
            try:
                event = EVENT.validate_json(row.body)
            except ValueError:
                raise unreadable(row) from None
            yield mask(event), row.at


def unreadable(row: AnyRow) -> StategateError:
    return StategateError(
        f"entry {row.seq} of run {row.run_id} cannot be read: it was changed, or a newer "
        "Stategate wrote it. Run `stategate verify`"
    )
