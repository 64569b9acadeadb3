"""The rows that a write changed, as a database reports them, made into a change set."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import Table, TypeDecorator

from stategate.errors import DefinitionError
from stategate.gate.changes import Change
from stategate.jsondata import MAX_ARGUMENT_BYTES, Json, canonical, digest
from stategate.ledger.columns import EXACT

LONGEST_VALUE = MAX_ARGUMENT_BYTES  # so whatever a model wrote is shown whole
MAX_ROWS = 10_000  # that one statement is followed for; far more than a change set holds


class Unaccountable(DefinitionError):
    """A body did something to the database that no request could show."""

    rule = "unaccountable"


@dataclass(frozen=True)
class Shape:
    """What the database's catalog says of a table."""

    name: str
    key: tuple[str, ...]
    numbers: frozenset[str]
    unique: frozenset[str]  # the columns that are in a unique index
    computed: frozenset[str]  # those with a default that is no constant
    references: Mapping[str, str]  # the table that each foreign key's column refers to

    @property
    def amounts(self) -> frozenset[str]:
        return self.numbers - self.unique - {*self.key, *self.references}

    def renamed(self, names: Mapping[str, str]) -> "Shape":
        sets = (self.numbers, self.unique, self.computed)
        numbers, unique, computed = (frozenset(names.get(n, n) for n in each) for each in sets)
        references = {names.get(n, n): table for n, table in self.references.items()}
        key = tuple(names.get(n, n) for n in self.key)
        return Shape(self.name, key, numbers, unique, computed, references)


@dataclass(frozen=True)
class RowChange:
    """A whole row before a write and after it. None stands for no row."""

    shape: Shape
    before: Json | None
    after: Json | None
    is_numbered: bool = False  # SQLite chose its key, and would choose the same again


@dataclass(frozen=True)
class Clock:
    """What the database's own functions give in this transaction."""

    times: tuple[datetime, ...] = ()  # without a zone: in UTC, and in its own
    session: frozenset[str] = frozenset()  # the transaction's id, and what names the connection


@dataclass
class Contention:
    """What the attempts at one transaction have learnt, mostly of other writers."""

    overtaken: dict[Any, int] = field(default_factory=dict)  # how often, by table
    needs_savepoints: bool = False  # for a `Db` on PostgreSQL: the transaction outlives an error


def change_set(
    rows: Iterable[RowChange], notes: Sequence[Change], tables: Mapping[str, Table]
) -> tuple[Change, ...]:
    """One change for each of a `Db`'s writes, as it turned out, and then one for each other row."""
    changes, others = list(notes), []
    key_names = {note.table: tuple(note.key) for note in notes}
    noted: dict[tuple[str, str], list[int]] = {}
    for place, note in enumerate(notes):
        noted.setdefault((note.table, canonical(note.key)), []).append(place)
    outcomes: dict[tuple[str, str], RowChange] = {}
    for row in rows:
        values, table = row.after or row.before or {}, row.shape.name
        key = table, canonical({name: values.get(name) for name in key_names.get(table, ())})
        if key not in noted:
            others.append(change_of(row))
        elif half := outcomes.get(key):  # without a primary key, an update is two rows
            outcomes[key] = replace(
                row, before=row.before or half.before, after=row.after or half.after
            )
        else:
            outcomes[key] = row
    for key, row in outcomes.items():
        for place in noted[key]:
            changes[place] = _with_amounts(changes[place], row.shape)
        last = noted[key][-1]
        if (row.after is None) != (changes[last].op == "delete"):
            others.append(change_of(row))
        else:
            earlier = [changes[place] for place in noted[key]]
            changes[last] = _as_it_turned_out(earlier, row, tables.get(row.shape.name))
    return tuple(map(abridged, (*changes, *others)))


def as_declared(row: RowChange, table: Table | None) -> RowChange:
    """With its columns named as Python names them."""
    names = {c.name: c.key for c in table.c if c.name != c.key} if table is not None else {}
    if not names:
        return row
    before, after = (
        each and {names.get(name, name): value for name, value in each.items()}
        for each in (row.before, row.after)
    )
    return replace(row, shape=row.shape.renamed(names), before=before, after=after)


def abridged(change: Change) -> Change:
    """Nobody reads a file in a request, and its hash changes whenever it does."""
    before = {name: _short(value) for name, value in change.before.items()}
    after = {name: _short(value) for name, value in change.after.items()}
    return change.model_copy(update={"before": before, "after": after})


def _short(value: Any) -> Any:
    text = canonical(value) if isinstance(value, dict | list) else value
    if isinstance(text, str) and len(text) > LONGEST_VALUE:
        return f"({len(text):,} characters, hash {digest(text)})"
    return value


def change_of(row: RowChange) -> Change:
    before, after, shape = row.before, row.after, row.shape
    key = {name: (after or before or {})[name] for name in shape.key}
    if before is None or after is None:
        op: Any = "insert" if before is None else "delete"
        return Change(op=op, table=shape.name, key=key, before=before or {}, after=after or {})
    moved = [name for name in after if after[name] != before.get(name)]
    old, new = ({name: each.get(name) for name in moved} for each in (before, after))
    return _with_amounts(Change(op="set", table=shape.name, key=key, before=old, after=new), shape)


def _as_it_turned_out(notes: Sequence[Change], row: RowChange, table: Table | None) -> Change:
    """The last of a row's notes, with what defaults and triggers made of it."""
    last, expected = notes[-1], dict(row.before or {})
    for note in notes:
        expected |= note.after
    if row.after is None:
        return last.model_copy(update={"before": expected | last.before})
    # What a decorated type holds in Python is not what it stores.
    columns = table.c if table is not None else ()
    decorated = {each.key for each in columns if isinstance(each.type, TypeDecorator)}
    named = decorated & {name for note in notes for name in note.after}
    moved = {
        name: value
        for name, value in row.after.items()
        if name not in named and (name not in expected or expected[name] != value)
    }
    if last.op == "insert":
        return last.model_copy(update={"after": last.after | moved})
    before = {name: expected.get(name) for name in moved} | last.before
    by = {name: each for name, each in last.by.items() if name not in moved}
    update = {"before": before, "after": last.after | moved, "by": by}
    return _with_amounts(last.model_copy(update=update), row.shape)


def _with_amounts(change: Change, shape: Shape) -> Change:
    names = (name for name in change.after if name in shape.amounts and name in change.before)
    moves = {name: _move(change.before[name], change.after[name]) for name in names}
    by = {name: each for name, each in moves.items() if each is not None}
    return change.model_copy(update={"by": by | change.by})


def _move(before: Any, after: Any) -> int | float | str | None:
    if type(before) is int and type(after) is int:
        return after - before
    if type(before) in (int, float) and type(after) in (int, float):
        return round(float(after - before), 9)
    try:
        moved = EXACT.subtract(Decimal(before), Decimal(after)).copy_negate()
    except (ArithmeticError, TypeError):  # NULL, or text in one of SQLite's number columns
        return None
    return format(moved or abs(moved), "f") if moved.is_finite() else None
