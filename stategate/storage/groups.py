"""Group commit: writes that queue for SQLite's one writer share a transaction, and so one fsync."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from sqlalchemy import Connection, exc

from stategate.errors import StategateError
from stategate.storage.errors import DatabaseUnavailable, Violation
from stategate.storage.lent import Lent

T = TypeVar("T")
Write = Callable[[Lent], Any]


@dataclass
class _Group:
    writes: list[Write] = field(default_factory=list)
    results: Future[list[Any]] = field(default_factory=Future)


class Groups:
    """The first thread to queue runs the writes of all that join it before its turn comes.

    Nobody returns before the commit. If a write fails, all are rolled back and each is run alone.
    """

    def __init__(self) -> None:
        self._open = _Group()
        self._lock = threading.Lock()

    def write(self, fn: Callable[[Lent], T], transact: Callable[[Write], Any]) -> T:
        context = contextvars.copy_context()
        with self._lock:
            group, place = self._open, len(self._open.writes)
            group.writes.append(lambda connection: context.run(fn, connection))
        if place == 0:
            self._lead(group, transact)
        try:
            return cast(T, group.results.result()[place])
        except Exception as error:
            if len(group.writes) == 1 or isinstance(error, DatabaseUnavailable):
                raise
        return cast(T, transact(lambda connection: _intact(connection, fn(connection))))

    def _lead(self, group: _Group, transact: Callable[[Write], Any]) -> None:
        may_have_committed = False

        def write_all(connection: Lent) -> list[Any]:
            nonlocal may_have_committed
            self._close(group)
            results = _together(connection, group.writes)
            may_have_committed = True
            return results

        try:
            group.results.set_result(transact(write_all))
        except BaseException as error:
            self._close(group)
            is_databases = isinstance(error, Violation | DatabaseUnavailable | exc.DBAPIError)
            if isinstance(error, Exception) and (is_databases or not may_have_committed):
                group.results.set_exception(error)
                return
            # Ctrl-C or a cancellation is this thread's alone, and no write may be run twice.
            group.results.set_exception(DatabaseUnavailable("a shared commit was interrupted"))
            raise

    def _close(self, group: _Group) -> None:
        with self._lock:
            if self._open is group:
                self._open = _Group()


def _together(connection: Lent, writes: list[Write]) -> list[Any]:
    """The release fails if a write undid the others' work and went on in a new transaction."""
    if len(writes) == 1:
        return [_intact(connection, writes[0](connection))]
    connection.exec_driver_sql("SAVEPOINT stategate_group")
    results = [_intact(connection, write(connection)) for write in writes]
    connection.exec_driver_sql("RELEASE stategate_group")
    return results


def _intact(connection: Connection, result: T) -> T:
    """A trigger can roll SQLite's whole transaction back, with an error that a write may catch."""
    driver = connection.connection.dbapi_connection
    if not (driver and driver.in_transaction):
        raise StategateError("nothing was committed: a database error was caught and ignored")
    return result
