"""Accounting for one write: rows are looked for until they explain the server's own counts."""

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, repeat
from typing import Any

from sqlalchemy.exc import DataError

from stategate.errors import Refusal
from stategate.ledger.capture import MAX_ROWS, RowChange, Unaccountable
from stategate.ledger.postgresql.catalog import Catalog, Counts, Name, Relation, quoted
from stategate.ledger.postgresql.rows import Key, Row, Rows, Search

_Pair = tuple[Row | None, Row | None]  # before and after
MAX_SCANNED_BYTES = 256 * 1024 * 1024
_HELPINGS = (16, 128, 1024, 4096)  # of rows, so that wide ones are not all fetched
_INSERTS_INTO = re.compile(r'(?i)\bINSERT\s+INTO\s+(?:(?:"[^"]+"|\w+)\.)?("[^"]+"|\w+)')
_NTH_ROW = re.compile(r"(.*?)(__\d+|_m\d+)?")  # SQLAlchemy's names for the rows of one INSERT
_SIZE = """
SELECT coalesce(sum(pg_relation_size(relid)), pg_relation_size(%(name)s::regclass))
FROM pg_partition_tree(%(name)s::regclass)
"""


@dataclass
class _Touched:
    """One table's rows that a write has come near."""

    table: Relation
    before: dict[Key, Row] = field(default_factory=dict)
    written: dict[Key, None] = field(default_factory=dict)
    versions: set[str] = field(default_factory=set)  # each stands for an insert or an update
    now: dict[Key, Row] = field(default_factory=dict)

    @property
    def inserted(self) -> int:
        return len(self.written.keys() - self.before.keys())

    @property
    def deleted(self) -> int:
        return len((self.before.keys() | self.written.keys()) - self.now.keys())

    def has_old_rows(self, counts: Counts) -> bool:
        return (len(self.versions) - self.inserted, self.deleted) == counts[1:]

    def explains(self, counts: Counts) -> bool:
        return self.has_old_rows(counts) and self.inserted == counts.inserted


