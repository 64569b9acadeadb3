"""Taking an incomplete run off the lists, once a person has dealt with what it left."""

from datetime import datetime

from sqlalchemy import Connection

from stategate import journal
from stategate.errors import InputError
from stategate.gate.events import Closed
from stategate.gate.signals import person
from stategate.storage.schema import runs


def close(connection: Connection, name: str, by: str, note: str, now: datetime) -> None:
    """`name` is a run's id or a workflow's. Call in a write transaction."""
    if not any(map(str.isalnum, by)) or len(by) > 200 or len(note) > 4000:
        raise InputError("say who closes it, in at most 200 characters, and note at most 4,000")
    newest = journal.find_run(connection, name)
    listed = runs.select().where(runs.c.waits_for == "close").order_by(runs.c.started_at)
    named = listed.where((runs.c.id == name) | (runs.c.workflow_id == name))
    if (row := connection.execute(named.limit(1).with_for_update()).first()) is None:
        why = "is closed already" if newest.outcome == "incomplete" else "is not incomplete"
        raise InputError(f"{name!r} {why}")
    *_, last = journal.chain(connection, row.id, row.head)
    closed = Closed(by=person(by), note=note), max(now, last.at)
    head = journal.append(connection, row.id, row.id, journal.Head(last.hash, last.seq), [closed])
    unlisted = {"head": head.hash, "waits_for": None, "waiting_since": None}
    connection.execute(runs.update().where(runs.c.id == row.id), unlisted)
