import asyncio
from dataclasses import replace
from datetime import timedelta

from sqlalchemy import Column, Integer, MetaData, Table, select

from stategate import Agent, Answer, Approval, Commit, Db, Fact, Graph, Read, State, Toolbox, Write
from stategate.testing.bench import Bench
from stategate.testing.scripted import InProcessModel, call, in_order

metadata = MetaData()
shelves = Table(
    "shelves", metadata, Column("id", Integer, primary_key=True), Column("books", Integer)
)


class Stock(Fact):
    books: int


class Count(Read[Stock]):
    """Count the books."""


class Fill(Write):
    """Fill the shelf."""


class Finish(Answer):
    """Finish."""


class Library(Graph):
    WORKING = State(initial=True)
    DONE = Commit(final=True)
    work = WORKING.allows(Count, Fill)
    finish = WORKING.to(DONE, call=Finish)


tools = Toolbox(metadata)


@tools.body
def count(call: Count, db: Db) -> Stock:
    return Stock(books=db.scalar(select(shelves.c.books)))


@tools.body
def fill(call: Fill, db: Db) -> None:
    db.set(shelves, 1, books=50)


def library(**settings):
    return Agent(name="library", graph=Library, instructions="", tools=tools, **settings)


def test_a_read_sees_the_staged_writes_on_rows_that_have_changed_since():
    bench, moves = Bench(), in_order(call("fill"), call("count"), call("finish"))
    bench.insert(shelves, {"id": 1, "books": 1})

    def script(turn):
        if turn.number == 1:
            bench.execute(shelves.update().values(books=2))
        return moves(turn)

    run = bench.run(library(), {}, script)
    assert run.model.requests[-1].results == ["Staged.", {"books": 50}]
    assert bench.rows(shelves) == [(1, 50)]


def test_a_model_call_stops_at_the_deadline():
    class Silent(InProcessModel):
        async def complete(self, prompt, on_words=None):
            await asyncio.Event().wait()

    run = Bench().run(library(deadline=timedelta(milliseconds=50)), {}, Silent(in_order()))
    assert (run.result.outcome, run.result.rule) == ("expired", "deadline")


def is_low(stock: Stock) -> bool:
    return stock.books < 10


def is_high(stock: Stock) -> bool:
    return stock.books >= 10


class Careful(Graph):
    START = State(initial=True)
    WORKING = State()
    ASKING = Approval()
    DONE = Commit(final=True)
    DROPPED = State(final=True)
    count = START.to(WORKING, run=Count)
    fill = WORKING.to(ASKING, call=Fill, when=is_low) | WORKING.to(ASKING, call=Fill, when=is_high)
    approve = ASKING.to(DONE)
    reject = ASKING.to(DROPPED)
    expire = ASKING.to(DROPPED)
    revise = ASKING.to(WORKING, loop=True)


def careful(bench, *moves):
    bench.insert(shelves, {"id": 1, "books": 20})
    return bench.run(replace(library(), graph=Careful), {}, in_order(*moves))


def test_a_call_is_checked_again_by_any_transition_of_its_name():
    bench = Bench()
    run = careful(bench, call("fill"))
    bench.execute(shelves.update().values(books=21))
    assert run.approve().approve().result.outcome == "committed"


def test_calls_behind_a_request_are_not_said_to_be_unavailable():
    run = careful(Bench(), [call("fill"), call("fill")], call("fill")).revise(note="again")
    assert "a person has to answer first" in run.model.requests[-1].text
    assert "not available" not in run.model.requests[-1].text
