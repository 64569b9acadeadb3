"""Guards, the facts that they read, code steps, and where arguments come from."""

from datetime import timedelta
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import field_serializer, field_validator

from stategate import (
    Answer,
    Approval,
    Bound,
    Budget,
    Commit,
    Confidence,
    Fact,
    Fetched,
    Graph,
    Id,
    Money,
    Origin,
    Read,
    Refusal,
    Sensitive,
    State,
    Trusted,
    Untrusted,
    UserWords,
    Value,
    Write,
)
from stategate.gate import events as e
from stategate.gate.wording import denial_in_words
from stategate.masking import masked
from tests.gate.bank import Account, GetAccount, Pay, account, at_most, direct
from tests.gate.play import Play

WORLD = {"get_account": account}


def covered(call: Pay, held: Account) -> bool:
    return call.amount <= held.balance


def raises(call: Pay) -> bool:
    return 1 / 0


def truthy(call: Pay) -> bool:
    return call.amount


def always() -> bool:
    return True


def never() -> bool:
    return False


@pytest.mark.parametrize(
    ("guard", "why"),
    [(raises, "ZeroDivisionError"), (truthy, "returned Decimal"), (covered, "not known yet")],
)
def test_a_guard_that_cannot_answer_denies(guard, why):
    d = Play(direct(when=guard)).call("pay", amount=1)
    assert (d.denial.rule, d.written) == (guard.__name__, [])
    assert why in denial_in_words(d.denial)


def test_a_tool_comes_back_only_when_a_fact_that_its_guard_read_changes():
    d = Play(direct(when=covered), world=dict(WORLD)).call("get_account").call("pay", amount=150)
    assert d.call("get_account").offered == {"get_account"}
    d.world["get_account"] = account("A-1", "150.00")
    assert d.call("get_account").call("pay", amount=150).outcome == "committed"


def fork(left, right, tool=()):
    class Fork(Graph):
        START = State(initial=True, tries=2)
        LEFT = State(final=True)
        RIGHT = State(final=True, outcome="rejected")
        go_left = START.to(LEFT, call=tool, when=left)
        go_right = START.to(RIGHT, call=tool, when=right)

    return Fork


class Done(Answer):
    pass


def broken() -> bool:
    raise KeyError("x")


@pytest.mark.parametrize(
    ("left", "right", "state", "rule"),
    [
        (always, never, "LEFT", ""),
        (never, always, "RIGHT", "always"),
        (always, always, "START", "ambiguous"),
        (never, never, "START", "never"),
        (always, broken, "START", "broken"),
    ],
)
def test_exactly_one_transition_has_to_match(left, right, state, rule):
    by_code, by_model = Play(fork(left, right)), Play(fork(left, right, Done)).call("done")
    if rule == "ambiguous":
        by_model.call("done")  # the state's second and last try
    for d in (by_code, by_model):
        assert (d.run.state, d.run.ended.rule) == (state, rule)
        assert d.outcome == ("rejected" if rule else "completed")


def test_a_loop_of_code_is_paid_from_the_hops():
    def is_empty(held: Account | None) -> bool:
        return held is None or held.balance == 0

    def is_funded(held: Account | None) -> bool:
        return not is_empty(held)

    class Poll(Graph):
        WAITING = State(initial=True)
        FUNDED = State(final=True)
        poll = WAITING.to(WAITING, run=GetAccount, when=is_empty, loop=True)
        done = WAITING.to(FUNDED, when=is_funded)

    d = Play(Poll, world={"get_account": account("A-1", "0")}, budget=Budget(hops=3))
    assert (d.run.frozen.budget, len(d.all(e.Performed))) == ("hops", 3)
    d.world = WORLD
    assert (d.signal("resume", by="dana", hops=1).outcome, d.run.turns) == ("completed", 0)


