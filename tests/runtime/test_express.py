"""Express runs that wait for people."""

import asyncio
import json
import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from temporalio.api.enums.v1 import WorkflowTaskFailedCause
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import (
    PollWorkflowTaskQueueRequest,
    RespondWorkflowTaskFailedRequest,
)
from temporalio.client import WorkflowUpdateFailedError
from temporalio.testing import ActivityEnvironment
from temporalio.worker import Replayer

from samples.refund import seed
from stategate import Budget, Chat, Graph, InputError, RunFailed, RunHandle
from stategate.deploying import deploy
from stategate.engine import take as steps
from stategate.runtime import workflow
from stategate.runtime.activities import activities_of
from stategate.runtime.worker import agent_worker
from stategate.runtime.workflow_types import workflow_type
from stategate.testing.scripted import InProcessModel, call
from tests.wallet import Outside, balances, fill, wallet_agent, wallet_graph
from tests.world import QUICK, eventually
from workflows.refund import refund


def asking(_):
    return [call("spend", wallet="a", cents=10), call("ask_for_review")]


def deployed(world, agent, script=asking, **options):
    world.database.migrate(agent.tools.metadata)
    return deploy([agent], world.database, model=InProcessModel(script), timing=QUICK, **options)


def worker(world, agent, script=asking, **options):
    deployment = deployed(world, agent, script, **options)
    soon = {"sticky_queue_schedule_to_start_timeout": timedelta(seconds=1)}
    return agent_worker(world.client, deployment, world.queue, **soon)


async def replay(world, run, agent):
    """On a worker whose agent is not express, as only the history may decide."""
    history = await world.raw(run).fetch_history()
    await Replayer(workflows=[workflow_type(agent.name)]).replay_workflow(history)


async def lose_the_first_sprint(world, agent, **options):
    """As a worker does that dies once the database has its work, and before Temporal has."""
    run, service = await world.start(agent, {}), world.client.workflow_service
    here = {"namespace": world.client.namespace}
    task = await service.poll_workflow_task_queue(
        PollWorkflowTaskQueueRequest(**here, task_queue=TaskQueue(name=world.queue))
    )
    payload = {"input": json.dumps({}), "workflow_id": run.id}
    order = {"do": "start", "agent": agent.name, "run": task.workflow_execution.run_id}
    status = {}
    async for made in steps.drive(deployed(world, agent, **options), order | {"payload": payload}):
        status |= made["status"]
    cause = WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_WORKFLOW_WORKER_UNHANDLED_FAILURE
    await service.respond_workflow_task_failed(
        RespondWorkflowTaskFailedRequest(**here, task_token=task.task_token, cause=cause)
    )
    return run, status


@pytest.mark.parametrize("express", [True, False])
async def test_an_edit_and_two_approvals_across_a_change_of_mode(world, express):
    fill(world.database, a=100)
    agent = wallet_agent(express=express, graph=wallet_graph(approvers=2))
    async with worker(world, agent):
        run = await world.start(agent, {})
        first = (await run.until_waiting()).pending.request
        await run.revise(first, by="dana", arguments={"cents": 7}, call=1)
        edited = (await run.until_waiting()).pending.request
        with pytest.raises(InputError, match="not the one waiting"):
            await run.approve(first, by="eli")
        await run.approve(edited, by="eli")
    assert balances(world.database) == {"a": 100}
    async with worker(world, replace(agent, express=not express)):
        await run.approve(edited, by="fay")
        assert (await run.result()).outcome == "committed"
    assert balances(world.database) == {"a": 93}
    await replay(world, run, agent)


