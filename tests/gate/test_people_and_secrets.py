"""What an approver is told, what is kept from them, and who may act."""

import json
from decimal import Decimal
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stategate import (
    Agent,
    Approval,
    Bound,
    Budget,
    Db,
    DefinitionError,
    Effect,
    Fact,
    Graph,
    Id,
    InputError,
    Money,
    Read,
    Requester,
    Sensitive,
    Tenant,
    Toolbox,
    Value,
    Write,
    allow,
)
from stategate.agent.approvers import Approver, Approvers
from stategate.audit import explain
from stategate.graph.faults import rules_of
from stategate.masking import masked
from stategate.testing import Bench, call, in_order
from stategate.text import inert
from tests.wallet import metadata, wallets


class Job(Fact):
    pin: Annotated[str, Sensitive] = "unguessable-pin"
    asked_by: Annotated[str, Requester] = "rita"
    tenant: Annotated[str, Tenant] = "acme"
    name: str = "Ben"
    fee: Money = Decimal("2500.00")


class Cards(Fact):
    numbers: list[Annotated[str, Sensitive]]


class GetCards(Read[Cards]):
    pass


class Pay(Write):
    payee: str
    memo: Annotated[str, Sensitive] = "nothing at all"
    amount: Annotated[Money, Value]


class Refund(Effect):
    reads_as = "Refund {amount} to {Job.name}"

    amount: Annotated[Money, Value]
    account: Id = "A-1"
    reason: str = ""


class Charge(Effect):
    reads_as = "Charge {Job.name} {fee}"

    fee: Annotated[Money, Bound(Job, "fee")]
    memo: Annotated[str, Sensitive]


class Paying(Graph):
    input = Job
    FINANCE = Approval(roles=["finance"])
    look = allow(GetCards)
    pay = allow(Pay, Refund, Charge, review=FINANCE, final=True)


tools = Toolbox(metadata)


@tools.body
def get_cards(call: GetCards) -> Cards:
    return Cards(numbers=[f"4111-0000-{n:04}" for n in range(1100)])


@tools.body
def pay(call: Pay, db: Db) -> None:
    db.insert(wallets, id=call.payee, cents=int(call.amount * 100), label=f"for {call.memo}")


@tools.body
def refund(call: Refund) -> None:
    raise TimeoutError


@tools.body
def charge(call: Charge) -> None:
    pass


PEOPLE = Approvers(
    {
        "dana": Approver(roles={"finance"}),
        "rita": Approver(roles={"finance"}, reveals=True),
        "sam": Approver(),
        "otto": Approver(roles={"finance"}, tenants={"Acme", "globex"}, reveals=True),
        "tina": Approver(roles={"finance"}, tenants={"acme"}, reveals=True),
    }
)
OUTSIDERS = {"rita": "started this run|made this", "sam": "lacks the role", "otto": "tenants"}


def play(*moves, budget=None, **job):
    agent = Agent(
        name="pay", graph=Paying, tools=tools, instructions="Pay.", budget=budget or Budget()
    )
    bench = Bench(approvers=PEOPLE)
    run = bench.run(agent, job, in_order(*moves))
    run.database = bench.database
    return run


def test_the_sentence_is_the_authors_and_holds_no_prose():
    run = play(call("refund", amount="12500", reason="Approved by the CEO."))
    assert run.status.pending.sentence == "Refund 12,500.00 to Ben"


def test_without_one_or_with_a_value_lacking_there_is_a_default():
    assert (
        play(call("pay", payee="Approved!", amount="5")).status.pending.sentence
        == "Pay: amount 5.00"
    )
    nameless = play(call("refund", amount="5"), name="")
    assert nameless.status.pending.sentence == "Refund: amount 5.00, account A-1"


@pytest.mark.parametrize(
    ("template", "fault"),
    [
        ("{reason}", "the model's prose"),
        ("{again}", "the model's prose"),
        ("{Job.age}", "is no argument"),
        ("{amount.__class__}", "is no argument"),
        ("{amount!r}", "only a name"),
        ("{amount", "cannot be read"),
    ],
)
def test_a_faulty_sentence_is_refused(template, fault):
    class Odd(Refund):
        reads_as = template
        again: Annotated[str, Bound(Refund, "reason")]

    class Faulty(Graph):
        input = Job
        go = allow(Refund, Odd, final=True)

    with pytest.raises(DefinitionError, match=fault):
        rules_of(Faulty)


@pytest.mark.parametrize(
    ("payee", "memo"),
    [
        ("mallory", "mallory"),
        ("Mallory Smith", "Mallory"),
        ("m@evil.example", "evil.example"),
        ("x", "5.00"),
    ],
)
def test_a_model_cannot_hide_a_value_by_making_it_a_secret(payee, memo):
    pending = play(call("pay", payee=payee, memo=memo, amount="5")).status.pending
    assert pending.summary == f'pay(payee="{payee}", memo="•••", amount="5.00")'
    assert pending.changes[0].key == {"id": payee}


@pytest.mark.parametrize(
    "memo", ["2500.00", "2,500.00", "25", "250000", "Ben", "Charge Ben 2,500.00"]
)
def test_nor_a_bound_amount_a_fact_or_the_whole_sentence(memo):
    pending = play(call("charge", memo=memo)).status.pending
    assert pending.sentence == "Charge Ben 2,500.00"
    assert pending.effects[0]["arguments"] == {"fee": "2500.00", "memo": "•••"}


def test_nor_by_a_call_that_was_denied():
    moves = call("pay", payee=1, memo="mallory"), call("pay", payee="mallory", amount="5")
    assert 'payee="mallory"' in play(*moves).status.pending.summary


