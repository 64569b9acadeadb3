"""Rules over what a run has done so far, facts that follow others, and what a guard may touch."""

from decimal import Decimal
from typing import Annotated

import pytest
from sqlalchemy import Column, Integer, MetaData, Table, Text

from stategate import (
    Agent,
    Always,
    Answer,
    Approval,
    Budget,
    Chat,
    Commit,
    Db,
    DefinitionError,
    Earlier,
    Effect,
    Fact,
    Fetched,
    Graph,
    Money,
    Read,
    Refusal,
    State,
    Toolbox,
    Value,
    Write,
    allow,
    correctable,
)
from stategate.graph.faults import rules_of
from stategate.proof import check
from stategate.testing import Bench

metadata = MetaData()
log = Table("log", metadata, Column("id", Integer, primary_key=True), Column("what", Text))
stock = Table("stock", metadata, Column("sku", Text, primary_key=True), Column("left", Integer))
tools = Toolbox(metadata)


class Refund(Write):
    order: str
    amount: Money


class Worked(Fact):
    amount: Annotated[Money, Value]


class TakeBack(Write[Worked]):
    sku: str


class Mail(Effect):
    to: str


class Submit(Answer):
    pass


class Line(Fact):
    sku: str
    count: int


class Sell(Write):
    lines: list[Line]


class Stock(Fact):
    left: int
    shelf: str


class Shelf(Fact):
    is_locked: bool


class GetStock(Read[Stock]):
    sku: str


class GetShelf(Read[Shelf]):
    name: str


@tools.body
def refund(call: Refund, db: Db) -> None:
    db.insert(log, what=f"{call.order} {call.amount}")


@tools.body
def take_back(call: TakeBack, db: Db) -> Worked:
    db.insert(log, what=call.sku)
    return Worked(amount=db.get(stock, sku=call.sku).left)


@tools.body
def mail(call: Mail) -> None:
    if call.to == "nobody":
        raise Refusal("no such address")


@tools.body
def sell(call: Sell, db: Db) -> None:
    db.insert(log, what=" ".join(each.sku for each in call.lines))


@tools.body
def get_stock(call: GetStock, db: Db) -> Stock:
    return Stock(left=db.get(stock, sku=call.sku).left, shelf=f"shelf {call.sku}")


@tools.body
def get_shelf(call: GetShelf) -> Shelf:
    return Shelf(is_locked=call.name == "shelf gun")


Stocks = Annotated[tuple[Stock, ...], Fetched(GetStock, sku="lines.sku")]


@correctable
def once_an_order(call: Refund, earlier: Earlier[Refund]) -> bool:
    return all(each.order != call.order for each in earlier)


@correctable
def within_500(call: Refund, earlier: Earlier[Refund]) -> bool:
    return call.amount + sum(each.amount for each in earlier) <= 500


@correctable
def first_mail(earlier: Earlier[Mail]) -> bool:
    return not earlier


@correctable
def little_taken_back(earlier: Earlier[Worked]) -> bool:
    return sum(each.amount for each in earlier) < 10


@correctable
def in_stock(call: Sell, stocks: Stocks) -> bool:
    return all(line.count <= each.left for line, each in zip(call.lines, stocks, strict=True))


@correctable
def unlocked(
    stocks: Stocks, shelves: Annotated[tuple[Shelf, ...], Fetched(GetShelf, name="stocks.shelf")]
) -> bool:
    return not any(each.is_locked for each in shelves)


@correctable
def its_shelf_is_open(
    item: Annotated[Stock, Fetched(GetStock)],
    shelf: Annotated[Shelf, Fetched(GetShelf, name="item.shelf")],
) -> bool:
    return not shelf.is_locked


def is_new(call: Refund, before: Earlier[Refund]) -> bool:
    return not any(call.order == each.order for each in before)


def is_first(before: Earlier[Refund]) -> bool:
    return len(before) == 0


def is_reachable(
    found: Annotated[Stock, Fetched(GetStock)],
    place: Annotated[Shelf, Fetched(GetShelf, name="found.shelf")],
) -> bool:
    return place.is_locked is False


