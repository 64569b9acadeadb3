"""A new worker asks those that already poll its task queue whether they share its database."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import activity, workflow
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RetryPolicy
from temporalio.service import RPCError

from stategate.engine.deployment import Deployment
from stategate.errors import SetupError
from stategate.runtime.connection import pollers
from stategate.runtime.scheduling import activity_name
from stategate.storage import DatabaseUnavailable, uuid7
from stategate.storage.schema import reservations
from stategate.storage.threads import in_thread

_NAME = activity_name("same_database")
_ANSWER = timedelta(seconds=3)  # Temporal still lists a worker for minutes after it has stopped


@workflow.defn(name=_NAME, sandboxed=False)
class SameDatabase:
    @workflow.run
    async def run(self, mark: str) -> str | None:
        other: str | None = await workflow.execute_local_activity(
            _NAME,
            mark,
            start_to_close_timeout=_ANSWER,
            retry_policy=RetryPolicy(maximum_attempts=1),
        )
        return other


def answering(deployment: Deployment) -> Callable[..., Any]:
    @activity.defn(name=_NAME)
    async def same_database(mark: str) -> str | None:
        """This worker's database, if it lacks the mark."""
        database = deployment.database
        query = reservations.select().where(reservations.c.id == mark)
        found = await in_thread(database.read, lambda connection: connection.execute(query).first())
        return None if found else database.describe()

    return same_database


async def require_same_database(client: Client, deployment: Deployment, queue: str) -> None:
    other = None
    # Without an answer the worker starts. A step that reaches the wrong database only stalls.
    with suppress(RPCError, WorkflowFailureError, DatabaseUnavailable):
        other = await _ask(client, deployment, queue) if await pollers(client, queue) else None
    if other:
        raise SetupError(
            f"a worker on the task queue {queue!r} uses another database ({other}) than this one "
            f"({deployment.database.describe()}). Give both the same STATEGATE_DATABASE_URL, "
            "or this one its own STATEGATE_TASK_QUEUE"
        )


async def _ask(client: Client, deployment: Deployment, queue: str) -> str | None:
    """Two URLs may name one database, and one URL two. So it leaves a mark: a reservation of 0."""
    mark, write = uuid7(), deployment.database.write
    row = {
        "id": mark,
        "holder": _NAME,
        "tokens": 0,
        "cost_nanos": 0,
        "lapses_at": deployment.clock(),
    }
    await in_thread(
        write, lambda connection: connection.execute(reservations.insert(), row).close()
    )
    try:
        return await client.execute_workflow(
            SameDatabase.run, mark, id=f"{_NAME}/{mark}", task_queue=queue, run_timeout=_ANSWER
        )
    finally:
        removal = reservations.delete().where(reservations.c.id == mark)
        await in_thread(write, lambda connection: connection.execute(removal).close())
