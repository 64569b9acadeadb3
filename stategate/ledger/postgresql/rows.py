"""Fetching rows with their versions, so that this transaction's can be told from all others."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from psycopg import sql
from sqlalchemy.exc import DataError

from stategate.jsondata import Json
from stategate.ledger.capture import MAX_ROWS
from stategate.ledger.postgresql.catalog import Catalog, Relation, loads, quoted
from stategate.storage.errors import Overtaken, sqlstate

Key = tuple[str, ...]
_UNKNOWN_TRANSACTION = "22023"


class Row(NamedTuple):
    key: Key  # its version, if the table has no primary key
    version: str
    is_ours: bool  # this transaction wrote it
    values: Json  # only the key, unless the whole row was asked for


class Search(NamedTuple):
    table: Relation
    condition: str
    alias: str = "t"
    lock: bool = False
    whole: bool = True
    most: int = MAX_ROWS + 1


class Rows:
    def __init__(self, catalog: Catalog, transaction_id: int) -> None:
        self.statements = 0  # so far, each of which may have taken a transaction id
        self._catalog, self._id = catalog, transaction_id

    def where(
        self,
        table: Relation,
        condition: str,
        alias: str = "t",
        *,
        lock: bool = False,
        whole: bool = True,
        most: int = MAX_ROWS + 1,
    ) -> list[Row]:
        return self.find([Search(table, condition, alias, lock, whole, most)])[0]

    def find(self, searches: Sequence[Search], first: str = "", then: str = "") -> list[list[Row]]:
        """In one round trip, between other statements. Those of `then` may give no rows."""
        try:
            results = self._catalog.run_all(";".join((first, *map(self._query, searches), then)))
        except DataError as error:
            if sqlstate(error) == _UNKNOWN_TRANSACTION and "transaction ID" in str(error.orig):
                raise Overtaken("a row from before a wraparound looked like a new one") from error
            raise
        found = zip(searches, results[len(results) - len(searches) :], strict=True)
        return [_in_order(search.table, rows) for search, rows in found]

    def _query(self, search: Search) -> str:
        table, name = search.table, quoted(search.alias)
        key = (f"{self.literal(each)}, {name}.{quoted(each)}" for each in table.shape.key)
        values = f"to_jsonb({name}.*)" if search.whole else f"jsonb_build_object({', '.join(key)})"
        query = (
            f"SELECT concat_ws(' ', {name}.tableoid, {name}.ctid, {name}.xmin), "
            f"{self._is_ours(name, may_be_newer=search.lock)}, {values}::text, "
            f"{name}.cmin::text::bigint "
            f"FROM {table.source} {name} WHERE {search.condition} LIMIT {search.most}"
        )
        return f"{query} FOR UPDATE OF {name}" if search.lock else query

    def are_many(self, table: Relation, condition: str, alias: str) -> bool:
        query = f"SELECT FROM {table.source} {quoted(alias)} WHERE {condition}"
        return bool(self._catalog.run(f"SELECT EXISTS ({query} OFFSET {MAX_ROWS})")[0][0])

    def keyed(self, table: Relation, keys: Collection[Key], *, lock: bool = False) -> list[Row]:
        return self.where(table, self.having(table, keys), lock=lock) if keys else []

    def ours(self, table: Relation, among: str = "true", most: int = MAX_ROWS + 1) -> list[Row]:
        return self.where(table, f"{among} AND {self._is_ours('t', may_be_newer=False)}", most=most)

    def released(self, table: Relation, *, lock: bool) -> list[Row]:
        """Those that were deleted or updated in a savepoint that is rolled back, and a few more.

        If the row was locked as well, it names a group of transactions, which is counted apart.
        """
        recent = f"age(t.xmax) <= 0 OR mxid_age(t.xmax) BETWEEN 0 AND {2 * MAX_ROWS}"
        return self.where(table, f"NOT t.xmax = '0' AND ({recent})", lock=lock)

    def having(
        self, table: Relation, keys: Iterable[Key], alias: str = "t", columns: tuple[str, ...] = ()
    ) -> str:
        names, values = columns or table.shape.key, list(zip(*keys, strict=True))
        if not names:
            places = [version.split()[1] for version in values[0]]
            return f"{alias}.ctid = ANY({self.literal(places)}::tid[])"
        own = ", ".join(f"{alias}.{quoted(each)}" for each in names)
        typed = ", ".join(f"k{n}::{table.types[each]}" for n, each in enumerate(names))
        arrays = ", ".join(f"{self.literal(list(each))}::text[]" for each in values)
        named = ", ".join(f"k{n}" for n in range(len(names)))
        return f"({own}) IN (SELECT {typed} FROM unnest({arrays}) given({named}))"

    def _is_ours(self, name: str, *, may_be_newer: bool) -> str:
        """A row that can be seen, and whose writer is still in progress, is this transaction's.

        A row that was waited for may have been written long after the statement began.
        """
        writer = f"({self._id} - age({name}.xmin))"
        ahead = 100_000 if may_be_newer else 100 + 2 * self.statements
        last = f"(SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint + {ahead + 1000})"
        return (
            f"CASE WHEN age({name}.xmin) > 0 OR {writer} > {last} THEN false "
            f"ELSE pg_xact_status({writer}::text::xid8) = 'in progress' END"
        )

    def literal(self, value: Any) -> str:
        return sql.Literal(value).as_string(self._catalog.driver)


def row_of(table: Relation, version: str, is_ours: bool, values: Json) -> Row:
    key = tuple(str(values[name]) for name in table.shape.key)
    return Row(key or (version,), version, is_ours, values)


def _in_order(table: Relation, found: list[Any]) -> list[Row]:
    rows = [(order, row_of(table, v, is_ours, loads(text))) for v, is_ours, text, order in found]
    return [row for _, row in sorted(rows, key=lambda each: (each[0], _place(table, each[1])))]


def _place(table: Relation, row: Row) -> tuple[int, ...]:
    """The order in which one statement made its rows."""
    first = row.values[table.shape.key[0]] if table.shape.key else None
    is_serial = type(first) is int and table.shape.key[0] in table.shape.computed
    page, item = row.version.split()[1].strip("()").split(",")
    return first if is_serial else 0, int(page), int(item)  # type: ignore[return-value]