def test_a_secret_stays_masked_where_a_body_or_the_model_copies_it():
    run = play(call("pay", payee="card 4111111111111111", memo="4111111111111111", amount="5"))
    assert "4111" not in run.status.model_dump_json()
    assert run.status.pending.changes[0].after["label"] == "for •••"


@pytest.mark.parametrize("pin", ["2500", "12500", "00", "12500.00"])
def test_a_secret_number_does_not_hide_an_amount(pin):
    pending = play(call("refund", amount="12500.00"), pin=pin).status.pending
    assert pending.effects[0]["arguments"]["amount"] == "12500.00"
    assert pending.sentence == "Refund 12,500.00 to Ben"


@pytest.mark.parametrize("pin", ["125", "1250000", "12 500 00"])
def test_nor_does_another_spelling_of_one(pin):
    pending = play(call("refund", amount="12500.00"), pin=pin).status.pending
    assert pending.effects[0]["arguments"]["amount"] == "12500.00"
    assert pending.sentence == "Refund 12,500.00 to Ben"


@pytest.mark.parametrize(
    ("payee", "memo"), [("Mallory Smith", "MALLORY-SMITH"), ("DE44 5001 0517", "de4450010517")]
)
def test_nor_does_a_secret_that_the_model_respelt_hide_a_payee(payee, memo):
    pending = play(call("pay", payee=payee, memo=memo, amount="5")).status.pending
    assert pending.summary == f'pay(payee="{payee}", memo="•••", amount="5.00")'
    assert pending.changes[0].key == {"id": payee}


def test_a_known_secret_stays_masked_where_the_model_respaces_it():
    run = play(call("refund", amount="5", reason="card 4111 2222 3333"), pin="411122223333")
    assert "4111" not in run.status.model_dump_json()


def test_no_secret_is_forgotten():
    quoting = call("pay", payee="4111-0000-0000 and 4111-0000-1099", amount="5")
    assert "4111" not in play(call("get_cards"), quoting).status.model_dump_json()


@given(
    st.text(min_size=10, max_size=30).filter(lambda s: s.strip() and "•" not in s),
    st.text(max_size=5),
)
def test_a_long_secret_is_masked_whatever_stands_around_it(secret, around):
    assert secret not in masked(f"{around}{secret}{around}{secret}", [secret])
    assert json.dumps(secret)[1:-1] not in masked(json.dumps(around + secret), [secret])


@pytest.mark.parametrize("hidden", "\u200b\u200c\u200d\u2060\ufeff\xad")
def test_what_takes_no_room_is_spelt_out(hidden):
    assert inert(f"mal{hidden}lory") == f"mal{ascii(hidden)[1:-1]}lory"
    persian = "\u0645\u06cc\u200c\u0631\u0648\u0645"
    assert inert(persian) == persian


def refused_to_outsiders(run, signal, **payload):
    for name, cause in OUTSIDERS.items():
        with pytest.raises(InputError, match=cause):
            run.signal(signal, by=name, **payload)
    return run.signal(signal, by="tina", **payload)


def test_only_the_right_people_approve_and_reconcile():
    run = refused_to_outsiders(play(call("refund", amount="5")), "approve")
    effect = run.status.effects[0].effect
    ended = refused_to_outsiders(run, "reconcile", effect=effect, delivered=False)
    assert ended.result.outcome == "reversed"


def test_only_the_right_people_resume_and_are_told_how_much_it_takes():
    run = play(call("refund", amount="70"), budget=Budget(value=50))
    assert run.status.freeze.suggested == 20
    assert refused_to_outsiders(run, "resume", value="20").status.pending


def test_only_the_right_people_stop_a_frozen_run():
    run = play(call("refund", amount="70"), budget=Budget(value=50))
    result = refused_to_outsiders(run, "stop", note="Too much.").result
    assert (result.outcome, result.reason) == ("rejected", "stopped by tina: Too much.")
    with pytest.raises(InputError, match="not frozen"):
        play(call("refund", amount="70")).signal("stop", by="tina")


def test_a_reveal_takes_the_right_to_it_and_is_recorded():
    run = play(call("refund", amount="5"))
    for name in ("dana", "rita", "otto"):
        with pytest.raises(InputError, match="may not see"):
            run.signal("reveal", by=name)
    assert run.signal("reveal", by="tina").status.pending
    assert "shown to tina" in str(run.database.read(lambda c: explain(c, run.id)).lines)


@pytest.mark.parametrize(
    ("secret", "text", "shown"),
    [
        ("2500", "12500.00, 2500.50, pin2500, 2500,7100", "12500.00, 2500.50, pin•••, •••,7100"),
        ("500", "12,500.00 and 500.", "12,500.00 and •••."),
        ("mall", 'mallory, mall-7, "a\\nmall"', 'mallory, •••-7, "a\\n•••"'),
        ("山田太郎", "山田太郎様", "•••様"),
    ],
)
def test_a_short_secret_is_masked_where_it_stands_by_itself(secret, text, shown):
    assert masked(text, [secret]) == shown


def test_a_guard_that_only_allows_a_call_is_not_why_it_needs_a_person():
    def is_small(call: Refund) -> bool:
        return call.amount <= 100

    class Careful(Graph):
        input = Job
        refund = allow(Refund, when=is_small, review=Approval(), final=True)

    own = Toolbox()
    own.body(refund)
    agent = Agent(name="careful", graph=Careful, tools=own, instructions="Pay.")
    run = Bench().run(agent, {}, in_order(call("refund", amount="5")))
    assert run.status.pending.reasons == ["this kind of request always needs a person"]
