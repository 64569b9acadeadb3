"""What the commands say of a run that is incomplete, repeated, stalled or terminated."""

import asyncio
import json

from stategate.testing import http_error
from tests.cli.commands import reported, stategate
from tests.cli.runs import test_runs
from tests.post_office import packing, post
from tests.world import eventually

world = test_runs.world


def run(world, id):
    return "run", "post", "-w", world.queue, "--input", json.dumps({"id": id})


async def test_an_incomplete_run_is_listed_until_the_suggested_command_closes_it(
    world, monkeypatch
):
    async with world.worker([post], packing()):
        shown = (await stategate(*run(world, "incomplete"), code=1)).stdout
    assert "ship: failed (too late)" in shown
    assert [each["waits_for"] for each in (await reported("pending"))["runs"]] == ["close"]
    assert "go to the project" in (await stategate(*test_runs.suggested(shown), code=1)).stderr
    monkeypatch.setattr("worker.agents", [post])
    assert await reported(*test_runs.suggested(shown)) == {
        "workflow_id": world.queue,
        "closed": True,
    }
    assert (await reported("pending"))["runs"] == []


async def test_a_repeated_start_says_that_its_result_is_the_first_one(world):
    async with world.worker([post], packing()):
        first, second = [await stategate(*run(world, "fine")) for _ in range(2)]
    assert first.stdout == second.stdout
    assert ["committed before" in each.stderr for each in (first, second)] == [False, True]


async def test_following_a_stalled_run_ends_when_it_is_terminated(world):
    async with world.worker([post], lambda turn: http_error(503)):
        following = asyncio.create_task(stategate(*run(world, "fine"), code=1))
        await eventually(lambda: len(world.model.requests) > 3)
        await world.client.get_workflow_handle(world.queue).terminate()
        told = (await asyncio.wait_for(following, 60)).stderr
    assert f"(terminated). See what it did: stategate why {world.queue}" in told
