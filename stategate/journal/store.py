"""Writing a step's entries, and reading a run's chain."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import Connection, Row, bindparam, select

from stategate.errors import InputError, SetupError, StategateError
from stategate.gate.events import EVENT, Event
from stategate.journal.entries import VERSION, Entry, Head, body_hash, entry_hash
from stategate.storage import uuid7
from stategate.storage.schema import journal, runs

E = TypeVar("E", bound=Event)
R = TypeVar("R", bound="Row[*tuple[Any, ...]]")

_c = journal.c
_OF_RUN = _c.run_id == bindparam("run")
_INSERT = journal.insert()
_STEP = journal.select().where(_OF_RUN, _c.seq > bindparam("seq"), _c.step == bindparam("step"))
_LINKS = select(_c.hash, _c.parent).where(_OF_RUN)
_ENTRIES = journal.select().where(_OF_RUN).order_by(_c.seq).execution_options(yield_per=32)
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
    step, rows = _step(execution, head), []
    for event, at in events:
        salt, body = secrets.token_hex(16), event.model_dump_json(exclude_none=True)
        hashed, seq = body_hash(salt, body), head.seq + 1
        own = entry_hash(VERSION, run_id, seq, step, event.kind, at, head.hash, hashed)
        place = {"run_id": run_id, "seq": seq, "step": step, "parent": head.hash, "hash": own}
        content = {"kind": event.kind, "salt": salt, "body": body, "body_hash": hashed}
        rows.append({"id": uuid7(), "version": VERSION, "at": at, **place, **content})
        head = Head(own, seq)
    connection.execute(_INSERT, rows)
    return head


def recorded_step(connection: Connection, run_id: str, execution: str, head: Head) -> list[Entry]:
    """What an earlier or overlapping attempt has written after this head, if anything."""
    where = {"run": run_id, "seq": head.seq, "step": _step(execution, head)}
    return sorted(map(_entry, connection.execute(_STEP, where)), key=lambda entry: entry.seq)


def line_to(head: str, rows: Iterable[R], run_id: str) -> list[R]:
    """Of a run's rows on all its forks, those that lead to the head, oldest first."""
    unseen, line = {row.hash: row for row in rows}, []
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
    wanted = set(_hashes_to(connection, run_id, head))
    with connection.execute(_ENTRIES, {"run": run_id}) as rows:
        yield from (_entry(row) for row in rows if row.hash in wanted)


def heads_of(connection: Connection, run_id: str) -> list[str]:
    """The last entry of each of the run's forks."""
    links = connection.execute(_LINKS, {"run": run_id}).all()
    return sorted({row.hash for row in links} - {row.parent for row in links})


def chain_after(connection: Connection, run_id: str, known: Head, head: str) -> list[Entry] | None:
    """The entries between two heads. None if `known` is on another fork."""
    rows = connection.execute(_ENTRIES.where(_c.seq > known.seq), {"run": run_id})
    unseen, line = {row.hash: row for row in rows}, []
    while head in unseen:
        line.append(unseen.pop(head))
        head = line[-1].parent
    return [_entry(row) for row in reversed(line)] if head == known.hash else None


def event_at(connection: Connection, run_id: str, head: Head, seq: int) -> Event | None:
    """None where the chain that leads to `head` has no such entry, or its body is erased."""
    if not 1 <= seq <= head.seq:
        return None
    wanted = _hashes_to(connection, run_id, head.hash)[seq - 1]
    query = journal.select().where(_OF_RUN, _c.seq == seq, _c.hash == wanted)
    return _entry(connection.execute(query, {"run": run_id}).one()).event


def entries_of(connection: Connection, name: str) -> list[Entry]:
    """The chain of the run with this id, or of the newest with this workflow id."""
    row = find_run(connection, name)
    return list(chain(connection, row.id, row.head))


def events_of(connection: Connection, name: str) -> list[Event]:
    return [entry.event for entry in entries_of(connection, name) if entry.event]


def events_of_kind(connection: Connection, run_id: str, kind: type[E]) -> Iterator[E]:
    """On all of the run's forks."""
    query = _ENTRIES.where(_c.kind == kind.model_fields["kind"].default)
    events = [_entry(row).event for row in connection.execute(query, {"run": run_id})]
    return (each for each in events if isinstance(each, kind))


def execution_at(connection: Connection, run_id: str, head: Head) -> str:
    """The one that wrote this entry."""
    query = select(_c.step).where(_OF_RUN, _c.seq == head.seq, _c.hash == head.hash)
    return str(connection.scalar(query, {"run": run_id})).rpartition(":")[0]


def find_run(connection: Connection, name: str) -> Row[Any]:
    """The row of the run with this id, which no workflow id can shadow, or else of the newest."""
    for column in (runs.c.id, runs.c.workflow_id):
        if row := connection.execute(_NEWEST.where(column == name)).first():
            return row
    raise InputError(f"the journal has no run {name!r}. Check the id and STATEGATE_DATABASE_URL")


def _hashes_to(connection: Connection, run_id: str, head: str) -> list[str]:
    links = connection.execute(_LINKS, {"run": run_id})
    return [row.hash for row in line_to(head, links, run_id)]


def _step(execution: str, head: Head) -> str:
    return f"{execution}:{head.seq}"


def _entry(row: Row[Any]) -> Entry:
    if row.version > VERSION:
        raise SetupError(f"a newer Stategate wrote run {row.run_id}. Upgrade this one")
    event = None if row.body is None else EVENT.validate_json(row.body)
    return Entry(row.id, row.seq, row.hash, row.kind, row.at, event)