def is_plenty(
    found: Annotated[Stock, Fetched(GetStock)],
    place: Annotated[Shelf, Fetched(GetShelf, name="found.shelf")],
) -> bool:
    return not place.is_locked and found.left > 0


def none_locked(
    stocks: Stocks, places: Annotated[tuple[Shelf, ...], Fetched(GetShelf, name="stocks.shelf")]
) -> bool:
    return all(not each.is_locked for each in places)


def none_empty(stocks: Stocks) -> bool:
    return all(each.left > 0 for each in stocks)


class Shop(Graph):
    TALKING = Chat(initial=True)

    refund = allow(Refund, when=[once_an_order, within_500])
    take_back = allow(TakeBack, when=[little_taken_back, its_shelf_is_open])
    mail = allow(Mail, when=first_mail)
    sell = allow(Sell, when=[in_stock, unlocked], review=Approval())

    promises = (
        Always("one_refund_an_order", Refund, holds=is_new),
        Always("one_refund", Refund, holds=is_first),
        Always("only_open_shelves", TakeBack, holds=is_reachable),
        Always("only_what_is_there", TakeBack, holds=is_plenty),
        Always("sells_from_open_shelves", Sell, holds=none_locked),
        Always("sells_from_full_shelves", Sell, holds=none_empty),
    )


class Basket(Graph):
    FILLING = State(initial=True)
    DONE = Commit(final=True)
    REVIEW = Approval(then=DONE)

    add = FILLING.allows(Refund, when=within_500)
    submit = FILLING.to(REVIEW, call=Submit)


def opened(graph, **budget):
    bench = Bench()
    bench.insert(stock, *({"sku": sku, "left": 6} for sku in ("mug", "pot", "pan", "gun")))
    budget = Budget(hops=50, **budget)
    agent = Agent(name="shop", graph=graph, tools=tools, instructions="", strikes=9, budget=budget)
    return bench, bench.open(agent, {})


def verdicts(run, tool, *calls):
    return [run.propose(tool, each, key=f"{tool} {n}").verdict for n, each in enumerate(calls)]


def refunds(*pairs):
    return ({"order": order, "amount": amount} for order, amount in pairs)


def test_guards_see_what_the_run_has_committed():
    bench, run = opened(Shop)
    calls = refunds(("A", "300"), ("A", "1"), ("B", "200.01"), ("B", "200"), ("C", "0.01"))
    assert verdicts(run, "refund", *calls) == ["done", "denied", "denied", "done", "denied"]
    assert [row.what for row in bench.rows(log)] == ["A 300.00", "B 200.00"]
    last = [each for each in run.events if each.kind == "denied"][-1].checks[-1]
    assert last.values["earlier"] == [{"amount": "300.00"}, {"amount": "200.00"}]


def test_they_see_what_is_staged_too_also_after_an_edit_and_at_the_commit():
    bench, run = opened(Basket)
    calls = refunds(("A", "300"), ("B", "201"), ("B", "200"))
    assert verdicts(run, "refund", *calls) == ["done", "denied", "done"]
    run.propose("submit")
    with pytest.raises(Exception, match="within_500"):
        run.revise(arguments={"amount": "301"}, call=1)
    assert run.approve().result.outcome == "committed"
    assert len(bench.rows(log)) == 2


def test_a_commit_that_was_undone_is_no_part_of_the_history():
    _, run = opened(Shop)
    calls = ({"to": each} for each in ("nobody", "ada", "bob"))
    assert verdicts(run, "mail", *calls) == ["denied", "done", "denied"]


def test_a_rule_may_count_what_bodies_worked_out():
    _, run = opened(Shop)
    calls = ({"sku": each} for each in ("gun", "mug", "pot", "pan"))
    assert verdicts(run, "take_back", *calls) == ["denied", "done", "done", "denied"]
    assert run.status.spent.value == 12


