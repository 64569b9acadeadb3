"""The worker and the history count that the contenders on Temporal share."""

import os
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio import workflow
from temporalio.client import Client, Plugin
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from benchmarks.peers.contenders import Contender, History
from benchmarks.peers.flows import Flow

TIMEOUT = timedelta(seconds=60)
_SLOTS = 500  # as Stategate's worker has


class Approvable:
    """A workflow that waits for a signal. An update tells of the wait, so that nobody polls."""

    _is_waiting = _is_approved = False

    async def approval(self) -> None:
        self._is_waiting = True
        await workflow.wait_condition(lambda: self._is_approved)

    @workflow.update
    async def until_waiting(self) -> None:
        await workflow.wait_condition(lambda: self._is_waiting)

    @workflow.signal
    def approve(self) -> None:
        self._is_approved = True


@asynccontextmanager
async def serve(
    kind: type[Any],
    activities: Sequence[Callable[..., Any]],
    plugins: Sequence[Plugin] = (),
    *,
    is_eager: bool = False,
) -> AsyncIterator[Contender]:
    """Runs a worker for a workflow whose `run` takes the agent's name and the run's id."""
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"], plugins=plugins)
    queue = os.environ["STATEGATE_TASK_QUEUE"]
    # The peers' best case: agents and tool schemas are built once, not again in each run's sandbox.
    restrictions = SandboxRestrictions.default.with_passthrough_modules("benchmarks")

    async def run(flow: Flow, run_id: str) -> object:
        handle = await client.start_workflow(
            kind.run,
            args=[flow.agent, run_id],
            id=run_id,
            task_queue=queue,
            request_eager_start=is_eager,
        )
        return await (handle.execute_update("until_waiting") if flow.waits else handle.result())

    async def approve(run_id: str) -> object:
        handle = client.get_workflow_handle(run_id)
        await handle.signal("approve")
        return await handle.result()

    with ThreadPoolExecutor(_SLOTS) as threads:
        async with Worker(
            client,
            task_queue=queue,
            workflows=[kind],
            activities=activities,
            activity_executor=threads,
            max_concurrent_activities=_SLOTS,
            max_concurrent_local_activities=_SLOTS,
            max_concurrent_workflow_tasks=_SLOTS,
            workflow_runner=SandboxedWorkflowRunner(restrictions=restrictions),
        ):
            yield Contender(run, partial(history, client), approve)


async def history(client: Client, workflow_id: str) -> History:
    """Events and their encoded size, over the whole chain if the run continued as new."""
    events = size = 0
    run_id = None
    while run_id != "":
        part = await client.get_workflow_handle(workflow_id, run_id=run_id).fetch_history()
        events += len(part.events)
        size += sum(event.ByteSize() for event in part.events)
        run_id = part.events[
            0
        ].workflow_execution_started_event_attributes.continued_execution_run_id
    return History(events, size, "temporal events")
