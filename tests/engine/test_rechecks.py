"""Guards hold at the commit, on facts that are true then."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Annotated, ClassVar

import pytest
from sqlalchemy.orm import Session

from stategate import (
    Agent,
    Approval,
    Commit,
    Confirmation,
    Db,
    Fact,
    Fetched,
    Graph,
    Now,
    ProposedAt,
    Read,
    Refusal,
    State,
    Toolbox,
)
from stategate.gate import events as e
from stategate.ledger import find_receipt
from stategate.testing.bench import Bench
from stategate.testing.scripted import call, in_order
from tests.payouts import (
    Account,
    GetAccount,
    Pay,
    Wire,
    accounts,
    balance,
    freeze,
    get_account,
    is_active,
    is_active_now,
    metadata,
    open_account,
    pay,
    paying,
    payout_agent,
    payout_graph,
)
from tests.shop import open_ticket, refunding
from workflows.refund import refund

PLACES = [{"guard": is_active}, {"guard": is_active_now}, {"guard": (), "early": is_active}]


@pytest.fixture
def bench():
    made = Bench()
    open_account(made)
    return made


def assert_stopped_by_the_freeze(result):
    assert (result.outcome, result.changes, result.effects) == ("rejected", [], [])
    assert result.rule.startswith("is_active")
    assert "status frozen is not active; account.status was active" in result.reason


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("tool", [Pay, Wire])
def test_an_account_is_frozen_while_its_payout_waits(any_bench, tool, place):
    wired = []
    open_account(any_bench)
    for asks in (Approval, Confirmation):
        any_bench.execute(accounts.update().values(status="active"))
        agent = payout_agent(payout_graph(tool, asks=asks, **place), wired=wired)
        run = any_bench.run(agent, {}, paying(tool.__name__.lower()))
        freeze(any_bench)
        assert_stopped_by_the_freeze(run.approve().result)
    assert (balance(any_bench), wired) == (100_000, [])


@pytest.mark.parametrize("asks", [None, Approval])
@pytest.mark.parametrize("tool", [Pay, Wire])
def test_an_account_is_frozen_while_the_model_thinks(any_bench, tool, asks):
    wired, moves = [], paying(tool.__name__.lower())
    open_account(any_bench)

    def script(turn):
        if turn.number == 1:
            freeze(any_bench)
        return moves(turn)

    run = any_bench.run(payout_agent(payout_graph(tool, asks=asks), wired=wired), {}, script)
    assert_stopped_by_the_freeze(run.result)
    assert (balance(any_bench), wired) == (100_000, [])


def pay_by_setting(call: Pay, db: Db) -> None:
    db.set(accounts, call.account_id, cents=db.get(accounts, id="A").cents - call.cents)


def pay_from_the_fact(call: Pay, account: Account, db: Db) -> None:
    db.set(accounts, call.account_id, cents=account.cents - call.cents)


def pay_in_a_session(call: Pay, session: Session) -> None:
    cents = session.execute(accounts.select()).one().cents
    session.execute(accounts.update().values(cents=cents - call.cents))
    session.commit()


BODIES = [pay, pay_by_setting, pay_from_the_fact, pay_in_a_session]


@pytest.mark.parametrize("write", BODIES)
def test_a_deposit_needs_no_second_approval_and_receipts_have_the_real_balances(any_bench, write):
    open_account(any_bench)
    runs = [any_bench.run(payout_agent(write=write), {}, paying(cents=n)) for n in (100, 200)]
    any_bench.execute(accounts.update().values(cents=accounts.c.cents + 5))
    changes = [run.approve().result.changes[0] for run in runs]
    moves = [(each.before["cents"], each.after["cents"]) for each in changes]
    assert moves == [(100_005, 99_905), (99_905, 99_705)]
    receipt = any_bench.database.read(lambda c: find_receipt(c, runs[1].id, 1))
    assert (receipt.changes, balance(any_bench)) == ((changes[1],), 99_705)


@pytest.mark.parametrize(("write", "runs"), [(pay_by_setting, 100), (pay_from_the_fact, 16)])
def test_unreviewed_runs_on_one_row_all_commit(any_bench, write, runs):
    open_account(any_bench, 1000)
    agent = payout_agent(payout_graph(asks=None), write=write)
    with ThreadPoolExecutor(8) as pool:
        ended = pool.map(lambda _: any_bench.run(agent, {}, paying(cents=1)).result, range(runs))
        assert [each.outcome for each in ended] == ["committed"] * runs
    assert balance(any_bench) == 1000 - runs


def test_a_change_that_would_differ_is_rolled_back_and_asked_again(any_bench):
    def empty(call: Pay, db: Db) -> None:
        db.set(accounts, "A", cents=0)

    open_account(any_bench, 100)
    run = any_bench.run(payout_agent(write=empty), {}, paying())
    any_bench.execute(accounts.update().values(cents=900))
    again = run.approve().status.pending
    assert (balance(any_bench), again.changes[0].by, again.approved_by) == (
        900,
        {"cents": -900},
        [],
    )
    assert "cents 900 → 0, and not set accounts A: cents 100 → 0" in again.reasons[-1]
    assert (run.approve().result.outcome, balance(any_bench)) == ("committed", 0)


class Provider:
    """A stand-in for a service that knows the account's status."""

    def __init__(self):
        self.status, self.asked = "active", 0

    def agent(self, graph):
        def get_account(call: GetAccount) -> Account:
            self.asked += 1
            return Account(status=self.status, cents=0)

        return payout_agent(graph, read=get_account)


