"""One database, and the four kinds of transaction that Stategate runs on it."""

import os
import random
import shutil
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Self, TypeVar

from sqlalchemy import URL, Connection, Engine, MetaData, Table, exc

from stategate.errors import SetupError, StategateError
from stategate.storage import engines, migrate, rights
from stategate.storage.errors import (
    LOCK_TIMEOUT,
    LOST_RACE,
    DatabaseUnavailable,
    Locked,
    Overtaken,
    Violation,
    is_busy,
    is_outage,
    is_read_only,
    sqlstate,
)
from stategate.storage.lent import Lent

T = TypeVar("T")

DEFAULT_URL = "sqlite:///.stategate/stategate.db"
_ATTEMPTS = 40


class _Mode(NamedTuple):
    isolation: str  # on PostgreSQL; SQLite has one writer at a time, and so is always serializable
    writes: bool
    commits: bool


_READ = _Mode("REPEATABLE READ READ ONLY", writes=False, commits=False)
_WRITE = _Mode("READ COMMITTED", writes=True, commits=True)
_REHEARSE = _Mode("READ COMMITTED", writes=True, commits=False)


class Database:
    """SQLite or PostgreSQL, safe to share between threads.

    Each transaction calls `fn(connection)` and returns its result. An exception rolls it back.
    `fn` may be called again, and on another thread, so it should change nothing but the database.
    """

    def __init__(self, url: str) -> None:
        parsed = engines.parse_url(url)
        self.is_sqlite = parsed.drivername == "sqlite"
        self._name = URL.create(
            parsed.get_backend_name(),
            parsed.username,
            host=parsed.host,
            port=parsed.port,
            database=parsed.database,
        ).render_as_string()
        self._writer = threading.Lock()
        self._queued: set[int] = set()  # the threads that wait for the writer's turn
        if not self.is_sqlite:
            self.engine = self._reader = engines.postgresql_engine(parsed)
            return
        if parsed.database in (None, "", ":memory:"):
            # Connections cannot share SQLite's memory with isolation, so use a throwaway file.
            folder = tempfile.mkdtemp(prefix="stategate-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            parsed = parsed.set(database=os.path.join(folder, "stategate.db"))
        self.engine = engines.sqlite_engine(parsed, read_only=False)
        self._reader = engines.sqlite_engine(parsed, read_only=True)

    @classmethod
    def from_env(cls) -> Self:
        return cls(os.environ.get("STATEGATE_DATABASE_URL") or DEFAULT_URL)

    def describe(self) -> str:
        """The URL without its password and options, fit for a log."""
        return self._name

    def close(self) -> None:
        self._reader.dispose()
        self.engine.dispose()

    @property
    def exists(self) -> bool:
        """Unlike a transaction, asking this does not create SQLite's file."""
        return not self.is_sqlite or os.path.isfile(self.engine.url.database or "")

    def missing(self, *user_metadata: MetaData) -> list[Table]:
        if not self.exists:
            return [table for each in user_metadata for table in each.tables.values()]
        return self.read(lambda connection: migrate.missing(connection, user_metadata))

    def migrate(self, *user_metadata: MetaData) -> None:
        """Bring Stategate's tables up to date, and create those of the user's that are missing."""
        with self.setting_up():
            if not self.read(lambda connection: migrate.is_current(connection, user_metadata)):
                self.write(lambda connection: migrate.upgrade(connection, user_metadata))

    def move_in(self, *user_metadata: MetaData) -> None:
        """What a worker does first. It creates no table of the user's, and needs no DDL rights."""
        with self.setting_up():
            if missing := self.missing(*user_metadata):
                raise migrate.lacking(self._name, missing)
            self.migrate()
            self.read(rights.require_own)

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        """Turns a lack of rights into the message that says who can mend it."""
        try:
            yield
        except exc.DBAPIError as error:
            if sqlstate(error) != rights.NOT_ALLOWED:
                raise
            cause = str(error.orig).partition("\n")[0]
            raise SetupError(f"cannot set up {self._name}: {cause}. {rights.FIX}") from None

    def read(self, fn: Callable[[Lent], T]) -> T:
        """See one consistent state, and change nothing."""
        return self._run(fn, _READ)

    def write(self, fn: Callable[[Lent], T], patience: float = engines.PATIENCE) -> T:
        """Commit. On PostgreSQL, each statement sees what others have committed by then.

        It waits `patience` seconds for rows that others have locked.
        """
        return self._run(fn, _WRITE, patience)

    def rehearse(self, fn: Callable[[Lent], T], patience: float = engines.PATIENCE) -> T:
        """Write, and always roll back."""
        return self._run(fn, _REHEARSE, patience)

    def _run(self, fn: Callable[[Lent], T], mode: _Mode, patience: float = engines.PATIENCE) -> T:
        until = time.monotonic() + patience
        for attempt in range(_ATTEMPTS):
            try:
                return self._attempt(fn, mode)
            except Overtaken as error:
                cause = str(error)
                if sqlstate(error) == LOCK_TIMEOUT and time.monotonic() > until:
                    raise Locked(f"{cause}, in {self._name}") from None
            except Exception as error:
                cause = " ".join(str(getattr(error, "orig", error)).split())
                if is_busy(error) and attempt + 1 < _ATTEMPTS and time.monotonic() < until:
                    continue
                if mode.writes and is_read_only(error):
                    self.engine.dispose()  # the address may lead to a new primary by now
                    raise self._unavailable(cause) from error
                if is_outage(error) or isinstance(error, exc.TimeoutError):
                    raise self._unavailable(cause) from error
                if sqlstate(error) not in LOST_RACE:
                    raise
            time.sleep(random.uniform(0, min(0.25, 0.004 * 2**attempt)))
        raise Locked(f"other transactions got in the way {_ATTEMPTS} times: {cause}")

    def _attempt(self, fn: Callable[[Lent], T], mode: _Mode) -> T:
        with self._turn(mode), self._begin(mode) as connection:
            if self.is_sqlite and mode.writes:
                connection.is_in_the_way = lambda: bool(self._queued)
            try:
                result = fn(connection)
            finally:
                if connection.revoked:  # whatever has gone wrong since follows from that
                    raise connection.revoked from None
            if mode.commits:
                self._commit(connection)
            return result

    @contextmanager
    def _turn(self, mode: _Mode) -> Iterator[None]:
        """Queue this process's SQLite writers, which would otherwise poll for the file's lock."""
        if not (self.is_sqlite and mode.writes):
            yield
            return
        self._queued.add(threading.get_ident())
        has_turn = self._writer.acquire(timeout=engines.PATIENCE)
        self._queued.discard(threading.get_ident())
        if not has_turn:
            raise self._unavailable("another write is taking too long")
        try:
            yield
        finally:
            self._writer.release()

    def _begin(self, mode: _Mode) -> Lent:
        engine = self.engine if mode.writes else self._reader
        if self.is_sqlite:
            return _open(engine, "BEGIN IMMEDIATE" if mode.writes else "BEGIN")
        begin = f"BEGIN ISOLATION LEVEL {mode.isolation}"
        settings = f"SET LOCAL lock_timeout = '{engines.PATIENCE}s'; {engines.FIND_OWN_TABLES}"
        try:
            return _open(engine, begin, settings)
        except exc.DBAPIError as error:
            if not error.connection_invalidated:
                raise
            return _open(engine, begin, settings)  # the server restarted, and the pool is emptied

    def _commit(self, connection: Connection) -> None:
        driver = connection.connection.dbapi_connection
        # A caught error may have undone the transaction, and COMMIT would not say so.
        if driver and (
            not driver.in_transaction
            if self.is_sqlite
            else driver.info.transaction_status.name == "INERROR"
        ):
            raise StategateError("nothing was committed: a database error was caught and ignored")
        try:
            Connection.commit(connection)
        except exc.DBAPIError as error:
            connection.invalidate()  # SQLite leaves the transaction open after a failed COMMIT
            if isinstance(error, exc.IntegrityError):
                raise Violation("constraint", "a deferred constraint does not hold") from error
            raise

    def _unavailable(self, cause: str) -> DatabaseUnavailable:
        return DatabaseUnavailable(
            f"cannot use the database {self._name}: {cause}. "
            "Check that it is up, and that STATEGATE_DATABASE_URL is right"
        )


def _open(engine: Engine, begin: str, settings: str = "") -> Lent:
    connection = Lent(engine)
    connection.settings = settings
    try:
        if settings:
            _begin_on_postgresql(connection, f"{begin}; {settings}")
        else:
            _begin_on_sqlite(connection, begin)
    except BaseException:
        connection.close()
        raise
    return connection


def _begin_on_sqlite(connection: Lent, sql: str) -> None:
    until = time.monotonic() + 1
    while True:
        try:
            return connection.exec_driver_sql(sql).close()
        except exc.OperationalError as error:
            if not is_busy(error) or time.monotonic() > until:
                raise


def _begin_on_postgresql(connection: Lent, sql: str) -> None:
    """Past psycopg's cursors, which would spend a round trip on a BEGIN of their own."""
    import psycopg

    driver: Any = connection.connection.dbapi_connection
    connection.begin()
    with suppress(psycopg.Error):
        if driver.pgconn.exec_(sql.encode()).status == psycopg.pq.ExecStatus.TUPLES_OK:
            return
    # SQLAlchemy has to meet the error itself, to name it and to empty the pool after a restart.
    connection.exec_driver_sql(f"ROLLBACK; {sql}").close()
