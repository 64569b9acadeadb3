"""One transaction on the user's tables, in which bodies read and write and are watched."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import Any, TypeVar

from sqlalchemy import MetaData

from stategate.gate.changes import Change
from stategate.ledger.capture import Contention, Shape, Watch, as_declared, change_set
from stategate.ledger.generated import Generated
from stategate.ledger.handles import Handles
from stategate.storage.borrowers import TimeLimit
from stategate.storage.errors import LOCK_TIMEOUT, Overtaken, sqlstate
from stategate.storage.lent import Lent

T = TypeVar("T")
Work = Callable[[Handles], T]
_USUAL = TimeLimit("a body")


class Transaction:
    """Get it from `watched`."""

    def __init__(self, connection: Lent, metadata: MetaData, watch: Watch) -> None:
        self._connection, self._tables, self._watch = connection, metadata.tables, watch
        self._generated = Generated(watch.clock, datetime.now(UTC))
        self.shapes: dict[str, Shape] = {}  # of the tables that were written

    def read(self, work: Work[T], limit: TimeLimit = _USUAL) -> T:
        """No other transaction can change the rows that it reads until this one ends."""
        return self._watch.read(lambda: self._lend(Handles(self._connection), work, limit))

    def write(
        self,
        work: Work[T],
        seed: str,
        limit: TimeLimit = _USUAL,
        *,
        is_last: bool = False,
        trial: Sequence[Change] = (),
    ) -> tuple[T, tuple[Change, ...]]:
        """The result, and every row that changed. `trial` has what the same work did before."""

        def attempt() -> tuple[T, list[Change]]:
            handles = Handles(self._connection, seed, writable=True)
            return self._lend(handles, work, limit), handles.db.changes

        (result, notes), found = self._watch.write(attempt, is_last=is_last)
        rows = [as_declared(row, self._tables.get(row.shape.name)) for row in found]
        self.shapes |= {row.shape.name: row.shape for row in rows}
        numbered: set[tuple[str, Any]] = {
            (row.shape.name, row.after[row.shape.key[0]])
            for row in rows
            if row.is_numbered and row.after and row.shape.key
        }
        changes = change_set(rows, notes, self._tables)
        return result, self._generated.marked(changes, trial, self.shapes, numbered)

    def trial(self, work: Callable[[], list[tuple[Change, ...]]]) -> list[tuple[Change, ...]]:
        """Make these writes and undo them, so that making them again shows what is generated."""
        made = self._watch.trial(work)
        if self._generated.may_follow_the_clock([change for each in made for change in each]):
            time.sleep(1 - time.time() % 1)
        return made

    def confirm(self) -> None:
        """Call after the last body, and before Stategate's own tables are written."""
        self._watch.confirm()

    def _lend(self, handles: Handles, work: Work[T], limit: TimeLimit) -> T:
        # PostgreSQL takes nothing after an error.
        return handles.lend(work, limit, savepoint=self._connection.dialect.name == "postgresql")


@contextmanager
def watched(
    connection: Lent, metadata: MetaData, contention: Contention, *, commits: bool
) -> Iterator[Transaction]:
    watch: Watch
    try:
        if connection.dialect.name == "sqlite":
            from stategate.ledger.sqlite import SqliteWatch

            watch = SqliteWatch(connection, metadata)
        else:
            from stategate.ledger.postgresql.watch import PostgresqlWatch

            watch = PostgresqlWatch(connection, metadata, contention, commits=commits)
        with closing(watch):
            yield Transaction(connection, metadata, watch)
    except Exception as error:
        if sqlstate(error) == LOCK_TIMEOUT:
            raise Overtaken("another transaction holds a row that is needed") from error
        raise
