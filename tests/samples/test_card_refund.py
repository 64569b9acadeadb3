import json
import subprocess
from decimal import Decimal

import pytest

from activities.card_refund import HELP_DESK, PROVIDER, ask
from samples._stand_ins import serving
from samples.card_refund import script, stand_ins
from stategate import InputError, TryLater
from stategate.testing import call, in_order
from tests.cli.commands import ROOT, STATEGATE
from workflows.card_refund import card_refund


@pytest.fixture
def outside():
    provider, desk = stand_ins()
    with serving(provider, PROVIDER), serving(desk, HELP_DESK):
        yield provider, desk


@pytest.fixture
def start(bench, outside):
    return lambda n, model=script: bench.run(card_refund, {"ticket_id": f"H-{n}"}, model)


def refunds(provider):
    return [(each["amount"], each["status"]) for each in provider.refunds.values()]


def test_one_approval_covers_the_refund_and_the_note_with_its_id(start, outside):
    (provider, desk), run = outside, start(4001)
    assert [each["tool"] for each in run.status.pending.effects] == ["refund_charge", "note_refund"]
    assert (refunds(provider), desk.notes) == ([], [])
    assert run.approve().result.outcome == "committed"
    assert refunds(provider) == [("42.50", "pending")]
    assert desk.notes == [{"ticket": "H-4001", "note": "Refunded 42.50 as re_1."}]


@pytest.mark.parametrize(
    ("ticket", "outcome", "refund"),
    [(4002, "reversed", ("60.00", "cancelled")), (4003, "incomplete", ("120.00", "paid"))],
)
def test_a_refund_that_cannot_be_noted_is_cancelled_if_it_can_be(
    start, outside, ticket, outcome, refund
):
    (provider, desk), result = outside, start(ticket).approve().result
    assert (result.outcome, refunds(provider), desk.notes) == (outcome, [refund], [])
    assert "the ticket is locked" in result.reason


def test_an_edit_of_the_amount_changes_both_calls_and_passes_the_guard(start, outside):
    (provider, desk), run = outside, start(4001)
    with pytest.raises(InputError, match="within_what_is_left"):
        run.revise(arguments={"amount": "85.01"})
    assert run.revise(arguments={"amount": "30.00"}).approve().result.outcome == "committed"
    assert refunds(provider) == [("30.00", "pending")]
    assert desk.notes[0]["note"] == "Refunded 30.00 as re_1."


def test_nothing_is_sent_if_the_charge_was_refunded_during_the_wait(start, outside):
    (provider, desk), run = outside, start(4001)
    provider.left["ch_4001"] = Decimal(0)
    assert run.approve().result.outcome == "rejected"
    assert (refunds(provider), desk.notes) == ([], [])


def test_a_refund_that_the_provider_refuses_is_not_announced(start, outside, monkeypatch):
    (provider, desk), run = outside, start(4001)
    monkeypatch.setattr(provider, "post", lambda path, fields: (402, "the card is closed"))
    result = run.approve().result
    assert (result.outcome, desk.notes) == ("reversed", [])
    assert [each.status for each in result.effects] == ["failed", "skipped"]


def test_nothing_is_sent_when_the_model_declines_or_a_person_rejects(start, outside):
    assert start(4001, in_order(call("decline", reason="No."))).result.outcome == "completed"
    assert start(4001).reject().result.outcome == "rejected"
    assert refunds(outside[0]) == []


def test_an_unknown_ticket_fails_the_run(start):
    result = start(9).result
    assert result.outcome == "failed"
    assert "no such ticket" in result.reason


def test_an_outage_or_a_missing_address_asks_to_try_later(outside, monkeypatch):
    outside[1].is_down = True
    with pytest.raises(TryLater, match="503") as caught:
        ask(HELP_DESK, ["tickets", "H-4001"])
    assert caught.value.retry_after == 1
    monkeypatch.delenv(PROVIDER)
    with pytest.raises(TryLater, match=PROVIDER):
        ask(PROVIDER, ["charges", "ch_4001"])


def test_a_repeated_key_refunds_once(outside):
    made = [ask(PROVIDER, ["charges", "ch_4001", "refunds"], "k", amount="1.00") for _ in range(2)]
    assert (made, len(outside[0].refunds)) == ([{"id": "re_1"}] * 2, 1)


@pytest.mark.timeout(900)  # a whole program, on a machine that may be busy
def test_the_demo_plays_all_three_endings():
    command = [*STATEGATE, "demo", "--model", "scripted", "--agent", "card_refund", "--json"]
    report = json.loads(subprocess.check_output(command, cwd=ROOT, stdin=subprocess.DEVNULL))
    assert [run["outcome"] for run in report["runs"]] == ["committed", "reversed", "incomplete"]
    made, notes = report["tables"].values()
    assert [each["status"] for each in made] == ["pending", "cancelled", "paid"]
    assert len(notes) == 1
