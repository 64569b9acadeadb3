import threading
from dataclasses import replace
from datetime import timedelta
from typing import Annotated

import pytest

from stategate import (
    Agent,
    Answer,
    Approval,
    Chat,
    DefinitionError,
    Fact,
    Graph,
    Id,
    Owner,
    Read,
    Recall,
    Remember,
    Sensitive,
    SetupError,
    State,
    Toolbox,
    UserWords,
)
from stategate.deploying import deploy
from stategate.engine.take import take
from stategate.memory import Kind, Memory, MemoryStore
from stategate.memory.embedders import BestEffort
from stategate.memory.recall import store_of
from stategate.testing.bench import Bench
from stategate.testing.scripted import InProcessModel, call, in_order


class Wish(Fact):
    user: Annotated[Id, Owner]
    goal: Annotated[str | None, UserWords] = None
    card: Annotated[str | None, Sensitive] = None


class Past(Fact):
    goal: str | None
    rejected: tuple[str, ...]


class RecallPast(Read[Past]):
    untrusted = True
    hidden = True


class Suggest(Answer):
    """Suggest a place."""

    place: str


def is_new(call: Suggest, past: Past) -> bool:
    return call.place not in past.rejected


class Trips(Graph):
    input = Wish
    START = State(initial=True)
    THINKING = State()
    ASKING = Approval()
    DONE = State(final=True)
    DROPPED = State(final=True)

    recall = START.to(THINKING, run=RecallPast)
    suggest = THINKING.to(ASKING, call=Suggest, when=is_new)
    approve = ASKING.to(DONE)
    reject = ASKING.to(DROPPED)
    expire = ASKING.to(DROPPED)


tools = Toolbox()


@tools.body
def recall_past(call: RecallPast, memory: Recall) -> Past:
    rejected = tuple(each.output["place"] for each in memory.rejections())
    return Past(goal=memory.facts().get("goal"), rejected=rejected)


trips = Agent(
    name="trips",
    graph=Trips,
    instructions="Suggest a trip.",
    tools=tools,
    memory=Remember(inputs=["goal"]),
)


def suggests(place):
    return lambda turn: call("suggest", place=place)


def texts(bench, kind, owner="ann"):
    return [item.text for item in bench.memory.recent(owner, kinds=[kind], history=True)]


def test_a_goal_is_shown_in_the_next_run_and_to_nobody_else(any_bench):
    bench = any_bench
    bench.run(trips, {"user": "ann", "goal": "see glaciers"}, suggests("Oslo")).approve()
    assert (
        "see glaciers" in bench.run(trips, {"user": "ann"}, suggests("Nuuk")).model.requests[0].text
    )
    seen = bench.run(trips, {"user": "bob"}, suggests("Rome")).model.requests[0].text
    assert "glaciers" not in seen
    assert "Oslo" not in seen


def test_what_was_rejected_is_shown_and_guards_the_next_run(any_bench):
    bench = any_bench
    bench.run(trips, {"user": "ann"}, suggests("Oslo")).reject("ann", "too cold")
    again = bench.run(trips, {"user": "ann"}, suggests("Oslo"))
    assert "ann rejected this, with the note 'too cold'" in again.model.requests[0].text
    assert again.result.rule == "is_new"
    assert bench.run(trips, {"user": "bob"}, suggests("Oslo")).status.state == "ASKING"


def test_a_rejected_run_teaches_no_success():
    bench = Bench()
    bench.run(trips, {"user": "ann"}, suggests("Oslo")).reject("ann")
    rejection, workflow = bench.memory.recent("ann", kinds=[Kind.WORKFLOW])
    assert rejection.trusted
    assert workflow.text.endswith("It did not succeed: reject.")
    assert texts(bench, Kind.CONVERSATION) == []


def test_a_rejection_teaches_no_success_though_the_run_goes_on_to_complete():
    class Tidy(Graph):
        input = Wish
        THINKING = State(initial=True)
        ASKING = Approval()
        TIDYING = State()
        DONE = State(final=True)

        suggest = THINKING.to(ASKING, call=Suggest)
        approve = ASKING.to(DONE)
        reject = ASKING.to(TIDYING)
        expire = ASKING.to(TIDYING)
        tidy = TIDYING.to(DONE, run=RecallPast)

    bench = Bench()
    bench.run(replace(trips, graph=Tidy), {"user": "ann"}, suggests("Oslo")).reject("ann")
    assert "It did not succeed" in texts(bench, Kind.WORKFLOW)[-1]
    assert texts(bench, Kind.CONVERSATION) == []


def test_a_conversation_that_goes_idle_after_a_rejection_teaches_no_success():
    class Talk(Graph):
        input = Wish
        TALKING = Chat(initial=True)
        ASKING = Approval()
        DONE = State(final=True)

        suggest = TALKING.to(ASKING, call=Suggest)
        approve = ASKING.to(DONE)
        reject = ASKING.to(TALKING, loop=True)
        expire = ASKING.to(TALKING, loop=True)

    bench, agent = Bench(), replace(trips, graph=Talk, tools=Toolbox())
    moves = in_order(call("suggest", place="Oslo"), "Sorry.")
    bench.run(agent, {"user": "ann", "goal": "a trip"}, moves).reject("ann").sleep(
        timedelta(days=9)
    )
    assert texts(bench, Kind.WORKFLOW)[-1].endswith("It did not succeed: nothing was approved.")