@pytest.mark.parametrize(("is_named", "hours_down"), [(True, 0), (False, 0), (True, 2)])
async def test_an_answer_to_a_lost_sprint_counts(world, monkeypatch, is_named, hours_down):
    fill(world.database, a=100)
    monkeypatch.setattr(steps, "SPRINT_SECONDS", 0)  # so that the repeat takes several
    agent = wallet_agent(express=True)
    run, status = await lose_the_first_sprint(world, agent)
    named = {"request": status["pending"]["request"]} if is_named else {}
    await world.raw(run).signal("approve", {"by": "dana", **named})
    later = timedelta(hours=hours_down)  # the request lasts for one
    async with worker(world, agent, clock=lambda: datetime.now(UTC) + later):
        assert (await run.result()).outcome == "committed"
    assert balances(world.database) == {"a": 90}
    assert [each.kind for each in world.events(run)].count("proposed") == 1
    await replay(world, run, agent)


async def test_an_update_thaws_a_freeze_that_temporal_never_saw(world):
    fill(world.database, a=100)
    agent = wallet_agent(express=True, budget=Budget(hops=1))
    look = {"script": lambda _: call("get_balance", wallet="a")}
    run, status = await lose_the_first_sprint(world, agent, **look)
    thawing = asyncio.create_task(run.resume(by="dana", hops=2, freeze=status["freeze"]["id"]))
    async with worker(world, agent, lambda _: call("finish")):
        await thawing
        assert (await run.result()).state == "DONE"
    await replay(world, run, agent)


def thinking():
    """A script, an event for its turn's start, and one that lets it answer."""
    thinks, may_answer = threading.Event(), threading.Event()

    def slow(turn):
        thinks.set()
        may_answer.wait(30)
        return asking(turn)

    return slow, thinks, may_answer


async def test_an_answer_sent_before_the_request_is_refused_and_a_waiting_run_is_cancelled(world):
    fill(world.database, a=100)
    agent, (slow, thinks, may_answer) = wallet_agent(express=True), thinking()
    async with world.worker([agent], slow):
        run = await world.start(agent, {})
        await asyncio.to_thread(thinks.wait, 30)
        await world.raw(run).signal("approve", {"by": "dana"})
        may_answer.set()
        async for status in run.watch():
            if status.ignored_signals or status.is_over:
                break
        assert "when it was sent" in status.ignored_signals[0].cause
        await run.cancel()
        with pytest.raises(RunFailed, match="cancelled"):
            await run.result()
    assert balances(world.database) == {"a": 100}


def once_it_is_sent(run, action):
    update = run._update
    run._update = lambda *given: action() or update(*given)


async def test_an_update_that_names_nothing_counts_only_for_what_waited_when_it_was_sent(world):
    fill(world.database, a=100)
    agent, (slow, thinks, may_answer) = wallet_agent(express=True), thinking()
    async with world.worker([agent], slow):
        run = await world.start(agent, {})
        await asyncio.to_thread(thinks.wait, 30)
        once_it_is_sent(run, may_answer.set)
        early = asyncio.gather(
            run.approve(None, by="dana"),
            world.raw(run).execute_update("approve", {"by": "dana"}),
            return_exceptions=True,
        )
        assert [type(each) for each in await early] == [InputError, WorkflowUpdateFailedError]
        assert ((await run.until_waiting()).state, balances(world.database)) == (
            "REVIEW",
            {"a": 100},
        )
        await RunHandle(world.client, run.id).approve(None, by="dana", note="Fine.")
        assert (await run.result()).outcome == "committed"
    await replay(world, run, agent)


async def test_a_resume_that_is_sent_twice_thaws_one_freeze(world):
    fill(world.database, a=100)
    agent, turns = wallet_agent(express=True, budget=Budget(hops=1)), threading.Semaphore(1)

    asked = []

    def slow(turn):
        asked.append(turn)
        turns.acquire(timeout=30)
        return call("spend", wallet="a", cents=1)

    async with world.worker([agent], slow):
        run = await world.start(agent, {})
        await run.until_waiting()
        first = asyncio.create_task(run.resume(by="dana", hops=1, note="One more."))
        await eventually(lambda: len(asked) == 2)
        once_it_is_sent(run, turns.release)
        with pytest.raises(InputError):
            await run.resume(by="dana", hops=1)
        await first
        assert (await run.until_waiting()).limits.hops == 2


