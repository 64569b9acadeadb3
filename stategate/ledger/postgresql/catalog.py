"""What PostgreSQL's catalog says of tables and functions, and its counts of what was written."""

import json
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import psycopg
from sqlalchemy import Engine, MetaData
from sqlalchemy.exc import DBAPIError

from stategate.jsondata import Json
from stategate.ledger.capture import Shape
from stategate.ledger.columns import to_json
from stategate.storage.lent import Lent

Name = tuple[str, str]  # a schema and a table
_CACHED_SECONDS = 5
_CACHES: WeakKeyDictionary[Engine, tuple[float, dict[Any, Any]]] = WeakKeyDictionary()
_WHOLE = ("smallint", "integer", "bigint")
_INEXACT = ("real", "double precision")

_RELATION = """
WITH found AS (
  SELECT coalesce(pg_partition_root(c.oid), c.oid) AS oid
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE n.nspname = %s AND c.relname = %s
), keys AS (
  SELECT k.contype, k.confdeltype, k.conrelid, k.confrelid,
    array(SELECT attname FROM unnest(k.conkey) WITH ORDINALITY u(num, n), pg_attribute
          WHERE attrelid = k.conrelid AND attnum = num ORDER BY n) AS own,
    array(SELECT attname FROM unnest(k.confkey) WITH ORDINALITY u(num, n), pg_attribute
          WHERE attrelid = k.confrelid AND attnum = num ORDER BY n) AS other
  FROM pg_constraint k, found
  WHERE found.oid IN (k.conrelid, k.confrelid) AND k.contype IN ('p', 'f') AND k.conparentid = 0
)
SELECT n.nspname, c.relname, c.relkind, pg_table_is_visible(c.oid), c.reltuples,
  has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'),
  has_any_column_privilege(c.oid, 'UPDATE'), has_table_privilege(c.oid, 'UPDATE, DELETE'),
  has_table_privilege(c.oid, 'INSERT'), row_security_active(c.oid),
  (SELECT json_agg(json_build_array(a.attname, format_type(a.atttypid, a.atttypmod),
     coalesce(nullif(t.typbasetype, 0), t.oid)::regtype::text,
     a.attidentity <> '' OR (a.attgenerated = '' AND coalesce(d.adbin::text ~ 'FUNC', false)
       AND pg_get_expr(d.adbin, d.adrelid) ~* '[a-z_][(]|current_|local'),
     EXISTS (SELECT FROM pg_index i WHERE i.indrelid = c.oid AND i.indisunique
             AND i.indnkeyatts = 1 AND i.indkey[0] = a.attnum)) ORDER BY a.attnum)
   FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
   LEFT JOIN pg_attrdef d ON d.adrelid = c.oid AND d.adnum = a.attnum
   WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
  (SELECT own::text[] FROM keys WHERE contype = 'p' AND conrelid = c.oid),
  (SELECT json_agg(json_build_array(s.nspname, r.relname, own, other, confdeltype))
   FROM keys JOIN pg_class r ON r.oid = confrelid JOIN pg_namespace s ON s.oid = r.relnamespace
   WHERE contype = 'f' AND conrelid = c.oid),
  (SELECT json_agg(json_build_array(s.nspname, r.relname, other, own, confdeltype))
   FROM keys JOIN pg_class r ON r.oid = conrelid JOIN pg_namespace s ON s.oid = r.relnamespace
   WHERE contype = 'f' AND confrelid = c.oid)
FROM found JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace
"""
_FUNCTIONS = """
SELECT array_agg(proname::text) FILTER (WHERE provolatile = 'v' OR prokind IN ('a', 'w')),
  array_agg(proname::text) FILTER (WHERE provolatile <> 'i' AND prolang NOT IN (12, 13)
    AND pronamespace <> 'pg_catalog'::regnamespace)
FROM pg_proc
"""
_WRITTEN = """
SELECT (SELECT nspname FROM pg_namespace WHERE oid = relnamespace), relname, i, u, d
FROM (SELECT relnamespace, relname, pg_stat_get_xact_tuples_inserted(oid) i,
        pg_stat_get_xact_tuples_updated(oid) u, pg_stat_get_xact_tuples_deleted(oid) d
      FROM pg_class WHERE relkind = 'r') counts
WHERE i + u + d > 0
"""
_FOREIGN_WRITTEN = """
SELECT relation::regclass::text FROM pg_locks JOIN pg_foreign_table ON ftrelid = relation
WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock'
"""
_SCANNED = """
SELECT n.nspname, c.relname, sum(pg_stat_get_xact_numscans(part.oid))
FROM pg_class part LEFT JOIN pg_index i ON i.indexrelid = part.oid
JOIN pg_class c ON c.oid = coalesce(i.indrelid, part.oid)
JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind = 'r' AND n.nspname <> 'pg_catalog' AND pg_stat_get_xact_numscans(part.oid) > 0
GROUP BY 1, 2
"""


class Counts(NamedTuple):
    """Rows written, whether or not that was rolled back to a savepoint."""

    inserted: int = 0
    updated: int = 0
    deleted: int = 0


class Link(NamedTuple):
    """A foreign key, seen from one of its ends."""

    table: Name  # at the other end
    own: list[str]
    other: list[str]
    on_delete: str


class Functions(NamedTuple):
    unrepeatable: frozenset[str]  # cannot be called again just to find rows
    opaque: frozenset[str]  # may read tables that no plan shows


