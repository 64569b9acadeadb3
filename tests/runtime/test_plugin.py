"""An existing Temporal project adopts Stategate beside its own workflows and converter."""

import zlib

import pytest
from pydantic import BaseModel
from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.converter import PayloadCodec
from temporalio.worker import Worker

from stategate import RunFailed, SetupError, StategatePlugin, connect, run_child
from stategate.deploying import deploy
from stategate.testing.scripted import InProcessModel, call, in_order
from statemachines.refund import RefundRequest
from tests.shop import open_ticket, refunding
from tests.wallet import Balance, GetBalance, Mail, wallet_agent
from tests.world import world_on
from workflows.refund import refund


class Case(BaseModel):
    ticket_id: str


@workflow.defn(sandboxed=False)
class Support:
    @workflow.run
    async def run(self, case: Case) -> str:
        result = await run_child(refund, RefundRequest(ticket_id=case.ticket_id))
        return f"{result.outcome} {result.spent.value}"


async def test_its_workflow_calls_an_agent_as_a_typed_child(temporal, sqlite_url):
    async with world_on(temporal, sqlite_url, data_converter=pydantic_data_converter) as world:
        world.database.migrate(refund.tools.metadata)
        deployed = deploy([refund], world.database, model=InProcessModel(refunding("42.50")))
        client = await connect(
            temporal.address,
            data_converter=pydantic_data_converter,
            plugins=[StategatePlugin(deployed)],
        )
        case = Case(**open_ticket(world.database))
        async with Worker(client, task_queue=world.queue, workflows=[Support]):
            answer = await client.execute_workflow(
                Support.run, case, id=world.queue, task_queue=world.queue
            )
    assert answer == "committed 42.50"


async def test_its_activities_serve_as_reads_and_effects(world):
    sent = []

    @activity.defn
    def bank_balance(call: GetBalance) -> Balance:
        activity.heartbeat()
        return Balance(cents=len(activity.info().workflow_id))

    @activity.defn
    async def send_mail(address: str) -> None:
        sent.append((address, activity.info().attempt))

    agent = wallet_agent()
    del agent.tools.bodies[GetBalance], agent.tools.bodies[Mail]
    agent.tools.body(bank_balance)

    @agent.tools.body
    async def mail(call: Mail) -> None:
        await send_mail(call.to)

    script = in_order(call("get_balance", wallet="a"), [call("mail", to="ada"), call("finish")])
    async with world.worker([agent], script):
        run = await world.start(agent, {})
        assert (await run.result()).outcome == "committed"
    assert world.model.requests[-1].results == [{"cents": len(run.id)}]
    assert sent == [("ada", 1)]


class Squeeze(PayloadCodec):
    async def encode(self, payloads):
        squeezed = (zlib.compress(each.SerializeToString()) for each in payloads)
        return [Payload(metadata={"encoding": b"binary/zlib"}, data=each) for each in squeezed]

    async def decode(self, payloads):
        return [Payload.FromString(zlib.decompress(each.data)) for each in payloads]


codec = Squeeze()


async def test_a_codec_covers_inputs_signals_results_and_failures(
    temporal, sqlite_url, monkeypatch
):
    monkeypatch.setenv("STATEGATE_CODEC", f"{__name__}:codec")
    async with world_on(temporal, sqlite_url) as world, world.worker([refund], refunding("780")):
        run = await world.start(refund, open_ticket(world.database))
        await run.approve((await run.until_waiting()).pending.request, by="secret-dana")
        assert (await run.result()).reason == "approved by secret-dana"
        lost = await world.start(refund, {"ticket_id": "secret-ticket"})
        with pytest.raises(RunFailed, match="secret-ticket"):
            await lost.result()
        for each in (run, lost):
            events = (await world.raw(each).fetch_history()).events
            assert b"secret-" not in b"".join(event.SerializeToString() for event in events)


@pytest.mark.parametrize("name", ["nowhere:codec", "zlib:compress", "zlib"])
async def test_a_codec_that_is_none_is_refused(temporal, monkeypatch, name):
    monkeypatch.setenv("STATEGATE_CODEC", name)
    with pytest.raises(SetupError, match="STATEGATE_CODEC"):
        await connect(temporal.address)
