"""Erasing an owner: the rows, the indexes, and the bytes that the database leaves behind."""

from dataclasses import dataclass

from sqlalchemy import Connection, delete, exc, select, update

from stategate.chunking import chunked
from stategate.memory import keywords, writing
from stategate.storage import Database, DatabaseUnavailable, migrate, schema

_TABLES = (schema.memory_vectors, schema.memory_keys, schema.memory)


@dataclass(frozen=True)
class Forgotten:
    items: int
    journal_entries: int
    open_runs: list[str]  # Workflow ids. They keep their journal, and may save memory again.


def forget(database: Database, owner: str, *, journal: bool) -> Forgotten:
    def erase(connection: Connection) -> Forgotten:
        runs = schema.runs.c
        still_open = select(runs.workflow_id).where(runs.user_id == owner, runs.ended_at.is_(None))
        return Forgotten(
            items=_erase_memory(connection, owner),
            journal_entries=_erase_journal(connection, owner) if journal else 0,
            open_runs=sorted(connection.scalars(still_open)),
        )

    forgotten = database.write(erase)
    try:
        _scrub(database)
    except exc.OperationalError as error:
        raise _unscrubbed(str(error.orig)) from error
    return forgotten


def _erase_memory(connection: Connection, owner: str) -> int:
    writing.lock(connection, [owner])
    items = connection.scalars(select(schema.memory.c.id).where(schema.memory.c.owner == owner))
    ids = items.all()
    for chunk in chunked(ids):
        keywords.remove(connection, chunk)
    for table in _TABLES:
        connection.execute(delete(table).where(table.c.owner == owner))
    keywords.purge(connection)
    return len(ids)


def _erase_journal(connection: Connection, owner: str) -> int:
    runs, journal, mentions = schema.runs, schema.journal, schema.mentions
    theirs = (runs.c.user_id == owner) & runs.c.ended_at.is_not(None)
    ended = select(runs.c.id).where(theirs)
    connection.execute(update(runs).where(theirs).values(status=None, words=None))
    connection.execute(delete(schema.decisions).where(schema.decisions.c.run_id.in_(ended)))
    connection.execute(delete(mentions).where(mentions.c.run_id.in_(ended)))
    units = schema.batch_units
    connection.execute(update(units).where(units.c.run_id.in_(ended)).values(input=None))
    bodies = update(journal).where(journal.c.run_id.in_(ended), journal.c.body.is_not(None))
    return connection.execute(bodies.values(body=None, salt=None)).rowcount


def _scrub(database: Database) -> None:
    with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        if not database.is_sqlite:
            names = [
                table.name for table in (*_TABLES, schema.journal, schema.runs, schema.decisions)
            ]
            home = database.read(migrate.home)  # outside a transaction, it is on no search path
            tables = (f"{home}.{name}" for name in ("stategate_memory_words", *names))
            connection.exec_driver_sql(f"VACUUM {', '.join(tables)}")
            return
        connection.exec_driver_sql("VACUUM")
        if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
            raise _unscrubbed("a reader holds the write-ahead log")


def _unscrubbed(cause: str) -> DatabaseUnavailable:
    return DatabaseUnavailable(
        f"the rows are deleted, but their bytes may still be on disk: {cause}. Run forget again."
    )
