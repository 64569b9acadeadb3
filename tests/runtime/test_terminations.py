"""Workflows that are terminated, and starts that repeat one."""

import threading

import pytest

from stategate import RunHandle, TryLater
from stategate.storage import schema
from stategate.testing.scripted import call
from tests.shop import rows
from tests.wallet import Outside, balances, fill, wallet_agent
from tests.world import eventually, stall_of

SPEND = call("spend", wallet="a", cents=30)
PAYMENT = [SPEND, call("charge", cents=30), call("finish")]


class Closed(Outside):
    """It turns every call away until it opens."""

    is_open = False

    def receive(self, call, key):
        if not self.is_open:
            raise TryLater("the provider is closed")
        super().receive(call, key)


def ended(world):
    return eventually(
        lambda: next((x for x in rows(world.database, schema.runs) if x.outcome), None)
    )


def again(world, run, agent, input=None):
    return RunHandle.start(world.client, agent, input or {}, id=run.id, queue=world.queue)


async def test_a_payment_terminated_between_commit_and_charge_is_charged(any_world):
    world, outside = any_world, Closed()
    fill(world.database, a=100)
    async with world.worker([agent := wallet_agent(outside)], lambda _: PAYMENT):
        run = await world.start(agent, {})
        await stall_of(run)
        await world.raw(run).terminate()
        outside.is_open = True
        row = await ended(world)
        assert (row.outcome, row.waits_for) == ("committed", None)
        assert (await (await again(world, run, agent)).result()).outcome == "committed"
    assert (balances(world.database), len(set(outside.arrived))) == ({"a": 70}, 1)


async def test_an_effect_in_doubt_stays_listed_when_its_run_is_terminated(world):
    outside = Outside(TimeoutError())
    script = [call("mail", to="x"), call("finish")]
    async with world.worker([agent := wallet_agent(outside)], lambda _: script):
        run = await world.start(agent, {})
        await run.until_waiting()
        await world.raw(run).terminate()
        row = await ended(world)
    assert (row.outcome, row.waits_for, len(outside.arrived)) == ("incomplete", "close", 1)


async def test_an_effect_under_way_when_its_run_is_terminated_is_sent_once(world):
    outside, release = Outside(), threading.Event()
    receive = outside.receive
    outside.receive = lambda *sent: receive(*sent) or release.wait(100)
    script = [call("mail", to="x"), call("finish")]
    async with world.worker([agent := wallet_agent(outside)], lambda _: script):
        run = await world.start(agent, {})
        await eventually(lambda: outside.arrived)
        await world.raw(run).terminate()
        await eventually(lambda: "abandoned" in [each.kind for each in world.events(run)])
        release.set()
        row = await ended(world)
    assert (row.outcome, len(outside.arrived)) == ("committed", 1)


async def test_a_terminated_request_leaves_the_lists(world):
    fill(world.database, a=100)
    async with world.worker([agent := wallet_agent()], lambda _: [SPEND, call("ask_for_review")]):
        run = await world.start(agent, {})
        await run.until_waiting()
        await world.raw(run).terminate()
        row = await ended(world)
    assert (row.outcome, row.waits_for, balances(world.database)) == ("cancelled", None, {"a": 100})


@pytest.mark.parametrize("express", [False, True])
async def test_a_repeated_start_gives_the_first_result(any_world, express):
    world, outside = any_world, Outside()
    fill(world.database, a=100)
    agent = wallet_agent(outside, express=express, people=False)
    async with world.worker([agent], lambda _: PAYMENT):
        first = await (run := await world.start(agent, {})).result()
        repeat = await again(world, run, agent, {"asked_by": "nobody"})  # the default, spelt out
        assert await repeat.result() == first
        assert (len(world.model.requests), balances(world.database)) == (1, {"a": 70})
        await (await again(world, run, agent, {"asked_by": "ada"})).result()
    assert (balances(world.database), len(outside.arrived)) == ({"a": 40}, 2)


async def test_a_run_that_committed_nothing_can_be_tried_again(world):
    fill(world.database, a=10)
    async with world.worker([agent := wallet_agent()], lambda _: [SPEND, call("finish")]):
        assert (await (run := await world.start(agent, {})).result()).outcome == "rejected"
        fill(world.database, b=100)
        assert (await (await again(world, run, agent)).result()).outcome == "committed"
