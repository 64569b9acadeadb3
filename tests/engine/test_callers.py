"""A caller in the model's place, on the bench."""

from dataclasses import replace
from datetime import timedelta
from typing import Annotated

import pytest
from sqlalchemy import Column, Integer, MetaData, Table, Text

from activities.refund import refunds
from samples.refund import seed
from stategate import (
    Agent,
    Approval,
    Budget,
    Chat,
    Db,
    DefinitionError,
    Effect,
    Fact,
    Graph,
    InputError,
    Origin,
    Owner,
    Read,
    Refusal,
    Sensitive,
    Toolbox,
    Trusted,
    UserWords,
    Write,
    allow,
)
from stategate.testing import Bench
from workflows.refund import refund

notes = Table("notes", MetaData(), Column("id", Integer, primary_key=True), Column("text", Text))
tools = Toolbox(notes.metadata)


class Opening(Fact):
    most: int = 5


class Card(Fact):
    number: Annotated[str, Sensitive]
    filler: str = ""


class Sent(Fact):
    receipt: str


class ReadCard(Read[Card]):
    size: int = 0


class Note(Write):
    text: str


class Quote(Write):
    text: Annotated[str, Origin(UserWords)]


class Count(Write):
    n: Annotated[int, Origin(Trusted)]


class Send(Effect[Sent]):
    to: str


class Desk(Graph):
    input = Opening
    TALKING = Chat(initial=True)

    read = allow(ReadCard)
    note = allow(Note)
    quote = allow(Quote)
    count = allow(Count)
    send = allow(Send, review=Approval())


@tools.body
def read_card(call: ReadCard) -> Card:
    return Card(number="4111111111111111", filler="x" * call.size)


@tools.body
def note(call: Note, db: Db) -> None:
    db.insert(notes, text=call.text)


@tools.body
def quote(call: Quote, db: Db) -> None:
    db.insert(notes, text=call.text)


@tools.body
def count(call: Count, db: Db) -> None:
    db.insert(notes, text=str(call.n))


@tools.body
def send(call: Send) -> Sent:
    if call.to == "nobody":
        raise Refusal("no such address")
    if call.to == "the void":
        raise ConnectionError("https://user:hunter2@mail.invalid")
    return Sent(receipt=f"to {call.to}")


desk = Agent(name="desk", graph=Desk, tools=tools, instructions="", budget=Budget(hops=20))


@pytest.fixture
def bench():
    return Bench()


def texts(bench):
    return [row.text for row in bench.rows(notes)]


def ready_to_pay(bench, ticket):
    bench.database.migrate(refunds.metadata)
    seed(bench.database)
    run = bench.open(refund, {"ticket_id": ticket})
    for tool in ("fetch_ticket_details", "query_ledger", "check_policy_limits"):
        run.propose(tool)
    return run


def test_without_a_key_only_a_repeat_of_the_last_change_is_taken_for_it(bench):
    run = bench.open(desk, {})
    for text in "aab":
        run.propose("read_card")
        assert run.propose("note", {"text": text}).verdict == "done"
    assert "made before" in run.propose("note", '{ "text" : "b" }').reason
    run.propose("note", {"text": "a"})
    run.propose("note", {"text": "a"}, key="on purpose")
    run.say("Once more.").propose("note", {"text": "a"})
    assert texts(bench) == list("abaaa")


def test_a_key_keeps_its_first_answer_and_fits_one_call(bench):
    run = bench.open(desk, {})
    waiting = run.propose("send", {"to": "ada"}, key="1")
    meanwhile = run.propose("note", {"text": "a"}, key="2")
    assert (waiting.verdict, meanwhile.verdict) == ("waiting", "denied")
    assert run.status.spent.strikes == 0
    assert run.approve().ruling("1").result == {"receipt": "to ada"}
    run.propose("read_card")
    assert run.propose("send", {"to": "ada"}, key="1") == waiting
    assert run.propose("note", {"text": "a"}, key="2") == meanwhile
    with pytest.raises(InputError, match="used for another call"):
        run.propose("send", {"to": "eve"}, key="1")
    assert (run.status.commits, texts(bench)) == (1, [])


@pytest.mark.parametrize(
    ("to", "answer", "verdict", "reason"),
    [
        ("ada", lambda run: run.reject("dana", "too late"), "denied", "rejected by dana: too late"),
        ("ada", lambda run: run.sleep(timedelta(days=30)), "denied", "expired"),
        ("ada", lambda run: run.revise(arguments={"to": "bob"}).approve(), "done", "edited"),
        ("nobody", lambda run: run.approve(), "denied", "no such address"),
    ],
)
def test_a_ruling_says_what_came_of_the_wait(bench, to, answer, verdict, reason):
    run = bench.open(desk, {})
    run.propose("send", {"to": to}, key="k")
    ruling = answer(run).ruling("k")
    assert ruling.verdict == verdict
    assert reason in ruling.reason


def test_a_call_past_the_budget_waits_for_a_person(bench):
    run = bench.open(replace(desk, budget=Budget(hops=1)), {})
    assert run.propose("read_card").verdict == "done"
    frozen = run.propose("note", {"text": "a"}, key="k")
    assert (frozen.verdict, texts(bench), run.status.spent.hops) == ("waiting", [], 1)
    assert run.signal("resume", by="dana", hops=1).ruling("k").verdict == "done"
    assert texts(bench) == ["a"]


def test_strikes_end_the_run_and_no_reason_shows_what_a_guard_read(bench):
    run = ready_to_pay(bench, "T-1001")
    rulings = [run.propose("execute_refund", {"amount": "90.00", "reason": "r"}) for _ in "123"]
    assert [each.outcome for each in rulings] == [None, None, "rejected"]
    assert "85.00" in run.result.reason
    assert all(each.verdict == "denied" and "85.00" not in each.reason for each in rulings)


def test_a_call_that_fails_at_its_commit_is_denied(bench):
    run = ready_to_pay(bench, "T-1002")
    run.propose("request_supervisor_review", {"amount": "780.00", "reason": "r"}, key="k")
    bench.execute(refunds.metadata.tables["tickets"].update().values(status="closed"))
    assert (run.approve().ruling("k").verdict, bench.rows(refunds)) == ("denied", [])


def test_a_run_that_its_caller_has_left_ends(bench):
    assert ready_to_pay(bench, "T-1001").sleep(timedelta(days=1)).result.outcome == "expired"


def test_only_the_application_brings_the_users_words(bench):
    run = bench.open(desk, {})
    assert run.propose("quote", {"text": "hello"}).verdict == "denied"
    assert run.say("hello").propose("quote", {"text": "hello"}).verdict == "done"


@pytest.mark.parametrize(("is_open", "verdict"), [(False, "done"), (True, "denied")])
def test_an_input_that_a_caller_may_choose_is_untrusted(bench, is_open, verdict):
    run = bench.open(replace(desk, callers_open_runs=is_open), {"most": 9})
    assert run.propose("count", {"n": 9}).verdict == verdict


def test_a_caller_may_not_choose_whose_run_it_is(bench):
    class Mine(Fact):
        user: Annotated[str, Owner]

    class Theirs(Graph):
        input = Mine
        note = allow(Note)

    with pytest.raises(DefinitionError, match="would choose 'user'"):
        bench.open(replace(desk, graph=Theirs, callers_open_runs=True), {"user": "ada"})


@pytest.mark.parametrize("arguments", [[], 0, False, [1]])
def test_arguments_that_are_no_object_are_denied(bench, arguments):
    assert "not a JSON object" in bench.open(desk, {}).propose("read_card", arguments).reason
