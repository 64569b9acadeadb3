"""Old and new workers side by side, workers that stop, and none at all."""

import asyncio
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from temporalio.worker import Replayer

from stategate import SetupError
from stategate.runtime.workflow_types import workflow_type
from stategate.storage import schema
from stategate.testing.scripted import ScriptedModel, call
from tests.shop import rows
from tests.wallet import balances, fill, wallet_agent, wallet_graph
from tests.world import eventually, stall_of, world_on

SPEND = call("spend", wallet="a", cents=1)

SLOW_WORKER = """
import sys
from stategate import serve
from tests.wallet import Outside, wallet_agent

outside = Outside()
outside.receive = lambda *_: print("sending", flush=True) or sys.stdin.readline()
serve([wallet_agent(outside)])
"""


@pytest.mark.parametrize("express", [False, True])
async def test_an_agent_is_added_while_an_old_worker_polls(world, temporal, sqlite_url, express):
    fill(world.database, a=100)
    old, new = wallet_agent(), wallet_agent(name="new", express=express, people=False)
    script = lambda _: [SPEND, call("finish")]  # noqa: E731
    async with world.worker([old], script), world_on(temporal, sqlite_url) as other:
        other.queue = world.queue
        early = await world.start(new, {})
        assert "there is no agent 'new'" in (await stall_of(early)).cause
        async with other.worker([old, new], script):
            runs = [early, await world.start(new, {})]
            assert {(await each.result()).outcome for each in runs} == {"committed"}
    assert balances(world.database) == {"a": 98}
    replayer = Replayer(workflows=[workflow_type("new", express=express)])
    await replayer.replay_workflow(await world.raw(early).fetch_history())


async def test_a_second_worker_with_another_database_refuses_to_start(world, temporal, tmp_path):
    async with (
        world.worker([agent := wallet_agent()], lambda _: call("finish")),
        world_on(temporal, f"sqlite:///{tmp_path}/other.db") as other,
    ):
        await (await world.start(agent, {})).result()
        other.queue = world.queue
        with pytest.raises(SetupError, match=r"another database .*test\.db.*other\.db"):
            async with other.worker([agent], str):
                await asyncio.Event().wait()


@pytest.mark.parametrize(("is_in_time", "outcome"), [(True, "committed"), (False, "expired")])
async def test_an_answer_counts_by_when_it_was_sent(world, is_in_time, outcome):
    fill(world.database, a=100)
    agent = wallet_agent(graph=wallet_graph(expires=timedelta(seconds=4)))
    async with world.worker([agent], lambda _: [SPEND, call("ask_for_review")]):
        run = await world.start(agent, {})
        pending = (await run.until_waiting()).pending
    answer = ("approve", {"by": "dana", "request": pending.request})
    if is_in_time:
        await world.raw(run).signal(*answer)
    await eventually(lambda: datetime.now(UTC) > pending.expires_at)
    if not is_in_time:
        await world.raw(run).signal(*answer)
    async with world.worker([agent], str):
        assert (await run.result()).outcome == outcome


async def test_sigterm_lets_an_effect_finish(world, temporal, sqlite_url):
    fill(world.database, a=100)
    with ScriptedModel(lambda _: [call("mail", to="x"), call("finish")]) as model:
        settings = {
            "TEMPORAL_ADDRESS": temporal.address,
            "STATEGATE_TASK_QUEUE": world.queue,
            "STATEGATE_DATABASE_URL": sqlite_url,
            "STATEGATE_GRACE_SECONDS": "0.01",
            "STATEGATE_MODEL": "scripted",
            "OPENAI_BASE_URL": model.base_url,
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        command = [sys.executable, "-c", SLOW_WORKER]
        with subprocess.Popen(command, env=os.environ | settings, text=True, **pipes) as worker:

            async def until(words):
                assert await asyncio.to_thread(any, (words in line for line in worker.stdout))

            try:
                run = await world.start("wallet", {})
                await until("sending")
                worker.terminate()
                await until("worker stopping")
                await asyncio.sleep(0.3)  # past the grace, which bounds only what can be repeated
                worker.stdin.close()
                assert await asyncio.to_thread(worker.wait, 60) == 0
            finally:
                worker.kill()
    assert [row.status for row in rows(world.database, schema.outbox)] == ["delivered"]
    async with world.worker([wallet_agent()], str):
        assert (await run.result()).outcome == "committed"