@pytest.mark.parametrize("place", PLACES)
def test_a_fact_from_outside_is_read_again_after_a_wait(bench, place):
    provider = Provider()
    agent = provider.agent(payout_graph(**place))
    paid, stopped = (bench.run(agent, {}, paying(cents=1)) for _ in "12")
    asked = provider.asked
    assert (paid.approve().result.outcome, provider.asked) == ("committed", asked + 1)
    provider.status = "frozen"
    assert_stopped_by_the_freeze(stopped.approve().result)
    assert balance(bench) == 99_999


@pytest.mark.parametrize(("seconds", "reads"), [(1, 1), (61, 2)])
def test_a_run_that_has_not_waited_does_not_call_outside_again(bench, seconds, reads):
    provider, moves = Provider(), paying()

    def script(turn):
        bench.now += timedelta(seconds=seconds)
        return moves(turn)

    run = bench.run(provider.agent(payout_graph(asks=None)), {}, script)
    assert (run.result.outcome, provider.asked) == ("committed", reads)


class Risk(Fact):
    is_high: bool


class Card(Fact):
    read_once: ClassVar[bool] = True
    rank: int


class Hold(Fact):
    reason: str


class Assess(Read[Risk]):
    pass


class Deal(Read[Card]):
    pass


class GetHold(Read[Hold]):
    pass


def is_safe(risk: Risk) -> bool:
    return not risk.is_high


def is_the_first_card(card: Card) -> bool:
    return card.rank == 1


def not_yet_assessed(risk: Risk | None) -> bool:
    return risk is None


def has_no_hold(hold: Annotated[Hold | None, Fetched(GetHold)]) -> bool:
    return hold is None


def is_not_active(account: Account) -> bool:
    return account.status != "active"


def waiting(bench, *calls, when=()):
    """A run that waits for approval after these calls. It may go round while it is not active."""

    class Roundabout(Graph):
        OPEN = State(initial=True)
        READY = State()
        ASIDE = State()
        ASKING = Approval()
        PAID = Commit(final=True)
        DROPPED = State(final=True)

        read = OPEN.to(READY, call=GetAccount)
        assess = READY.allows(Assess, when=not_yet_assessed)
        deal = READY.allows(Deal)
        poll = READY.allows(GetAccount, when=is_not_active)
        leave = READY.to(ASIDE, call=GetHold, when=is_not_active)
        come_back = ASIDE.to(READY, call=GetAccount, loop=True)
        ask = READY.to(ASKING, call=Pay, when=when)
        approve = ASKING.to(PAID)
        reject = ASKING.to(DROPPED)
        expire = ASKING.to(DROPPED)

    tools, ranks = Toolbox(metadata), iter(range(1, 9))
    tools.body(get_account)
    tools.body(pay)

    @tools.body
    def assess(call: Assess, account: Account) -> Risk:
        return Risk(is_high=account.status != "active")

    @tools.body
    def deal(call: Deal) -> Card:
        return Card(rank=next(ranks))

    @tools.body
    def get_hold(call: GetHold, db: Db) -> Hold:
        if db.get(accounts, id="A").status == "active":
            raise Refusal("there is none")
        return Hold(reason="frozen")

    moves = iter(
        [call("get_account", account_id="A"), *calls, call("pay", account_id="A", cents=1)]
    )

    def script(turn):
        while callable(move := next(moves)):
            move()
        return move

    return bench.run(
        Agent(name="round", graph=Roundabout, instructions="", tools=tools), {}, script
    )


