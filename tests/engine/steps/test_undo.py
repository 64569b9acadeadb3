"""Effects that follow one another, on a stand-in provider over HTTP."""

import asyncio
import json
import threading
from contextlib import closing
from decimal import Decimal
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Annotated

import pytest

from stategate import (
    Agent,
    Approval,
    Bound,
    Commit,
    Db,
    Effect,
    Fact,
    Graph,
    InputError,
    Refusal,
    RunInfo,
    State,
    Toolbox,
    TryLater,
    Write,
)
from stategate.audit.verification import verify
from stategate.engine.closing import close
from stategate.engine.take import drive
from stategate.gate.audience import Person
from stategate.graph.faults import rules_of
from stategate.storage import schema
from stategate.testing.scripted import call, in_order
from tests.wallet import balances, fill, metadata, wallets


class Refunded(Fact):
    id: str


class Book(Write):
    amount: Decimal


class Refund(Effect[Refunded]):
    idempotent = True
    amount: Annotated[Decimal, Bound(Book, "amount")]


class Note(Effect):
    refund: Annotated[str, Bound(Refunded, "id")]


class Announce(Effect):
    pass


class Apologise(Effect):
    pass


def is_sane(call: Book) -> bool:
    """At most 90."""
    return call.amount <= 90


class Refunding(Graph):
    OPEN = State(initial=True)
    REVIEW = Approval()
    DONE = Commit(final=True)
    DROPPED = State(final=True, outcome="rejected")

    book = OPEN.to(REVIEW, call=Book, when=is_sane, then=[Refund, Note, Announce])
    approve = REVIEW.to(DONE)
    reject = REVIEW.to(DROPPED)
    expire = REVIEW.to(DROPPED)


class Apologising(Graph):
    OPEN = State(initial=True)
    DONE = Commit(final=True)
    SORRY = Commit(final=True)

    book = OPEN.to(DONE, call=Book, then=[Refund, Note])
    fail = DONE.to(SORRY, run=Apologise)


