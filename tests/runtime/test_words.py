"""A reply's words, from the model to a client and to a terminal."""

import asyncio
import os
import pty
import sys
from datetime import timedelta
from typing import Annotated

import pytest
from temporalio.worker import Replayer

from stategate import (
    Agent,
    Answer,
    Chat,
    Draft,
    Fact,
    Graph,
    Model,
    RunFailed,
    RunHandle,
    Sensitive,
    State,
    Toolbox,
    UserWords,
)
from stategate.engine.take import take
from stategate.masking import Mask
from stategate.models import ModelError
from stategate.models.providers import wire
from stategate.runtime.workflow_types import workflow_type
from stategate.testing.scripted import call, in_order
from tests.cli.commands import ROOT
from tests.wallet import Finish
from tests.world import eventually

CARD = "4111 2222 3333 4444"
INPUT = {"message": "Hello", "card": CARD}


class Opening(Fact):
    message: Annotated[str, UserWords]
    card: Annotated[str, Sensitive]


class Talk(Graph):
    input = Opening

    TALKING = Chat(initial=True)
    DONE = State(final=True)

    leave = TALKING.to(DONE, call=Finish)


talker = Agent(name="talker", graph=Talk, tools=Toolbox(), instructions="Talk.")


class Paced(Model):
    """It streams each text that it is given, until it gets a whole turn or an error."""

    def __init__(self):
        super().__init__("scripted", "http://scripted.invalid")
        self._provider, self._moves = self, asyncio.Queue()
        self.give = self._moves.put_nowait

    async def ask(self, prompt, on_words):
        while isinstance(move := await self._moves.get(), str):
            if on_words:
                on_words(move)
        if isinstance(move, Exception):
            raise move
        return move


async def history_of(world, run):
    events = (await world.raw(run).fetch_history()).events
    # How many workflow tasks it takes depends on timing.
    kinds = [each.WhichOneof("attributes") for each in events]
    kinds = [kind for kind in kinds if not kind.startswith("workflow_task")]
    return kinds, b"".join(each.SerializeToString() for each in events)


async def test_words_come_masked_to_each_reader_and_add_no_event(world):
    model, reply = Paced(), f"Your card {CARD} is fine."
    async with world.worker([talker], in_order(), model=model):
        run = await world.start(talker, INPUT)
        words, other = run.words(), run.words()
        model.give(reply[:17])
        assert await anext(words) == Draft("Your card ", "Your card ", False, False)
        model.give(reply[:-6])
        assert (await anext(words)).added == "••• is"
        assert (await anext(other)).added == "Your card ••• is"
        model.give(wire.Draft(reply))
        final = Draft((await run.until_waiting()).reply, " fine.", False, True)
        assert [each async for each in words] == [each async for each in other] == [final]
        model.give(wire.Draft(reply))
        await (unstreamed := await world.start(talker, INPUT)).until_waiting()
        assert (await history_of(world, run))[0] == (await history_of(world, unstreamed))[0]


@pytest.mark.parametrize(
    "ending",
    [
        wire.Draft("Perhaps", calls=(call("finish"),)),
        wire.Draft("Perhaps", fault="it was cut"),
        ModelError("it broke off"),
        None,
    ],
    ids=["call", "cut", "failure", "silent worker"],
)
async def test_words_of_a_turn_that_is_no_reply_are_taken_back(world, monkeypatch, ending):
    if ending is None:  # the worker's pulse is slower than this
        monkeypatch.setattr("stategate.runtime.scheduling.HEARTBEAT", timedelta(seconds=2))
    model = Paced()
    async with world.worker([talker], in_order(), model=model):
        run = await world.start(talker, INPUT)
        words = run.words()
        model.give("Perhaps")
        assert (await anext(words)).text == "Perhaps"
        if ending:
            model.give(ending)
        gone = await anext(words)
        assert (gone.text, gone.taken_back) == ("", True)
        if ending is None:
            assert "interrupted" in (await run.status()).stalled.cause
        for _ in range(2):  # a silent attempt may take one
            model.give(wire.Draft("Surely."))
        is_over = bool(getattr(ending, "calls", ()))
        assert gone.is_final == is_over
        assert [each.text async for each in words][-1:] == ([] if is_over else ["Surely."])
        assert b"Perhaps" not in (await history_of(world, run))[1]


async def test_a_cancelled_turn_leaves_no_words(world):
    model = Paced()
    async with world.worker([talker], in_order(), model=model):
        run = await world.start(talker, INPUT)
        words = run.words()
        model.give("Perhaps")
        await anext(words)
        await run.cancel()
        drafts = [each async for each in words]
        assert (drafts[0].taken_back, drafts[-1].text, drafts[-1].is_final) == (True, "", True)
        assert b"Perhaps" not in (await history_of(world, run))[1]
        model.give(wire.Draft("Too late."))  # or the worker would wait for it


async def test_a_cancelled_turn_whose_worker_is_silent_leaves_no_words(world, monkeypatch):
    monkeypatch.setattr("stategate.runtime.scheduling.HEARTBEAT", timedelta(seconds=2))

    async def ending_late(deployment, order):
        """The run is still open when Temporal gives up on the turn."""
        while order["do"] == "end" and "activity_task_timed_out" not in str(
            (await history_of(world, run))[0]
        ):
            await asyncio.sleep(0.1)
        return await take(deployment, order)

    monkeypatch.setattr("stategate.runtime.activities.take", ending_late)
    model = Paced()
    async with world.worker([talker], in_order(), model=model):
        run = await world.start(talker, INPUT)
        model.give("Perhaps")
        await anext(run.words())
        await run.cancel()
        with pytest.raises(RunFailed, match="cancelled"):
            await run.result()
        model.give(wire.Draft("Too late."))
        assert b"Perhaps" not in (await history_of(world, run))[1]


