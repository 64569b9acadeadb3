from contextlib import suppress
from datetime import timedelta

import pytest

from activities.payment import PROVIDER_SETTING, accounts, postings, tools
from samples import payment as sample
from samples._provider import Provider, serving
from stategate import Change, InputError
from stategate.engine.steps.deliver import ATTEMPTS
from stategate.testing.bench import Bench
from stategate.testing.scripted import call, in_order
from workflows.payment import instant_payment, payment

OPENING = {"A-1": 1_000_000, "A-2": 0, "A-3": 0}
IDENTIFY, CHARGE = call("validate_identity"), call("charge_provider")


@pytest.fixture
def provider():
    with serving(Provider()) as provider:
        yield provider


@pytest.fixture
def bench(provider):
    bench = Bench()
    bench.database.migrate(tools.metadata)
    sample.seed(bench.database)
    return bench


def pay(bench, amount="100.00", script=sample.script, agent=payment, **fields):
    request = {"payment_id": "P-1", "payer_id": "A-1", "payee_id": "A-2", "requested_by": "ada"}
    return bench.run(agent, request | {"amount": amount} | fields, script)


def update(account, amount):
    return call("update_account_balance", account_id=account, amount=amount)


def balances(bench):
    return {row.id: row.balance_cents for row in bench.rows(accounts)}


def set_balance(bench, cents):
    bench.execute(accounts.update().filter_by(id="A-1").values(balance_cents=cents))


def charges(provider):
    return [entry["amount_cents"] for entry in provider.log if entry["charged"]]


@pytest.mark.parametrize("agent", [payment, instant_payment], ids=lambda agent: agent.name)
def test_a_payment_at_the_line_moves_the_money_and_charges_once(bench, provider, agent):
    run = pay(bench, "2000.00", agent=agent)
    assert run.result.outcome == "committed"
    states = ["PROPOSED", "VALIDATE_IDENTITY", "CALCULATE_RISK_SCORE", "EXECUTE_PAYMENT"]
    assert list(dict.fromkeys(run.status.path)) == [*states, "COMMITTED"]
    assert balances(bench) == OPENING | {"A-1": 800_000, "A-2": 200_000}
    assert charges(provider) == [200_000]
    assert provider.log[0]["key"] == run.result.effects[0].effect
    assert not any("calculate_risk_score" in turn.tools for turn in run.model.requests)


@pytest.mark.parametrize(
    ("moves", "rule"),
    [
        ([update("A-1", "-100.00")], "not_offered"),
        ([IDENTIFY, update("A-3", "100.00")], "is_a_side_of_the_payment"),
        ([IDENTIFY, update("A-2", "100.01")], "is_a_side_of_the_payment"),
        ([IDENTIFY, update("A-2", "100.00"), CHARGE], "both_sides_are_posted"),
        ([IDENTIFY, update("A-2", "100.00"), update("A-2", "100.00")], "refused"),
    ],
)
def test_the_first_wrong_move_ends_the_run(bench, provider, moves, rule):
    result = pay(bench, script=in_order(*moves)).result
    assert (result.outcome, result.rule, result.spent.strikes) == ("rejected", rule, 1)
    assert (balances(bench), provider.log) == (OPENING, [])


@pytest.mark.parametrize(
    ("fields", "rule"),
    [
        ({"requested_by": "ben"}, "identity_is_valid"),
        ({"payee_id": "A-3"}, "risk_is_low"),
        ({"amount": "10000.01"}, "account_stays_covered"),
    ],
)
def test_a_payment_that_breaks_a_rule_is_rejected(bench, fields, rule):
    result = pay(bench, **fields).result
    assert (result.outcome, result.rule, balances(bench)) == ("rejected", rule, OPENING)


def test_a_large_payment_needs_two_people_other_than_its_requester(bench, provider):
    run = pay(bench, "2000.01").approve("dana")
    for name, refusal in (("ada", "made this request"), ("dana", "already")):
        with pytest.raises(InputError, match=refusal):
            run.approve(name)
    assert (balances(bench), provider.log) == (OPENING, [])
    assert run.approve("eli").result.outcome == "committed"
    assert charges(provider) == [200_001]


