"""Writing a step: its entries, the run's row and its mentions, in one transaction."""

import json
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection, bindparam, case
from sqlalchemy.exc import IntegrityError

from stategate import journal, ledger
from stategate.engine import files
from stategate.engine.extension import EXTENSIONS
from stategate.engine.resets import adopt_earlier_commits
from stategate.engine.status import status_of
from stategate.engine.step import Done, Step
from stategate.engine.telemetry import log_events
from stategate.engine.views import Ready, View, replayed
from stategate.gate import events as e
from stategate.gate.needs import Finish, Need, Propose, Wait
from stategate.journal.listing import listing, write_decisions
from stategate.jsondata import Json
from stategate.storage import UtcTime, insert_ignoring
from stategate.storage.lent import Lent
from stategate.storage.schema import mentions, runs

Work = Callable[[Lent, Step], None]
Then = Callable[[Connection], Ready | None]

_SINCE = bindparam("since", type_=UtcTime)
_UPDATE = runs.update().where(runs.c.id == bindparam("run"))
# A second approver's answer, or a reminder, does not make an old request look new.
_KEEP_WAITING = _UPDATE.values(
    waiting_since=case((runs.c.waits_for == bindparam("waits"), runs.c.waiting_since), else_=_SINCE)
)


def write_step(step: Step, work: Work | None = None, then: Then | None = None) -> Done:
    """Write the step, and what `work` does in the same transaction. A twin that was first wins."""

    def book(connection: Connection) -> None:
        for each in step.bookings:
            ledger.book_spend(connection, *each, step.run.now)

    def transaction(connection: Lent) -> Done:
        mine = step.fork()
        if work:
            work(connection, mine)
        book(connection)  # only now, since it locks ceilings that all runs share
        need = mine.advance()
        if isinstance(need, Finish):
            mine = adopt_earlier_commits(connection, mine)
            need = mine.advance()
        done = _write(connection, mine, need)
        if then and isinstance(need, Propose) and mine.events is step.events:
            return replace(done, view=replace(done.view, ready=then(connection)))
        return done

    database = step.database
    try:
        done = database.write(transaction, step.deployment.timing.lock)
    except IntegrityError:
        twin = database.read(lambda connection: recorded(connection, step))
        if twin is None:
            raise
        if step.bookings:  # this attempt's calls were paid for too
            database.write(book)
        return twin
    log_events(done.view.run, done.events)
    for each in EXTENSIONS:
        each.on_written(done.view.run, done.events)
    return done


def recorded(connection: Connection, step: Step) -> Done | None:
    """What another attempt made of this step's order."""
    before = step.before
    entries = journal.recorded_step(connection, before.run.id, step.execution, before.head)
    if not entries:
        return None
    later = Step(step.deployment, step.order, replayed(entries, before))
    need = later.advance()
    view = replace(later.before, status=status_of(later.before, later.deployment), trails=True)
    return Done(view, None if later.events else need, tuple(x.event for x in entries if x.event))


def _write(connection: Connection, step: Step, need: Need) -> Done:
    run, head = step.run, step.before.head
    status = status_of(step.view, step.deployment)
    if "stalled" in step.order and not step.events:
        _update_run(connection, step, head, need, status)
    if step.events:
        is_first = not head.hash
        head = journal.append(connection, run.id, step.execution, head, step.events)
        if is_first:
            _insert_run(connection, step, head)
        _update_run(connection, step, head, need, status)
        _mention(connection, step)
        files.keep(connection, step)
        write_decisions(connection, step.rules, step.before.run, step.before.head.seq, step.events)
    view = View(run, step.view.transcript, head, status)
    return Done(view, need, tuple(event for event, _ in step.events))


def _insert_run(connection: Connection, step: Step, head: journal.Head) -> None:
    started = step.run.started
    names = {"id": started.run_id, "workflow_id": started.workflow_id, "agent": started.agent}
    row = {"user_id": started.owner, "head": head.hash, "state": started.state}
    # After a reset to the very beginning the row is there, and keeps what was spent.
    connection.execute(
        insert_ignoring(connection, runs), names | row | {"started_at": step.run.now}
    )


def _update_run(
    connection: Connection, step: Step, head: journal.Head, need: Need, status: Json
) -> None:
    run = step.run
    wait = need if isinstance(need, Wait) and need.is_for_decision else None
    waits = "close" if run.ended and run.ended.outcome == "incomplete" else wait and wait.signal
    row: Json = {
        "run": run.id,
        "head": head.hash,
        "state": run.state,
        "outcome": run.ended.outcome if run.ended else None,
        "ended_at": run.now if run.ended else None,
        "status": json.dumps(status) if wait or run.ended else None,
        "waits_for": waits,
        "expires_at": wait.until if wait else None,
    }
    if waits:
        row |= listing(step.rules, run) | {"waits": waits, "since": run.now}
        connection.execute(_KEEP_WAITING, row)
    else:
        connection.execute(_UPDATE, row | {"waiting_since": None})


def _mention(connection: Connection, step: Step) -> None:
    marked = (event for event, _ in step.events if isinstance(event, e.Marked))
    entities = dict.fromkeys(entity for event in marked for entity in event.entities)
    if entities:
        run = step.run
        started: datetime = run.facts[run.started.fact].at
        rows = [{"entity": each, "run_id": run.id, "started_at": started} for each in entities]
        connection.execute(insert_ignoring(connection, mentions), rows)
