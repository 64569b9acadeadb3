"""Runs whose workflow is gone, and starts that repeat an earlier one."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, bindparam, func, select

from stategate import journal, ledger
from stategate.engine.deployment import Deployment
from stategate.engine.protocol import Order
from stategate.engine.recording import Done, record
from stategate.engine.status import status_of
from stategate.engine.step import Step
from stategate.engine.views import View, replayed
from stategate.errors import InputError, TryLater
from stategate.gate import events as e
from stategate.storage.schema import runs

_c = runs.c
_EARLIER = (
    select(_c.id)
    .where(_c.workflow_id == bindparam("workflow"), _c.agent == bindparam("agent"))
    .where(_c.id != bindparam("run"))
    .order_by(_c.started_at)
)
_TURN = select(func.pg_advisory_xact_lock(func.hashtextextended(bindparam("workflow"), 1)))


class EarlierRunOpen(TryLater):
    """Another run with this workflow id has not ended."""


@dataclass
class _HasEarlier(Exception):
    run_ids: list[str]


def abandon(deployment: Deployment, run_id: str, reason: str, execution: str = "") -> Order | None:
    """End a run that no workflow drives. If its effects are not through, the order that goes on.

    It writes as the run's last execution, so a step of that which is still under way either comes
    first or is rolled back.
    """
    while True:
        row, view, last = deployment.database.read(lambda c: _as_it_is(c, run_id))
        if view.run.ended:
            return None
        order: Order = {"do": "tick", "agent": row.agent, "run": run_id, "head": row.head}
        order["execution"] = execution or last
        if view.run.abandoned:
            return order
        step = Step(deployment, order, view)
        step.add(e.Abandoned(reason=reason))
        record(step)


def begin(step: Step) -> Done:
    """Record a run's first step, unless it repeats a run that has committed."""
    started, unrelated = step.run.started, set[str]()

    def require_first(connection: Connection, _: Step) -> None:
        where = {"workflow": started.workflow_id, "agent": started.agent, "run": started.run_id}
        # A sprint goes on to its commit even if it is terminated, so two must not miss each other.
        if step.agent.express and not step.database.is_sqlite:
            connection.execute(_TURN, where)
        if earlier := [x for x in connection.scalars(_EARLIER, where) if x not in unrelated]:
            raise _HasEarlier(earlier)

    while True:
        try:
            return record(step, require_first)
        except _HasEarlier as found:
            if first := next(filter(None, (_repeated(step, x) for x in found.run_ids)), None):
                return first
            unrelated.update(found.run_ids)


def _repeated(step: Step, run_id: str) -> Done | None:
    database, started = step.database, step.run.started

    def read(connection: Connection) -> tuple[list[journal.Entry], bool] | None:
        row = journal.find_run(connection, run_id)
        has_committed = ledger.find_receipt(connection, run_id, 1) is not None
        if row.outcome and not has_committed:
            return None
        return list(journal.chain(connection, run_id, row.head)), has_committed

    if (found := database.read(read)) is None:
        return None
    entries, has_committed = found
    if _commits_on_new_words(entries):
        return None
    if not isinstance(first := entries[0].event, e.Started) or not all(x.event for x in entries):
        if has_committed:
            raise InputError(
                f"a run with the id {started.workflow_id!r} has committed, and its journal has "
                "been erased since. If this is other work, give it another id"
            )
        return None
    if first.input != started.input:
        return None
    view = replayed(entries)
    if view.run.ended:
        status = status_of(view.run, step.deployment)
        return Done(View(view.run, view.transcript, view.head, status), {"do": "finish"}, ())
    # Temporal lets one workflow have the id, but a terminated one's first step may still be under
    # way. Only the one that is alive tries again, and then knows that the other is gone.
    if step.order.get("stalled", {"kind": ""})["kind"] != EarlierRunOpen.__name__:
        raise EarlierRunOpen(
            "an earlier run with this id has yet to end, or to deliver what it committed"
        )
    if abandon(step.deployment, run_id, "its workflow is gone, and its id was started again"):
        raise EarlierRunOpen("the first run with this id is still delivering what it committed")
    return _repeated(step, run_id)


def _commits_on_new_words(entries: list[journal.Entry]) -> bool:
    """Whether the user spoke or confirmed before the first commit, as they would have to again."""
    for entry in entries:
        if entry.kind == "committed":
            return False
        is_confirmation = isinstance(entry.event, e.Requested) and entry.event.confirmation
        if is_confirmation or entry.kind == "heard":
            return True
    return False


def _as_it_is(connection: Connection, run_id: str) -> tuple[Row[Any], View, str]:
    row = journal.find_run(connection, run_id)
    view = replayed(journal.chain(connection, run_id, row.head))
    return row, view, journal.execution_at(connection, run_id, view.head)
