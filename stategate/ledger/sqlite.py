"""Watching on SQLite. It has one writer at a time, so there is nothing to lock.

Temporary triggers, which only this connection has, report each row before it is first changed.
"""

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, TypeVar, cast

from sqlalchemy import Column, Dialect, Enum, MetaData, Table, Uuid

from stategate.errors import Refusal
from stategate.jsondata import Json
from stategate.ledger.capture import MAX_ROWS, Clock, RowChange, Shape, Unaccountable
from stategate.ledger.columns import stored_type, to_json
from stategate.ledger.room import Room
from stategate.storage.lent import Lent

T = TypeVar("T")
_Place = tuple[Any, ...]  # a rowid, or the key of a table that has none
_Check = Callable[[str, _Place, Json], None]
_WRITES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
_HARMLESS = (
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
    sqlite3.SQLITE_SAVEPOINT,
    sqlite3.SQLITE_PRAGMA,
)
_CONSTANT = re.compile(r"(?i)\(?('.*'|[-+]?[\d.]+|null|true|false)\)?")


@dataclass(frozen=True)
class _Table:
    shape: Shape
    place: tuple[str, ...]  # the columns that find a row
    rivals: tuple[str, ...]  # conditions on the rows that a new one would replace


class SqliteWatch:
    clock = Clock()

    def __init__(self, connection: Lent, metadata: MetaData) -> None:
        self._connection, self._declared = connection, metadata.tables
        if "reporter" not in connection.info:
            driver = cast(sqlite3.Connection, connection.connection.dbapi_connection)
            connection.info["reporter"] = _Reporter(driver)
        self._reporter: _Reporter = connection.info["reporter"]
        self._reporter.prepare()

    def read(self, work: Callable[[], T]) -> T:
        result = self._reporter.during(work)
        if table := next((name for name, _ in self._reporter.touched), None):
            raise Unaccountable(
                f"only a write tool may change {table}; reads and invariants may not"
            )
        return result

    def write(
        self, work: Callable[[Room], T], left: int, *, is_last: bool
    ) -> tuple[T, list[RowChange]]:
        room = Room(left, self._declared)

        def check(name: str, place: _Place, row: Json) -> None:
            self._require_readable(name, place, row)
            room.wrote(1, row.values(), self._changes)

        return self._reporter.during(lambda: work(room), check), list(self._changes())

    def _require_readable(self, name: str, place: _Place, row: Json) -> None:
        """Enums and UUIDs are written from any text, and then no query could read the row."""
        held = self._reporter.touched[name, place] or {}
        for column, convert in _readers(self._declared.get(name), self._connection.dialect):
            value = row.get(column.name)
            if value != held.get(column.name) and isinstance(stored_type(column), Enum | Uuid):
                try:
                    convert(value)
                except (ValueError, TypeError, LookupError):
                    raise Refusal(f"a value does not fit {column}") from None

    def trial(self, work: Callable[[], T]) -> T:
        with self._connection.begin_nested() as savepoint:
            result = work()
            savepoint.rollback()
        return result

    def confirm(self) -> None:
        """Nobody else could write."""

    def close(self) -> None:
        self._reporter.touched = {}

    def _changes(self) -> Iterator[RowChange]:
        reporter = self._reporter
        rows: dict[tuple[str, _Place], list[Any]] = {}  # REPLACE gives a key another rowid
        for (name, place), before in reporter.touched.items():
            key = reporter.tables[name].shape.key
            for side, row in enumerate((before, reporter.row(name, place))):
                if row is not None:
                    named = tuple(row[column] for column in key)
                    both = rows.setdefault(
                        (name, named if key and None not in named else place), [None, None, False]
                    )
                    both[side] = row
                    both[2] |= bool(side) and (name, place) in reporter.numbered
        for (name, _), (before, after, is_numbered) in rows.items():
            if before != after:
                read = partial(_as_json, self._declared.get(name), self._connection.dialect)
                old, new = before and read(before), after and read(after)
                yield RowChange(reporter.tables[name].shape, old, new, is_numbered)


