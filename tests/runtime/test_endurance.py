"""Races that the chaos benchmark found, each staged on its own."""

import asyncio
import json
import threading
import uuid
from contextlib import suppress
from datetime import timedelta

import pytest
from sqlalchemy import event
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.failure.v1 import Failure
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import (
    PollActivityTaskQueueRequest,
    ResetStickyTaskQueueRequest,
    RespondActivityTaskFailedRequest,
)
from temporalio.service import RPCError
from temporalio.worker import Replayer

from stategate.deploying import deploy
from stategate.engine.take import take
from stategate.errors import TryLater
from stategate.runtime import visibility
from stategate.runtime.worker import agent_worker
from stategate.runtime.workflow_types import workflow_type
from stategate.storage import Database, schema
from stategate.testing.scripted import InProcessModel, call
from tests.shop import rows
from tests.wallet import balances, fill, wallet_agent
from tests.world import QUICK

MODEL = InProcessModel(lambda _: [call("spend", wallet="a", cents=10), call("finish")])


def deployed(database, agent):
    fill(database, a=100)
    return deploy([agent], database, model=MODEL, timing=QUICK)


def start(agent, workflow_id):
    payload = {"input": json.dumps({}), "workflow_id": workflow_id}
    return {"do": "start", "agent": agent.name, "run": str(uuid.uuid4()), "payload": payload}


async def test_a_query_that_comes_before_the_workflow_task_changes_nothing(world, monkeypatch):
    """Temporal decides which of the two a new worker gets first, so several runs try."""
    monkeypatch.setattr(visibility, "UNLISTED_FOR", timedelta(seconds=2))
    agent, client = wallet_agent(people=False), world.client
    deployment, service = deployed(world.database, agent), client.workflow_service
    here = {"namespace": client.namespace}
    poll = PollActivityTaskQueueRequest(**here, task_queue=TaskQueue(name=world.queue))
    async with agent_worker(client, deployment, world.queue, no_remote_activities=True):
        runs = [await world.start(agent, {}) for _ in range(8)]
        lost = [await service.poll_activity_task_queue(poll) for _ in runs]
    for run in runs:  # or the queries would first wait for the worker that is gone
        execution = WorkflowExecution(workflow_id=run.id)
        await service.reset_sticky_task_queue(
            ResetStickyTaskQueueRequest(**here, execution=execution)
        )
    asking = asyncio.gather(*(run.status() for run in runs), return_exceptions=True)
    await asyncio.sleep(2)
    failure = Failure(application_failure_info={"type": "WorkerShutdown"})
    for task in lost:
        request = RespondActivityTaskFailedRequest(
            **here, task_token=task.task_token, failure=failure
        )
        with suppress(RPCError):  # on a slow machine it has timed out, which does as well
            await service.respond_activity_task_failed(request)
    async with agent_worker(client, deployment, world.queue):
        await asking
        assert {(await run.result()).outcome for run in runs} == {"committed"}
    assert balances(world.database) == {"a": 20}
    replayer = Replayer(workflows=[workflow_type(agent.name, express=False)])
    for run in runs:
        await replayer.replay_workflow(await world.raw(run).fetch_history())


async def test_the_late_first_step_of_a_terminated_run_leaves_its_successor_alone(world):
    agent = wallet_agent(people=False)
    deployment = deployed(world.database, agent)
    successor = start(agent, "order-17")
    await take(deployment, successor)
    with pytest.raises(TryLater):
        await take(deployment, start(agent, "order-17"))
    assert [(row.id, row.outcome) for row in rows(world.database, schema.runs)] == [
        (successor["run"], None)
    ]


async def test_two_express_starts_of_one_id_do_not_miss_each_other(postgresql_url):
    agent, database = wallet_agent(people=False, express=True), Database(postgresql_url)
    deployment, both = deployed(database, agent), threading.Barrier(2)

    @event.listens_for(database.engine, "before_cursor_execute")
    def hold_until_both_have_looked(connection, cursor, statement, *_):
        if statement.startswith("INSERT") and "stategate_journal" in statement:
            with suppress(threading.BrokenBarrierError):
                both.wait(1)

    starts = (take(deployment, start(agent, "order-17")) for _ in range(2))
    made = await asyncio.gather(*starts, return_exceptions=True)
    assert sum(isinstance(each, TryLater) for each in made) == 1
    assert len(rows(database, schema.runs)) == 1
    database.close()