async def test_a_notice_that_is_due_loses_no_answer_that_came_in_time(world, monkeypatch):
    told = []
    monkeypatch.setattr(steps.notify, "_post", lambda url, text: told.append(text) or ("", 0))
    fill(world.database, a=100)
    agent = wallet_agent(express=True, graph=wallet_graph(approvers=2))
    hook = {"webhook": "http://127.0.0.1/unused"}
    run, status = await lose_the_first_sprint(world, agent)
    for name in ("dana", "eli"):
        await world.raw(run).signal(
            "approve", {"by": name, "request": status["pending"]["request"]}
        )
    async with worker(world, agent, clock=lambda: datetime.now(UTC) + timedelta(hours=2), **hook):
        assert ((await run.result()).outcome, told) == ("committed", [])


async def test_a_sprint_that_is_repeated_while_it_runs_asks_the_model_once(world):
    fill(world.database, a=100)
    asked, agent = [], wallet_agent(express=True)
    deployment = deployed(world, agent, lambda turn: asked.append(turn) or asking(turn))
    order = {"do": "start", "agent": agent.name, "run": "r"}
    order["payload"] = {"input": "{}", "workflow_id": "w"}
    express = activities_of(deployment, lambda: False)[-1]
    hosts = [ActivityEnvironment() for _ in range(2)]
    first, second = await asyncio.gather(*(each.run(express, order) for each in hosts))
    assert (first["head"], len(asked)) == (second["head"], 1)


async def test_an_unknown_effect_is_reconciled(world):
    outside = Outside(TimeoutError())
    agent = wallet_agent(outside, express=True)
    async with worker(world, agent, lambda _: [call("mail", to="ada"), call("finish")]):
        run = await world.start(agent, {})
        [effect] = (await run.until_waiting()).effects
        await run.reconcile(effect.effect, by="dana", delivered=True)
        assert (await run.result()).outcome == "committed"
    assert len(outside.arrived) == 1


class Talk(Graph):
    TALKING = Chat(initial=True)


async def test_a_conversation_goes_on_in_a_new_execution(world, monkeypatch):
    def is_long():
        return workflow.workflow.info().get_current_history_length() > 15

    monkeypatch.setattr(workflow, "_is_long", is_long)
    agent = wallet_agent(express=True, graph=Talk)
    async with worker(world, agent, lambda turn: f"heard {turn.text.count('ping')}"):
        run = await world.start(agent, {})
        await run.until_waiting()
        for number in (1, 2, 3):
            await run.say("ping")
            assert (status := await run.until_waiting()).reply == f"heard {number}"
        assert (await world.raw(run).describe()).run_id != status.run


async def test_a_callers_call_waits_for_a_person_who_is_told_outside_the_sprint(world, monkeypatch):
    told = []
    monkeypatch.setattr(steps.notify, "_post", lambda url, text: told.append(text) or ("", 0))
    agent = replace(refund, express=True)
    async with worker(world, agent, webhook="http://127.0.0.1/unused"):
        seed(world.database)
        run = await world.start(agent, {"ticket_id": "T-1002"}, proposer="caller")
        for tool in ("fetch_ticket_details", "query_ledger", "check_policy_limits"):
            await run.propose(tool)
        large = {"amount": "780.00", "reason": "dead"}
        waiting = await run.propose("request_supervisor_review", large, key="k")
        await run.approve(waiting.request, by="dana")
        assert (await run.decided(waiting)).outcome == "committed"
    assert [waiting.request in each for each in told] == [True]
    events = (await world.raw(run).fetch_history()).events
    names = [each.activity_task_scheduled_event_attributes.activity_type.name for each in events]
    assert list(filter(None, names)) == ["stategate.notify", "stategate.answer"]
