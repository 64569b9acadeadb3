"""Which facts the commit reads again, and from what."""

import itertools
from datetime import timedelta
from decimal import Decimal
from typing import Annotated

import pytest

from stategate import (
    Answer,
    Approval,
    Bound,
    Budget,
    Commit,
    Database,
    Db,
    Effect,
    Fact,
    Graph,
    Money,
    Read,
    Sensitive,
    State,
    StategateError,
    Value,
    Write,
)
from stategate.testing.bench import Bench
from stategate.testing.scripted import call, in_order
from tests.payouts import (
    Account,
    GetAccount,
    Pay,
    accounts,
    balance,
    freeze,
    get_account,
    is_active,
    open_account,
    paying,
    payout_agent,
    payout_graph,
)

GET, PAY = call("get_account", account_id="A"), call("pay", account_id="A", cents=1)


class Risk(Fact):
    is_high: bool


class Verdict(Fact):
    is_ok: bool


class Assess(Read[Risk]):
    pass


class Judge(Read[Verdict]):
    pass


class Refresh(Read[Account]):
    pass


class Explain(Answer):
    pass


def assess(call: Assess, account: Account) -> Risk:
    return Risk(is_high=account.status != "active")


def judge(call: Judge, risk: Risk) -> Verdict:
    return Verdict(is_ok=not risk.is_high)


def refresh(call: Refresh, account: Account, db: Db) -> Account:
    return get_account(GetAccount(account_id="A"), db)


def is_ok(verdict: Verdict) -> bool:
    return verdict.is_ok


def is_frozen(account: Account) -> bool:
    return account.status == "frozen"


@pytest.fixture
def bench():
    made = Bench()
    open_account(made)
    return made


def waiting(bench, *moves, when, **bodies):
    class Reading(Graph):
        OPEN = State(initial=True)
        ASKING = Approval()
        PAID = Commit(final=True)
        DROPPED = State(final=True)

        read = OPEN.allows(GetAccount, Assess, Judge, Refresh)
        explain = OPEN.allows(Explain, when=is_frozen)
        ask = OPEN.to(ASKING, call=Pay, when=when)
        approve = ASKING.to(PAID)
        reject = ASKING.to(DROPPED)
        expire = ASKING.to(DROPPED)

    left = iter([*moves, PAY])

    def script(turn):
        while callable(move := next(left)):
            move()
        return move

    return bench.run(payout_agent(Reading, assess, judge, refresh, **bodies), {}, script)


@pytest.mark.parametrize(("frozen", "outcome"), [("A", "rejected"), ("B", "committed")])
def test_a_fact_two_steps_removed_is_still_about_its_own_account(bench, frozen, outcome):
    bench.insert(accounts, {"id": "B", "status": "active", "cents": 0})
    moves = GET, call("assess"), call("get_account", account_id="B"), call("judge")
    run = waiting(bench, *moves, when=is_ok)
    bench.execute(accounts.update().filter_by(id=frozen).values(status="frozen"))
    assert run.approve().result.outcome == outcome


def test_a_fact_that_is_worked_out_from_one_that_never_stands_still_commits(bench):
    ticks = itertools.count()

    def restless(call: GetAccount, db: Db) -> Account:
        return Account(status="active", cents=next(ticks))

    run = waiting(bench, GET, call("assess"), call("judge"), when=is_ok, read=restless)
    assert run.approve().result.outcome == "committed"


def test_a_read_that_takes_its_own_kind_of_fact_is_made_again(bench):
    run = waiting(bench, GET, call("refresh"), when=is_active)
    freeze(bench)
    assert run.approve().result.rule == "is_active"


def test_a_guard_on_a_step_aside_is_not_on_the_way(bench):
    def thaw():
        bench.execute(accounts.update().values(status="active"))

    freeze(bench)
    run = waiting(bench, GET, call("explain"), thaw, GET, when=is_active)
    assert run.approve().result.outcome == "committed"