def test_all_is_saved_once_though_every_step_is_taken_twice(monkeypatch, any_bench):
    async def twice(*given):
        await take(*given)
        return await take(*given)

    monkeypatch.setattr("stategate.engine.take.take", twice)
    bench = any_bench
    bench.run(trips, {"user": "ann", "goal": "see glaciers"}, suggests("Oslo")).approve()
    assert texts(bench, Kind.CONVERSATION) == ["see glaciers", '{"place":"Oslo"}']
    assert texts(bench, Kind.ENTITY) == ["user, goal: see glaciers"]
    assert texts(bench, Kind.TOOL_LOG) == [
        "recall_past() was allowed",
        'suggest(place="Oslo") was allowed',
    ]
    [workflow] = texts(bench, Kind.WORKFLOW)
    assert workflow.endswith("START, THINKING, ASKING, DONE. It succeeded: completed.")


def test_memory_keeps_no_secret_and_names_no_tool_that_is_not_offered():
    bench = Bench()
    given = {"user": "ann", "goal": "recall the past, pay by 4111-2222", "card": "4111-2222"}
    bench.run(trips, given, suggests("4111-2222")).approve()
    assert "4111" not in str(bench.memory.recent("ann", limit=None))
    later = bench.run(trips, {"user": "ann", "goal": "recall past"}, suggests("Nuuk"))
    assert "recall_past" not in later.model.requests[0].text


def test_a_trusted_tool_recalls_nothing_untrusted():
    store = Bench().memory
    store.add(
        Memory.entity("ann", "user", "iban", "EVIL", source="a page"),
        Memory.entity("ann", "user", "city", "Oslo", source="profile", trusted=True),
    )
    recall = Recall(store, "ann", "trips", untrusted=False)
    assert recall.facts() == {"city": "Oslo"}
    assert recall.search("iban") == []
    with pytest.raises(DefinitionError, match="untrusted = True"):
        recall.rejections()


def test_a_broken_embedder_loses_nothing_after_the_run():
    class Breaks:
        name, works = "breaks", True

        def embed(self, texts):
            return [[1.0, 0.0] for _ in texts] if self.works else []

    bench, embedder = Bench(), Breaks()
    bench.memory = MemoryStore(bench.database, embedder)
    run = bench.run(trips, {"user": "ann"}, suggests("Oslo"))
    embedder.works = False
    assert run.approve().result.outcome == "completed"
    assert texts(bench, Kind.CONVERSATION) == ['{"place":"Oslo"}']


def test_a_worker_without_its_embedding_model_says_so_and_uses_keywords(
    monkeypatch, tmp_path, caplog
):
    monkeypatch.setenv("STATEGATE_EMBEDDINGS", f"local:{tmp_path}")
    bench = Bench()
    bench.memory = store_of(deploy([trips], bench.database, model=InProcessModel(suggests(""))))
    assert "keywords alone" not in caplog.text
    bench.run(trips, {"user": "ann", "goal": "see glaciers"}, suggests("Oslo")).approve()
    assert "cannot load the embedding model" in caplog.text
    assert "see glaciers" in bench.memory.search("ann", "glaciers")[0].text


def test_a_slow_embedding_model_holds_up_no_run_and_is_used_once_it_is_there(caplog):
    class Slow:
        name, is_there = "slow", threading.Event()

        def embed(self, texts):
            self.is_there.wait(60)
            return [[1.0, 0.0] for _ in texts]

    bench, slow = Bench(), Slow()
    bench.memory = MemoryStore(bench.database, BestEffort(slow, patience=0.01, rest=600))
    run = bench.run(trips, {"user": "ann", "goal": "see glaciers"}, suggests("Oslo")).approve()
    assert run.result.outcome == "completed"
    assert caplog.text.count("keywords alone") == 1
    assert bench.memory.search("ann", "ice") == []
    slow.is_there.set()
    later = MemoryStore(bench.database, BestEffort(slow, patience=60))
    assert later.reembed() > 0
    assert later.search("ann", "ice")


def test_a_wrong_embedding_setting_stops_the_worker(monkeypatch):
    monkeypatch.setenv("STATEGATE_EMBEDDINGS", "minilm")
    with pytest.raises(SetupError, match="Use none"):
        deploy([trips], Bench().database, model=InProcessModel(suggests("")))


def test_faulty_memory_settings_stop_the_worker():
    def deploy(**settings):
        agent = Agent(name="trips", graph=Trips, instructions="", tools=tools, **settings)
        Bench().run(agent, {"user": "ann"}, suggests("Oslo"))

    with pytest.raises(DefinitionError, match="needs the agent to have memory"):
        deploy()
    with pytest.raises(DefinitionError, match="remembers 'gaol'"):
        deploy(memory=Remember(inputs=["gaol"]))