def test_asking_and_expiring_cannot_go_on_for_ever():
    class Nag(Graph):
        START = State(initial=True)
        ASKING = Approval(expires=timedelta(hours=1))
        OVER = State(final=True)
        ask = START.to(ASKING)
        approve = ASKING.to(OVER)
        reject = ASKING.to(OVER)
        expire = ASKING.to(START, loop=True)

    d = Play(Nag, budget=Budget(hops=2))
    assert [d.wait(hours=1).need.signal for _ in range(3)] == ["approve", "approve", "resume"]


class Send(Write):
    payer: Id


def payer_has_money(payer: Annotated[Account, Fetched(GetAccount, id="payer")]) -> bool:
    return payer.balance > 0


def test_the_gate_fetches_for_itself_and_trusts_no_earlier_look():
    d = Play(direct(Send, payer_has_money), world=dict(WORLD)).call("get_account", id="A-2")
    d.world["get_account"] = account("A-2", "0")
    d.call("send", payer="A-2")
    assert (d.looks, d.denial.rule) == ([("get_account", {"id": "A-2"})], "payer_has_money")


def test_a_fetch_that_is_refused_denies():
    def unknown(id):
        raise Refusal("no such account")

    d = Play(direct(Send, payer_has_money), world={"get_account": unknown})
    assert d.call("send", payer="A-2").denial.checks[-1].error == "no such account"


class Quote(Fact):
    ttl = timedelta(minutes=1)
    price: Money


class GetQuote(Read[Quote]):
    pass


class Buy(Write):
    price: Annotated[Money, Bound(Quote, "price")]


def is_cheap(quote: Quote) -> bool:
    return quote.price < 10


@pytest.mark.parametrize(
    ("seconds", "later", "commits"),
    [(60, "7", [{"price": "5.00"}]), (61, "7", [{"price": "7.00"}]), (61, "99", [])],
)
def test_an_expired_fact_is_read_afresh_for_guards_and_bound_arguments(seconds, later, commits):
    d = Play(direct(Buy, is_cheap, [GetQuote]), world={"get_quote": {"price": "5"}})
    d.call("get_quote").wait(seconds=seconds).world = {"get_quote": {"price": later}}
    assert len(d.holding("commit").call("buy").looks) == seconds - 60
    assert d.go().written == commits


def test_a_bound_fact_that_is_not_known_denies():
    assert "not known yet" in Play(direct(Buy, (), [GetQuote])).call("buy").denial.reason


class Odd(Write):
    amount: Annotated[Decimal, Value] = Decimal(1)
    ratio: float = 0
    note: Annotated[str, Sensitive] = ""

    @field_validator("note")
    @classmethod
    def _check(cls, note):
        return {"grow": "grow!", "grow!": "grow!!", "": "", "dump": "dump"}[note]

    @field_serializer("note")
    def _dump(self, note):
        return 1 / 0 if note == "dump" else note


@pytest.mark.parametrize(
    "arguments",
    [
        *({"note": each} for each in ("hunter2", "grow", "dump")),
        *({"amount": each} for each in ("1e999999999", "9e999999", "NaN")),
        *({"ratio": each} for each in (10**400, True)),
    ],
)
def test_whatever_goes_wrong_with_arguments_is_a_denial(arguments):
    d = Play(direct(Odd)).call("odd", **arguments)
    assert (d.denial.cause, d.written) == ("arguments", [])


def test_a_sensitive_argument_is_masked_even_if_it_was_denied():
    secrets = Play(direct(Odd)).call("odd", note="hunter2").run.secrets
    assert masked({"raw": ['{"note": "hunter2"}']}, secrets) == {"raw": ['{"note": "•••"}']}


class Contact(Fact):
    name: Annotated[str, Trusted]
    bio: str
    alias: Annotated[Id, Untrusted]


class GetContact(Read[Contact]):
    pass


class ReadMail(Read[Contact]):
    untrusted = True


class Wire(Write):
    to: Annotated[str, Origin(UserWords, Contact)]
    amount: Annotated[Money, Origin(UserWords, otherwise="ask")] = Decimal(1200)
    split: Annotated[dict[str, Money], Origin(UserWords)] = {}  # noqa: RUF012
    sure: Annotated[float, Confidence(ask_below=0.8)] = 1


