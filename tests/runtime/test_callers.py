"""A caller in the model's place, on Temporal."""

import asyncio
import json

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import WorkflowUpdateFailedError

from activities.refund import refunds
from samples.refund import script, seed
from stategate import InputError, RunHandle
from stategate.deploying import deploy
from stategate.engine.take import drive
from stategate.runtime import workflow
from stategate.runtime.worker import agent_worker
from stategate.storage.schema import runs
from tests.engine.test_callers import desk, notes
from tests.world import QUICK, stall_of
from workflows.refund import refund


def deployed(world, agent):
    world.database.migrate(agent.tools.metadata)
    return deploy([agent], world.database, timing=QUICK)


def worker(world, agent):
    return agent_worker(world.client, deployed(world, agent), world.queue)


def rows(world, table):
    return world.database.read(lambda connection: connection.execute(table.select()).all())


async def test_a_few_lines_propose_and_await_a_person_with_no_model_set(any_world):
    async with worker(any_world, refund):
        seed(any_world.database)
        run = await any_world.start(refund, {"ticket_id": "T-1002"}, proposer="caller")
        while "decline_refund" not in (offered := await run.offered()):
            for tool in offered:
                await run.propose(tool)
        large = {"amount": "780.00", "reason": "dead"}
        waiting = await run.propose("request_supervisor_review", large, key="k")
        decided = asyncio.create_task(run.decided(waiting))
        await run.approve(waiting.request, by="dana")
        assert (await decided).outcome == "committed"
        assert await run.propose("request_supervisor_review", large, key="k") == waiting
        with pytest.raises(InputError, match="another call"):
            await run.propose("request_supervisor_review", large | {"amount": "1.00"}, key="k")
        assert (await run.propose("execute_refund", large)).verdict == "denied"
        assert len(rows(any_world, refunds)) == 1
        unmodelled = await any_world.start(refund, {"ticket_id": "T-1001"})
        assert "STATEGATE_MODEL" in (await stall_of(unmodelled)).cause


async def test_it_is_a_temporal_update_and_only_for_runs_that_ask_for_it(world):
    async with world.worker([refund], script):
        seed(world.database)
        run = await world.start(refund, {"ticket_id": "T-1001"}, proposer="caller")
        call = {"tool": "fetch_ticket_details", "arguments": {}, "key": "k"}
        told = await world.raw(run).execute_update("propose", call)
        assert (told["verdict"], told["result"]["status"]) == ("done", "open")
        ours = await world.start(refund, {"ticket_id": "T-1002"})
        with pytest.raises(WorkflowUpdateFailedError):
            await world.raw(ours).execute_update("propose", call)
        with pytest.raises(InputError, match="a model proposes"):
            await ours.propose("fetch_ticket_details")


async def test_the_history_holds_no_sensitive_value_and_no_large_result(world):
    number = "4111111111111111"
    async with worker(world, desk):
        run = await world.start(desk, {}, proposer="caller", database=world.database)
        ruling = await run.propose("read_card", {"size": 100_000})
        assert (ruling.result["number"], len(ruling.result["filler"])) == (number, 100_000)
        await run.propose("note", {"text": number})
        masked = await RunHandle(world.client, run.id).propose("read_card")
        assert (masked.abridged, masked.result["number"]) == (True, "•••")
        history = b"".join(
            x.SerializeToString() for x in (await world.raw(run).fetch_history()).events
        )
    assert [row.text for row in rows(world, notes)] == [number]
    assert number.encode() not in history
    assert len(history) < 40_000


@pytest.mark.parametrize("next_text", ["lost", "another"])
async def test_a_call_that_the_journal_has_and_temporal_lost_acts_once(world, next_text):
    """As when a worker dies between a local activity and the end of its workflow task."""
    deployment = deployed(world, desk)
    async with agent_worker(world.client, deployment, world.queue):
        run = await world.start(desk, {}, proposer="caller")
        id = (await run.until_waiting()).run
        [row] = rows(world, runs)
        body = json.dumps({"tool": "note", "arguments": {"text": "lost"}, "key": "lost"})
        order = {"do": "answer", "agent": "desk", "run": id, "head": row.head}
        async for _ in drive(deployment, order | {"payload": {"signal": "propose", "body": body}}):
            pass
        ruling = await run.propose("note", {"text": next_text}, key=next_text)
        assert (ruling.verdict, ruling.key) == ("done", next_text)
    assert [row.text for row in rows(world, notes)] == list(dict.fromkeys(["lost", next_text]))


async def test_keys_and_waits_outlive_a_long_history(world, monkeypatch):
    monkeypatch.setattr(
        workflow, "_is_long", lambda: workflow.workflow.info().get_current_history_length() > 25
    )
    async with worker(world, desk):
        run = await world.start(desk, {}, proposer="caller")
        first = [await run.propose("note", {"text": key}, key=key) for key in "abcdef"]
        assert [await run.propose("note", {"text": key}, key=key) for key in "abcdef"] == first
        assert (await world.raw(run).describe()).run_id != (await run.status()).run
    assert [row.text for row in rows(world, notes)] == list("abcdef")


async def test_a_client_that_waits_asks_nothing_meanwhile(world, monkeypatch):
    async with worker(world, desk):
        run = await world.start(desk, {}, proposer="caller")
        waiting, asked, status = await run.propose("send", {"to": "ada"}), [], run.status
        monkeypatch.setattr(run, "status", lambda: (asked.append(1), status())[1])
        decided = asyncio.create_task(run.decided(waiting))
        await asyncio.sleep(1)
        assert len(asked) <= 3
        await RunHandle(world.client, run.id).approve(waiting.request, by="dana")
        assert (await decided).result == {"receipt": "to ada"}


async def test_after_a_reset_a_call_that_is_sent_again_keeps_its_ruling(world):
    async with worker(world, desk):
        run = await world.start(desk, {}, proposer="caller", database=world.database)
        first = [await run.propose("note", {"text": key}, key=key) for key in "ab"]
        events = (await world.raw(run).fetch_history()).events
        task = next(x for x in events if x.HasField("workflow_task_completed_event_attributes"))
        await world.client.workflow_service.reset_workflow_execution(
            ResetWorkflowExecutionRequest(
                namespace=world.client.namespace,
                workflow_execution=WorkflowExecution(workflow_id=run.id),
                workflow_task_finish_event_id=task.event_id,
                request_id=run.id,
            )
        )
        assert [await run.propose("note", {"text": key}, key=key) for key in "ba"] == first[::-1]
        assert (await run.propose("note", {"text": "c"}, key="c")).verdict == "denied"
        assert (await run.result()).outcome == "committed"
        with pytest.raises(InputError, match="was reset"):
            await RunHandle(world.client, run.id).propose("note", {"text": "b"}, key="b")
    assert [row.text for row in rows(world, notes)] == list("ab")
