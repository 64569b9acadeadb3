"""What a person does to a run that has ended, and so has no workflow to hear it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row

from stategate import journal
from stategate.engine.views import replayed
from stategate.errors import InputError
from stategate.gate import events as e
from stategate.gate.audience import Person, may_not_act
from stategate.graph.rules import Rules
from stategate.journal.listing import write_decisions
from stategate.storage.schema import runs

Agents = Mapping[str, Rules]


def close(
    connection: Connection, agents: Agents, name: str, who: Person, note: str, now: datetime
) -> None:
    """Take an incomplete run off the lists. `name` is a run's id or a workflow's."""
    if not any(map(str.isalnum, who.name)) or len(who.name) > 200 or len(note) > 4000:
        raise InputError("say who closes it, in at most 200 characters, and note at most 4,000")
    newest = journal.find_run(connection, name)
    listed = runs.select().where(runs.c.waits_for == "close").order_by(runs.c.started_at)
    named = listed.where((runs.c.id == name) | (runs.c.workflow_id == name))
    if (row := connection.execute(named.limit(1).with_for_update()).first()) is None:
        why = "is closed already" if newest.outcome == "incomplete" else "is not incomplete"
        raise InputError(f"{name!r} {why}")
    _append(connection, agents, row, who, e.Closed(by=who.name, note=note), now)
    connection.execute(
        runs.update().filter_by(id=row.id).values(waits_for=None, waiting_since=None)
    )


def reveal(
    connection: Connection, agents: Agents, run_id: str, who: Person, note: str, now: datetime
) -> None:
    row = connection.execute(runs.select().filter_by(id=run_id).with_for_update()).one()
    if not (who.reveals and row.outcome):
        raise InputError(f"{who.name} may not see this run's sensitive values")
    _append(connection, agents, row, who, e.Acted(did="reveal", by=who.name, note=note), now)


def _append(
    connection: Connection,
    agents: Agents,
    row: Row[Any],
    who: Person,
    event: e.Event,
    now: datetime,
) -> None:
    if (rules := agents.get(row.agent)) is None:
        raise InputError(f"that is a run of {row.agent!r}: go to the project that lists that agent")
    view = replayed(journal.chain(connection, row.id, row.head))
    if problem := may_not_act(rules, view.run, who):
        raise InputError(problem)
    events = [(event, max(now, view.run.now))]
    head = journal.append(connection, row.id, row.id, view.head, events)
    write_decisions(connection, rules, view.run, view.head.seq, events)
    connection.execute(runs.update().filter_by(id=row.id).values(head=head.hash))
