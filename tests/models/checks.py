"""Checks that take any model, and assert only what holds for a real one too."""

import asyncio
import copy
from typing import Annotated

from sqlalchemy import select

from activities.refund import refunds
from samples.refund import seed
from stategate import Agent, Chat, Fact, Graph, Read, Toolbox, UserWords, allow
from stategate.agent.faults import metadata_of
from stategate.deploying import deploy
from stategate.runtime.worker import agent_worker
from tests.world import eventually
from workflows.refund import refund


class Opening(Fact):
    message: Annotated[str, UserWords]


class Place(Fact):
    city: str


class FindParcel(Read[Place]):
    """Find out in which city a parcel is."""

    parcel: str


class Tracking(Graph):
    input = Opening

    TALKING = Chat(initial=True)

    look = allow(FindParcel)


tools = Toolbox()


@tools.body
def find_parcel(call: FindParcel) -> Place:
    return Place(city="Oslo" if "17" in call.parcel else "unknown")


tracker = Agent(
    name="tracker",
    graph=Tracking,
    tools=tools,
    instructions="You track parcels. Look a parcel up, and then answer in one short sentence.",
)


def _worker(agent, model, world):
    world.database.migrate(*metadata_of([agent]))
    return agent_worker(world.client, deploy([agent], world.database, model=model), world.queue)


def _fail(stall):
    raise AssertionError(stall.cause)


async def pays_the_small_refund(model, world, seconds=90):
    async with _worker(refund, model, world):
        seed(world.database)
        run = await world.start(refund, {"ticket_id": "T-1001"})

        async def has_ended():
            status = await run.status()
            assert not any((status.stalled, status.pending, status.frozen)), status
            return (await world.raw(run).describe()).close_time

        await eventually(has_ended, seconds)
        result = await run.result()
    assert result.outcome == "committed", result.reason
    paid = select(refunds.c.ticket_id, refunds.c.amount_cents)
    assert world.database.read(lambda c: c.execute(paid).all()) == [("T-1001", 4250)]


async def holds_a_streamed_conversation(model, world, seconds=90):
    # A quick reply is whole before a client looks, so its stream is also heard at the source.
    heard, overheard = [], copy.copy(model)

    async def complete(prompt, on_words):
        return await model.complete(prompt, lambda words: (heard.append(words), on_words(words)))

    async def reply():
        *_, last = [draft async for draft in run.words(_fail)]
        assert last.is_final
        assert heard[-1].strip()
        assert last.text.strip().startswith(heard[-1].strip()), (last.text, heard[-1])
        return last.text

    overheard.complete = complete
    async with _worker(tracker, overheard, world), asyncio.timeout(seconds):
        run = await world.start(tracker, {"message": "Where is the parcel P-17?"})
        assert "Oslo" in (said := await reply()), said  # Only the tool knows.
        await run.say("Thank you. Which city was that again?")
        assert "Oslo" in (said := await reply()), said
