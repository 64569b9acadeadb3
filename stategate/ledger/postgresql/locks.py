"""Keeping what a transaction has read true until it commits, at READ COMMITTED.

Each row is locked before it is read, so a statement sees all that the lock's last holder did. No
lock keeps a new row out: before the commit, each condition is searched again for one.
"""

from collections.abc import Collection, Iterable
from typing import NoReturn

from stategate.errors import SetupError
from stategate.ledger.capture import MAX_ROWS, Contention
from stategate.ledger.postgresql.catalog import Catalog, Name, Relation, quoted
from stategate.ledger.postgresql.plans import Scan
from stategate.ledger.postgresql.rows import Key, Row, Rows, Search
from stategate.storage.errors import Overtaken

# Less than `deadlock_timeout`, so that this transaction gives way, and not the application's.
ROW_WAIT, _TABLE_WAIT = "500ms", "40ms"
# Only for our own commits, which wait for no row by then. Starting again would lengthen the queue.
_TURN_WAIT = "3s"
_OUR_LOCKS = int.from_bytes(b"stga")
_PATIENT = 2  # times that a table may be written under a transaction before it is locked whole


class Locks:
    """A rehearsal locks rows as a commit does, but never a whole table."""

    def __init__(
        self, catalog: Catalog, rows: Rows, contention: Contention, *, commits: bool
    ) -> None:
        self._catalog, self._rows, self._commits = catalog, rows, commits
        self._overtaken = contention.overtaken
        self._seen: dict[Name, dict[Key, str]] = {}  # the versions that others wrote
        self._searches: dict[tuple[Name, str, str], None] = {}
        self._whole: set[Name] = set()

    def begin(self) -> None:
        for name in sorted(self._overtaken):
            if self._overtaken[name] >= _PATIENT:
                self._lock_whole(self._catalog.relation(name))

    def hold(self, table: Relation, scan: Scan, condition: str, *, whole: bool) -> list[Row]:
        """Lock the rows that a scan will read, and return them."""
        self._require_rights(table)
        is_one_row = scan.names_one_row(table)
        is_wide = (
            not is_one_row
            and table.rows > MAX_ROWS
            and self._rows.are_many(table, condition, scan.alias)
        )
        if is_wide:
            self.need_whole([table.name])
            return []
        if not is_one_row:
            self._hold_parent(table, scan)
        found = self._rows.where(
            table, condition, scan.alias, lock=table.may_lock_rows, whole=whole
        )
        if len(found) > MAX_ROWS:
            self.need_whole([table.name])
            return []
        self.note(table, found)
        if not (is_one_row and found):
            self._searches[table.name, scan.alias, condition] = None
        return found

    def note(self, table: Relation, rows: Iterable[Row]) -> None:
        seen = self._seen.setdefault(table.name, {})
        for row in rows:
            if not row.is_ours and seen.setdefault(row.key, row.version) != row.version:
                self._lose(table.name)

    def need_whole(self, names: Collection[Name]) -> None:
        """What was read of these tables cannot be told, so start again with all of them locked."""
        tables = [self._catalog.relation(name) for name in names if self._commits]
        tables = [each for each in tables if each.is_users and each.name not in self._whole]
        for table in tables:
            self._require_rights(table, whole=True)
        if wanted := [each.name for each in tables]:
            self._overtaken.update(dict.fromkeys(wanted, _PATIENT))
            raise Overtaken(f"{wanted[0][1]} has to be locked first")

    def regain(self) -> list[Name]:
        """A rollback to a savepoint lets its locks go. Returns the tables that changed since."""
        changed = []
        for name, seen in self._seen.items():
            table = self._catalog.relation(name)
            for row in self._rows.keyed(table, list(seen)[:MAX_ROWS], lock=table.may_lock_rows):
                if not row.is_ours and seen.get(row.key) != row.version:
                    seen[row.key] = row.version
                    changed.append(name)
        return changed

    def regain_unchanged(self) -> None:
        for name in self.regain():
            self._lose(name)

    def confirm(self, written: Collection[Name]) -> None:
        """Of two commits that could each add a row to what the other has read, one goes first."""
        searched = {name for name, _, _ in self._searches}
        turns = [
            self._turn(name, is_alone=name in searched) for name in sorted(searched | {*written})
        ]
        if not turns:
            return
        searches = [
            Search(self._catalog.relation(name), condition, alias, whole=False)
            for name, alias, condition in self._searches
            if name not in self._whole
        ]
        waiting = f"SET LOCAL lock_timeout = '{_TURN_WAIT}'; SELECT {', '.join(turns)}"
        for search, found in zip(searches, self._rows.find(searches, waiting), strict=True):
            seen = self._seen[search.table.name]
            if any(not row.is_ours and seen.get(row.key) != row.version for row in found):
                self._lose(search.table.name)

    def _turn(self, name: Name, *, is_alone: bool) -> str:
        table = self._rows.literal(self._catalog.relation(name).sql)
        function = "pg_advisory_xact_lock" if is_alone else "pg_advisory_xact_lock_shared"
        return f"{function}({_OUR_LOCKS}, {table}::regclass::oid::int)"

    def _hold_parent(self, table: Relation, scan: Scan) -> None:
        """Whoever adds a refund to an order locks the order, or its foreign key does."""
        equal = scan.equal
        links = [link for link in table.parents if set(link.own) <= equal.keys()]
        parents = [(self._catalog.relation(link.table), link) for link in links]
        if lockable := [each for each in parents if each[0].may_read and each[0].may_lock_rows]:
            parent, link = max(lockable, key=lambda each: each[0].rows)  # the order, not its tenant
            pairs = zip(link.other, link.own, strict=True)
            condition = " AND ".join(f"t.{quoted(theirs)} = {equal[own]}" for theirs, own in pairs)
            self.note(parent, self._rows.where(parent, condition, lock=True, whole=False))

    def _lock_whole(self, table: Relation) -> None:
        if not self._commits:
            return
        if table.may_lock:  # each writer that comes later queues behind this wait
            self._catalog.run(
                f"SET LOCAL lock_timeout = '{_TABLE_WAIT}'; LOCK TABLE {table.sql} "
                f"IN EXCLUSIVE MODE; SET LOCAL lock_timeout = '{ROW_WAIT}'"
            )
        else:
            self._require_rights(table, whole=True)
            self._catalog.run(f"SELECT {self._turn(table.name, is_alone=True)}")
        self._whole.add(table.name)

    def _lose(self, name: Name) -> NoReturn:
        self._overtaken[name] = self._overtaken.get(name, 0) + 1
        raise Overtaken(f"another transaction wrote to {name[1]}")

    def _require_rights(self, table: Relation, *, whole: bool = False) -> None:
        # A table that may only be added to is one whose rows never change.
        is_append_only = table.may_insert and not table.may_lock_rows
        if table.may_read and (
            is_append_only or (table.may_lock if whole else table.may_lock_rows)
        ):
            return
        self._catalog.forget()
        raise SetupError(
            f"the rows that are read from {table.shape.name} have to be locked until the commit, "
            f"and the role may not: GRANT SELECT, UPDATE ON {table.sql} "
            f"TO {quoted(self._catalog.role)}"
        )
