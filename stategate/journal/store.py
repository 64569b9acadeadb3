"""Writing a step's entries, and reading a run's chain."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import Connection, Row, bindparam, null, select

from stategate.errors import InputError, StategateError
from stategate.gate.events import EVENT, Event
from stategate.journal.entries import Entry, Head
from stategate.journal.rows import AnyRow, Stored, entries_in, holds, rows_for
from stategate.storage.schema import journal, runs

E = TypeVar("E", bound=Event)

_c = journal.c
_OF_RUN = _c.run_id == bindparam("run")
_INSERT = journal.insert()
_STEP = journal.select().where(_OF_RUN, _c.seq > bindparam("seq"), _c.step == bindparam("step"))
_PLACE = (_c.id, _c.run_id, _c.seq, _c.step, _c.version, _c.kind, _c.at, _c.parent, _c.hash)
_LINKS = select(*_PLACE, null().label("body")).where(_OF_RUN)
_ROWS = journal.select().where(_OF_RUN).order_by(_c.seq).execution_options(yield_per=32)
_NEWEST = runs.select().order_by(runs.c.started_at.desc()).limit(1)


def append(
    connection: Connection,
    run_id: str,
    execution: str,
    head: Head,
    events: Sequence[tuple[Event, datetime]],
) -> Head:
    """Write a step. One execution writes after a head only once: a twin gets an IntegrityError.

    A Temporal reset is a new execution, so it forks the chain.
    """
    rows, head = rows_for(run_id, _step(execution, head), head, events)
    connection.execute(_INSERT, rows)
    return head


def recorded_step(connection: Connection, run_id: str, execution: str, head: Head) -> list[Entry]:
    """What an earlier or overlapping attempt has written after this head, if anything."""
    where = {"run": run_id, "seq": head.seq, "step": _step(execution, head)}
    found = _stored(connection.execute(_STEP, where).all())
    return sorted(map(_entry, found), key=lambda entry: entry.seq)


def line_to(head: str, entries: Iterable[Stored], run_id: str) -> list[Stored]:
    """Of a run's entries on all its forks, those that lead to the head, oldest first."""
    unseen, line = {each.hash: each for each in entries}, []
    while head:
        if head not in unseen:
            raise StategateError(
                f"the journal lacks entry {head[:12]} of run {run_id}. Check that all workers "
                "share one STATEGATE_DATABASE_URL, and run `stategate verify`"
            )
        line.append(unseen.pop(head))
        head = line[-1].parent
    return line[::-1]


def chain(connection: Connection, run_id: str, head: str) -> Iterator[Entry]:
    """The entries that lead to a head, oldest first, without other forks."""
    line = line_to(head, _links(connection, run_id), run_id)
    row_ids, hashes = {each.row_id for each in line}, {each.hash for each in line}
    with connection.execute(_ROWS, {"run": run_id}) as rows:
        found = _stored(row for row in rows if row.id in row_ids)
        yield from (_entry(each) for each in found if each.hash in hashes)


def heads_of(connection: Connection, run_id: str) -> list[str]:
    """The last entry of each of the run's forks."""
    links = _links(connection, run_id)
    return sorted({each.hash for each in links} - {each.parent for each in links})


def chain_after(connection: Connection, run_id: str, known: Head, head: str) -> list[Entry] | None:
    """The entries between the ends of two steps. None if `known` is on another fork."""
    rows = connection.execute(_ROWS.where(_c.seq > known.seq), {"run": run_id}).all()
    unseen, line = {each.hash: each for each in _stored(rows)}, []
    while head in unseen:
        line.append(unseen.pop(head))
        head = line[-1].parent
    return [_entry(each) for each in reversed(line)] if head == known.hash else None


def event_at(connection: Connection, run_id: str, head: Head, seq: int) -> Event | None:
    """None where the chain that leads to `head` has no such entry, or its body is erased."""
    if not 1 <= seq <= head.seq:
        return None
    wanted = line_to(head.hash, _links(connection, run_id), run_id)[seq - 1]
    row = connection.execute(journal.select().where(_c.id == wanted.row_id)).one()
    return _entry(entries_in(row)[seq - row.seq]).event


def entries_of(connection: Connection, name: str) -> list[Entry]:
    """The chain of the run with this id, or of the newest with this workflow id."""
    row = find_run(connection, name)
    return list(chain(connection, row.id, row.head))


def events_of(connection: Connection, name: str) -> list[Event]:
    return [entry.event for entry in entries_of(connection, name) if entry.event]


def events_of_kind(connection: Connection, run_id: str, kind: type[E]) -> Iterator[E]:
    """On all of the run's forks."""
    name = kind.model_fields["kind"].default
    rows = connection.execute(_ROWS.where(holds(name)), {"run": run_id}).all()
    events = [_entry(each).event for each in _stored(rows) if each.kind == name]
    return (each for each in events if isinstance(each, kind))


def execution_at(connection: Connection, run_id: str, head: Head) -> str:
    """The one that wrote this entry."""
    steps = (each.step for each in _links(connection, run_id) if each.hash == head.hash)
    return next(steps, "").rpartition(":")[0]


def find_run(connection: Connection, name: str) -> Row[Any]:
    """The row of the run with this id, which no workflow id can shadow, or else of the newest."""
    for column in (runs.c.id, runs.c.workflow_id):
        if row := connection.execute(_NEWEST.where(column == name)).first():
            return row
    raise InputError(f"the journal has no run {name!r}. Check the id and STATEGATE_DATABASE_URL")


def _links(connection: Connection, run_id: str) -> list[Stored]:
    """The entries on all forks, without their bodies."""
    return list(_stored(connection.execute(_LINKS, {"run": run_id}).all()))


def _stored(rows: Iterable[AnyRow]) -> Iterator[Stored]:
    return (each for row in rows for each in entries_in(row))


def _step(execution: str, head: Head) -> str:
    return f"{execution}:{head.seq}"


def _entry(stored: Stored) -> Entry:
    event = None if stored.body is None else EVENT.validate_json(stored.body)
    return Entry(stored.row_id, stored.seq, stored.hash, stored.kind, stored.at, event)
