"""Listens to a body's statements: their rows are locked and noted before each of them runs."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import MetaData
from sqlalchemy.exc import DBAPIError

from stategate.errors import SetupError, StategateError
from stategate.ledger.capture import Clock, Contention, RowChange, Unaccountable
from stategate.ledger.postgresql.catalog import Catalog, Name, Relation, loads
from stategate.ledger.postgresql.counts import Counter, Tally
from stategate.ledger.postgresql.cursors import listening
from stategate.ledger.postgresql.following import Follower
from stategate.ledger.postgresql.locks import ROW_WAIT, Locks
from stategate.ledger.postgresql.rows import Row, Rows, row_of
from stategate.ledger.postgresql.writes import Write, require_few, unaccountable
from stategate.ledger.room import Room
from stategate.ledger.rows import HELD, refusal_for
from stategate.storage.errors import Overtaken, is_transient
from stategate.storage.lent import Lent
from stategate.storage.reporting import NOTICE, SETTING

T = TypeVar("T")

# The cursor fails when it is saved, which stops any COMMIT but our own.
_BEGIN = f"""
SET LOCAL lock_timeout = '{ROW_WAIT}'; SET LOCAL {SETTING} = on;
DECLARE stategate_not_yet CURSOR WITH HOLD FOR SELECT 1 / (random() * 0)::int;
SELECT pg_current_xact_id()::text::bigint, now(), localtimestamp, current_user,
  current_setting('track_counts')::bool, pg_backend_pid(), inet_client_port(),
  host(inet_client_addr())