def test_a_fact_that_was_absent_stays_so_and_one_that_is_read_once_is_kept(bench):
    run = waiting(bench, call("assess"), call("deal"), when=[is_safe, is_the_first_card])
    assert run.approve().result.outcome == "committed"


def test_a_fact_that_is_worked_out_from_another_follows_it(bench):
    run = waiting(bench, call("assess"), when=is_safe)
    freeze(bench)
    assert (run.approve().result.rule, balance(bench)) == ("is_safe", 100_000)


def test_a_fetched_fact_that_was_not_to_be_had_is_looked_for_again(bench):
    run = waiting(bench, when=has_no_hold)
    freeze(bench)
    assert (run.approve().result.rule, balance(bench)) == ("has_no_hold", 100_000)


@pytest.mark.parametrize("detour", [[], [call("get_hold")]])
def test_a_guard_of_an_earlier_pass_is_not_checked_again(bench, detour):
    freeze(bench)

    def thaw():
        bench.execute(accounts.update().values(status="active"))

    run = waiting(bench, *detour, thaw, call("get_account", account_id="A"), when=is_active)
    assert run.approve().result.outcome == "committed"


def test_a_guard_is_checked_on_the_account_that_it_was_about(bench):
    class Two(Graph):
        OPEN = State(initial=True)
        READ = State()
        CLEARED = State()
        READY = State()
        PAID = Commit(final=True)

        first = OPEN.to(READ, call=GetAccount)
        clear = READ.to(CLEARED, when=is_active)
        second = CLEARED.to(READY, call=GetAccount)
        pay = READY.to(PAID, call=Pay)

    bench.insert(accounts, {"id": "B", "status": "frozen", "cents": 0})
    reads = (call("get_account", account_id=each) for each in "AB")
    run = bench.run(payout_agent(Two), {}, in_order(*reads, call("pay", account_id="A", cents=1)))
    assert run.result.outcome == "committed"


def is_office_hours(now: Now) -> bool:
    return now.hour < 17


def was_office_hours(asked: ProposedAt) -> bool:
    return asked.hour < 17


@pytest.mark.parametrize(
    ("guard", "outcome"), [(is_office_hours, "rejected"), (was_office_hours, "committed")]
)
def test_now_is_the_time_of_the_commit_too(bench, guard, outcome):
    bench.now = bench.now.replace(hour=16)
    run = bench.run(payout_agent(payout_graph(guard=guard)), {}, paying())
    assert run.sleep(timedelta(hours=2)).approve().result.outcome == outcome


def test_a_slow_approver_or_an_edit_does_not_cost_a_customer_the_deadline():
    bench = Bench()
    run = bench.run(refund, open_ticket(bench.database, 1, days=90), refunding("780.00"))
    run.sleep(timedelta(days=2)).revise(arguments={"amount": "700.00"})
    assert run.approve().result.outcome == "committed"


def test_the_journal_has_the_values_that_the_commit_read(bench):
    run = bench.run(payout_agent(), {}, paying())
    bench.execute(accounts.update().values(cents=123_456))
    events = run.approve().events
    last = max(n for n, each in enumerate(events) if isinstance(each, e.Rechecking))
    looked, allowed, performed, committed = events[last + 1 : last + 5]
    assert looked.result == {"status": "active", "cents": 123_456}
    assert (allowed.by, allowed.checks[0].rule) == ("recheck", "is_active")
    assert performed.changes == committed.changes
