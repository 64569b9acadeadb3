"""Erasing an owner: the rows, the indexes, and the bytes that the database leaves behind."""

from dataclasses import dataclass

from sqlalchemy import Connection, delete, select, update

from stategate.chunking import chunked
from stategate.journal import count_in
from stategate.memory import keywords, writing
from stategate.storage import Database, attachments, schema
from stategate.storage.scrubbing import scrub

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
    tables = (*_TABLES, schema.journal, schema.runs, schema.decisions, schema.attachments)
    scrub(database, ["stategate_memory_words", *(each.name for each in tables)], "forget")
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
    for chunk in chunked(connection.scalars(ended).all()):
        attachments.erase(connection, chunk)
    units = schema.batch_units
    connection.execute(update(units).where(units.c.run_id.in_(ended)).values(input=None))
    bodies = update(journal).where(journal.c.run_id.in_(ended), journal.c.body.is_not(None))
    erased = bodies.values(body=None, salt=None).returning(journal.c.kind)
    return sum(map(count_in, connection.scalars(erased)))
