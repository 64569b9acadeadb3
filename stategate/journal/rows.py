"""How entries lie in the table. A row holds a step's entries, and in version 1 it held one.

`seq`, `at` and `parent` are those of the row's first entry, and `hash` is that of its last. `kind`
outlines them all, and outlasts an erasure: in `proposed charged +1500 allowed`, the third entry
came 1,500 microseconds after the second.
"""

import hashlib
import secrets
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, TypeAlias

from sqlalchemy import ColumnElement, Row, or_

from stategate.errors import SetupError, StategateError
from stategate.gate.events import Event, Ignored, Proposed
from stategate.journal.entries import VERSION, Head, body_hash, row_hash
from stategate.journal.packing import MOST_PACKED, pack, unpack
from stategate.jsondata import Json
from stategate.storage import uuid7
from stategate.storage.schema import journal

AnyRow: TypeAlias = "Row[*tuple[Any, ...]]"

_MICROSECOND = timedelta(microseconds=1)


class Stored(NamedTuple):
    """An entry whose body is still JSON."""

    row_id: str
    run_id: str
    seq: int
    step: str
    kind: str
    at: datetime
    parent: str
    hash: str
    body: str | None


class _Line(NamedTuple):
    event: Event
    at: datetime
    text: str


def rows_for(
    run_id: str, step: str, head: Head, events: Iterable[tuple[Event, datetime]]
) -> tuple[list[Json], Head]:
    """A step's rows, and the head after them. Only a very long step has more than one."""
    rows = []
    for lines in _rowfuls(events):
        salt, body, kind, at = secrets.token_hex(16), _body(lines), _outline(lines), lines[0].at
        hashed, seq = body_hash(salt, body), head.seq + 1
        own = row_hash(VERSION, run_id, seq, step, kind, at, head.hash, hashed)
        place = {"run_id": run_id, "seq": seq, "step": step, "parent": head.hash, "hash": own}
        content = {"kind": kind, "salt": salt, "body": body, "body_hash": hashed}
        rows.append({"id": uuid7(), "version": VERSION, "at": at, **place, **content})
        head = Head(own, head.seq + len(lines))
    return rows, head


def entries_in(row: AnyRow, at: datetime | None = None) -> list[Stored]:
    """`at` is the row's time, where that was read as text."""
    if type(row.version) is int and row.version > VERSION:
        raise SetupError(f"a newer Stategate wrote run {row.run_id}. Upgrade this one")
    try:
        return list(_entries_in(row, at or row.at))
    except (ValueError, TypeError, OverflowError):
        raise unreadable(row) from None


def count_in(outline: str) -> int:
    """The entries of a row with this `kind`, which may be damaged."""
    return sum(word[0] not in "+-" for word in str(outline).split())


def holds(*kinds: str) -> ColumnElement[bool]:
    """Whether a row has an entry of one of these kinds."""
    return or_(*((" " + journal.c.kind + " ").contains(f" {each} ") for each in kinds))


def unreadable(entry: "AnyRow | Stored") -> StategateError:
    return StategateError(
        f"entry {entry.seq} of run {entry.run_id} cannot be read: it was changed, or a newer "
        "Stategate wrote it. Run `stategate verify`"
    )


def _rowfuls(events: Iterable[tuple[Event, datetime]]) -> Iterator[list[_Line]]:
    lines: list[_Line] = []
    size = 0
    for event, at in events:
        text = event.model_dump_json(exclude_none=True)
        if lines and size + len(text) > MOST_PACKED:
            yield lines
            lines, size = [], 0
        lines.append(_Line(event, at.astimezone(UTC), text))
        size += len(text) + 1
    if lines:
        yield lines


def _body(lines: list[_Line]) -> str:
    """A caller's key stays plain, so that SQL can find it among many runs."""
    text = "\n".join(line.text for line in lines)
    has_key = any(isinstance(x.event, Proposed | Ignored) and x.event.key for x in lines)
    return text if has_key or len(text) > MOST_PACKED else pack(text)


def _outline(lines: list[_Line]) -> str:
    words, before = [], lines[0].at
    for event, at, _ in lines:
        if at != before:
            words.append(f"{(at - before) // _MICROSECOND:+}")
        words.append(event.kind)
        before = at
    return " ".join(words)


def _entries_in(row: AnyRow, at: datetime) -> Iterator[Stored]:
    kinds = []
    for word in str.split(row.kind):
        if word[0] in "+-":
            at += int(word) * _MICROSECOND
        else:
            kinds.append((word, at))
    if not kinds:
        raise ValueError("a row has an entry")
    bodies = [None] * len(kinds) if row.body is None else unpack(row.body).split("\n")
    names, step, parent, own = (row.id, row.run_id), row.step, row.parent, row.hash
    last = row.seq + len(kinds) - 1
    for seq, ((kind, time), body) in enumerate(zip(kinds, bodies, strict=True), row.seq):
        hashed = own if seq == last else hashlib.sha256(f"{own}\n{seq}".encode()).hexdigest()
        yield Stored(*names, seq, step, kind, time, parent, hashed, body)
        parent = hashed