class Write:
    def __init__(self, catalog: Catalog, rows: Rows, earlier: set[str]) -> None:
        """`earlier` has the versions that the transaction's earlier writes left, and gets more."""
        self._catalog, self._rows, self._earlier = catalog, rows, earlier
        self._tables: dict[Name, _Touched] = {}
        self._hints: dict[str, list[dict[str, Any]]] = {}  # inserted values, by bare table name

    def see(self, table: Relation, rows: Iterable[Row]) -> None:
        touched = self._touched(table)
        for row in rows:
            if row.version in touched.versions or (
                row.is_ours and row.version not in self._earlier
            ):
                touched.versions.add(row.version)
                touched.written[row.key] = None
            else:
                touched.before.setdefault(row.key, row)

    def hint(self, statement: str, rows: Iterable[dict[str, Any]]) -> None:
        """An INSERT's parameters, or what it returned, mostly hold the keys of its rows."""
        if into := _INSERTS_INTO.search(statement):
            name = into[1].strip('"') if into[1].startswith('"') else into[1].lower()
            for values in rows:
                nth: dict[str | None, dict[str, Any]] = {}
                for parameter, value in values.items():
                    column, suffix = _NTH_ROW.fullmatch(parameter).groups()  # type: ignore[union-attr]
                    nth.setdefault(suffix, {})[column] = value
                self._hints.setdefault(name, []).extend(nth.values())

    def rivals(self, table: Relation) -> list[Row]:
        """The rows that an upsert may update instead, locked."""
        keys = dict.fromkeys([table.shape.key, *((name,) for name in sorted(table.shape.unique))])
        return [*chain(*self._named([(table, each) for each in keys], lock=table.may_lock_rows))]

    def mark(self) -> dict[Name, tuple[dict[Key, None], set[str]]]:
        return {name: (dict(t.written), set(t.versions)) for name, t in self._tables.items()}

    def go_back_to(self, mark: dict[Name, tuple[dict[Key, None], set[str]]]) -> None:
        for name, touched in self._tables.items():
            written, versions = mark.get(name, ({}, set()))
            touched.written, touched.versions = dict(written), set(versions)

    def unexplained(self, counts: dict[Name, Counts]) -> list[Relation]:
        """Find each new version. Returns the tables that may have lost rows that nobody saw."""
        require_few(counts)
        tables = [self._touched(self._catalog.relation(name)) for name in counts]
        met = [each for each in tables if each.before or each.written]
        searches = [Search(t.table, self._rows.having(t.table, t.before | t.written)) for t in met]
        for each, rows in zip(met, self._rows.find(searches) if met else (), strict=True):
            self._find(each, rows)
        short = [
            t
            for t in tables
            if counts[t.table.name].inserted and not t.explains(counts[t.table.name])
        ]
        named = self._named([(each.table, each.table.shape.key) for each in short], lock=False)
        for each, rows in zip(short, named, strict=True):
            self._find(each, rows)
        return [each.table for each in tables if not self._search(each, counts[each.table.name])]

    def look_back(self, table: Relation) -> list[Row]:
        """After a rollback: the rows that the write may have updated or deleted."""
        lock, touched = table.may_lock_rows, self._touched(table)
        keyed = self._rows.keyed(table, touched.written, lock=lock) if table.shape.key else []
        released = self._rows.released(table, lock=lock)
        if len(released) > MAX_ROWS:
            raise unaccountable(table)
        return [*keyed, *released]

    def changes(self, counts: dict[Name, Counts]) -> Iterator[RowChange]:
        for name, touched in self._tables.items():
            if name not in counts:
                continue
            table = touched.table
            if touched.inserted > counts[name].inserted + counts[name].updated:
                raise unaccountable(table)
            self._earlier |= touched.versions
            keys = [
                *sorted(touched.before, key=_natural),
                *(k for k in touched.now if k not in touched.before),
            ]
            for key in keys:
                before, after = (each.get(key) for each in (touched.before, touched.now))
                old, new = (each and table.values(each.values) for each in (before, after))
                if old != new:
                    yield RowChange(table.shape, old, new)

    def so_far(self, counts: dict[Name, Counts]) -> Iterator[RowChange]:
        """The changes that are easy to find while the body runs. Looking changes nothing."""
        for name, each in counts.items():
            table = self._catalog.relation(name)
            before = self._tables[name].before if name in self._tables else {}
            pairs = chain(
                self._old_rows(table, before) if each.updated or each.deleted else (),
                islice(self._new_rows(table, before, each), max(0, each.inserted)),
            )
            for pair in pairs:
                old, new = (row and table.values(row.values) for row in pair)
                if old != new:
                    yield RowChange(table.shape, old, new)

    def _old_rows(self, table: Relation, before: dict[Key, Row]) -> Iterator[_Pair]:
        keys, sizes = iter(before), chain(_HELPINGS, repeat(_HELPINGS[-1]))
        while some := list(islice(keys, next(sizes))):
            now = {row.key: row for row in self._rows.keyed(table, some)}
            # A row that is out of sight may be only hidden.
            yield from ((before[k], now.get(k)) for k in some if k in now or not table.hides_rows)

    def _new_rows(self, table: Relation, before: dict[Key, Row], counts: Counts) -> Iterator[_Pair]:
        met = set(before)
        for place in (self._last, self._highest, self._hinted):
            for most in _HELPINGS:
                rows = place(table, counts, most)
                new = (r for r in rows if not (r.key in met or r.version in self._earlier))
                yield from ((None, r) for r in new)
                met.update(row.key for row in rows)
                if len(rows) != most:
                    break

    def _hinted(self, table: Relation, _: Counts, most: int) -> list[Row]:
        """Where a random key is, in a table that has free space in its middle."""
        [rows] = self._named([(table, table.shape.key)], lock=False, most=most)
        return [row for row in rows if row.is_ours]

    def _touched(self, table: Relation) -> _Touched:
        return self._tables.setdefault(table.name, _Touched(table))

    def _search(self, touched: _Touched, counts: Counts) -> bool:
        """For rows that no statement has named: from the cheapest place to the dearest."""
        table = touched.table
        for place in (self._highest, self._last):
            if not touched.explains(counts) and counts.inserted:
                self._find(touched, place(table, counts))
        if touched.explains(counts):
            return True
        size = self._catalog.run(_SIZE, {"name": table.sql})[0][0]
        if size > MAX_SCANNED_BYTES:
            raise unaccountable(table)
        self._find(touched, self._rows.ours(table))
        # An insert that was not found was undone, unless a policy hides its row.
        return touched.explains(counts) if table.hides_rows else touched.has_old_rows(counts)

    def _find(self, touched: _Touched, rows: list[Row]) -> None:
        known = [
            r
            for r in rows
            if r.key in touched.before or (r.is_ours and r.version not in self._earlier)
        ]
        self.see(touched.table, known)
        touched.now |= {row.key: row for row in known}

    def _named(
        self,
        wanted: list[tuple[Relation, tuple[str, ...]]],
        *,
        lock: bool,
        most: int = MAX_ROWS + 1,
    ) -> list[list[Row]]:
        """For each table, the rows that have the hints' values in these columns."""
        searches = {}
        for place, (table, columns) in enumerate(wanted):
            hints = (h for h in self._hints.get(table.name[1], ()) if {*columns} <= h.keys())
            if columns and (keys := {tuple(str(each[name]) for name in columns) for each in hints}):
                searches[place] = Search(
                    table, self._rows.having(table, keys, columns=columns), lock=lock, most=most
                )
        found = dict(zip(searches, self._tried([*searches.values()]), strict=True))
        return [found.get(place, []) for place in range(len(wanted))]

    def _tried(self, searches: list[Search]) -> list[list[Row]]:
        if not searches:
            return []
        try:
            return self._rows.find(searches, "SAVEPOINT stategate_hint", "RELEASE stategate_hint")
        except DataError:  # a parameter may be named as the key, and be something else
            self._catalog.run("ROLLBACK TO stategate_hint; RELEASE stategate_hint")
        return [self._tried([each])[0] for each in searches] if searches[1:] else [[]]

    def _highest(self, table: Relation, counts: Counts, most: int = MAX_ROWS + 1) -> list[Row]:
        """Where a serial key is."""
        if not table.shape.key:
            return []
        first = quoted(table.shape.key[0])
        last = f"SELECT {first} FROM {table.source} ORDER BY 1 DESC LIMIT {counts.inserted + 200}"
        return self._rows.ours(table, f"t.{first} = ANY(ARRAY({last}))", most)

    def _last(self, table: Relation, _: Counts, most: int = MAX_ROWS + 1) -> list[Row]:
        """A table that only grows does so at its end."""
        if table.kind == "p":
            return []
        pages = f"pg_relation_size({self._rows.literal(table.sql)}::regclass) / 8192"
        start = self._catalog.run(f"SELECT greatest({pages} - 1024, 0)")[0][0]
        return self._rows.ours(table, f"t.ctid >= '({start},0)'", most)


def require_few(counts: dict[Name, Counts]) -> None:
    if sum(map(sum, counts.values())) > MAX_ROWS:
        raise Refusal(f"it would change more than {MAX_ROWS:,} rows")


def _natural(key: Key) -> list[tuple[int, str]]:
    return [(len(each) if each.isdigit() else 0, each) for each in key]


def unaccountable(table: Relation) -> Unaccountable:
    name = table.shape.name
    if table.hides_rows:
        return Unaccountable(
            f"it changes rows of {name} that row-level security hides, so no request could show "
            "them. Give the worker's role a policy that lets it read what it writes"
        )
    return Unaccountable(
        f"it changes rows of {name} that cannot be found, so no request could show them. "
        f"Have the table report them: stategate migrate --watch {shlex.quote(name)}"
    )