@dataclass(frozen=True, eq=False)
class Relation:
    """A table. A partition goes by its root."""

    name: Name
    kind: str
    shape: Shape
    rows: float  # an estimate
    types: dict[str, str]
    bases: dict[str, str]  # the types, without domains and lengths
    parents: list[Link]
    children: list[Link]
    may_read: bool
    may_lock_rows: bool
    may_lock: bool
    may_insert: bool
    hides_rows: bool

    @property
    def sql(self) -> str:
        return ".".join(map(quoted, self.name))

    @property
    def is_users(self) -> bool:
        is_system = self.name[0] in ("pg_catalog", "information_schema")
        return self.kind in ("r", "p") and not (is_system or self.name[1].startswith("stategate_"))

    @property
    def source(self) -> str:
        """For FROM. A table that inherits from this one is counted, and so read, by itself."""
        return self.sql if self.kind == "p" else f"ONLY {self.sql}"

    def values(self, row: Json) -> Json:
        """From `to_jsonb`'s form to that of a change set."""
        order = (*self.bases, *(name for name in row if name not in self.bases))
        return {name: _value(self.bases.get(name), row[name]) for name in order if name in row}


class Catalog:
    """Its queries go straight to the driver, so that no listener takes them for a body's."""

    def __init__(self, connection: Lent, metadata: MetaData) -> None:
        driver: Any = connection.connection.dbapi_connection
        self.driver, self._cursor = driver, psycopg.Cursor(driver)
        self.role = ""
        self._declared = metadata.tables
        since, cache = _CACHES.get(connection.engine, (0.0, {}))
        if time.monotonic() - since > _CACHED_SECONDS:
            since, cache = _CACHES[connection.engine] = time.monotonic(), {}
        self._cache = cache

    def run(self, sql: str, parameters: Any = None, *, alone: bool = False) -> list[Any]:
        """The rows of the last statement that gives any.

        `alone` has the server refuse a text that holds several statements.
        """
        results = self.run_all(sql, parameters, alone=alone)
        return results[-1] if results else []

    def run_all(self, sql: str, parameters: Any = None, *, alone: bool = False) -> list[list[Any]]:
        """The rows of each statement that gives any. Each has its own snapshot."""
        cursor, results = self._cursor, []
        try:
            cursor.execute(sql, parameters, binary=alone)
            while True:
                if cursor.rownumber is not None:
                    results.append(cursor.fetchall())
                if not cursor.nextset():
                    return results
        except psycopg.Error as error:
            if isinstance(error, psycopg.ProgrammingError):
                self.forget()
            raise DBAPIError.instance(None, None, error, psycopg.Error) from error

    def forget(self) -> None:
        self._cache.clear()

    def relation(self, name: Name) -> Relation:
        key = self.role, id(self._declared), name
        found: Relation | None = self._cache.get(key)
        if found is None:
            found = self._cache[key] = self._describe(name)
        return found

    def functions(self) -> Functions:
        found: Functions | None = self._cache.get("functions")
        if found is None:
            names = (frozenset(each or ()) for each in self.run(_FUNCTIONS)[0])
            found = self._cache["functions"] = Functions(*names)
        return found

    def begin(self, sql: str) -> tuple[Any, dict[Name, Counts]]:
        """The row that the SQL gives, and `written`."""
        [row], counts = self.run_all(f"{sql}; {_WRITTEN}")
        return row, _counts(counts)

    def written(self) -> dict[Name, Counts]:
        """The counts carry over from earlier transactions, so only a difference means anything."""
        return _counts(self.run(_WRITTEN))

    def foreign_table_written(self) -> str | None:
        """No count shows that, only a lock."""
        if "foreign" not in self._cache:
            self._cache["foreign"] = self.run("SELECT EXISTS (SELECT FROM pg_foreign_table)")[0][0]
        found = self.run(_FOREIGN_WRITTEN) if self._cache.get("foreign", True) else []
        return found[0][0] if found else None

    def scanned(self) -> dict[Name, int]:
        return {(schema, table): count for schema, table, count in self.run(_SCANNED)}

    def _describe(self, name: Name) -> Relation:
        found = self.run(_RELATION, name)[0]
        schema, table, kind, is_visible, rows, *rights, columns, key, parents, children = found
        links = [
            [Link((s, t), *rest) for s, t, *rest in each or ()] for each in (parents, children)
        ]
        qualified = f"{schema}.{table}"
        bases = {each[0]: each[2] for each in columns or ()}
        shape = Shape(
            table if is_visible and qualified not in self._declared else qualified,
            tuple(key or ()),
            numbers=frozenset(
                n for n, base in bases.items() if base in (*_WHOLE, *_INEXACT, "numeric")
            ),
            unique=frozenset(each[0] for each in columns or () if each[4]),
            computed=frozenset(each[0] for each in columns or () if each[3]),
            references={column: link.table[1] for link in links[0] for column in link.own},
        )
        types = {each[0]: each[1] for each in columns or ()}
        return Relation(
            (schema, table), kind, shape, rows, types, bases, links[0], links[1], *rights
        )


def _counts(rows: list[Any]) -> dict[Name, Counts]:
    return {(schema, table): Counts(*counts) for schema, table, *counts in rows}


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def loads(text: str) -> Any:
    return json.loads(text, parse_float=Decimal)


def _value(base: str | None, value: Any) -> Any:
    if value is None:
        return None
    if base == "numeric" and not isinstance(value, str):
        return format(Decimal(value), "f")
    if base in _INEXACT and not isinstance(value, str):
        return float(value)
    if base == "bytea":
        return value.removeprefix("\\x")
    if base and base.startswith("timestamp") and isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value)
            return (moment.astimezone(UTC) if moment.tzinfo else moment).isoformat()
        except (ValueError, OverflowError):  # infinity, or a year that Python does not have
            return value
    if base in ("json", "jsonb"):
        return json.loads(json.dumps(value, default=float))
    return to_json(value)
