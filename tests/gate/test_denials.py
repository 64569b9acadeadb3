"""What the refund agent's gate does with a model's turns."""

import json
from dataclasses import replace
from decimal import Decimal

import pytest

from stategate import Refusal
from stategate.gate import events as e
from stategate.testing import call
from tests.gate.play import READS, refund, shop, validating

PAY = {"amount": "42.50", "reason": "x"}


def test_a_small_refund_commits_with_its_bound_arguments():
    d = validating().call("execute_refund", **PAY)
    assert d.written == [PAY | {"ticket_id": "T-1", "order_id": "O-1", "customer_id": "C-1"}]
    assert (d.outcome, d.run.path) == (
        "committed",
        ("IDLE", "ANALYZING", "VALIDATING", "COMMITTED"),
    )
    assert (d.run.spent.hops, d.run.spent.value) == (4, Decimal("42.50"))


def test_the_model_is_told_only_of_what_is_offered_and_of_no_bound_argument():
    assert refund().offered == {"fetch_ticket_details"}
    assert {
        each.name: set(each.parameters["properties"]) for each in validating().need.offered
    } == {
        "execute_refund": {"amount", "reason"},
        "request_supervisor_review": {"amount", "reason"},
        "decline_refund": {"reason"},
    }


def test_a_decision_records_its_rules_and_the_values_that_they_read():
    allowed = validating().call("execute_refund", **PAY).all(e.Allowed)[-1]
    checks = {check.rule: check for check in allowed.checks}
    assert checks["needs_review"].values == {"REVIEW_LINE": "500.00", "call.amount": "42.50"}
    assert checks["within_what_is_left"].facts == {"order": "query_ledger"}
    assert allowed.origins["amount"] == "the model"
    assert allowed.origins["order_id"] == "fetch_ticket_details.order_id"


@pytest.mark.parametrize("tool", ["execute_refund", "invented", "", "\x00" * 999])
def test_a_hidden_and_an_invented_tool_get_one_answer_and_lose_the_turn(tool):
    d = refund().turn((tool, PAY), ("fetch_ticket_details", {}))
    assert (d.denial.cause, d.denial.reason) == ("not_offered", "it is not offered in IDLE")
    assert (d.run.state, d.run.spent.strikes) == ("IDLE", 1)


def test_the_third_strike_of_any_kind_ends_the_run():
    d = validating().turn(text="Done!").call("execute_refund", amount="x", reason="x")
    assert [each.cause for each in d.run.denials] == ["no_call", "arguments"]
    assert d.outcome is None
    d.call("execute_refund", amount="500.01", reason="x")
    assert (d.outcome, d.run.ended.rule) == ("rejected", "needs_review")
    assert "amount 500.01 is over 500.00" in d.run.ended.reason


def test_several_denials_in_a_turn_are_one_strike_and_a_hop_each():
    d = validating().turn(*[("execute_refund", "{")] * 3)
    assert (len(d.run.denials), d.run.spent.strikes, d.run.spent.hops) == (3, 1, 6)


def test_the_calls_of_a_turn_are_decided_against_the_state_as_it_then_is():
    reads = [("fetch_ticket_details", ""), ("check_policy_limits", {}), ("query_ledger", " ")]
    d = refund().turn(*reads, ("execute_refund", PAY), ("execute_refund", PAY))
    assert (d.outcome, len(d.written), d.run.spent.strikes) == ("committed", 1, 0)
    assert d.denial.cause == "not_offered"


def test_calls_with_one_id_are_each_decided():
    tools = ["fetch_ticket_details", "query_ledger", "check_policy_limits"]
    calls = [replace(call(tool), id="same") for tool in tools]
    assert refund().reply(calls).run.state == "VALIDATING"


def test_one_read_twice_does_not_stand_for_two():
    d = refund().call("fetch_ticket_details").call("query_ledger").call("query_ledger")
    assert d.run.state == "ANALYZING"


def test_a_refused_read_does_not_move_the_run():
    def unknown(ticket_id):
        raise Refusal(f"there is no ticket {ticket_id}")

    d = refund({"fetch_ticket_details": unknown}).call("fetch_ticket_details")
    assert (d.run.state, d.denial.reason) == ("IDLE", "there is no ticket T-1")
    assert d.outcome == "failed"  # the model chose no argument, so it cannot mend it


def test_a_limit_cannot_be_probed_even_within_a_turn():
    d = validating().turn(("execute_refund", PAY | {"amount": "501"}), ("execute_refund", PAY))
    assert [each.cause for each in d.run.denials] == ["guard", "not_offered"]
    assert "500" not in d.run.denials[0].reason
    assert d.offered == {"request_supervisor_review", "decline_refund"}


def test_a_correctable_guard_allows_another_try():
    d = validating(shop(left="42.50")).call("execute_refund", amount="42.51", reason="x")
    assert "more than the order has left" in d.denial.reason
    assert d.call("execute_refund", **PAY).outcome == "committed"


def test_an_answer_completes_the_run_and_is_its_output():
    d = validating().call("decline_refund", reason="No.")
    assert (d.outcome, d.run.ended.output, d.written) == ("completed", {"reason": "No."}, [])


def with_amount(written):
    return f'{{"amount": {written}, "reason": "x"}}'


@pytest.mark.parametrize(
    ("written", "amount"),
    [
        ("42.5", "42.50"),
        ("42.50", "42.50"),
        ("42", "42.00"),
        ('"0.1"', "0.10"),
        ("500.0", "500.00"),
    ],
)
def test_a_json_number_counts_as_the_digits_written(written, amount):
    d = validating().turn(("execute_refund", with_amount(written)))
    assert d.written[0]["amount"] == amount


NUMBERS = """1e2 1E2 42.500 0.001 500.00000000000000001 1e999 1e-999 0 -0.0 -1 NaN Infinity
    -Infinity true null [1] {} 01 1. +1 "1e2" "NaN" "" "1_0" "٤٢" "1,00" "1.00\\n" "$1" """.split()  # noqa: SIM905
HOSTILE = [
    *map(with_amount, [*NUMBERS, "9" * 400, "9" * 5000, '" 1"']),
    *["{", '{"amount": "1", "rea', "[]", '"1"', "null", "1", "Refund it.", "\x00", "{}"],
    '{"amount": "900", "amount": "1", "reason": "x"}',
    '{"amount": "1", "\\u0061mount": "1", "reason": "x"}',
    with_amount(1) + with_amount(1),
    "[" * 30_000,
    with_amount("[" * 40 + "]" * 40),
    '{"amount": "1", "reason": "\ud800"}',
    *(json.dumps(PAY | {"reason": each}) for each in ["\x00", "\ud800", "", 5, "x" * 70_000]),
    *(json.dumps(PAY | {key: "T-1"}) for key in ["ticket_id", "approved", "k" * 9000, "\x00"]),
]


@pytest.mark.parametrize("arguments", HOSTILE, ids=range(len(HOSTILE)))
def test_bad_arguments_are_denied_briefly_and_may_be_corrected(arguments):
    d = refund().turn(*READS).turn(("execute_refund", arguments.replace("\ud800", "\\ud800")))
    assert (d.denial.cause, d.run.spent.strikes, d.written) == ("arguments", 1, [])
    assert len(d.denial.reason) < 300
    assert "execute_refund" in d.offered
