"""The database as a tool's body sees it."""

import functools
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from sqlalchemy import (
    CompoundSelect,
    Connection,
    Result,
    Row,
    Select,
    SelectBase,
    Table,
    UpdateBase,
    bindparam,
)
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql import visitors

from stategate.errors import DefinitionError, Refusal
from stategate.gate.changes import Change
from stategate.ledger.room import Room
from stategate.ledger.rows import (
    Rows,
    Values,
    check_values,
    describe,
    encode,
    is_bad_value,
    refusal_for,
    rows_of,
)

TableLike = Table | type[Any]
_IDS = uuid.UUID("6f1d3c0a-52b7-4e89-9a44-0c7be2d5f318")
_READING: set[object] = set()
_MOST_FORMS = 1024


class Db:
    """Reads with any SELECT, and writes through `insert`, `set`, `add` and `delete`.

    A write shows at once to later reads, and is noted in `changes`. A table may be given as its
    ORM class. A `key` is the primary key's value, or a dict if it has several columns.
    """

    def __init__(
        self,
        connection: Connection,
        seed: str = "",
        writable: bool = False,
        *,
        room: Room | None = None,
        savepoints: bool = True,
    ) -> None:
        self.changes: list[Change] = []
        self._connection = connection
        self._seed = seed
        self._writable, self._room = writable, room
        # A body may catch a Refusal and go on. PostgreSQL allows that only after a savepoint.
        self._savepoints = savepoints and connection.dialect.name == "postgresql"
        self.failure: Exception | None = None  # of the first write that failed
        self._ids_made = 0

    def all(self, query: SelectBase) -> Sequence[Row[Any]]:
        return self._select(query).all()

    def first(self, query: SelectBase) -> Row[Any] | None:
        return self._select(query).first()

    def scalar(self, query: SelectBase) -> Any:
        """The first column of the first row, or None."""
        return self._select(query).scalar()

    def one(self, query: SelectBase) -> Row[Any]:
        """The only row. None, or several, is a `Refusal`."""
        return _only(self._select(query), "matching row")

    def get(self, table: TableLike, /, **key: Any) -> Row[Any]:
        """The only row with these values. None, or several, is a `Refusal`."""
        table = _table(table)
        if not key:
            raise DefinitionError(f"db.get needs a key, as in db.get({table.name}, id=...)")
        wanted = check_values(table, key)
        columns = tuple((name, value is None) for name, value in wanted.items())
        result = self._connection.execute(_lookup(table, columns), wanted)
        return _only(result, describe(table, wanted))

    def new_id(self) -> str:
        """A UUID for a new row. Staging the same call again yields the same ones."""
        self._ids_made += 1
        return str(uuid.uuid5(_IDS, f"{self._ids_made}:{self._seed}"))

    def insert(self, table: TableLike, /, **values: Any) -> Any:
        """Add a row. Returns its key, which the database may have chosen."""
        with self._writing(table) as rows:
            _require_key(rows, values, rows.given_key)
            row = rows.insert(self._connection, check_values(rows.table, values))
            key = {name: row[name] for name in rows.key_names}
            self._note("insert", rows, key, after={name: row[name] for name in (*key, *values)})
        return key if len(key) > 1 else key[rows.key_names[0]]

    def set(self, table: TableLike, key: Any, /, **values: Any) -> None:
        """Overwrite columns."""
        with self._writing(table) as rows:
            wanted = _new_values(rows, values)
            key, row = self._find(rows, key)
            written = rows.update(self._connection, key, wanted)
            before, after = ({name: each[name] for name in wanted} for each in (row, written))
            self._note("set", rows, key, before=before, after=after)

    def add(self, table: TableLike, key: Any, /, **deltas: Any) -> None:
        """Add to numbers, whatever they are by the time of the commit."""
        with self._writing(table) as rows:
            by = _new_values(rows, deltas)
            key, row = self._find(rows, key)
            after = rows.sums(row, by)
            rows.update(self._connection, key, after)
            self._note(
                "add", rows, key, before={name: row[name] for name in by}, after=after, by=by
            )

    def delete(self, table: TableLike, key: Any, /) -> None:
        """Remove a row."""
        with self._writing(table) as rows:
            key, row = self._find(rows, key)
            rows.delete(self._connection, key)
            self._note("delete", rows, key, before=row)

    def _select(self, query: SelectBase) -> Result[Any]:
        if not (isinstance(query, Select | CompoundSelect) and _only_reads(query)):
            raise DefinitionError(
                "db takes only queries built with select(). "
                "Write with db.insert, db.set, db.add or db.delete"
            )
        try:
            return self._connection.execute(query)
        except Exception as error:
            if is_bad_value(error):
                raise Refusal("the database cannot work with a value in this query") from None
            raise

    @contextmanager
    def _writing(self, given: TableLike) -> Iterator[Rows]:
        table = _table(given)
        if not self._writable:
            raise DefinitionError(
                f"only a write tool may change {table.fullname}; reads and invariants may not"
            )
        if self._room:
            self._room.require(0)
        try:
            with self._connection.begin_nested() if self._savepoints else nullcontext():
                yield rows_of(table)
        except Exception as error:
            refusal = refusal_for(error, table) if isinstance(error, DBAPIError) else None
            self.failure = self.failure or refusal or error
            if refusal:
                raise refusal from None
            raise
        if self._room:
            self._room.note(self.changes[-1])

    def _find(self, rows: Rows, given: Any) -> tuple[Values, Values]:
        key = _key(rows, given)
        row = rows.lock(self._connection, key)
        if row is None:
            raise Refusal(f"no {describe(rows.table, key)}")
        return key, row

    def _note(self, op: str, rows: Rows, key: Values, **parts: Values) -> None:
        encoded = {name: encode(values) for name, values in {"key": key, **parts}.items()}
        self.changes.append(Change.model_validate({"op": op, "table": rows.name, **encoded}))


