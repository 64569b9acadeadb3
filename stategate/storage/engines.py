"""From a URL to SQLAlchemy engines with settings that are safe for money."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from stategate.errors import SetupError, import_extra
from stategate.storage.lent import refuse_second_connection

PATIENCE = 30  # seconds to wait for a lock or for a pooled connection
OWN_SCHEMA = "stategate_runtime"  # not "stategate": that would become the home of a role so named
# For each transaction, since a pooler keeps nothing longer. Last, so that it hides none of theirs.
FIND_OWN_TABLES = (
    "SELECT set_config('search_path', "
    f"concat_ws(', ', nullif(current_setting('search_path'), ''), '{OWN_SCHEMA}'), true)"
)

_DRIVERS = {
    "sqlite": "sqlite",
    "sqlite+pysqlite": "sqlite",
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "postgresql+psycopg": "postgresql+psycopg",
}
_FIX = (
    "Set STATEGATE_DATABASE_URL to sqlite:///path/to/file.db "
    "or postgresql://user:password@host/database"
)
# Without these, a server that vanishes holds a worker's thread for a quarter of an hour.
_NETWORK = {"connect_timeout": "10", "keepalives_idle": "10", "tcp_user_timeout": "30000"}


def parse_url(text: str) -> URL:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise SetupError(f"the database URL cannot be read. {_FIX}") from None
    if url.drivername not in _DRIVERS:
        raise SetupError(f"Stategate does not work with {url.drivername!r} databases. {_FIX}")
    if "@" in f"{url.host}":  # the rest of a password, which errors would show as the host
        raise SetupError("the database URL has more than one '@'. Write it as %40 in a password")
    url = url.set(drivername=_DRIVERS[url.drivername])
    if url.drivername == "sqlite" and (url.host or url.username or url.password or url.port):
        raise SetupError(f"a SQLite URL has three slashes before its path. {_FIX}")
    return url


def postgresql_engine(url: URL) -> Engine:
    import_extra("psycopg", "postgres")
    engine = create_engine(
        url.set(query={**_NETWORK, **url.query}),
        # psycopg drops prepared statements at each rollback, and poolers mislay them.
        connect_args={"prepare_threshold": None},
        hide_parameters=True,
        pool_size=8,
        max_overflow=8,
        pool_timeout=PATIENCE,
        pool_use_lifo=True,
    )

    def connect() -> Connection:
        connection = Connection(engine)
        event.listen(connection, "begin", _find_own_tables)
        return connection

    # A listener for connections on the engine itself would slow each statement of a `Lent`.
    engine.connect = connect  # type: ignore[method-assign]
    event.listen(engine, "checkout", refuse_second_connection)
    return engine


def _find_own_tables(connection: Connection) -> None:
    with closing(connection.connection.cursor()) as cursor:
        cursor.execute(FIND_OWN_TABLES)


def sqlite_engine(url: URL, *, read_only: bool) -> Engine:
    if sqlite3.sqlite_version_info < (3, 37):
        raise SetupError(f"this Python has SQLite {sqlite3.sqlite_version}; upgrade it to 3.37")
    engine = create_engine(
        url,
        connect_args={"timeout": 1},  # each caller asks again for as long as it can wait
        hide_parameters=True,
        pool_size=8,
        max_overflow=-1,
        pool_use_lifo=True,
    )

    event.listen(engine, "checkout", refuse_second_connection)

    @event.listens_for(engine, "do_connect")
    def make_folder(*_: object) -> None:
        folder = Path(url.database or "").parent
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SetupError(f"cannot make the folder {folder}: {error.strerror}. {_FIX}") from None

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        _use_wal(connection)
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute(f"PRAGMA query_only = {read_only}")
        if not read_only:  # SQLite's own pauses grow, so that a busy process would starve others
            connection.execute("PRAGMA busy_timeout = 8").fetchall()

    return engine


def _use_wal(connection: sqlite3.Connection) -> None:
    # When two processes switch a new file at once, SQLite fails one without its busy timeout.
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
