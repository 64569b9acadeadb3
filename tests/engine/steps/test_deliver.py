from datetime import timedelta

import pytest

from stategate import Db, InputError, Refusal, TryLater
from stategate.engine.steps.deliver import ATTEMPTS
from stategate.storage import schema
from stategate.testing.scripted import call, in_order
from tests.wallet import Charge, Mail, Outside, balances, fill, wallet_agent, wallets

MAIL = call("mail", to="ada@example.org")
SPEND = call("spend", wallet="a", cents=30)


def run_with(bench, agent, *calls, last="finish"):
    fill(bench.database, a=100)
    return bench.run(agent, {}, in_order([*calls, call(last)]))


def statuses(run):
    return [each.status for each in run.status.effects]


def with_compensation(agent, cents=30):
    @agent.tools.compensation
    def give_back(call: Mail, db: Db) -> None:
        db.add(wallets, "a", cents=cents)

    return agent


@pytest.mark.parametrize(("verdict", "mails"), [("approve", 1), ("reject", 0)])
def test_an_email_beside_a_change_that_needs_approval(any_bench, verdict, mails):
    outside = Outside()
    run = run_with(any_bench, wallet_agent(outside), MAIL, SPEND, last="ask_for_review")
    assert run.status.pending.effects == [{"tool": "mail", "arguments": {"to": "•••"}}]
    assert outside.arrived == any_bench.rows(schema.outbox) == []
    getattr(run, verdict)()
    assert len(outside.arrived) == mails
    assert [each.status for each in run.result.effects] == ["delivered"] * mails


@pytest.mark.parametrize("delivered", [True, False])
def test_the_other_side_takes_it_and_then_times_out(any_bench, delivered):
    outside = Outside(TimeoutError())
    run = run_with(any_bench, with_compensation(wallet_agent(outside)), SPEND, MAIL)
    assert (statuses(run), run.status.is_waiting) == (["unknown"], True)
    assert any_bench.rows(schema.runs)[0].waits_for == "reconcile"
    with pytest.raises(InputError, match="no effect"):
        run.signal("reconcile", by="dana", effect="other", delivered=True)
    run.signal("reconcile", by="dana", effect=run.status.effects[0].effect, delivered=delivered)
    assert len(outside.arrived) == 1
    assert statuses(run) == ["delivered" if delivered else "compensated"]
    assert ("was not delivered" in run.result.reason) != delivered
    assert balances(any_bench.database) == {"a": 70 if delivered else 100}


@pytest.mark.parametrize(
    ("answer", "status"),
    [(True, "delivered"), (False, "failed"), (None, "unknown"), (1, "unknown")],
)
def test_code_can_reconcile(any_bench, answer, status):
    agent = wallet_agent(Outside(TimeoutError()))

    @agent.tools.lookup
    def was_sent(call: Mail):
        return answer

    assert statuses(run_with(any_bench, agent, MAIL)) == [status]


def test_a_compensation_is_held_to_the_invariants(any_bench):
    agent = with_compensation(wallet_agent(Outside(Refusal("no such mailbox"))), cents=-999)
    [effect] = run_with(any_bench, agent, SPEND, MAIL).result.effects
    assert effect.status == "failed"
    assert "no such mailbox; its compensation failed" in effect.detail
    assert balances(any_bench.database) == {"a": 70}


@pytest.mark.parametrize(("failures", "status"), [(2, "delivered"), (99, "unknown")])
def test_an_idempotent_effect_is_retried_with_one_key(any_bench, failures, status):
    outside = Outside()
    agent = wallet_agent(outside, deadline=timedelta(minutes=5))
    run = run_with(any_bench, agent, call("charge", cents=5), last="ask_for_review")
    outside.failures = [ConnectionError()] * failures
    attempt = run.approve
    for _ in range(min(failures, ATTEMPTS + 2)):
        with pytest.raises(ConnectionError):
            attempt()
        attempt = lambda: run.order("deliver")  # noqa: E731
    any_bench.now += timedelta(minutes=5)
    assert statuses(attempt()) == [status]
    assert outside.arrived == [(Charge.__name__, f"{run.id}:1:1")] * min(failures + 1, ATTEMPTS + 3)


def test_an_effect_that_is_not_idempotent_is_not_tried_again_after_a_crash(any_bench):
    class Crash(BaseException):
        pass

    outside = Outside(Crash())
    run = run_with(any_bench, wallet_agent(outside), MAIL, last="ask_for_review")
    with pytest.raises(Crash):
        run.approve()
    with pytest.raises(TryLater, match="yet to report back"):
        run.order("deliver")
    any_bench.now += timedelta(minutes=1)
    assert statuses(run.order("deliver")) == ["unknown"]
    assert len(outside.arrived) == 1


def test_without_people_an_unknown_outcome_is_reported_as_unknown(any_bench):
    result = run_with(any_bench, wallet_agent(Outside(TimeoutError()), people=False), MAIL).result
    assert [each.status for each in result.effects] == ["unknown"]
    assert (result.outcome, "unknown whether mail" in result.reason) == ("incomplete", True)


@pytest.mark.parametrize("secret", ["x" * 200 + "@example.org", "summary", "add"])
def test_a_sensitive_value_is_masked_when_cut_short_and_cannot_break_the_status(any_bench, secret):
    run = run_with(any_bench, wallet_agent(), SPEND, call("mail", to=secret), last="ask_for_review")
    pending = run.status.pending
    assert secret[:20] not in pending.summary + str(pending.effects)
    assert pending.changes[0].op == "add"
