"""The agent on a bench: the real gate and ledger, with a script in the model's place."""

from activities.expense import claims
from stategate.testing import call, in_order
from workflows.expense import expense


def propose(bench, *, claimed_cents, amount):
    bench.insert(claims, {"id": "E-1", "purpose": "Travel", "claimed_cents": claimed_cents})
    script = in_order(
        call("read_claim"),
        call("pay_claim", amount=amount),
        call("decline_claim", reason="The payment was denied."),
    )
    return bench.run(expense, {"claim_id": "E-1"}, script)


def paid_cents(bench):
    return bench.rows(claims)[0].paid_cents


def test_a_small_claim_is_paid_at_once(bench):
    run = propose(bench, claimed_cents=10_000, amount="100.00")
    assert run.result.outcome == "committed"
    assert paid_cents(bench) == 10_000


def test_a_large_claim_waits_for_a_person(bench):
    run = propose(bench, claimed_cents=10_001, amount="100.01")
    assert run.status.state == "REVIEW"
    assert paid_cents(bench) == 0
    assert run.approve(by="dana").result.outcome == "committed"
    assert paid_cents(bench) == 10_001


def test_no_more_than_the_claim_is_paid(bench):
    run = propose(bench, claimed_cents=1_800, amount="18.01")
    assert run.result.state == "DECLINED"
    assert paid_cents(bench) == 0


def test_a_claim_that_shrinks_during_its_review_is_not_overpaid(bench):
    run = propose(bench, claimed_cents=45_000, amount="450.00")
    bench.execute(claims.update().values(claimed_cents=20_000))
    assert run.approve(by="dana").result.rule == "is_owed"
    assert paid_cents(bench) == 0
