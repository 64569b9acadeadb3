"""Removing the bytes that deleted rows leave behind in the database's files."""

from collections.abc import Sequence

from sqlalchemy import exc

from stategate.storage import Database, DatabaseUnavailable, migrate


def scrub(database: Database, tables: Sequence[str], command: str) -> None:
    try:
        cause = _vacuum(database, tables)
    except exc.OperationalError as error:
        cause = str(error.orig)
    if cause:
        raise DatabaseUnavailable(
            f"the rows are deleted, but their bytes may still be on disk: {cause}. "
            f"Run {command} again."
        )


def _vacuum(database: Database, tables: Sequence[str]) -> str | None:
    """What kept it from finishing."""
    with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        if not database.is_sqlite:
            home = database.read(migrate.home)  # outside a transaction, it is on no search path
            connection.exec_driver_sql(f"VACUUM {', '.join(f'{home}.{name}' for name in tables)}")
            return None
        connection.detach()  # no pooled one may keep this setting
        connection.exec_driver_sql("PRAGMA busy_timeout = 1000").close()
        connection.exec_driver_sql("VACUUM")
        is_held = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
        return "a reader holds the write-ahead log" if is_held else None