@functools.lru_cache(maxsize=1024)
def _lookup(table: Table, columns: tuple[tuple[str, bool], ...]) -> Select[Any]:
    """Building a statement costs more than running it."""
    terms = (table.c[name] == (None if is_null else bindparam(name)) for name, is_null in columns)
    return table.select().where(*terms)


def _only_reads(query: SelectBase) -> bool:
    """A WITH can hold a write. The search for one costs more than the query, so a form has one."""
    form = query._generate_cache_key()  # which running it needs too, and finds made
    if form and form.key in _READING:
        return True
    if any(isinstance(part, UpdateBase) for part in visitors.iterate(query)):
        return False
    if form and len(_READING) < _MOST_FORMS:
        _READING.add(form.key)
    return True


def _table(given: TableLike) -> Table:
    table = getattr(given, "__table__", given)
    if not isinstance(table, Table):
        raise DefinitionError(f"db takes a Table or an ORM class, not {given!r}")
    return table


def _only(result: Result[Any], what: str) -> Row[Any]:
    with result:
        found = result.fetchmany(2)
    if len(found) != 1:
        raise Refusal(f"more than one {what}" if found else f"no {what}")
    return found[0]


def _key(rows: Rows, given: Any) -> Values:
    key = given if isinstance(given, dict) else {rows.key_names[0]: given}
    if set(key) != set(rows.key_names):
        raise _keyless(rows)
    _require_key(rows, key, rows.key_names)
    return check_values(rows.table, key)


def _require_key(rows: Rows, values: Values, names: list[str]) -> None:
    if any(name not in values for name in names):
        raise _keyless(rows)
    if empty := [name for name in names if values[name] is None]:
        raise Refusal(f"a row of {rows.name} needs a value for {empty[0]}")


def _keyless(rows: Rows) -> DefinitionError:
    names = ", ".join(rows.key_names)
    return DefinitionError(f"a change to {rows.name} must give the row's whole key: {names}")


def _new_values(rows: Rows, values: Values) -> Values:
    if not values:
        raise DefinitionError(f"a change to {rows.name} must name a column")
    if values.keys() & rows.key_names:
        raise DefinitionError(f"a key of {rows.name} cannot change; delete the row and insert one")
    return check_values(rows.table, values)