def test_money_that_left_while_approvers_thought_is_not_paid_again(bench, provider):
    run = pay(bench, "3000.00")
    set_balance(bench, 100)
    assert run.approve("dana").approve("eli").result.outcome == "rejected"
    assert (balances(bench), provider.log) == (OPENING | {"A-1": 100}, [])


def test_the_daily_limit_stops_even_approved_payments(bench):
    set_balance(bench, 5_000_000)
    first, second = (
        pay(bench, "10000.01", payment_id=id).approve("dana").approve("eli").result for id in "PQ"
    )
    assert (first.outcome, second.outcome) == ("committed", "rejected")
    assert second.rule == "daily_payments"


def test_a_payment_id_is_paid_once(bench, provider):
    pay(bench)
    assert "posted already" in pay(bench).result.reason
    assert charges(provider) == [10_000]


def test_a_declined_charge_is_reversed(bench, provider):
    provider.mishap = lambda charge: "decline"
    result = pay(bench).result
    assert [effect.status for effect in result.effects] == ["compensated"]
    assert "was not delivered" in result.reason
    assert (balances(bench), len(bench.rows(postings)), charges(provider)) == (OPENING, 4, [])


@pytest.mark.parametrize(
    ("mishap", "status", "paid"), [("drop", "delivered", [250_000]), ("error", "compensated", [])]
)
def test_the_lookup_settles_a_charge_that_is_never_answered(bench, provider, mishap, status, paid):
    provider.mishap = lambda charge: mishap
    run = pay(bench, "2500.00").approve("dana")
    with pytest.raises(OSError, match=r"closed connection|500"):
        run.approve("eli")
    for _ in range(ATTEMPTS - 1):  # as Temporal would
        with suppress(OSError):
            run.order("deliver")
    assert [entry["request"] for entry in provider.log] == ["charge"] * ATTEMPTS + ["lookup"]
    if not paid:  # it would keep trying, until a person cancels it
        run.order("deliver", {"stop": True})
    assert [effect.status for effect in run.result.effects] == [status]
    assert (charges(provider), balances(bench)["A-2"]) == (paid, sum(paid))


@pytest.mark.parametrize("setting", ["", "provider.invalid"])
def test_without_a_provider_nothing_is_committed(bench, monkeypatch, setting):
    with monkeypatch.context() as patch:
        patch.setenv(PROVIDER_SETTING, setting)
        result = pay(bench).result
    assert (result.outcome, balances(bench)) == ("failed", OPENING)
    assert PROVIDER_SETTING in result.reason


def test_an_instant_payment_ends_where_the_other_would_wait(bench):
    result = pay(bench, "2000.01", agent=instant_payment).result
    assert (result.outcome, result.rule, balances(bench)) == ("rejected", "people", OPENING)


def test_an_instant_payment_ends_at_its_deadline(bench):
    def slow(turn):
        bench.now += timedelta(seconds=61)
        return sample.script(turn)

    result = pay(bench, script=slow, agent=instant_payment).result
    assert (result.outcome, result.rule, balances(bench)) == ("expired", "deadline", OPENING)


def test_an_invariant_refuses_updates_that_do_not_net_to_zero():
    def nets(*cents):
        add = {"op": "add", "table": "accounts", "key": {"id": "A-1"}}
        return tools.invariants[0](None, [Change(**add, by={"balance_cents": n}) for n in cents])

    assert (nets(-5, 5), nets(-5, 6)) == (True, False)


def test_the_sample_scenes_end_as_their_titles_say():
    bench, ends = Bench(), []
    bench.database.migrate(tools.metadata)
    sample.seed(bench.database)
    with sample.sample.services():
        for scene in sample.sample.scenes:
            run = bench.run(payment, dict(scene.input), sample.script)
            for answer in scene.answers:
                run.approve(**answer.payload)
            ends.append(run.result.effects[0].status if run.result.effects else run.result.rule)
    assert ends == ["delivered", "delivered", "risk_is_low", "compensated", "not_offered"]
