"""Approvals, edits, drift and budgets, on the refund agent."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from stategate import Budget, InputError
from stategate.gate import events as e
from stategate.gate import needs
from stategate.gate.advance import MAX_DRIFTS, escalate
from stategate.gate.audience import Person
from stategate.gate.fold import after
from stategate.gate.people import hear
from stategate.gate.signals import Approve, person, read_signal
from tests.gate.bank import reviewed
from tests.gate.play import NOON, READS, Play, bench_at_noon, refund, shop, validating, waiting


def test_a_large_refund_commits_only_once_approved():
    d = waiting()
    assert d.need == needs.Wait("approve", d.asked.id, NOON + timedelta(days=3))
    assert (d.written, d.asked.reasons) == ([], ("needs_review: amount 780.00 is over 500.00",))
    digest = d.asked.digest
    [committed] = d.signal("approve", by="Dana ").all(e.Committed)
    assert (committed.digest, committed.approvers, d.outcome) == (digest, ("dana",), "committed")
    with pytest.raises(InputError, match="has ended"):
        d.signal("approve", by="dana")


def test_rejection_and_expiry_drop_what_was_staged():
    rejected, expired = waiting().signal("reject", by="dana", note="no"), waiting().wait(days=3)
    assert (rejected.outcome, rejected.run.ended.reason) == ("rejected", "rejected by dana: no")
    assert (expired.outcome, expired.run.state) == ("expired", "EXPIRED")
    assert rejected.written == expired.written == []


def test_an_answer_at_the_moment_of_expiry_is_too_late():
    d = waiting()
    run, request = replace(d.run, now=d.asked.expires_at), d.asked.id
    with pytest.raises(InputError, match="has expired"):
        hear(d.rules, run, Approve(by="dana"), Person("dana"))
    d.bench.now = run.now
    with pytest.raises(InputError, match=f"{request} expired"):
        d.approve()
    assert (d.outcome, d.written) == ("expired", [])


@pytest.mark.parametrize(
    ("start", "name", "payload", "cause"),
    [
        (validating, "approve", {}, "no request is waiting"),
        (waiting, "approve", {"request": "0" * 12}, "is not the one waiting"),
        (waiting, "resume", {"hops": 1}, "not frozen"),
        (waiting, "reconcile", {"effect": "k", "delivered": True}, "no effect"),
        (
            lambda: Play(reviewed(), {"user": "DANA"}).call("pay", amount=1),
            "approve",
            {},
            "cannot approve it",
        ),
    ],
)
def test_a_signal_out_of_place_is_refused(start, name, payload, cause):
    with pytest.raises(InputError, match=cause):
        start().signal(name, by="dana", **payload)


def test_a_signed_answer_has_to_name_its_request():
    d = waiting()
    with pytest.raises(InputError, match="name the request"):
        hear(d.rules, d.run, Approve(by="dana"), Person("dana", verified=True))


@pytest.mark.parametrize(
    ("name", "payload"),
    [
        *(("approve", each) for each in ["", "null", "[]", '"dana"', "{}", b"\xff", "[" * 9999]),
        *(("approve", f'{{"by": {by}}}') for by in ['" "', '"\\u200b"', "1", '"a\\u0000"']),
        ("approve", '{"by": "a", "by": "b"}'),
        ("approve", '{"by": "a", "amount": 1}'),
        ("aprove", '{"by": "a"}'),
        ("revise", '{"by": "a", "note": " ", "arguments": {}}'),
        *(("resume", f'{{"by": "a", "hops": {n}}}') for n in ["-1", "true", "1.5", '"1"']),
        *(("resume", f'{{"by": "a", "cost": {n}}}') for n in ['"NaN"', "true", '"1e9999999"']),
        ("reconcile", '{"by": "a", "effect": "k", "delivered": "yes"}'),
        ("say", '{"text": " "}'),
        ("say", '{"text": "' + "x" * 70_000 + '"}'),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_malformed_signal_is_refused(name, payload):
    with pytest.raises(InputError, match=r"payload is refused|no signal"):
        read_signal(name, payload)


def test_a_person_has_one_spelling():
    spellings = ["René", " rené\t", "RENE\u0301", "rene\u200d\u0301", "\uff32ené"]
    assert set(map(person, spellings)) == {"rené"}


def test_a_revision_lifts_withdrawals_and_hops_and_voids_the_old_request():
    d = validating(budget=Budget(value=Decimal(800))).call("execute_refund", amount=780, reason="x")
    old = d.call("request_supervisor_review", amount=780, reason="x").asked
    d.signal("revise", by="dana", note="Look again.")
    assert (d.run.staged, d.run.spent.hops, "execute_refund" in d.offered) == ((), 0, True)
    d.call("request_supervisor_review", amount=780, reason="x")
    assert (d.asked.digest, d.run.spent.value) == (old.digest, 780)
    for stale in ({"request": old.id}, {}):
        with pytest.raises(InputError, match=d.asked.id):
            d.signal("approve", by="dana", **stale)


@pytest.mark.parametrize(("amount", "stored"), [("600", "600.00"), (450.5, "450.50")])
def test_an_edit_by_any_route_becomes_a_new_request(amount, stored):
    d = waiting()
    old = d.asked.id
    assert d.edit(amount=amount).run.last.origins["amount"] == "a person's edit"
    assert (d.asked.id != old, d.written, d.run.spent.value) == (True, [], 780)
    assert [row["amount"] for row in d.approve().written] == [stored]


@pytest.mark.parametrize(
    "edit", [{"amount": "900.01"}, {"amount": 0}, {"order_id": "O-2"}, {"x": 1}]
)
def test_a_refused_edit_leaves_the_request_standing(edit):
    d = waiting()
    old = d.asked
    with pytest.raises(InputError, match="the edit is refused"):
        d.edit(**edit)
    assert (d.asked, d.run.spent.strikes) == (old, 0)


def test_an_edit_is_judged_on_fresh_facts():
    d = waiting()
    d.world = shop(left="550.00")
    with pytest.raises(InputError, match="within_what_is_left"):
        d.edit(amount="600")


def test_a_shared_limit_sends_the_same_change_to_a_person():
    bench = bench_at_noon()
    for _ in range(2):
        validating(bench=bench).call("execute_refund", amount=400, reason="x")
    d = validating(bench=bench).holding("commit").call("execute_refund", amount=400, reason="x")
    digest = d.run.digest
    assert [limit.name for limit in d.need.limits] == ["unreviewed_refunds"]
    [reason] = d.go().asked.reasons
    assert (d.asked.digest, reason.endswith("1200.00, which is over 1000.00")) == (digest, True)
    assert (d.approve().run.reviewed, d.run.spent.strikes, d.run.turns) == (True, 0, 4)
    assert escalate(d.rules, d.run, "limit", "over a hard limit").outcome == "rejected"


def test_drift_stages_again_without_the_model_or_a_second_count_of_value():
    d = validating().holding("commit").call("execute_refund", amount=40, reason="x")
    d.world["row"] = {"fee": 1}
    assert [row["fee"] for row in d.holding().go().written] == [1]
    assert (d.outcome, d.run.turns, d.run.spent.value) == ("committed", 4, 40)


def test_drift_after_an_approval_asks_again():
    d = waiting()
    old, d.world["row"] = d.asked.id, {"fee": 1}
    assert (d.approve().asked.id != old, d.run.request.approvers, d.written) == (True, (), [])


def test_drift_that_an_older_release_recorded_is_staged_again_and_asked_again():
    run = after(waiting().holding("commit").approve().run, e.Drifted(reason="a row changed"))
    assert (len(run.recheck), run.approved, run.request, run.drifts) == (1, None, None, 1)


def test_drift_ends_the_run_when_a_guard_now_fails():
    d = waiting()
    d.world = shop(status="closed")
    assert (d.approve().outcome, d.run.ended.rule, d.written) == ("rejected", "ticket_is_open", [])


def test_endless_drift_ends():
    d = Play(reviewed()).call("pay", amount=1)
    for fee in range(MAX_DRIFTS + 1):
        d.world["row"] = {"fee": fee}
        d.approve()
    assert d.run.ended.rule == "drift"


def test_a_run_out_of_hops_freezes_in_mid_turn_and_goes_on_when_resumed():
    d = refund(budget=Budget(hops=2)).turn(*READS)
    assert (d.need.signal, d.run.state, d.run.spent.hops) == ("resume", "ANALYZING", 2)
    with pytest.raises(InputError, match="out of hops"):
        d.signal("resume", by="dana", tokens=5)
    first = d.run.frozen.id
    d.signal("resume", by="dana", hops=1)
    assert (d.run.state, d.run.spent.hops, d.run.frozen.id != first) == ("VALIDATING", 3, True)


def test_value_freezes_before_anything_is_staged():
    d = waiting(budget=Budget(value=Decimal("779.98")))
    assert (d.run.frozen.budget, d.run.staged, d.run.spent.value) == ("value", (), 0)
    assert d.signal("resume", by="dana", value="0.01").need.signal == "resume"
    assert d.signal("resume", by="dana", value=0.01).need.signal == "approve"


def test_spending_never_shrinks():
    run = after(refund().run, e.Charged(tokens=9, cost=Decimal(2)))
    run = after(run, e.Charged(tokens=1, cost=Decimal(1)))
    assert (run.spent.tokens, run.spent.cost) == (9, 2)


def test_an_agent_with_no_people_ends_where_another_would_wait():
    spent = refund(people=False, budget=Budget(hops=1)).call("fetch_ticket_details")
    assert (spent.outcome, spent.run.ended.rule) == ("rejected", "budget:hops")
    assert waiting(people=False).run.ended.rule == "people"


def test_a_deadline_cuts_every_wait_short_but_not_a_commit():
    soon = timedelta(seconds=5)
    for d in (waiting(deadline=soon), validating(deadline=soon, budget=Budget(hops=3))):
        assert d.need.until == NOON + soon
        assert (d.wait(seconds=5).outcome, d.written) == ("expired", [])
    paid = waiting(deadline=soon).holding("commit").approve().holding().wait(seconds=5)
    assert (paid.outcome, paid.run.state) == ("committed", "COMMITTED")
