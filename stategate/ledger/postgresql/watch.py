"""Listens to a body's statements: their rows are locked and noted before each of them runs."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC
from typing import Any, TypeVar

from sqlalchemy import MetaData, event
from sqlalchemy.exc import DBAPIError

from stategate.errors import SetupError, StategateError
from stategate.ledger.capture import Clock, Contention, RowChange, Unaccountable
from stategate.ledger.postgresql.catalog import Catalog, Counts, Name, Relation, loads, quoted
from stategate.ledger.postgresql.locks import Locks
from stategate.ledger.postgresql.plans import Plan
from stategate.ledger.postgresql.rows import Row, Rows, row_of
from stategate.ledger.postgresql.writes import Write, unaccountable
from stategate.ledger.rows import HELD, refusal_for
from stategate.storage.errors import Overtaken, is_transient
from stategate.storage.lent import Lent
from stategate.storage.reporting import NOTICE, SETTING

T = TypeVar("T")

# Waiting for less than `deadlock_timeout` makes this transaction, not the application's, the one
# that gives way. The cursor fails when it is saved, which stops any COMMIT but our own.
_BEGIN = f"""
SET LOCAL lock_timeout = '500ms'; SET LOCAL {SETTING} = on;
DECLARE stategate_not_yet CURSOR WITH HOLD FOR SELECT 1 / (random() * 0)::int;
SELECT pg_current_xact_id()::text::bigint, now(), localtimestamp, current_user,
  current_setting('track_counts')::bool
