"""No sensitive value in what Stategate writes to Temporal's history or to the log."""

import asyncio
import shlex
from typing import Annotated

import pytest

from stategate import (
    Agent,
    Answer,
    Approval,
    Bound,
    Effect,
    Fact,
    Graph,
    InputError,
    Read,
    RunHandle,
    Sensitive,
    Toolbox,
    allow,
)
from stategate.runtime.page import answer_command
from stategate.testing.scripted import call, http_error
from tests.cli.commands import invoke
from tests.world import eventually, stall_of

OLD, NEW = "4111222233334444", "5500111122223333"


class Card(Fact):
    number: Annotated[str, Sensitive]


class GetCard(Read[Card]):
    pass


class Charge(Effect):
    card: Annotated[str, Sensitive]


class Verdict(Fact):
    is_visa: bool


class Check(Read[Verdict]):
    untrusted = True
    number: Annotated[str, Bound(Card, "number")]


class Number(Fact):
    number: str


class Say(Answer):
    is_visa: bool


def is_no_test_card(call: Charge) -> bool:
    return call.card > "1"


class Checking(Graph):
    input = Number
    say = allow(Say)


class Charging(Graph):
    look = allow(GetCard, Check)
    charge = allow(Charge, when=is_no_test_card, review=Approval(), final=True)


tools, charged = Toolbox(), []
tools.subagent(Check, Agent(name="checking", graph=Checking, instructions="Check."))
agent = Agent(name="charging", graph=Charging, tools=tools, instructions="Charge.")


@tools.body
def get_card(call: GetCard) -> Card:
    return Card(number=OLD)


@tools.body
def charge(call: Charge) -> None:
    charged.append(call.card)


async def written(world, capsys):
    listed = world.client.list_workflows(f'TaskQueue = "{world.queue}"')
    events = [each async for history in listed.map_histories() for each in history.events]
    return f"{b''.join(each.SerializeToString() for each in events)}{capsys.readouterr()}"


async def test_an_edit_and_a_note_are_sealed(world, capsys):
    async with world.worker([agent], lambda _: call("charge", card=OLD)):
        run = await world.start(agent, {})
        request = (await run.until_waiting()).pending.request
        with pytest.raises(InputError, match="is_no_test_card"):
            await run.revise(request, by="dana", arguments={"card": "0000111122223333"})
        await run.revise(request, by="dana", arguments={"card": NEW})
        request = (await run.until_waiting()).pending.request
        await run.approve(request, by="dana", note=f"{OLD} has expired.")
        await run.result()
    assert charged.pop() == NEW
    text = await written(world, capsys)
    assert "committed" in text
    assert [each for each in (OLD, NEW, "0000111122223333") if each in text] == []


async def test_a_models_error_that_quotes_the_prompt_is_masked(world, capsys):
    def script(turn):
        quoting = http_error(400, {"error": {"message": f"Cannot read: {turn.text}"}})
        return quoting if turn.number else call("get_card")

    async with world.worker([agent], script):
        assert "•••" in (await stall_of(await world.start(agent, {}))).cause
    assert OLD not in await written(world, capsys)


async def test_a_subagent_gets_a_secret_through_the_journal(world, capsys):
    def script(turn):
        if "say" in turn.tools:
            return call("say", is_visa=OLD in turn.text)
        return [call("get_card"), call("check"), call("charge", card="x")][turn.number]

    async def has_both():
        return "checking" in await written(world, capsys)

    async with world.worker([agent], script):
        run = await world.start(agent, {})
        await run.until_waiting()
        await eventually(has_both)
    assert {"is_visa": True} in [getattr(each, "result", None) for each in world.events(run)]
    assert OLD not in await written(world, capsys)


async def test_the_printed_command_can_be_pasted_if_the_id_starts_with_a_dash(
    world, temporal, monkeypatch
):
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal.address)
    async with world.worker([agent], lambda _: call("charge", card=OLD)):
        run = await RunHandle.start(
            world.client, agent, {}, id=f"--{world.queue}", queue=world.queue
        )
        status = await run.until_waiting()
        printed = shlex.join(answer_command(run.id, status.model_dump(mode="json")))
        await asyncio.to_thread(invoke, *shlex.split(printed)[1:])
        assert (await run.result()).outcome == "committed"
