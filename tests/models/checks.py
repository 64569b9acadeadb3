"""Checks that take any model, and assert only what holds for a real one too."""

import json

from sqlalchemy import select

from activities.refund import refunds
from samples.refund import seed
from stategate.agent.faults import metadata_of
from stategate.deploying import deploy
from stategate.models.messages import Called, Prompt, Returned, Said, ToolSpec
from stategate.runtime.worker import agent_worker
from tests.world import eventually
from workflows.refund import refund

PARCEL = {"type": "object", "properties": {"parcel": {"type": "string"}}, "required": ["parcel"]}
FIND = ToolSpec("find_parcel", "Find out in which city a parcel is.", PARCEL)


async def pays_the_small_refund(model, world, seconds=90):
    world.database.migrate(*metadata_of([refund]))
    seed(world.database)
    async with agent_worker(world.client, deploy([refund], world.database, model=model), world.queue):
        run = await world.start(refund, {"ticket_id": "T-1001"})

        async def has_ended():
            status = await run.status()
            assert not status.stalled, status.stalled
            assert not (status.pending or status.frozen), status
            return (await world.raw(run).describe()).close_time

        await eventually(has_ended, seconds)
        result = await run.result()
    assert result.outcome == "committed", result.reason
    paid = select(refunds.c.ticket_id, refunds.c.amount_cents)
    assert world.database.read(lambda c: c.execute(paid).all()) == [("T-1001", 4250)]


async def holds_a_streamed_conversation(model):
    messages = [Said("system", "You track parcels. Answer in one short sentence.")]

    async def turn(*tools, must_call=False):
        heard = []
        reply = await model.complete(Prompt(tuple(messages), tools, must_call, 4096), heard.append)
        assert reply.fault is None
        assert "".join(heard[-1:]).strip() == reply.text.strip()
        if reply.calls:
            messages.append(Called(reply.text, reply.calls, reply.extra))
        else:
            assert heard
            messages.append(Said("assistant", reply.text, extra=reply.extra))
        return reply

    messages.append(Said("user", "Hello! Who are you?"))
    await turn()
    messages.append(Said("user", "Where is the parcel P-17?"))
    calls = (await turn(FIND, must_call=True)).calls
    assert [call.name for call in calls] == [FIND.name]
    assert "17" in json.loads(calls[0].arguments)["parcel"]
    messages.append(Returned(calls[0].id, '{"city": "Oslo"}'))
    assert "Oslo" in (await turn()).text
    messages.append(Said("user", "Thank you. Which city was that again?"))
    assert "Oslo" in (await turn()).text
