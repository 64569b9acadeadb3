"""Opening a database for a command, which must not create one."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from sqlalchemy import create_engine
from sqlalchemy.exc import DBAPIError

from stategate.errors import SetupError
from stategate.storage import Database, migrate, schema
from stategate.storage.engines import FIND_OWN_TABLES, parse_url, postgresql_engine
from stategate.storage.lent import Lent


class NoJournal(SetupError):
    """No worker has used the database."""


@contextmanager
def open_journal() -> Iterator[Database]:
    """The configured one: an auditor must never be told that a new, empty journal is sound."""
    with closing(Database.from_env()) as database, _readable(name := database.describe()):
        if not (revision := database.exists and database.read(migrate.revision)):
            raise NoJournal(f"there is no journal at {name}. Check STATEGATE_DATABASE_URL")
        if revision != schema.REVISION:
            raise SetupError(f"{name} has an older journal. Run `stategate migrate`")
        yield database


@contextmanager
def read_only(url: str) -> Iterator[Lent]:
    """Any database. Unlike a `Database`, this leaves a SQLite file's journal mode alone."""
    parsed = parse_url(url)
    if parsed.drivername == "sqlite":
        uri = f"{Path(parsed.database or '').resolve().as_uri()}?mode=ro"
        connect = partial(sqlite3.connect, uri, uri=True, check_same_thread=False)
        engine = create_engine(parsed, creator=connect)
    else:
        engine = postgresql_engine(parsed).execution_options(postgresql_readonly=True)
    try:
        with _readable(parsed.set(query={}).render_as_string()), Lent(engine) as connection:
            if connection.dialect.name == "postgresql":
                connection.exec_driver_sql(FIND_OWN_TABLES)
            yield connection
    finally:
        engine.dispose()


@contextmanager
def _readable(name: str) -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        cause = " ".join(str(error.orig).split())[:200]
        raise SetupError(
            f"cannot read the database {name}: {cause}. Check its URL and its tables"
        ) from None