async def test_a_reply_stands_when_a_queued_say_begins_the_next(world):
    model = Paced()
    async with world.worker([talker], in_order(), model=model):
        run = await world.start(talker, INPUT)
        words, slow = run.words(), run.words()
        model.give("Good")
        assert (await anext(words)).text == (await anext(slow)).text == "Good"
        await world.raw(run).signal("say", {"text": "And?"})
        model.give(wire.Draft("Good day."))
        final = Draft("Good day.", " day.", False, True)
        assert [each async for each in words] == [final]
        model.give("Nothing")
        assert (await anext(run.words())).text == "Nothing"
        model.give(wire.Draft("Nothing else."))
        await run.until_waiting()
        assert [each async for each in slow] == [final]
        [board] = (await world.raw(run).describe()).raw_description.pending_activities
        assert not board.heartbeat_details.payloads
        history = await world.raw(run).fetch_history()
    await Replayer(workflows=[workflow_type("talker")]).replay_workflow(history)


class SetPin(Answer):
    pin: Annotated[str, Sensitive]


class Guarded(Graph):
    input = Opening

    TALKING = Chat(initial=True)
    DONE = State(final=True)

    leave = TALKING.to(DONE, call=SetPin)


async def test_no_words_come_ahead_of_a_call_that_may_make_them_a_secret(world):
    agent = Agent(name="guarded", graph=Guarded, tools=Toolbox(), instructions="Talk.")
    model = Paced()
    async with world.worker([agent], in_order(), model=model):
        run = await world.start(agent, INPUT)
        model.give("I will set 4821 now.")
        turn = wire.Draft("I will set 4821 now.", calls=(call("set_pin", pin="4821"),))
        asyncio.get_running_loop().call_later(1, model.give, turn)
        assert [each.text async for each in run.words()] == [""]
        assert (await run.result()).outcome == "completed"
        assert b"set 4821" not in (await history_of(world, run))[1]


async def test_a_run_with_a_timeout_has_no_board_to_time_out(world):
    async with world.worker([talker], in_order("Good day.")):
        handle = await world.client.start_workflow(
            "talker", INPUT, id=world.queue, task_queue=world.queue, execution_timeout=timedelta(1)
        )
        drafts = [each async for each in RunHandle(world.client, handle.id).words()]
        assert drafts == [Draft("Good day.", "Good day.", False, True)]
        assert not (await handle.describe()).raw_description.pending_activities


async def test_the_endpoint_is_asked_for_a_stream(world):
    async with world.worker([talker], in_order("Good day.")):
        run = await world.start(talker, INPUT)
        assert [each.text async for each in run.words()][-1] == "Good day."
        assert world.model.requests[0].body["stream"]


@pytest.mark.parametrize("text", [f"Use {CARD}!", f"{CARD}-xy or {CARD}-x", f'"{CARD}"\n41 is not'])
def test_no_part_of_a_secret_shows_while_it_arrives(text):
    mask = Mask([CARD, "4444-xy-and-more"])
    drafts = [mask.so_far(text[:end]) for end in range(len(text) + 1)]
    assert all(mask(text).startswith(draft) for draft in drafts)
    assert drafts == sorted(drafts)
    assert "•••" in drafts[-1]


async def test_a_terminal_gets_the_words_as_they_come_and_once(world, temporal):
    code = (
        "from stategate.cli import main; from stategate.cli.runs import chat;"
        "from tests.runtime.test_words import talker; chat.find_agent = lambda _: talker; main()"
    )
    model, screen, (ours, its) = Paced(), bytearray(), pty.openpty()
    loop = asyncio.get_running_loop()
    loop.add_reader(ours, lambda: screen.extend(os.read(ours, 4096).replace(b"\x1b[0m", b"")))
    async with world.worker([talker], in_order(), model=model):
        run = await world.start(talker, INPUT)
        chat = await asyncio.create_subprocess_exec(
            *(sys.executable, "-c", code, "chat", "talker", "-w", run.id, "--by", "ada"),
            env=os.environ | {"TEMPORAL_ADDRESS": temporal.address},
            cwd=ROOT,
            stdin=its,
            stdout=its,
            stderr=its,
        )
        try:
            for move, shown in [
                ("Perhaps\x1b[2J", b"Perhaps\\x1b[2J"),
                (ModelError("it broke off"), b"\n  (taken back)"),
                ("Surely\n  request", b"Surely\r\n|   request"),
                (wire.Draft("Surely\n  request 1"), b"|   request 1\r\n"),
                ("Next", b"Next"),
                (wire.Draft("Next one"), b"Next one\r\n"),
            ]:
                if b"request 1" in shown:
                    await world.raw(run).signal("say", {"text": "And?"})
                model.give(move)
                await eventually(lambda shown=shown: shown in screen)
            os.write(ours, b"\n\x04")  # an empty line, and Ctrl-D
            await eventually(lambda: b"still open" in screen)
            assert await chat.wait() == 0
        finally:
            if chat.returncode is None:
                chat.kill()
            loop.remove_reader(ours)
            os.close(ours)
            os.close(its)
    assert screen.count(b"Surely") == screen.count(b"taken back") == 1