def test_an_amount_that_a_body_works_out_stops_at_the_budget():
    bench, run = opened(Shop, value=Decimal(10))
    assert verdicts(run, "take_back", {"sku": "mug"}, {"sku": "pot"}) == ["done", "waiting"]
    assert (run.status.spent.value, len(bench.rows(log))) == (6, 1)
    bench.execute(stock.update().values(left=9))
    assert run.signal("resume", by="dana", value="2").status.freeze.suggested == 3
    assert len(bench.rows(log)) == 1
    assert run.signal("resume", by="dana", value="3").status.spent.value == 15
    assert len(bench.rows(log)) == 2


def test_a_fact_is_fetched_for_each_item_and_again_at_the_commit():
    bench, run = opened(Shop)

    def lines(*pairs):
        return {"lines": [{"sku": sku, "count": count} for sku, count in pairs]}

    denied = lines(("mug", 1), ("pot", 7)), lines(("mug", 1), ("gun", 1)), lines(("none", 1))
    calls = (*denied, lines(*[("mug", 1)] * 101), lines(("mug", 1), ("pot", 6), ("mug", 2)))
    assert verdicts(run, "sell", *calls) == [*["denied"] * 4, "waiting"]
    assert "limit is 100" in run.status.denials[-1].reason
    bench.execute(stock.update().where(stock.c.sku == "pot").values(left=5))
    assert (run.approve().result.rule, bench.rows(log)) == ("in_stock", [])


def test_they_are_proved_or_refuted():
    found = {each.name: each.status for each in check(Shop).promises}
    assert list(found.values()) == ["proved", "refuted"] * 3, found


def at_most_250(call: Refund) -> bool:
    return call.amount <= 250


def under_500(call: Refund, earlier: Earlier[Refund]) -> bool:
    return call.amount + sum(each.amount for each in earlier) < 500


def test_a_total_that_follows_from_the_order_of_states_is_proved():
    class Twice(Graph):
        FIRST, SECOND, DONE = State(initial=True), State(), Commit(final=True)
        one = FIRST.to(SECOND, call=Refund, when=at_most_250)
        two = SECOND.to(DONE, call=Refund, when=at_most_250)
        promises = (
            Always("total", Refund, holds=within_500),
            Always("less", Refund, holds=under_500),
        )

    assert [each.status for each in check(Twice).promises] == ["proved", "refuted"]


def of_reads(earlier: Earlier[GetStock]) -> bool:
    return not earlier


def astray(shelf: Annotated[Shelf, Fetched(GetShelf, name="item.shelf")]) -> bool:
    return shelf.is_locked


def of_no_list(stocks: Annotated[tuple[Stock, ...], Fetched(GetStock)]) -> bool:
    return not stocks


@pytest.mark.parametrize(
    ("guard", "cause"),
    [(of_reads, "is no write"), (astray, "has 'item.shelf'"), (of_no_list, "has to follow one")],
)
def test_what_could_never_be_filled_in_is_refused(guard, cause):
    with pytest.raises(DefinitionError, match=cause):  # noqa: PT012

        class Faulty(Graph):
            take_back = allow(TakeBack, when=guard)

        rules_of(Faulty)


class Seen(Fact):
    amounts: list[int]


class Pay(Write):
    amounts: list[int]


@tools.body
def pay(call: Pay, db: Db) -> None:
    db.insert(log, what=str(call.amounts))


def meddles(call: Pay, seen: Seen) -> bool:
    return call.amounts.pop() > 0 and seen.amounts.pop() > 0


def all_small(call: Pay, seen: Seen) -> bool:
    return all(each <= 10 for each in call.amounts) and all(each <= 10 for each in seen.amounts)


@pytest.mark.parametrize(
    ("given", "amounts", "paid"),
    [([1], [1, 999], []), ([1, 999], [1], []), ([1, 2], [3, 4], ["[3, 4]"])],
)
def test_no_guard_can_change_what_another_sees(bench, given, amounts, paid):
    class Paying(Graph):
        input = Seen
        pay = allow(Pay, when=[meddles, all_small], final=True)

    agent = Agent(name="paying", graph=Paying, tools=tools, instructions="")
    bench.open(agent, {"amounts": given}).propose("pay", {"amounts": amounts})
    assert [row.what for row in bench.rows(log)] == paid