def test_a_read_through_a_database_is_always_made_again(bench):
    def read(call: GetAccount, database: Database) -> Account:
        return database.read(lambda connection: get_account(call, Db(connection)))

    moves = paying()

    def script(turn):
        if turn.number:
            freeze(bench)
        return moves(turn)

    assert (
        bench.run(payout_agent(payout_graph(asks=None), read=read), {}, script).result.rule
        == "is_active"
    )


def test_a_value_from_a_fact_that_has_changed_is_shown_and_not_taken_for_generated(bench):
    def note(call: Pay, account: Account, db: Db) -> None:
        db.insert(accounts, id="copy", status=account.status, cents=0)

    run = bench.run(payout_agent(payout_graph(guard=()), write=note), {}, paying())
    for status in ("second", "third"):
        bench.execute(accounts.update().values(status=status))
        assert run.approve().status.pending.changes[0].after["status"] == status


def test_a_guard_stays_on_the_way_when_the_work_before_it_is_sent_back(bench):
    class Twice(Graph):
        OPEN = State(initial=True)
        READ = State()
        STAGED = State()
        READY = State()
        ASKING = Approval()
        PAID = Commit(final=True)
        DROPPED = State(final=True)

        read = OPEN.to(READ, call=GetAccount)
        first = READ.to(STAGED, call=Pay)
        clear = STAGED.to(READY, when=is_active)
        second = READY.to(ASKING, call=Pay)
        approve = ASKING.to(PAID)
        reject = ASKING.to(DROPPED)
        expire = ASKING.to(DROPPED)
        revise = ASKING.to(READY, loop=True)

    run = bench.run(payout_agent(Twice), {}, in_order(GET, PAY, PAY, PAY)).revise(note="Again.")
    freeze(bench)
    assert (run.approve().result.rule, balance(bench)) == ("is_active", 100_000)


def test_a_guard_that_an_upgrade_adds_to_an_earlier_transition_counts(bench):
    run = bench.run(payout_agent(payout_graph(guard=())), {}, paying())
    freeze(bench)
    run.upgrade(payout_agent(payout_graph(guard=(), early=is_active))).sleep(timedelta(0))
    assert run.approve().result.rule == "is_active"


class Emptied(Fact):
    amount: Money


class Empty(Write[Emptied]):
    pass


class Send(Effect):
    amount: Annotated[Money, Bound(Emptied, "amount"), Value]


def test_an_amount_that_grows_before_the_commit_meets_the_value_budget(bench):
    class Emptying(Graph):
        OPEN = State(initial=True)
        READY = State()
        SENT = Commit(final=True)
        empty = OPEN.to(READY, call=Empty)
        send = READY.to(SENT, call=Send)

    sent = []

    def empty(call: Empty, db: Db) -> Emptied:
        cents = db.get(accounts, id="A").cents
        db.set(accounts, "A", cents=0)
        return Emptied(amount=Decimal(cents) / 100)

    def send(call: Send) -> None:
        sent.append(call.amount)

    def script(turn):
        bench.execute(accounts.update().values(cents=[100, 900_000][turn.number]))
        return call(["empty", "send"][turn.number])

    run = bench.run(payout_agent(Emptying, empty, send, budget=Budget(value=50)), {}, script)
    assert (run.status.freeze.budget, sent) == ("value", [])
    run.signal("resume", by="dana", value=9000)
    assert (sent, balance(bench)) == ([9000], 0)


class Card(Fact):
    number: Annotated[str, Sensitive]


class GetCard(Read[Card]):
    pass


def test_a_secret_that_only_the_commit_has_read_is_masked_in_its_error(bench):
    class Charging(Graph):
        OPEN = State(initial=True)
        READY = State()
        PAID = Commit(final=True)
        read = OPEN.to(READY, call=GetCard)
        pay = READY.to(PAID, call=Pay)

    numbers = iter(["4111", "secret-number"])

    def get_card(call: GetCard, db: Db) -> Card:
        return Card(number=next(numbers))

    def charge(call: Pay, card: Card, db: Db) -> None:
        int(card.number)

    agent = payout_agent(Charging, get_card, write=charge)
    with pytest.raises(StategateError, match=r"^ValueError: .* with base 10: '•••'$"):
        bench.run(agent, {}, in_order(call("get_card"), PAY))
