"""A model's failures, as Temporal retries them or does not."""

import asyncio
import dataclasses
from decimal import Decimal

import pytest
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest

from stategate import Ceiling, Model, Price
from stategate.storage import schema
from stategate.testing.scripted import ScriptedModel, call, http_error, in_order, raw_reply
from tests.shop import open_ticket, refunding, rows
from tests.wallet import fill, wallet_agent
from tests.world import stall_of
from workflows.refund import refund

KEY = "sk-very-secret-key"


@pytest.mark.parametrize(
    ("status", "error", "cause"),
    [
        (401, {"message": f"Incorrect API key: {KEY}"}, "API key"),
        (429, {"code": "insufficient_quota", "message": "No credit"}, "No credit"),
        (404, {"message": "No such model"}, "No such model"),
    ],
)
async def test_what_an_operator_has_to_mend_shows_without_the_key(
    world, capsys, status, error, cause
):
    with ScriptedModel(lambda _: http_error(status, {"error": error})) as server:
        agent = dataclasses.replace(refund, model=Model("scripted", server.base_url, KEY))
        async with world.worker([agent], refunding("1")):
            run = await world.start(agent, open_ticket(world.database))
            assert cause in (await stall_of(run)).cause
    history = b"".join(e.SerializeToString() for e in (await world.raw(run).fetch_history()).events)
    assert KEY not in f"{history}{rows(world.database, schema.runs)}{capsys.readouterr()}"


async def test_a_run_goes_on_after_a_passing_error(world):
    script = in_order(http_error(500, headers={"retry-after-ms": "1"}), call("finish"))
    async with world.worker([agent := wallet_agent()], script):
        assert (await (await world.start(agent, {})).result()).outcome == "completed"


async def test_20_parallel_runs_share_one_dollar(any_world):
    fill(any_world.database, a=1)
    agent = wallet_agent(ceiling=Ceiling("team", Decimal(1)), max_output_tokens=100, people=False)
    calls = [{"id": "1", "type": "function", "function": {"name": "finish", "arguments": "{}"}}]
    reply = raw_reply(
        {
            "choices": [{"message": {"tool_calls": calls}, "finish_reason": "tool_calls"}],
            "usage": {"prompt_tokens": 10, "completion_tokens": 80},
        }
    )
    # A call may cost 0.10, and does cost 0.08.
    async with any_world.worker([agent], lambda _: reply, price=Price(Decimal(0), Decimal(1000))):
        runs = [await any_world.start(agent, {}) for _ in range(20)]
        results = await asyncio.gather(*(run.result() for run in runs))
    assert sum(result.spent.cost for result in results) == Decimal("0.96")
    assert (
        sorted(result.rule or "" for result in results) == [""] * 12 + ["budget:ceiling:team"] * 8
    )


async def test_rate_limits_are_task_queues_that_the_server_holds_to_their_rate(world):
    fill(world.database, a=1)
    with ScriptedModel(in_order(call("get_balance", wallet="a"), call("finish"))) as server:
        model = Model("scripted", server.base_url, per_second=50)
        agent = wallet_agent(model=model, read_options={"per_second": 20})
        async with world.worker([agent], lambda _: ""):
            run = await world.start(agent, {})
            assert (await run.result()).outcome == "completed"
            rates = {
                name: await rate_of(world, name) for name in ("model.scripted", "tool.GetBalance")
            }
    assert rates == {"model.scripted": {50}, "tool.GetBalance": {20}}
    events = (await world.raw(run).fetch_history()).events
    queues = {e.activity_task_scheduled_event_attributes.task_queue.name for e in events} - {""}
    assert queues == {f"{world.queue}.{name}" for name in rates}


async def rate_of(world, suffix):
    request = DescribeTaskQueueRequest(
        namespace="default",
        task_queue=TaskQueue(name=f"{world.queue}.{suffix}"),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
    )
    described = await world.client.workflow_service.describe_task_queue(request)
    return {poller.rate_per_second for poller in described.pollers}
