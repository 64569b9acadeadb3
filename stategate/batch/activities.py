"""The parent's activities, which keep the list of units, and the plugin that adds them."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from sqlalchemy import Connection, bindparam, select
from temporalio import activity
from temporalio.client import WorkflowExecutionStatus as Execution
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.plugin import SimplePlugin
from temporalio.service import RPCError

from stategate import ledger
from stategate.batch import store
from stategate.batch.plan import Batch
from stategate.batch.requests import admit
from stategate.batch.traces import read_trace
from stategate.batch.workflow import WORKFLOW, BatchWorkflow, Page, Unit, activity_name
from stategate.engine.deployment import Deployment
from stategate.errors import DefinitionError, StategateError
from stategate.jsondata import Json
from stategate.runtime.connection import describe
from stategate.storage import DatabaseUnavailable
from stategate.storage.schema import runs
from stategate.storage.threads import in_thread
from stategate.text import clip

PAGE_UNITS = 200  # which bounds the parent's history
PAGE_BYTES = 512 * 1024

_BEGUN = select(runs.c.workflow_id).where(runs.c.workflow_id.in_(bindparam("ids", expanding=True)))
_RUN = (
    select(runs.c.id)
    .where(runs.c.workflow_id == bindparam("workflow"))
    .order_by(runs.c.started_at.desc())
)


class BatchPlugin(SimplePlugin):
    """Adds the workflow type `batch` to a worker that runs the same deployment's agents."""

    def __init__(self, deployment: Deployment) -> None:
        if WORKFLOW in deployment.agents:
            raise DefinitionError(f"the workflow type {WORKFLOW!r} is taken: rename the agent")
        parts = {"open": _open, "settle": _record, "reclaim": _reclaim, "count": _count}
        activities = [_define(name, partial(work, deployment)) for name, work in parts.items()]
        super().__init__("stategate.batch", activities=activities, workflows=[BatchWorkflow])


class _StillRunning(Exception):
    pass


def _define(name: str, work: Callable[[Json], Awaitable[Any]]) -> Callable[..., Any]:
    @activity.defn(name=activity_name(name))
    async def run(order: Json) -> Any:
        try:
            return await work(order)
        except Exception as error:
            is_ours = isinstance(error, StategateError | _StillRunning)
            raise ApplicationError(
                clip(str(error) if is_ours else f"{type(error).__name__}: {error}", 1000),
                type=type(error).__name__,
                non_retryable=not isinstance(error, DatabaseUnavailable | RPCError | _StillRunning),
                category=ApplicationErrorCategory["BENIGN" if is_ours else "UNSPECIFIED"],
            ) from None

    return run


async def _open(deployment: Deployment, order: Json) -> Page:
    queue = activity.info().task_queue

    def work(connection: Connection) -> Page:
        batch = admit(connection, deployment, order["batch"], queue, order["request"])
        return {
            "agent": batch.plan.pipeline,
            "concurrency": batch.plan.concurrency,
            "options": batch.options(),
            "size": batch.size,
            "units": _next_units(connection, batch),
        }

    return await in_thread(deployment.database.write, work)


def _next_units(connection: Connection, batch: Batch) -> list[Unit]:
    rows = store.pending(connection, batch, PAGE_UNITS)
    names = [batch.workflow_id(row.number, row.attempt) for row in rows]
    begun = set(connection.scalars(_BEGUN, {"ids": names}))
    units: list[Unit] = []
    size = 0
    for row, name in zip(rows, names, strict=True):
        size += len(row.input.encode())
        if units and size > PAGE_BYTES:
            break
        seed = batch.seed_of(row.number)
        units.append(
            Unit(
                number=row.number,
                attempt=row.attempt,
                workflow_id=name,
                seed=seed,
                input=row.input,
                begun=name in begun,
            )
        )
    return units


async def _record(deployment: Deployment, order: Json) -> store.Standing:
    return await in_thread(deployment.database.write, partial(_close, order=order))


async def _reclaim(deployment: Deployment, order: Json) -> store.Standing:
    """Record a unit that an earlier execution started, once its workflow has closed or is gone."""
    batch = await in_thread(deployment.database.read, partial(store.load, name=order["batch"]))
    name = batch.workflow_id(order["number"], order["attempt"])
    found = await describe(activity.client(), name)
    if found and found.status in (Execution.RUNNING, Execution.CONTINUED_AS_NEW):
        raise _StillRunning(f"{name} is still running")
    return await _record(deployment, order)


def _close(connection: Connection, order: Json) -> store.Standing:
    """A unit cut off by a ceiling or a lost workflow stays pending, unless it has committed."""
    batch, problem = store.load(connection, order["batch"]), order.get("problem")
    name = batch.workflow_id(order["number"], order["attempt"])
    run_id = connection.scalar(_RUN, {"workflow": name})
    trace = read_trace(connection, run_id)
    ended = trace.run.ended if trace else None
    is_cut_off = ended.rule.startswith("budget:ceiling:") if ended else "problem" not in order
    status: store.Standing = "passed" if trace and not trace.failure else "failed"
    if is_cut_off and not (run_id and ledger.find_receipt(connection, run_id, 1)):
        status = "pending"
    if not ended:
        problem = clip(problem or "its workflow is gone, and what it committed stands", 1000)
    unit = (batch.id, order["number"], order["attempt"])
    store.mark(connection, unit, status, run_id, None if ended else problem)
    return status


async def _count(deployment: Deployment, order: Json) -> Json:
    def work(connection: Connection) -> Json:
        batch = store.load(connection, order["batch"])
        return {"batch": batch.id, "units": batch.size, **store.counts(connection, batch)}

    return await in_thread(deployment.database.read, work)