"""
_VERB = re.compile(r"(?:\s|\(|--[^\n]*\n|/\*.*?\*/)*(\w*)", re.DOTALL)
_PLANNED = ("select", "with", "values", "table", "insert", "update", "delete", "merge")
_OPAQUE = ("call", "do")
_READS_TOO = re.compile(r"(?i)\bselect\b[^;]*\bfrom\b(?! \(VALUES)|\bdo update\b|;")
_SAVEPOINT = re.compile(
    r"(?i)\s*((?P<back>rollback\s+to)(\s+savepoint)?|savepoint)\s+(?P<name>[^\s;]+)"
)
_SETS_A_ROLE = re.compile(r"(?i)^\s*(re)?set\b|set_config")
_HARMLESS = ("release", "set", "reset", "show", "lock", "notify")
_ROUNDS = 5


class PostgresqlWatch:
    def __init__(
        self, connection: Lent, metadata: MetaData, contention: Contention, *, commits: bool
    ) -> None:
        self._connection, self._catalog = connection, Catalog(connection, metadata)
        begun, counts = self._catalog.begin(_BEGIN)
        number, now, local, self._catalog.role, is_counting, *session = begun
        if not is_counting:
            raise SetupError(
                "Stategate has to count the rows that are written: set track_counts = on"
            )
        self.clock = Clock(
            (now.astimezone(UTC).replace(tzinfo=None), local),
            frozenset(map(str, (number, number % 2**32, *filter(None, session)))),
        )
        self._rows = Rows(self._catalog, number)
        self._locks = Locks(self._catalog, self._rows, contention, commits=commits)
        self._locks.begin()
        self._follower = Follower(self._catalog, self._rows, self._locks)
        self._counter = Counter(self._catalog, counts)
        self._written: set[Name] = set()
        self._versions: set[str] = set()
        self._write: Write | None = None
        self._declared, self._rows_told = metadata.tables, 0
        self._room = Room(0, self._declared)  # of the write that is running
        self._is_lent = self._has_let_go = self._has_read = False
        self._unseen: tuple[dict[Name, int], Tally] | None = None  # before an opaque statement
        self._savepoints: dict[str, tuple[Tally, int, Any]] | None = None  # if they are followed
        self._notices: list[str] = []
        self._objection: Exception | None = None
        self._catalog.driver.add_notice_handler(self._notice)

    def read(self, work: Callable[[], T]) -> T:
        self._has_read = True
        with self._lent():
            return work()

    def write(
        self, work: Callable[[Room], T], left: int, *, is_last: bool
    ) -> tuple[T, list[RowChange]]:
        self._require_no_write()
        known: list[tuple[Relation, list[Row]]] = []
        doubtful: dict[Name, Relation] = {}
        last_counts = self._savepoints = None
        for _ in range(_ROUNDS):
            write = Write(self._catalog, self._rows, self._versions)
            for table, rows in known:
                write.see(table, rows)
            self._catalog.run("SAVEPOINT stategate_write")
            self._room = room = Room(left, self._declared)
            result = self._watch(write, partial(work, room), is_last=is_last)
            counts = self._counter.since_last()
            if self._has_let_go and counts and self._savepoints is None:
                # Counting at each savepoint is dear, so it is done for a body that rolls back.
                self._savepoints = {}
                self._catalog.run("ROLLBACK TO stategate_write")
                self._locks.regain()
                continue
            if (total := sum(map(sum, counts.values()))) > self._rows_told:  # as by a function
                room.wrote(total - self._rows_told, (), partial(write.so_far, counts))
            unexplained = write.unexplained(counts)
            # With all candidates locked, what is still counted too often was written twice.
            is_stable = counts == last_counts and not any(t.hides_rows for t in unexplained)
            if not unexplained or is_stable:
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
            self._counter.go_back_to({})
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

    def _watch(self, write: Write, work: Callable[[], T], *, is_last: bool) -> T:
        self._write, self._rows_told = write, 0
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
        driver, self._is_lent, self._has_let_go = self._catalog.driver, True, False
        driver.commit = driver.rollback = self._refuse_to_end
        try:
            with listening(driver, self._before, self._after):
                yield
        except Exception as error:
            self._objection = self._objection or (error if is_transient(error) else None)
            raise
        finally:
            self._is_lent = False
            del driver.commit, driver.rollback
            if self._objection:  # even if the body has caught it
                raise self._objection
            if self._has_let_go:
                self._locks.regain_unchanged()

    def _before(self, statement: str, sets: list[Any]) -> None:
        if not statement.startswith(f"UPDATE {HELD}"):
            self._listen(self._prepare, statement, sets)

    def _after(self, statement: str, sets: list[Any], cursor: Any) -> None:
        self._listen(self._conclude, statement, cursor)
        self._listen(self._measure, statement, sets, cursor)

    def _refuse_to_end(self) -> None:
        self._objection = Unaccountable(
            "a body may commit the session or the connection that it is given, but not the driver's"
        )
        raise self._objection

    def _listen(self, listener: Callable[..., None], *given: Any) -> None:
        try:
            if self._is_lent:
                listener(*given)
        except Exception as error:
            if is_transient(error) or isinstance(error, StategateError):
                self._objection = error
            raise

    def _prepare(self, statement: str, sets: list[Any]) -> None:
        verb, write = _verb(statement), self._write
        is_opaque = verb in _OPAQUE
        self._rows.statements += 1
        if verb in _PLANNED:
            if write:
                write.hint(statement, (each for each in sets if isinstance(each, dict)))
            for each in sets if verb != "insert" or _READS_TOO.search(statement) else ():
                is_opaque |= self._follower.follow(statement, each, write)
        elif not (is_opaque or verb in _HARMLESS or _SAVEPOINT.match(statement)):
            raise Unaccountable(f"a body may read and write rows, and not run {verb.upper()}")
        self._unseen = (self._catalog.scanned(), self._counter.so_far()) if is_opaque else None

    def _conclude(self, statement: str, cursor: Any) -> None:
        text = statement.lower()
        if self._write and "insert" in text and "returning" in text and cursor.description:
            names = [each.name for each in cursor.description]
            returned = [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
            self._write.hint(statement, returned)
            if returned:
                cursor.scroll(0, "absolute")
        if savepoint := _SAVEPOINT.match(statement):
            self._pass_savepoint(savepoint["name"], is_rollback=bool(savepoint["back"]))
        if _SETS_A_ROLE.search(statement):
            self._catalog.role = self._catalog.run("SELECT current_user")[0][0]
        unseen, self._unseen = self._unseen, None
        # A function that writes guards its own rows, as it does for the application.
        if unseen and unseen[1] == self._counter.so_far():
            scanned = self._catalog.scanned()
            self._locks.need_whole(
                [name for name in scanned if scanned[name] != unseen[0].get(name)]
            )

    def _measure(self, statement: str, sets: list[Any], cursor: Any) -> None:
        if not (write := self._write) or (verb := _verb(statement)) not in (*_PLANNED, *_OPAQUE):
            return
        rows = 0 if verb == "select" else max(0, cursor.rowcount)
        self._rows_told += rows
        values = (
            v for each in sets for v in (each.values() if isinstance(each, dict) else each or ())
        )
        self._room.wrote(rows or 1, values, lambda: self._changed_so_far(write))

    def _changed_so_far(self, write: Write) -> Iterator[RowChange]:
        counts = self._counter.readable_so_far()
        yield from write.so_far(counts)
        if not self._has_let_go:  # or some of them are undone
            require_few(counts)

    def _pass_savepoint(self, name: str, *, is_rollback: bool) -> None:
        self._has_let_go |= is_rollback
        if not (self._write and self._savepoints is not None):
            return
        if not is_rollback:
            self._savepoints[name] = self._counter.so_far(), len(self._notices), self._write.mark()
        elif name in self._savepoints:
            counts, notices, mark = self._savepoints[name]
            self._counter.go_back_to(counts)
            self._write.go_back_to(mark)
            del self._notices[notices:]

    def _notice(self, notice: Any) -> None:
        if (notice.message_primary or "").startswith(NOTICE):
            self._notices.append(notice.message_primary.removeprefix(NOTICE))

    def _require_no_write(self) -> None:
        has_read, self._has_read = self._has_read, False
        for name in self._counter.since_last() if has_read else ():
            raise Unaccountable(
                f"only a write tool may change {name[1]}; reads and invariants may not"
            )


def _verb(statement: str) -> str:
    return _VERB.match(statement)[1].lower()  # type: ignore[index]
