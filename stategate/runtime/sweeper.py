"""Ends the runs whose workflow was terminated, and has what they committed delivered."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import Any

from sqlalchemy import ColumnElement, Row, select
from temporalio.client import Client
from temporalio.exceptions import WorkflowAlreadyStartedError

from stategate.chunking import chunked
from stategate.engine.abandoned import abandon
from stategate.engine.deployment import Deployment
from stategate.engine.telemetry import log
from stategate.runtime.connection import describe
from stategate.runtime.workflow_types import RESCUE
from stategate.storage import DatabaseUnavailable
from stategate.storage.schema import outbox, runs
from stategate.storage.threads import in_thread

_CUT_SHORT = 'ExecutionStatus IN ("Terminated", "TimedOut", "Failed", "Canceled")'
_LAG = timedelta(minutes=2)  # of Temporal's lists, and between clocks
_THOROUGH_EVERY = 30  # sweeps


@asynccontextmanager
async def sweeping(client: Client, deployment: Deployment, queue: str) -> AsyncIterator[None]:
    task = asyncio.create_task(_Sweeper(client, deployment, queue).run())
    try:
        yield
    finally:
        task.cancel()


class _Sweeper:
    def __init__(self, client: Client, deployment: Deployment, queue: str) -> None:
        self._client, self._deployment, self._queue = client, deployment, queue
        self._since: datetime | None = None

    async def run(self) -> None:
        for number in count():
            for sweep in (self._listed, self._overdue)[: 1 if number % _THOROUGH_EVERY else 2]:
                try:
                    await sweep()
                except Exception as error:
                    log.warning("cannot look for terminated runs", error=str(error))
            await asyncio.sleep(self._deployment.timing.sweep)

    async def _listed(self) -> None:
        began, query = datetime.now(UTC), f"TaskQueue = {json.dumps(self._queue)} AND {_CUT_SHORT}"
        if self._since:
            query += f' AND CloseTime > "{(self._since - _LAG).isoformat()}"'
        listed = self._client.list_workflows(query)
        names = {each.id.removeprefix(f"{RESCUE}/") async for each in listed}
        for chunk in chunked(names):
            await self._end_if_gone(runs.c.workflow_id.in_(chunk) | runs.c.id.in_(chunk), False)
        self._since = began

    async def _overdue(self) -> None:
        """Temporal lists no workflow that was deleted, or closed longer ago than it retains."""
        owed = select(outbox.c.run_id).where(
            outbox.c.status != "delivered", outbox.c.tool != "notice"
        )
        expired = select(runs.c.id).where(
            runs.c.waits_for.is_not(None), runs.c.expires_at < self._deployment.clock() - _LAG
        )
        await self._end_if_gone(runs.c.id.in_(owed.union(expired)), True)

    async def _end_if_gone(self, which: ColumnElement[bool], even_if_unknown: bool) -> None:
        ours = runs.c.agent.in_(self._deployment.agents) & runs.c.outcome.is_(None)
        query = select(runs.c.id, runs.c.workflow_id).where(ours, which)
        rows: Sequence[Row[Any]] = await in_thread(
            self._deployment.database.read, lambda connection: connection.execute(query).all()
        )
        for run_id, name in ((row.id, row.workflow_id) for row in rows):
            found = await describe(self._client, name)
            if found and found.raw_info.first_run_id not in ("", run_id):  # the id was used again
                found = await describe(self._client, name, run_id)
            if found and found.close_time and found.status:
                how = found.status.name.lower().replace("_", " ")
                await self._end(run_id, f"its workflow is closed ({how})", found.run_id)
            elif found is None and even_if_unknown:
                await self._end(run_id, "its workflow is gone", "")

    async def _end(self, run_id: str, reason: str, execution: str) -> None:
        try:
            order = await in_thread(abandon, self._deployment, run_id, reason, execution)
        except DatabaseUnavailable:
            raise
        except Exception as error:  # one damaged journal must not keep the others listed
            log.warning("cannot end a terminated run", run=run_id, error=str(error))
            return
        if order:
            with suppress(WorkflowAlreadyStartedError):
                name = f"{RESCUE}/{run_id}"
                await self._client.start_workflow(RESCUE, order, id=name, task_queue=self._queue)
