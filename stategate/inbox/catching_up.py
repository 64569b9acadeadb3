"""Listing the runs and decisions that a version without these lists has stored."""

from collections.abc import Mapping
from functools import partial

from sqlalchemy import ColumnElement, Connection, exists, select

from stategate import journal
from stategate.engine.views import replayed
from stategate.errors import StategateError
from stategate.graph.rules import Rules
from stategate.journal.listing import listing, write_decisions
from stategate.storage import Database, insert_ignoring, schema
from stategate.storage.threads import in_thread

_r, _j = schema.runs.c, schema.journal.c
_DONE = {"name": "listed", "value": ""}
_CHUNK = 50
_UNLISTED = _r.waits_for.is_not(None) & _r.audience.is_(None)
_WITH_PEOPLE = exists().where(
    _j.run_id == _r.id, journal.holds("requested", "frozen", "delivered"), _j.body.is_not(None)
)


async def catch_up(database: Database, agents: Mapping[str, Rules]) -> None:
    """What waits comes first. The history is gone through once in a database's life."""
    await _list(database, agents, _UNLISTED)
    done = schema.keys.select().filter_by(name=_DONE["name"])
    if not await in_thread(database.read, lambda connection: connection.execute(done).first()):
        await _list(database, agents, _WITH_PEOPLE)
        await in_thread(
            database.write, lambda c: c.execute(insert_ignoring(c, schema.keys), _DONE).close()
        )


async def _list(
    database: Database, agents: Mapping[str, Rules], which: ColumnElement[bool]
) -> None:
    def next_ids(connection: Connection, after: str) -> list[str]:
        query = select(_r.id).where(which, _r.agent.in_(agents), _r.id > after)
        return list(connection.scalars(query.order_by(_r.id).limit(_CHUNK)))

    ids = [""]
    while ids := await in_thread(database.read, partial(next_ids, after=ids[-1])):
        for each in ids:
            await in_thread(database.write, partial(_list_run, agents=agents, run_id=each))


def _list_run(connection: Connection, agents: Mapping[str, Rules], run_id: str) -> None:
    try:
        row, entries = journal.find_run(connection, run_id), journal.entries_of(connection, run_id)
        first, last = replayed(entries[:1]).run, replayed(entries).run
    except StategateError:  # it has been pruned or erased, or is damaged, which `verify` reports
        return
    events = [(each.event, each.at) for each in entries[1:] if each.event]
    write_decisions(connection, agents[row.agent], first, 1, events)
    unlisted = schema.runs.update().where(_r.id == run_id, _UNLISTED)
    connection.execute(unlisted.values(listing(agents[row.agent], last)))
