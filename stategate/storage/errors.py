"""Tells a driver's errors apart: an outage, a lost race, or a fault of the statement."""

import sqlite3

from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from stategate.errors import StategateError, TryLater

LOCK_TIMEOUT = "55P03"
LOST_RACE = ("40001", "40P01")  # serialization failure, deadlock

READ_ONLY = "25006"

# Connection, login, no such database, resources, lock timeout, shutdown, I/O.
_POSTGRESQL_OUTAGES = ("08", "28", "3D", "53", LOCK_TIMEOUT, "57", "58")
_SQLITE_OUTAGES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_PROTOCOL,
}


class DatabaseUnavailable(StategateError):
    """The database cannot be used just now. If this interrupts a COMMIT, it may have happened."""


class Locked(DatabaseUnavailable):
    """The database is up, and another transaction keeps holding what is needed."""


class TimedOut(TryLater):
    """Users' code took too long, and its transaction was rolled back."""


class Overtaken(StategateError):
    """Another transaction got in the way, so this one is rolled back and starts again."""


class Violation(StategateError):
    """A change set would break an invariant or one of the database's constraints."""

    def __init__(self, rule: str, reason: str) -> None:
        super().__init__(rule, reason)
        self.rule = rule
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.rule}: {self.reason}"


def sqlstate(error: BaseException | None) -> str:
    """PostgreSQL's code for an error or for what caused it, or else ""."""
    while error is not None and not isinstance(error, DBAPIError):
        error = error.__cause__ or error.__context__
    return (error and getattr(error.orig, "sqlstate", None)) or ""


def is_outage(error: BaseException) -> bool:
    if not isinstance(error, DBAPIError):
        return False
    if isinstance(error.orig, sqlite3.Error):
        return getattr(error.orig, "sqlite_errorcode", 0) & 0xFF in _SQLITE_OUTAGES
    if error.connection_invalidated:
        return True
    if getattr(getattr(error.orig, "diag", None), "source_function", "") == "exec_stmt_raise":
        return False  # a function may raise any code
    if state := sqlstate(error):
        return state.startswith(_POSTGRESQL_OUTAGES)
    return isinstance(error, OperationalError | InterfaceError)


def is_busy(error: BaseException) -> bool:
    """Whether another connection holds SQLite's write lock."""
    return (
        getattr(getattr(error, "orig", None), "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
    )


def is_read_only(error: BaseException) -> bool:
    """In a transaction that may write, this is an outage too, as after a failover."""
    code = getattr(getattr(error, "orig", None), "sqlite_errorcode", 0)
    return code & 0xFF == sqlite3.SQLITE_READONLY or sqlstate(error) == READ_ONLY


def is_transient(error: BaseException) -> bool:
    """Whether an error says nothing about the work itself, so that it must not be a verdict."""
    return (
        isinstance(error, TryLater | DatabaseUnavailable | Overtaken)
        or is_outage(error)
        or sqlstate(error) in LOST_RACE
    )