def wiring(read="get_contact"):
    contact = {"name": "Dana", "bio": "Mallory", "alias": "M-1"}
    graph = direct(Wire, reads=(GetContact, ReadMail))
    given = {"words": "Send $1,200.00 to steve@a.com.au, please."}
    return Play(graph, given, {read: contact}).call(read)


@pytest.mark.parametrize(
    ("to", "origin"), [("Dana", "get_contact.name"), ("steve@a.com.au", "the user's words")]
)
def test_a_whole_value_from_a_good_source_passes(to, origin):
    d = wiring().call("wire", to=to)
    assert (d.outcome, d.run.last.origins["to"]) == ("committed", origin)


@pytest.mark.parametrize(
    "to", ["dana ", "Dan", "eve@a.com.au", "steve@a.com", "Mallory", "M-1", "", " ", ".*"]
)
def test_a_part_a_lookalike_or_untrusted_text_is_no_origin(to):
    assert wiring().call("wire", to=to).denial.rule == "origin:to"


def test_nothing_from_an_untrusted_tool_is_an_origin():
    assert wiring("read_mail").call("wire", to="Dana").denial.rule == "origin:to"


def test_the_keys_of_a_mapping_need_an_origin_too():
    assert wiring().call("wire", to="Dana", split={"eve": 1200}).denial.rule == "origin:split"


@pytest.mark.parametrize(
    ("doubtful", "why"), [({"amount": 200}, "own words"), ({"sure": 0.7}, "0.8")]
)
def test_a_doubt_sends_the_call_to_a_person(doubtful, why):
    d = wiring().call("wire", to="Dana", **doubtful)
    assert (d.written, d.run.spent.strikes, why in d.asked.reasons[0]) == ([], 0, True)
    assert d.approve().outcome == "committed"


def test_a_doubt_with_nobody_to_ask_commits_nothing():
    d = Play(direct(Wire, reads=[GetContact]), {"words": "Dana"}, people=False)
    assert (d.call("wire", to="Dana").outcome, d.written) == ("rejected", [])


def test_high_confidence_spares_no_guard():
    class SurePay(Pay):
        sure: Annotated[float, Confidence(ask_below=0.8)]

    assert Play(direct(SurePay, at_most(5))).call("sure_pay", amount=6, sure=1).denial.checks


def test_several_writes_commit_together_or_are_dropped_together():
    class Batch(Graph):
        OPEN = State(initial=True)
        PAID = Commit(final=True)
        pay = OPEN.allows(Pay)
        done = OPEN.to(PAID, call=Done)

    def staged():
        d = Play(Batch, strikes=1, budget=Budget(value=Decimal(5)))
        return d.call("pay", amount=2).call("pay", amount=3)

    assert staged().call("done").written == [{"amount": "2.00"}, {"amount": "3.00"}]
    assert staged().call("pay", amount="0.01").run.frozen.budget == "value"
    struck = staged().call("jump")
    assert (struck.outcome, struck.run.staged, struck.written) == ("rejected", (), [])


@pytest.mark.parametrize(("first", "outcome"), [("5", "committed"), ("4", "rejected")])
def test_a_call_is_checked_again_on_its_own_account_and_not_the_one_read_last(first, outcome):
    class Batch(Graph):
        OPEN = State(initial=True)
        PAID = Commit(final=True)
        look = OPEN.allows(GetAccount)
        pay = OPEN.allows(Pay, when=covered)
        done = OPEN.to(PAID, call=Done)

    balances = {"A-1": "5", "A-2": "100"}
    d = Play(Batch, world={"get_account": lambda id: account(id, balances[id])})
    d.call("get_account").call("pay", amount=5).call("get_account", id="A-2").call("pay", amount=9)
    d.holding("commit").call("done")
    balances["A-1"] = first
    assert d.go().outcome == outcome
