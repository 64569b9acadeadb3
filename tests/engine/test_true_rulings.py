"""A ruling says what the tables say, and tells no more than a model would hear."""

import asyncio
import json
from dataclasses import replace

import pytest

from stategate import Approval, Chat, Commit, Graph, InputError, State, allow
from stategate.audit.explanation import explain
from stategate.engine.steps import hear_caller
from stategate.engine.take import take
from stategate.gate import events as e
from stategate.gate.fold import after, fold
from stategate.runtime.page import page
from stategate.testing import Bench
from tests.engine.test_callers import Note, Opening, Send, desk, ready_to_pay, texts

A, LARGE = {"text": "a"}, {"amount": "780.00", "reason": "r"}


@pytest.fixture
def bench():
    return Bench()


def ruling_after(run, *events):
    now = fold((each, run._bench.now) for each in run.events)
    for event in events:
        now = after(now, event)
    return now.call.now


def waiting_refund(bench):
    run = ready_to_pay(bench, "T-1002")
    request = run.propose("request_supervisor_review", LARGE, key="k").request
    return run, e.Settled(request=request, event="approve")


def test_a_write_that_stands_is_done_though_its_effect_failed(bench):
    class Both(Graph):
        input = Opening
        OPEN, NOTED, SENT = State(initial=True), State(), Commit(final=True)
        note = OPEN.to(NOTED, call=Note)
        send = NOTED.to(SENT, call=Send)

    run = bench.open(replace(desk, graph=Both), {})
    run.propose("note", A)
    ruling = run.propose("send", {"to": "nobody"})
    assert (ruling.verdict, ruling.outcome, texts(bench)) == ("done", "incomplete", ["a"])
    assert "send was not delivered (no such address)" in ruling.reason


def test_an_exception_of_an_effect_is_not_told(bench):
    run = bench.open(desk, {})
    run.propose("send", {"to": "the void"}, key="k")
    effect = run.approve().ruling("k").request
    ruling = run.signal("reconcile", by="dana", effect=effect, delivered=False).ruling("k")
    assert (ruling.verdict, "hunter2" in ruling.reason) == ("denied", False)
    run = bench.open(desk, {})
    run.propose("send", {"to": "the void"}, key="k")
    run.approve().order("end", {"outcome": "cancelled", "reason": "cancelled"})
    ruling = run.ruling("k")
    assert (ruling.verdict, ruling.outcome) == ("done", "incomplete")
    assert "may not have been delivered" in ruling.reason
    assert "hunter2" not in ruling.reason


def test_a_run_that_ends_while_a_write_is_staged_again_denies_it(bench):
    run, approved = waiting_refund(bench)
    cut = e.Drifted(reason="rows"), e.Ended(outcome="cancelled", reason="cancelled")
    assert ruling_after(run, approved, *cut).verdict == "denied"


def test_another_calls_receipt_after_a_reset_is_not_this_ones(bench):
    run, approved = waiting_refund(bench)
    ruling = ruling_after(
        run,
        approved,
        e.Committed(ordinal=1, digest="another", changes=(), repeated=True),
        e.Denied(by="recheck", state="", cause="refused", rule="receipt", reason="balance 123"),
    )
    assert (ruling.verdict, ruling.reason) == ("denied", "receipt has stopped it")


def test_a_rejection_of_what_follows_a_commit_does_not_deny_it(bench):
    run, approved = waiting_refund(bench)
    committed = e.Committed(ordinal=1, digest="", changes=())
    ruling = ruling_after(run, approved, committed, e.Settled(request="next", event="reject"))
    assert (ruling.verdict, ruling.reason) == ("done", "it is committed")


def test_a_refusal_that_temporal_lost_is_not_the_next_calls_answer(bench):
    run = bench.open(desk, {})
    run.propose("note", A, key="k")
    payload = {"signal": "propose", "body": json.dumps({"tool": "read_card", "key": "k"})}
    order = {"do": "answer", "agent": "desk", "run": run.id, "head": run._head, "payload": payload}
    assert "another call" in asyncio.run(take(run._deployment, order))["refusal"]
    assert run.propose("note", {"text": "b"}, key="l").verdict == "done"


def test_calls_out_of_turn_do_not_fill_the_journal(bench, monkeypatch):
    monkeypatch.setattr(hear_caller, "MOST_OUT_OF_TURN", 2)
    run = bench.open(desk, {})
    run.propose("send", {"to": "ada"})
    assert [run.propose("note", A).verdict for _ in "12"] == ["denied"] * 2
    length = len(run.events)
    with pytest.raises(InputError, match="2 calls came meanwhile"):
        run.propose("note", A, key="k")
    assert len(run.events) == length
    assert run.approve().propose("note", A, key="k").verdict == "done"


def test_a_call_after_a_deploy_meets_the_new_offer(bench):
    class Changed(Graph):
        input = Opening
        TALKING = Chat(initial=True)
        note = allow(Note, review=Approval())

    run = bench.open(desk, {}).upgrade(replace(desk, graph=Changed))
    assert run.propose("note", A).verdict == "waiting"
    assert [each.offered for each in run.events if each.kind == "proposed"] == [("note",)]


def test_people_read_that_the_caller_proposed(bench):
    run, _ = waiting_refund(bench)
    why = "\n".join(bench.database.read(lambda c: explain(c, run.id)).lines)
    assert ("The caller proposed request_supervisor_review" in why, "model" in why) == (True, False)
    assert "its caller" not in page("id", run.status.model_dump(mode="json"), None)
    assert "its caller" in page("id", bench.open(desk, {}).status.model_dump(mode="json"), None)