class _Reporter:
    """One connection's triggers, and what they report while a body runs."""

    def __init__(self, driver: sqlite3.Connection) -> None:
        self.tables: dict[str, _Table] = {}
        self.touched: dict[tuple[str, _Place], Json | None] = {}  # each row as it was
        self.numbered: set[tuple[str, _Place]] = set()
        self._driver, self._version = driver, -1
        self._indexes: set[str] = set()  # virtual tables, and the tables that hold their data
        self._unnumbered: set[str] = set()
        self._is_on = False
        self._check: _Check | None = None
        self._objection: Exception | None = None
        driver.create_function("stategate_is_on", 0, lambda: self._is_on)
        driver.create_function("stategate_old", -1, self._old)
        driver.create_function("stategate_new", -1, self._new)
        driver.create_function("stategate_unnumbered", 1, self._unnumbered.add)
        driver.set_authorizer(self._authorize)

    def prepare(self) -> None:
        """The triggers stay if the transaction commits, until the schema changes."""
        version = self._one("PRAGMA main.schema_version")
        if version != self._version:
            listed = self._driver.execute("PRAGMA main.table_list").fetchall()
            self._indexes = {name for _, name, kind, *_ in listed if kind in ("virtual", "shadow")}
            self.tables = {
                name: self._describe(name, has_rowid=not without_rowid)
                for _, name, kind, _, without_rowid, _ in listed
                if kind == "table" and not name.startswith(("sqlite_", "stategate_"))
            }
            self._version = version
        if self._one("PRAGMA temp.user_version") != version:
            old = "SELECT name FROM temp.sqlite_master WHERE name LIKE 'stategate %'"
            for (name,) in self._driver.execute(old).fetchall():
                self._driver.execute(f"DROP TRIGGER IF EXISTS temp.{_quoted(name)}")
            for name, table in self.tables.items():
                for statement in _triggers(name, table):
                    self._driver.execute(statement)
            self._driver.execute(f"PRAGMA temp.user_version = {version}")

    def during(self, work: Callable[[], T], check: _Check | None = None) -> T:
        """`check` may refuse each row as it was, and as soon as it is written."""
        self._check = check
        self.touched, self.numbered, self._objection, self._is_on = {}, set(), None, True
        self._unnumbered.clear()
        try:
            result = work()
        except Exception:
            if self._objection is None:
                raise
        finally:
            self._is_on, self._check = False, None
        if self._objection:  # even if the body has caught the error
            raise self._objection
        return result

    def row(self, name: str, place: _Place) -> Json | None:
        where = " AND ".join(f"{column} = ?" for column in self.tables[name].place)
        cursor = self._driver.execute(f"SELECT * FROM main.{_quoted(name)} WHERE {where}", place)
        names = [each[0] for each in cursor.description]
        return next((dict(zip(names, row, strict=True)) for row in cursor.fetchall()), None)

    def _old(self, name: str, *place: Any) -> None:
        if (name, place) not in self.touched:
            self._note(name, place, row := self.row(name, place))
            self._show(name, place, row)

    def _new(self, name: str, *place: Any) -> None:
        if name in self._unnumbered:
            self._unnumbered.remove(name)
            self.numbered.add((name, place))
        if (name, place) not in self.touched:
            self._note(name, place, None)
        self._show(name, place, self.row(name, place))

    def _show(self, name: str, place: _Place, row: Json | None) -> None:
        try:
            if self._check and row:
                self._check(name, place, row)
        except Refusal as refusal:
            self._objection = refusal
            raise

    def _note(self, name: str, place: _Place, row: Json | None) -> None:
        if len(self.touched) >= MAX_ROWS:
            self._objection = Refusal(f"it would change more than {MAX_ROWS:,} rows")
            raise self._objection
        self.touched[name, place] = row

    def _authorize(
        self,
        action: int,
        name: str | None,
        _: str | None,
        database: str | None,
        trigger: str | None,
    ) -> int:
        if not self._is_on or action in _HARMLESS:
            return sqlite3.SQLITE_OK
        if action not in _WRITES:
            cause = (
                "a body may read and write rows, but not end the transaction or change the schema"
            )
        elif database == "main" and str(name).startswith("stategate_"):
            cause = f"the table {name} is Stategate's own; tools cannot write it"
        elif database != "main" or (name in self._indexes and self._is_direct(str(name), trigger)):
            cause = f"no request can show a write to {name}: write to an ordinary table"
        else:
            return sqlite3.SQLITE_OK
        self._objection = Unaccountable(cause)
        return sqlite3.SQLITE_DENY

    def _is_direct(self, name: str, trigger: str | None) -> bool:
        """A search index that triggers keep up to date holds nothing of its own."""
        return trigger is None and not any(name.startswith(f"{each}_") for each in self._indexes)

    def _describe(self, name: str, *, has_rowid: bool) -> _Table:
        def pragma(which: str, of: str = name) -> list[Any]:
            return self._driver.execute(f"PRAGMA main.{which}({_quoted(of)})").fetchall()

        columns = pragma("table_xinfo")
        key = tuple(each[1] for each in sorted(columns, key=lambda each: each[5]) if each[5])
        indexes = {
            index[1]: [part for part in pragma("index_xinfo", index[1]) if part[5]]
            for index in pragma("index_list")
            if index[2]
        }
        rivals = [
            " AND ".join(
                f"{_quoted(p[2])} = NEW.{_quoted(p[2])} COLLATE {_quoted(p[4])}" for p in parts
            )
            if all(part[2] for part in parts)
            else self._by_expression(index, columns)
            for index, parts in indexes.items()
        ]
        shape = Shape(
            name,
            key,
            numbers=frozenset(
                c[1] for c in columns if re.search("(?i)int|num|dec|real|floa|doub", c[2])
            ),
            unique=frozenset(p[0][2] for p in indexes.values() if len(p) == 1 and p[0][2]),
            computed=frozenset(c[1] for c in columns if c[4] and not _CONSTANT.fullmatch(c[4])),
            references={each[3]: each[2] for each in pragma("foreign_key_list")},
        )
        place = ("_rowid_",) if has_rowid else tuple(map(_quoted, key))
        return _Table(shape, place, (*rivals, *["_rowid_ = NEW._rowid_"] * has_rowid))

    def _by_expression(self, index: str, columns: list[Any]) -> str:
        """Only the index's own SQL has its expressions. They are worked out for the new row."""
        sql = self._driver.execute("SELECT sql FROM sqlite_master WHERE name = ?", [index])
        terms = _terms(sql.fetchall()[0][0])
        named = (_quoted(c[1]) for c in columns if any(c[1].lower() in t.lower() for t in terms))
        new = ", ".join(f"NEW.{each} AS {each}" for each in named)
        return " AND ".join(f"{each} = (SELECT {each} FROM (SELECT {new}))" for each in terms)

    def _one(self, query: str) -> Any:
        return self._driver.execute(query).fetchall()[0][0]


