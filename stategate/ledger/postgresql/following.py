"""Before a statement runs: lock the rows that it may read, and note those that it may change."""

from typing import Any

from stategate.ledger.postgresql.catalog import Catalog, Relation, quoted
from stategate.ledger.postgresql.locks import Locks
from stategate.ledger.postgresql.plans import Plan
from stategate.ledger.postgresql.rows import Row, Rows
from stategate.ledger.postgresql.writes import Write

_EXPLAIN = "EXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON)"


class Follower:
    def __init__(self, catalog: Catalog, rows: Rows, locks: Locks) -> None:
        self._catalog, self._rows, self._locks = catalog, rows, locks

    def follow(self, statement: str, parameters: Any, write: Write | None) -> bool:
        """Returns whether it calls a function that may read more than its plan shows."""
        catalog = self._catalog
        explained = catalog.run(f"{_EXPLAIN} {statement}", parameters, alone=True)
        plan = Plan(explained[0][0][0]["Plan"], catalog.functions().unrepeatable)
        targets = {(operation, catalog.relation(name).name) for operation, name in plan.targets}
        found = {alias: catalog.relation(scan.table) for alias, scan in plan.scans.items()}
        tables = {alias: table for alias, table in found.items() if table.is_users}
        # A condition on one partition is no condition on its root.
        sources = {a: t.source for a, t in tables.items() if t.may_read and t.kind == "r"}
        done = set()
        # A row before its children, whose list is then read after the wait for it.
        for alias in sorted(tables, key=lambda a: not plan.scans[a].names_one_row(tables[a])):
            table, scan = tables[alias], plan.scans[alias]
            condition = plan.where(scan, sources)
            if (alike := (table.name, condition.replace(f"{alias}.", ""))) not in done:
                done.add(alike)
                rows = self._locks.hold(table, scan, condition, whole=write is not None)
                if write:
                    write.see(table, rows)
                if write and ("Delete", table.name) in targets:
                    self._cascade(write, table, rows, set())
        for operation, name in targets:
            if write and operation == "Insert" and plan.may_update_instead:
                self._hold(write, catalog.relation(name), write.rivals(catalog.relation(name)))
        return bool(plan.calls() & catalog.functions().opaque)

    def _cascade(self, write: Write, table: Relation, rows: list[Row], met: set[str]) -> None:
        keys = [row.key for row in rows if row.version not in met]
        met.update(row.version for row in rows)
        for link in table.children if keys else ():
            child = self._catalog.relation(link.table)
            if link.on_delete in "cnd" and child.may_read:
                own, other = (", ".join(map(quoted, each)) for each in (link.own, link.other))
                having = self._rows.having(table, keys, "p")
                condition = f"({other}) IN (SELECT {own} FROM {table.source} p WHERE {having})"
                found = self._rows.where(child, condition, lock=child.may_lock_rows)
                self._hold(write, child, found)
                if link.on_delete == "c":
                    self._cascade(write, child, found, met)

    def _hold(self, write: Write, table: Relation, rows: list[Row]) -> None:
        self._locks.note(table, rows)
        write.see(table, rows)
