"""Nothing that can be typed at the Temporal CLI wedges a run or moves money."""

import asyncio
import json

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.client import WorkflowUpdateFailedError
from temporalio.common import RawValue

from activities.refund import refunds
from stategate import InputError, RunFailed
from stategate.engine.timing import Timing
from stategate.runtime.mailbox import MAX_IGNORED, Mailbox
from tests.shop import open_ticket, refunding, rows
from tests.world import eventually
from workflows.refund import refund


def typed(text):
    return RawValue(Payload(metadata={"encoding": b"json/plain"}, data=text.encode()))


INPUTS = [
    ("refund", [], "ticket_id: Field required"),
    ("refund", [None], "not JSON"),
    ("refund", [b"bytes"], "not JSON"),
    ("refund", ["T-1"], "not a JSON object"),
    ("refund", [{"ticket_id": 1}], "ticket_id"),
    ("refund", [{"ticket_id": "T-1", "amount": 5}], "amount"),
    ("refund", [{"ticket_id": "T-1"}, {}], "2 payloads"),
    ("refund", [typed('{"ticket_id": "T-1", "ticket_id": "T-2"}')], "twice"),
    ("refund", [typed('{"ticket_id": "T-1')], "not valid JSON"),
    ("refund", [typed('{"ticket_id": "T\\u0000"}')], "NUL"),
    ("refund", [typed('{"a":' * 5000)], "nested"),
    ("refund", [{"ticket_id": "T" * 300_000}], "limit"),
    ("refund", [{"stategate.continued.1": {}}], "Extra inputs"),
    ("refund", [{"ticket_id": "T-404"}], "T-404"),
    ("refnud", [{"ticket_id": "T-1"}], "no agent 'refnud'; this worker has refund"),
]
SIGNALS = [
    ("approve", [], "one JSON object"),
    ("approve", [{"by": "dana"}, {}], "2 payloads"),
    ("approve", ["dana"], "not a JSON object"),
    ("approve", [{}], "by"),
    ("approve", [{"by": " "}], "by"),
    ("approve", [{"by": "dana", "ok": True}], "ok"),
    ("approve", [typed('{"by": "a", "by": "b"}')], "twice"),
    ("approve", [{"by": "dana", "request": "0" * 12}], "not the one waiting"),
    ("aprove", [{"by": "dana"}], "no signal 'aprove'"),
    ("revise", [{"by": "dana"}], "note"),
    ("resume", [{"by": "dana", "hops": 4}], "not frozen"),
    ("resume", [{"by": "dana", "hops": True}], "hops"),
    ("reconcile", [{"by": "dana", "effect": "x", "delivered": "yes"}], "delivered"),
    ("say", [{"text": "yes"}], "not waiting for words"),
]


async def test_a_bad_input_fails_the_run_with_its_cause(world):
    open_ticket(world.database)

    async def fails(workflow_type, args, cause):
        with pytest.raises(RunFailed, match=cause):
            await (await world.start_raw(workflow_type, *args)).result()

    async with world.worker([refund], refunding("42.50"), timing=Timing(patience=0.1)):
        await asyncio.gather(*(fails(*case) for case in INPUTS))
    assert rows(world.database, refunds) == []


async def ignored(run, count):
    async def probe():
        status = await run.status()
        return status.ignored_count >= count and status

    return await eventually(probe)


async def test_a_bad_signal_changes_nothing_and_shows_its_cause(world):
    async with world.worker([refund], refunding("780.00")):
        run = await world.start(refund, open_ticket(world.database))
        pending = (await run.until_waiting()).pending
        for count, (name, args, cause) in enumerate(SIGNALS, 1):
            await world.raw(run).signal(name, args=args)
            with pytest.raises(WorkflowUpdateFailedError) as refused:
                await world.raw(run).execute_update(name, args=args)
            assert cause in refused.value.cause.message
            for each in (await ignored(run, 2 * count)).ignored_signals[-2:]:
                assert (each.signal, cause in each.cause) == (name, True)
        status = await run.status()
        assert (status.pending, len(status.ignored_signals)) == (pending, MAX_IGNORED)
        assert rows(world.database, refunds) == []
        await world.raw(run).signal("approve", {"by": "dana"})
        assert (await run.result()).outcome == "committed"


async def test_an_early_approval_is_not_kept(world):
    run = await world.start(refund, open_ticket(world.database))
    await world.raw(run).signal("approve", {"by": "dana"})
    async with world.worker([refund], refunding("780.00")):
        status = await run.until_waiting()
    assert status.pending.approved_by == []
    assert [each.cause for each in status.ignored_signals] == ["the run is not waiting for approve"]


def test_the_queue_of_signals_fits_into_a_payload():
    mailbox, words = Mailbox(), [typed(json.dumps({"text": '"' * 32_000}))]
    for _ in range(4):
        mailbox.queue.append(mailbox.admit("say", words, "propose", has_caller=False))
    with pytest.raises(InputError, match="too many"):
        mailbox.admit("say", words, "propose", has_caller=False)
    assert len(json.dumps(mailbox.carry())) < 1024 * 1024