@pytest.fixture
def provider():
    """`answers` has the statuses that a path gives before it gives 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            name = self.path.strip("/")
            status = left.pop(0) if (left := server.answers.get(name)) else 200
            if status == 200:
                server.log.append((name, *sent))
            server.keys.append((name, self.headers["Idempotency-Key"]))
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.log, server.keys = {}, [], []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def agent_on(provider, graph=Refunding, **options):
    tools = Toolbox(metadata)

    def post(name, run, *sent):
        with closing(HTTPConnection("127.0.0.1", provider.server_port)) as connection:
            connection.request("POST", f"/{name}", json.dumps(sent), {"Idempotency-Key": run.key})
            status = connection.getresponse().status
        if status != 200:
            kind = TryLater if status == 429 else Refusal if status < 500 else OSError
            raise kind(f"HTTP {status}")

    @tools.body
    def book(call: Book, db: Db) -> None:
        db.add(wallets, "a", cents=-int(call.amount))

    @tools.body
    def refund(call: Refund, run: RunInfo) -> Refunded:
        post("refund", run, str(call.amount))
        return Refunded(id="re_1")

    @tools.undo(idempotent=True)
    def cancel(call: Refund, refunded: Refunded, run: RunInfo) -> None:
        post("cancel", run, refunded.id)

    @tools.compensation
    def unbook(call: Refund, db: Db) -> None:
        db.add(wallets, "a", cents=int(call.amount))

    @tools.body
    def note(call: Note, run: RunInfo) -> None:
        post("note", run, call.refund)

    @tools.undo
    def strike(call: Note, run: RunInfo) -> None:
        post("strike", run, call.refund)

    @tools.body
    def announce(call: Announce, run: RunInfo) -> None:
        post("announce", run)

    @tools.body
    def apologise(call: Apologise, run: RunInfo) -> None:
        post("apologise", run)

    return Agent(name="refunding", graph=graph, tools=tools, instructions="Refund.", **options)


@pytest.fixture
def start(any_bench, provider):
    def start(graph=Refunding, **answers):
        provider.answers = {name: list(each) for name, each in answers.items()}
        fill(any_bench.database, a=100)
        return any_bench.run(agent_on(provider, graph), {}, in_order(call("book", amount="30")))

    return start


def statuses(run):
    return [each.status for each in run.result.effects]


def test_a_result_reaches_the_next_effect_under_one_approval(start, provider):
    run = start()
    assert "the result of" in run.status.pending.effects[1]["arguments"]["refund"]
    assert provider.log == []
    assert run.approve().result.outcome == "committed"
    assert provider.log == [("refund", "30"), ("note", "re_1"), ("announce",)]
    assert run.status.commits == 1


def test_a_refused_refund_is_not_announced(start, provider, any_bench):
    run = start(refund=[402]).approve()
    assert (run.result.outcome, provider.log) == ("reversed", [])
    assert statuses(run) == ["compensated", "skipped", "skipped"]
    assert "refund was not delivered (HTTP 402)" in run.result.reason
    assert balances(any_bench.database) == {"a": 100}


@pytest.mark.parametrize("graph", [Refunding, Apologising])
def test_a_reset_run_that_ends_early_does_not_compensate_again(start, provider, any_bench, graph):
    run = start(graph, refund=[402])
    first = (run.approve() if run.status.pending else run).result
    sent, deployment = list(provider.keys), run._deployment
    run.model.script = lambda _: "Never mind."

    async def after_a_reset():
        order = {"do": "start", "agent": "refunding", "run": run.id, "execution": "fork"}
        order["payload"] = {"input": "{}", "workflow_id": run.id}
        return [made async for made in drive(deployment, order | {"head": ""})][-1]["result"]

    again = asyncio.run(after_a_reset())
    assert (balances(any_bench.database), provider.keys) == ({"a": 100}, sent)
    assert again["outcome"] == first.outcome == "reversed"
    assert [each["status"] for each in again["effects"]] == statuses(run)
    assert not any_bench.database.read(verify).findings


def test_what_was_done_is_undone_in_reverse_order(start, provider, any_bench):
    run = start(announce=[400]).approve()
    assert [name for name, *_ in provider.log] == ["refund", "note", "strike", "cancel"]
    assert provider.log[-1] == ("cancel", "re_1")
    assert (run.result.outcome, balances(any_bench.database)) == ("reversed", {"a": 100})
    assert len({key for _, key in provider.keys}) == len(provider.keys)


def test_an_undo_is_retried_with_its_own_key(start, provider):
    run = start(note=[404], cancel=[500])
    with pytest.raises(OSError, match="500"):
        run.approve()
    assert run.order("deliver").result.outcome == "reversed"
    assert len({key for name, key in provider.keys if name == "cancel"}) == 1


def test_what_cannot_be_undone_stays_listed_until_it_is_closed(start, any_bench):
    run, database = start(note=[404], cancel=[409]).approve(), any_bench.database
    agents = {"refunding": rules_of(Refunding)}
    assert run.result.outcome == "incomplete"
    assert "refund stands, as its undo failed (HTTP 409)" in run.result.reason
    assert balances(database) == {"a": 70}  # the money has gone, and the books say so
    assert [row.waits_for for row in any_bench.rows(schema.runs)] == ["close"]
    database.write(
        lambda c: close(c, agents, run.id, Person("dana"), "cancelled by phone", any_bench.now)
    )
    assert [row.waits_for for row in any_bench.rows(schema.runs)] == [None]
    assert not database.read(verify).findings
    with pytest.raises(InputError, match="closed already"):
        database.write(lambda c: close(c, agents, run.id, Person("dana"), "", any_bench.now))


def test_an_effect_that_was_turned_away_is_sent_again_though_not_idempotent(start, provider):
    run = start(note=[429])
    with pytest.raises(TryLater):
        run.approve()
    assert run.order("deliver").result.outcome == "committed"
    assert provider.log.count(("note", "re_1")) == 1


def test_nothing_is_undone_while_an_effect_may_have_arrived(start, provider):
    run = start(note=[500]).approve()
    assert (run.status.is_waiting, provider.log) == (True, [("refund", "30")])
    run.signal("reconcile", by="dana", effect=run.status.effects[1].effect, delivered=True)
    assert (run.result.outcome, provider.log[-1]) == ("committed", ("announce",))


@pytest.mark.parametrize(
    ("answers", "state", "outcome", "last"),
    [
        ({}, "DONE", "committed", "note"),
        ({"note": [404]}, "SORRY", "reversed", "apologise"),
        ({"note": [404], "cancel": [409]}, "DONE", "incomplete", "refund"),
    ],
)
def test_a_graph_branches_on_a_failure_that_was_undone(
    start, provider, answers, state, outcome, last
):
    result = start(Apologising, **answers).result
    assert (result.state, result.outcome, provider.log[-1][0]) == (state, outcome, last)


def test_an_approver_edits_the_call_that_matters_and_the_rest_follows(start, provider, any_bench):
    run = start()
    with pytest.raises(InputError, match="95 is over 90"):
        run.revise(arguments={"amount": "95"})
    run.revise(arguments={"amount": "20"}).approve()
    assert (provider.log[0], balances(any_bench.database)) == (("refund", "20"), {"a": 80})


def test_only_an_effect_can_take_a_result_that_is_still_to_come(provider, any_bench):
    class Record(Write):
        refund: Annotated[str, Bound(Refunded, "id")]

    class Early(Graph):
        OPEN = State(initial=True)
        DONE = Commit(final=True)
        book = OPEN.to(DONE, call=Book, then=[Refund, Record])

    agent = agent_on(provider)

    @agent.tools.body
    def record(call: Record, db: Db) -> None:
        db.set(wallets, "a", label=call.refund)

    fill(any_bench.database, a=100)
    early = Agent(name="early", graph=Early, tools=agent.tools, instructions="Refund.")
    result = any_bench.run(early, {}, in_order(call("book", amount="30"))).result
    assert "Refunded is known only after the commit" in result.reason
    assert (provider.log, balances(any_bench.database)) == ([], {"a": 100})