"""
_VERB = re.compile(r"(?:\s|\(|--[^\n]*\n|/\*.*?\*/)*(\w*)", re.DOTALL)
_PLANNED = ("select", "with", "values", "table", "insert", "update", "delete", "merge")
_OPAQUE = ("call", "do")
_HARMLESS = ("savepoint", "release", "set", "reset", "show", "lock", "notify")
_ROUNDS = 4


class PostgresqlWatch:
    def __init__(
        self, connection: Lent, metadata: MetaData, contention: Contention, *, commits: bool
    ) -> None:
        self._connection, self._catalog = connection, Catalog(connection, metadata)
        number, now, local, self._catalog.role, is_counting = self._catalog.run(_BEGIN)[0]
        if not is_counting:
            raise SetupError(
                "Stategate has to count the rows that are written: set track_counts = on"
            )
        self.clock = Clock((now.astimezone(UTC).replace(tzinfo=None), local), number)
        self._rows = Rows(self._catalog, number)
        self._locks = Locks(self._catalog, self._rows, contention, commits=commits)
        self._locks.begin()
        self._counts, self._has_read = self._catalog.written(), False
        self._written: set[Name] = set()
        self._versions: set[str] = set()
        self._write: Write | None = None
        self._is_lent = self._has_let_go = self._may_have_role = False
        self._scanned: dict[Name, int] | None = None  # before a statement that no plan explains
        self._notices: list[str] = []
        self._objection: Exception | None = None
        event.listen(connection, "before_cursor_execute", self._before)
        event.listen(connection, "after_cursor_execute", self._after)
        self._catalog.driver.add_notice_handler(self._notice)

    def read(self, work: Callable[[], T]) -> T:
        self._has_read = True
        with self._lent():
            return work()

    def write(self, work: Callable[[], T], *, is_last: bool) -> tuple[T, list[RowChange]]:
        self._require_no_write()
        known: list[tuple[Relation, list[Row]]] = []
        doubtful: dict[Name, Relation] = {}
        last_counts = None
        for _ in range(_ROUNDS):
            write = Write(self._catalog, self._rows, self._versions)
            for table, rows in known:
                write.see(table, rows)
            self._catalog.run("SAVEPOINT stategate_write")
            result = self._watch(write, work, is_last=is_last)
            counts = self._new_counts()
            unexplained = write.unexplained(counts)
            # With all candidates locked, what is still counted too often was undone or redone.
            is_settled = counts == last_counts and not any(t.hides_rows for t in unexplained)
            if not unexplained or is_settled:
                self._written |= counts.keys()
                return result, list(write.changes(counts))
            self._catalog.run("ROLLBACK TO stategate_write")
            self._locks.regain()
            doubtful |= {table.name: table for table in unexplained}
            known, last_counts = [(t, write.look_back(t)) for t in doubtful.values()], counts
        raise unaccountable(unexplained[0])

    def trial(self, work: Callable[[], T]) -> T:
        for _ in range(_ROUNDS):
            self._catalog.run("SAVEPOINT stategate_trial")
            result = work()
            self._catalog.run("ROLLBACK TO stategate_trial")
            self._new_counts()  # a write that was refused has left some
            if not self._locks.regain():
                return result
        raise Overtaken("its rows keep changing")

    def confirm(self) -> None:
        self._require_no_write()
        self._locks.confirm(self._written)
        # No role or setting of a tenant's may reach our own tables, or the next transaction.
        self._catalog.run(
            f"CLOSE stategate_not_yet; RESET ROLE; RESET ALL; {self._connection.settings}"
        )

    def close(self) -> None:
        self._catalog.driver.remove_notice_handler(self._notice)
        event.remove(self._connection, "before_cursor_execute", self._before)
        event.remove(self._connection, "after_cursor_execute", self._after)

    def _watch(self, write: Write, work: Callable[[], T], *, is_last: bool) -> T:
        self._write = write
        self._notices.clear()
        try:
            with self._lent():
                result = work()
        finally:
            self._write = None
        try:
            if is_last:
                self._catalog.run("SET CONSTRAINTS ALL IMMEDIATE")
        except DBAPIError as error:
            raise refusal_for(error) or error from None
        reports = sorted(map(loads, self._notices), key=lambda each: not each["new"])
        for each in reports:
            table = self._catalog.relation((each["schema"], each["table"]))
            write.see(table, [row_of(table, each["version"], each["new"], each["row"])])
        return result

    @contextmanager
    def _lent(self) -> Iterator[None]:
        self._is_lent, self._has_let_go = True, False
        try:
            yield
        except Exception as error:
            self._objection = self._objection or (error if is_transient(error) else None)
            raise
        finally:
            self._is_lent = False
            if self._objection:  # even if the body has caught it
                raise self._objection
            if self._has_let_go:
                self._locks.regain_unchanged()

    def _before(
        self, _: Any, __: Any, statement: str, parameters: Any, context: Any, ___: Any
    ) -> None:
        if not self._is_lent or (context and context.execution_options.get(HELD)):
            return
        try:
            self._prepare(statement, parameters if isinstance(parameters, list) else [parameters])
        except Exception as error:
            if is_transient(error) or isinstance(error, StategateError):
                self._objection = error
            raise

    def _after(self, _: Any, cursor: Any, statement: str, *__: Any) -> None:
        if not self._is_lent:
            return
        if self._may_have_role:
            self._catalog.role, self._may_have_role = (
                self._catalog.run("SELECT current_user")[0][0],
                False,
            )
        if self._write and cursor.description and "returning" in statement.lower():
            names = [each.name for each in cursor.description]
            self._write.hint(
                statement, (dict(zip(names, row, strict=True)) for row in cursor.fetchall())
            )
            if cursor.rowcount > 0:
                cursor.scroll(0, "absolute")
        if self._scanned is not None:
            before, self._scanned = self._scanned, None
            read = [name for name, n in self._catalog.scanned().items() if n != before.get(name)]
            try:
                self._locks.need_whole(read)
            except Overtaken as error:
                self._objection = error
                raise

    def _prepare(self, statement: str, parameter_sets: list[Any]) -> None:
        verb = _VERB.match(statement)[1].lower()  # type: ignore[index]
        self._rows.statements += 1
        self._may_have_role = verb in ("set", "reset") or "set_config" in statement
        if verb == "rollback" and re.match(r"(?i)\s*rollback\s+to\b", statement):
            self._has_let_go = True
        elif verb in _OPAQUE:
            self._scanned = None if self._write else self._catalog.scanned()
        elif verb in _PLANNED:
            if self._write:
                self._write.hint(
                    statement, (each for each in parameter_sets if isinstance(each, dict))
                )
            if verb != "insert" or re.search(
                r"(?i)\bselect\b[^;]*\bfrom\b(?! \(VALUES)|;", statement
            ):
                for parameters in parameter_sets:
                    self._follow(statement, parameters)
        elif verb not in _HARMLESS:
            raise Unaccountable(f"a body may read and write rows, and not run {verb.upper()}")

    def _follow(self, statement: str, parameters: Any) -> None:
        catalog = self._catalog
        explained = catalog.run(
            f"EXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON) {statement}", parameters, alone=True
        )
        plan = Plan(explained[0][0][0]["Plan"], catalog.functions().unrepeatable)
        targets = [(operation, catalog.relation(name)) for operation, name in plan.targets]
        if foreign := [table.shape.name for _, table in targets if table.kind == "f"]:
            raise Unaccountable(f"{foreign[0]} is in another database: write to it in an Effect")
        tables = {alias: catalog.relation(scan.table) for alias, scan in plan.scans.items()}
        tables = {alias: table for alias, table in tables.items() if _is_users(table)}
        # A condition on one partition is no condition on its root.
        sources = {a: t.source for a, t in tables.items() if t.may_read and t.kind == "r"}
        done = set()
        for alias in sorted(
            tables, key=lambda a: not {*tables[a].shape.key} <= plan.scans[a].equal.keys()
        ):
            table, scan = tables[alias], plan.scans[alias]
            condition = plan.where(scan, sources)
            if (alike := (table.name, condition.replace(f"{alias}.", ""))) in done:
                continue
            done.add(alike)
            rows = self._locks.hold(table, scan, condition, whole=self._write is not None)
            if self._write:
                self._write.see(table, rows)
                if any(
                    operation == "Delete" and each.name == table.name for operation, each in targets
                ):
                    self._follow_cascade(self._write, table, rows, set())
        if not self._write and plan.calls() & catalog.functions().opaque:
            self._scanned = catalog.scanned()

    def _follow_cascade(
        self, write: Write, table: Relation, rows: list[Row], met: set[str]
    ) -> None:
        keys = [row.key for row in rows if row.version not in met]
        met.update(row.version for row in rows)
        for link in table.children if keys else ():
            child = self._catalog.relation(link.table)
            if link.on_delete in "cnd" and child.may_read:
                own, other = (", ".join(map(quoted, each)) for each in (link.own, link.other))
                having = self._rows.having(table, keys, "p")
                parents = f"SELECT {own} FROM {table.source} p WHERE {having}"
                found = self._rows.where(
                    child, f"({other}) IN ({parents})", lock=child.may_lock_rows
                )
                self._locks.note(child, found)
                write.see(child, found)
                if link.on_delete == "c":
                    self._follow_cascade(write, child, found, met)

    def _notice(self, notice: Any) -> None:
        if (notice.message_primary or "").startswith(NOTICE):
            self._notices.append(notice.message_primary.removeprefix(NOTICE))

    def _new_counts(self) -> dict[Name, Counts]:
        """Since they were last taken, by each table's root."""
        before, self._counts = self._counts, self._catalog.written()
        self._has_read = False
        counts: dict[Name, Counts] = {}
        for name, now in self._counts.items():
            if now != (then := before.get(name, Counts())):
                table = self._accountable(name)
                sums = zip(counts.get(table.name, Counts()), now, then, strict=True)
                counts[table.name] = Counts(*(so_far + a - b for so_far, a, b in sums))
        return counts

    def _accountable(self, name: Name) -> Relation:
        if name[0] == "pg_catalog":
            raise Unaccountable(
                "a body may read and write rows, but not truncate, create or alter a table"
            )
        table = self._catalog.relation(name)
        if not _is_users(table):
            raise Unaccountable(f"the table {name[1]} is Stategate's own; tools cannot write it")
        if not table.may_read:
            self._catalog.forget()
            raise SetupError(
                f"it changes {table.shape.name}, which the role may not read and so cannot show: "
                f"GRANT SELECT ON {table.sql} TO {quoted(self._catalog.role)}"
            )
        return table

    def _require_no_write(self) -> None:
        for name in self._new_counts() if self._has_read else ():
            raise Unaccountable(
                f"only a write tool may change {name[1]}; reads and invariants may not"
            )


def _is_users(table: Relation) -> bool:
    is_system = table.name[0] in ("pg_catalog", "information_schema")
    return table.kind in ("r", "p") and not is_system and not table.name[1].startswith("stategate_")
