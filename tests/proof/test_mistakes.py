"""Seeded mistakes in the shipped graphs' source. `check` has to catch each for the right reason."""

# ruff: noqa: E501

from pathlib import Path

import pytest

import statemachines
from stategate.proof import check
from tests.proof.graphs import graphs_in, load

PAY = "    pay = "
MORE_GUARDS = """
def is_odd(risk: Risk) -> bool:
    return risk.score % 2 == 1

def is_above_70(risk: Risk) -> bool:
    return risk.score > 70
"""
# The text to find, what to put in its place, and the promise that is refuted or the kind of fault.
MISTAKES = {
    "refund": [
        ('LINE = Decimal("500.00")', 'LINE = Decimal("500.01")', "above_500_needs_a_person"),
        ("REFUNDABLE, unless=needs_review", "REFUNDABLE", "above_500_needs_a_person"),
        ("[*REFUNDABLE, needs_review]", "needs_review", "only_what_is_refundable"),
        ("REFUND_DAYS = 90", "REFUND_DAYS = 91", "only_what_is_refundable"),
        ("return call.amount <= order.left", "return call.amount <= order.total", "only_what_is_refundable"),
        ("= (ticket_is_open, ", "= (", "only_what_is_refundable"),
        ("Money, Field(gt=0), Value", "SignedMoney, Value", "only_what_is_refundable"),
        ("[QueryLedger, CheckPolicyLimits])\n", "QueryLedger)\n", "ledger_and_policy_come_first"),
        (PAY, f"    skip = ANALYZING.to(COMMITTED, call=ExecuteRefund)\n{PAY}", "no_refund_offered_early"),
        (PAY, f"    more = VALIDATING.allows(RequestSupervisorReview, when=at_most_500)\n{PAY}", "one_refund_per_run"),
        ("APPROVAL.to(EXPIRED)", "APPROVAL.to(COMMITTED)", "definition"),
        ("[*REFUNDABLE, needs_review]", "[at_most_500, needs_review]", "dead"),
    ],
    "payment": [
        ('LINE = Decimal("2000.00")', 'LINE = Decimal("20000.00")', "above_2000_needs_people"),
        (".when(needs_review)", ".unless(needs_review)", "above_2000_needs_people"),
        (".when(needs_review)", ".when(needs_review, risk_is_low, identity_is_valid, is_odd)", "above_2000_needs_people"),
        ("HIGH_RISK = 70", "HIGH_RISK = 71", "only_cleared_payments"),
        ("RISK_SCORE.to(BLOCKED, otherwise=True", "RISK_SCORE.to(BLOCKED, when=is_above_70", "gap"),
        ("RISK_SCORE.to(BLOCKED, otherwise=True", "RISK_SCORE.to(BLOCKED, when=identity_is_valid", "overlap"),
        ("return is_debit or is_credit", "return is_debit or not is_credit", "only_what_was_requested"),
        ("account.balance + call.amount", "account.balance - call.amount", "no_overdraft"),
        ("call.amount and posted.credited", "call.amount or posted.credited", "charged_only_when_balanced"),
        (PAY, f"    skip = PROPOSED.to(EXECUTE_PAYMENT, call=CalculateRiskScore)\n{PAY}", "identity_and_risk_come_first"),
        (PAY, f"    again = EXECUTE_PAYMENT.allows(CalculateRiskScore)\n{PAY}", "only_cleared_payments"),
    ],
    "triage": [
        ("idle_days > RETENTION_DAYS", "idle_days < RETENTION_DAYS", "only_old_backed_up_partitions"),
        ("return call.partition == backup.partition and ", "return ", "only_old_backed_up_partitions"),
        ("backup.is_verified and backup.rows_missing == 0\n\n\ndef is_past", "backup.is_verified\n\n\ndef is_past", "only_old_backed_up_partitions"),
        ("percent_full >= 90", "percent_full >= 80", "only_when_space_is_short"),
        ("is not None and inventory", "is None and inventory", "unreachable"),
        ("        review=AWAITING_HUMAN_APPROVAL,", "        review=AWAITING_HUMAN_APPROVAL.unless(disk_is_full),", "a_drop_needs_a_person"),
        ("    drop = ", "    early = DIAGNOSED.to(AWAITING_HUMAN_APPROVAL, call=DropPartition)\n    drop = ", "no_drop_offered_early"),
        (", unless=blames_the_disk", "", "overlap"),
        ("return errors is None", "return errors is not None", "dead"),
    ],
}  # fmt: skip
CASES = [(agent, *mistake) for agent, mistakes in MISTAKES.items() for mistake in mistakes]


@pytest.mark.parametrize(
    ("agent", "right", "wrong", "caught_by"),
    CASES,
    ids=[f"{case[0]}-{number}-{case[3]}" for number, case in enumerate(CASES)],
)
def test_the_mistake_is_caught(tmp_path, agent, right, wrong, caught_by):
    source = Path(statemachines.__path__[0], f"{agent}.py").read_text(encoding="utf-8")
    assert right in source
    source = source.replace("class PaymentGraph", f"{MORE_GUARDS}\nclass PaymentGraph")
    (graph,) = graphs_in(load(tmp_path, source.replace(right, wrong, 1)))
    graph.promises = [each for each in graph.promises if each.name == caught_by]  # for speed
    report = check(graph)
    refuted = [each.name for each in report.promises if each.status == "refuted"]
    assert caught_by in refuted + [each.kind for each in report.faults], report
    assert not report.ok