def _triggers(name: str, table: _Table) -> Iterator[str]:
    target, text = f"main.{_quoted(name)}", "'" + name.replace("'", "''") + "'"
    old, new, own = (", ".join(row + c for c in table.place) for row in ("OLD.", "NEW.", ""))
    changing = f"SELECT stategate_old({text}, {old});"
    # REPLACE deletes the rows in its way without firing their triggers.
    replacing = "".join(
        f"SELECT stategate_old({text}, {own}) FROM {target} WHERE {each};" for each in table.rivals
    )
    numbering = f"SELECT stategate_unnumbered({text}) WHERE NEW._rowid_ = -1;"
    changed = f"SELECT stategate_new({text}, {new});"
    bodies = {
        "BEFORE INSERT": replacing + (numbering if table.place == ("_rowid_",) else ""),
        "AFTER INSERT": changed,
        "BEFORE UPDATE": changing + replacing,
        "AFTER UPDATE": changed,
        "BEFORE DELETE": changing,
    }
    for when, body in bodies.items():
        trigger = _quoted(f"stategate {when} {name}")
        head = f"CREATE TEMP TRIGGER {trigger} {when} ON {target}"
        yield f"{head} WHEN stategate_is_on() BEGIN {body} END"


def _terms(create_index: str) -> list[str]:
    """What stands between the first brackets, split at the commas."""
    terms, depth = [""], 0
    for token in re.findall(r"""'[^']*'|"[^"]*"|.""", create_index, re.DOTALL):
        depth -= token == ")"
        if token == ")" and not depth:
            break
        if token == "," and depth == 1:
            terms.append("")
        elif depth:
            terms[-1] += token
        depth += token == "("
    return [re.sub(r"(?i)\s+(asc|desc)\s*$", "", each) for each in terms]


@lru_cache(maxsize=1024)
def _readers(table: Table | None, dialect: Dialect) -> list[tuple[Column[Any], Any]]:
    """The columns whose values are converted when they are read, each with its function."""
    columns = table.c if table is not None else ()
    found = (
        (c, stored_type(c).dialect_impl(dialect).result_processor(dialect, None)) for c in columns
    )
    return [(column, convert) for column, convert in found if convert]


def _as_json(table: Table | None, dialect: Dialect, row: Json) -> Json:
    """SQLite stores dates, decimals and booleans as text and numbers. Their columns know better."""
    values = dict(row)
    for column, convert in _readers(table, dialect):
        if column.name in row:
            with suppress(ValueError, TypeError, LookupError):  # any column can hold anything
                values[column.name] = convert(row[column.name])
    return {name: to_json(value) for name, value in values.items()}


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
