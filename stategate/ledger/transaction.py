"""One transaction on the user's tables, in which bodies read and write and are watched."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import Any, Protocol, TypeVar

from sqlalchemy import MetaData

from stategate.gate.changes import Change
from stategate.jsondata import MAX_CHANGE_SET_BYTES
from stategate.ledger.capture import Clock, Contention, RowChange, Shape, as_declared, change_set
from stategate.ledger.generated import Generated
from stategate.ledger.handles import Handles
from stategate.ledger.room import Room, size
from stategate.storage.borrowers import TimeLimit
from stategate.storage.errors import LOCK_TIMEOUT, Overtaken, is_transient, sqlstate
from stategate.storage.lent import Lent

T = TypeVar("T")
Work = Callable[[Handles], T]
_USUAL = TimeLimit("a body")


class Watch(Protocol):
    """Follows what bodies do in one transaction."""

    clock: Clock

    def read(self, work: Callable[[], T]) -> T:
        """Hold the rows that the work reads until the transaction ends."""

    def write(
        self, work: Callable[[Room], T], left: int, *, is_last: bool
    ) -> tuple[T, list[RowChange]]:
        """The work has `left` bytes of room, and may run again.

        After the last write, deferred triggers fire too.
        """

    def trial(self, work: Callable[[], T]) -> T:
        """Undo the work, and hold the rows that it saw as they were."""

    def confirm(self) -> None:
        """Raise `Overtaken` unless all that was read is still so, and keep it so."""

    def close(self) -> None: ...


class Transaction:
    """Get it from `watched`."""

    def __init__(
        self, connection: Lent, metadata: MetaData, watch: Watch, contention: Contention
    ) -> None:
        self._connection, self._tables, self._watch = connection, metadata.tables, watch
        self._contention, self._left = contention, MAX_CHANGE_SET_BYTES
        self._is_postgresql = connection.dialect.name == "postgresql"
        self._generated = Generated(watch.clock, datetime.now(UTC))
        self.shapes: dict[str, Shape] = {}  # of the tables that were written

    def read(self, work: Work[T], limit: TimeLimit = _USUAL) -> T:
        """No other transaction can change the rows that it reads until this one ends."""

        def attempt() -> T:
            with self._saving_savepoints(lambda _: self._connection.has_failed):
                careful = self._contention.needs_savepoints
                return Handles(self._connection).lend(work, limit, savepoint=careful)

        return self._watch.read(attempt)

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

        def attempt(room: Room) -> tuple[T, list[Change]]:
            careful = self._contention.needs_savepoints
            handles = Handles(self._connection, seed, room=room, savepoints=careful)
            try:
                with self._saving_savepoints(handles.went_on_after_failure):
                    result = handles.lend(work, limit, savepoint=self._is_postgresql)
            except Exception as error:
                if room.refusal is None or is_transient(error):
                    raise
            room.require(0)
            return result, handles.db.changes

        (result, notes), found = self._watch.write(attempt, self._left, is_last=is_last)
        rows = [as_declared(row, self._tables.get(row.shape.name)) for row in found]
        self.shapes |= {row.shape.name: row.shape for row in rows}
        numbered: set[tuple[str, Any]] = {
            (row.shape.name, row.after[row.shape.key[0]])
            for row in rows
            if row.is_numbered and row.after and row.shape.key
        }
        changes = change_set(rows, notes, self._tables)
        changes = self._generated.marked(changes, trial, self.shapes, numbered)
        taken = sum(map(size, changes))
        Room(self._left, self._tables).require(taken)
        self._left -= taken
        return result, changes

    def trial(self, work: Callable[[], list[tuple[Change, ...]]]) -> list[tuple[Change, ...]]:
        """Make these writes and undo them, so that making them again shows what is generated."""
        left = self._left

        def undone() -> list[tuple[Change, ...]]:
            try:
                return work()
            finally:
                self._left = left

        made = self._watch.trial(undone)
        if self._generated.may_follow_the_clock([change for each in made for change in each]):
            time.sleep(1 - time.time() % 1)
        return made

    def confirm(self) -> None:
        """Call after the last body, and before Stategate's own tables are written."""
        self._watch.confirm()

    @contextmanager
    def _saving_savepoints(self, needed_one: Callable[[Exception | None], bool]) -> Iterator[None]:
        """PostgreSQL takes nothing after an error, short of a rollback to a savepoint.

        Each costs two round trips and few are used, so they are taken only on a second attempt.
        """

        def start_again_if_needed(error: Exception | None) -> None:
            if self._is_postgresql and not self._contention.needs_savepoints and needed_one(error):
                self._contention.needs_savepoints = True
                raise Overtaken("a statement failed, and the transaction has to go on") from None

        try:
            yield
        except Exception as error:
            if not is_transient(error):
                start_again_if_needed(error)
            raise
        start_again_if_needed(None)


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
            yield Transaction(connection, metadata, watch, contention)
    except Exception as error:
        if sqlstate(error) == LOCK_TIMEOUT:
            raise Overtaken("another transaction holds a row that is needed") from error
        raise
