"""Ending a run whose workflow is gone."""

from typing import Any

from sqlalchemy import Connection, Row

from stategate import journal
from stategate.engine.deployment import Deployment
from stategate.engine.protocol import Order
from stategate.engine.step import Step
from stategate.engine.views import View, replayed
from stategate.engine.write import write_step
from stategate.gate import events as e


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
        write_step(step)


def _as_it_is(connection: Connection, run_id: str) -> tuple[Row[Any], View, str]:
    row = journal.find_run(connection, run_id)
    view = replayed(journal.chain(connection, run_id, row.head))
    return row, view, journal.execution_at(connection, run_id, view.head)
