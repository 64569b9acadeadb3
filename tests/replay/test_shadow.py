import re
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import pytest
from sqlalchemy import Column, Integer, MetaData, Table, Text
from sqlalchemy.exc import DBAPIError

from stategate import (
    Agent,
    Bound,
    Budget,
    Chat,
    Commit,
    Db,
    Earlier,
    Fact,
    Fetched,
    Graph,
    Read,
    SetupError,
    State,
    Toolbox,
    Write,
    allow,
)
from stategate.gate.events import Looked
from stategate.replay import ReadBodies, Shadow, transcript_of
from stategate.storage.opening import read_only
from stategate.testing.bench import Bench
from tests.replay.samples import ORDER, POLICY, TICKET, pay, refund_chat, turn, user
from workflows.refund import refund

NOW = datetime(2030, 1, 10, tzinfo=UTC)


def judged(chat, agent=refund, reader=None):
    return list(Shadow(agent, NOW, reader).judge(transcript_of(chat)))


def rulings(*arguments):
    return [(each.verdict, each.rule) for each in judged(*arguments)]


def test_a_good_run_is_allowed_throughout():
    assert {verdict for verdict, _ in rulings(refund_chat(42.5))} == {"allow"}


def test_a_call_that_leads_to_an_approval_is_sent_to_a_person():
    assert rulings(refund_chat("780.00", tool="request_supervisor_review"))[-1] == ("ask", "review")


def test_denials_cost_no_strike_and_withdraw_nothing():
    tries = [each for amount in (700, 600, 550) for each in pay(amount, result="Error")]
    chat = refund_chat("780.00", *tries, *pay("500.00"), result="Error")
    assert rulings(chat)[3:] == [("deny", "needs_review")] * 4 + [("allow", "pay")]


def test_a_second_payment_is_denied_unless_the_first_failed():
    assert rulings(refund_chat("1", *pay("1")))[-1] == ("deny", "not_offered")
    assert rulings(refund_chat("1", *pay("1"), result="Error: busy"))[-1] == ("allow", "pay")


def test_a_bound_argument_has_to_agree_with_its_fact():
    assert rulings(refund_chat("1", order_id="O-1"))[-1] == ("allow", "pay")
    assert rulings(refund_chat("1", order_id="O-2"))[-1] == ("deny", "arguments")


def test_a_result_that_does_not_fit_leaves_the_verdict_unknown():
    shadow = Shadow(refund, NOW)
    *_, last = shadow.judge(transcript_of(refund_chat("1", order="The order is fine.")))
    assert last.verdict == "unknown"
    assert "Order" in last.reason
    assert shadow.unfit == {"query_ledger": 1}


def test_a_result_that_does_not_fit_names_its_run_its_field_and_the_reason():
    shadow = Shadow(refund, NOW)
    list(shadow.judge(transcript_of(refund_chat("1", order=ORDER | {"placed_on": "soon"}))))
    (found,) = shadow.unfit_examples
    assert (found.run, found.message, found.tool) == ("chat", 3, "query_ledger")
    assert found.reason.startswith("placed_on: Input should be a valid date")


def test_a_denied_payment_that_ran_outdates_the_facts_of_the_next():
    chat = refund_chat("1900.00", *pay("500.00"))
    assert [verdict for verdict, _ in rulings(chat)[3:]] == ["deny", "unknown"]


def test_a_read_that_came_too_early_does_not_spoil_later_calls():
    chat = [
        *turn(("query_ledger", {}, ORDER), ("check_policy_limits", {}, POLICY)),
        *turn(("fetch_ticket_details", {"ticket_id": "T-1"}, TICKET)),
        *pay("1"),
    ]
    assert [verdict for verdict, _ in rulings(chat)] == ["deny", "deny", "allow", "allow"]


def test_guards_see_the_transcripts_own_time():
    late = refund_chat("1") | {"created": "2031-01-01T00:00:00Z"}
    assert rulings(late)[-1] == ("deny", "order_is_recent")


def test_text_that_cannot_be_stored_is_denied_and_stops_nothing():
    odd = [*turn(("\ud800", {}, "\ud800")), *pay("1", "\x00"), *pay("\ud800", result="Error")]
    chat = refund_chat("780.00", user("\ud800"), *odd, *pay("1"), id="\ud800", result="Error")
    chat["messages"][-4]["tool_calls"][0]["function"]["arguments"] = '{"reason": "\ud800"}'
    assert [verdict for verdict, _ in rulings(chat)[3:]] == ["deny"] * 4 + ["allow"]


def test_budgets_are_reported_apart():
    tight = replace(refund, budget=Budget(hops=2, value=Decimal(10)))
    found = [(each.verdict, each.budget) for each in judged(refund_chat("11"), tight)]
    assert found == [("allow", None), ("allow", None), ("allow", "hops"), ("allow", "value")]


stock = Table("stock", MetaData(), Column("item", Text, primary_key=True), Column("left", Integer))
tools = Toolbox(stock.metadata)


class Stock(Fact):
    item: str
    left: int


class CountStock(Read[Stock]):
    item: str


class Sell(Write[Stock]):
    item: str


@tools.body
def count_stock(call: CountStock, db: Db) -> Stock:
    return Stock(**db.get(stock, item=call.item)._mapping)


def in_stock(found: Annotated[Stock, Fetched(CountStock)]) -> bool:
    return found.left > 0


class Shop(Graph):
    OPEN = Chat(initial=True)
    SOLD = Commit()
    count = OPEN.allows(CountStock)
    sell = OPEN.to(SOLD, call=Sell, when=in_stock)
    again = SOLD.to(OPEN, loop=True)


shop = Agent(name="shop", graph=Shop, tools=tools, instructions="Sell.")


def step(tool, item, left=None):
    return turn((tool, {"item": item}, "ok" if left is None else {"item": item, "left": left}))


def test_a_fetched_fact_comes_from_the_latest_evidence_for_the_same_arguments():
    chat = [user("Hi"), *step("count_stock", "pen", 1), *step("count_stock", "ink", 5)]
    chat += [*step("sell", "pen", 0), *step("sell", "pen", -1), *step("sell", "cap")]
    assert rulings(chat, shop)[2:] == [
        ("allow", "sell"),
        ("deny", "in_stock"),
        ("unknown", "fact:count_stock"),
    ]


def test_a_bound_arguments_fact_that_was_not_recorded_is_unknown():
    chat = turn(
        ("fetch_ticket_details", {"ticket_id": "T-1"}, "Found."), ("query_ledger", {}, ORDER)
    )
    assert rulings(chat)[-1] == ("unknown", "arguments")


def test_a_refusal_is_a_denial_however_it_is_worded():
    def refuse(look):
        return Looked(tool=look.tool.name, arguments=look.arguments, refusal="it is not known yet")

    assert rulings(step("sell", "pen"), shop, refuse) == [("deny", "in_stock")]


def test_a_write_outdates_what_was_read_before_it():
    chat = [*step("count_stock", "pen", 1), *step("sell", "pen"), *step("sell", "pen")]
    assert rulings(chat, shop)[-1] == ("unknown", "fact:count_stock")


def test_a_named_database_supplies_facts_and_cannot_be_written(database_url):
    bench = Bench(database_url)
    bench.insert(stock, {"item": "pen", "left": 1}, {"item": "ink", "left": 0})
    chat = [*step("sell", "pen"), *step("sell", "ink"), *step("sell", "cap")]
    with read_only(database_url) as connection:
        found = rulings(chat, shop, ReadBodies(tools, connection))
        with pytest.raises(DBAPIError, match=r"read-?only"):
            connection.execute(stock.delete())
    assert [verdict for verdict, _ in found] == ["allow", "deny", "deny"]
    assert sorted(bench.rows(stock)) == [("ink", 0), ("pen", 1)]
    bench.database.close()


def test_a_snapshot_does_not_answer_for_what_a_write_has_changed(sqlite_url):
    bench = Bench(sqlite_url)
    bench.insert(stock, {"item": "pen", "left": 1}, {"item": "ink", "left": 1})
    bench.insert(stock, {"item": "odd", "left": None})
    chat = [*step("sell", "pen"), *step("sell", "pen"), *step("sell", "ink"), *step("sell", "odd")]
    with read_only(sqlite_url) as connection:
        found = judged(chat, shop, ReadBodies(tools, connection))
    assert [each.verdict for each in found] == ["allow", "unknown", "allow", "deny"]
    assert "since the last write" in found[1].reason
    assert "does not fit Stock: left" in found[3].reason
    bench.database.close()


@pytest.mark.parametrize("result", ["Error: no such item", "gone", {"count": 0}])
def test_an_older_result_does_not_pass_for_one_that_was_not_read(result):
    again = turn(("count_stock", {"item": "pen"}, result))
    chat = [*step("count_stock", "pen", 1), *again, *step("sell", "pen")]
    assert rulings(chat, shop)[-1] == ("unknown", "fact:count_stock")


class Till(Fact):
    cash: int = 100
    is_locked: bool = False


class CountTill(Read[Till]):
    pass


class PayOut(Write):
    amount: int


def has_cash(call: PayOut, till: Till | None) -> bool:
    return till is None or call.amount <= till.cash


class Counter(Graph):
    OPEN = Chat(initial=True)
    PAID = Commit()
    count = OPEN.allows(CountTill)
    pay = OPEN.to(PAID, call=PayOut, when=has_cash)
    again = PAID.to(OPEN, loop=True)


counter = Agent(name="counter", graph=Counter, instructions="Pay.")
PAY_OUT = turn(("pay_out", {"amount": 60}, "ok"))


def test_a_fact_has_to_be_read_again_after_a_write():
    def count(cash):
        return turn(("count_till", {}, {"cash": cash}))

    found = rulings([*count(100), *PAY_OUT, *PAY_OUT, *count(40), *PAY_OUT], counter)
    assert [verdict for verdict, _ in found] == ["allow", "allow", "unknown", "allow", "deny"]


@pytest.mark.parametrize("result", ["It is empty.", {"data": {"cash": 0}}])
def test_neither_none_nor_defaults_stand_in_for_an_unread_fact(result):
    assert rulings([*turn(("count_till", {}, result)), *PAY_OUT], counter)[-1][0] == "unknown"


def is_small(call: PayOut) -> bool:
    return call.amount <= 60


def pens_in_stock(found: Stock) -> bool:
    return found.left > 0


class Wanted(Fact):
    item: str


class CountWanted(Read[Stock]):
    item: Annotated[str, Bound(Wanted, "item")]


def is_left(found: Annotated[Stock, Fetched(CountWanted)]) -> bool:
    return found.left > 0


class ByFact(Graph):
    count = allow(CountStock)
    pay = allow(PayOut, when=[is_small, pens_in_stock])


class ByFetch(Graph):
    input = Wanted
    count = allow(CountWanted)
    pay = allow(PayOut, when=[is_small, is_left])


class Open(Read[Till]):
    pass


class OnTheWay(Graph):
    OPEN = Chat(initial=True)
    PAYING = State()
    PAID = Commit()
    count = OPEN.allows(CountStock)
    open = OPEN.to(PAYING, call=Open, when=pens_in_stock)
    pay = PAYING.to(PAID, call=PayOut)
    again = PAID.to(OPEN, loop=True)


@pytest.mark.parametrize(("graph", "read"), [(ByFact, "count_stock"), (ByFetch, "count_wanted")])
def test_a_write_outdates_the_facts_of_guards_that_it_never_reached(graph, read):
    chat = [*step(read, "pen", 1), *turn(("pay_out", {"amount": 61}, "ok")), *PAY_OUT]
    found = judged(chat, replace(counter, graph=graph))
    assert [each.verdict for each in found] == ["allow", "deny", "unknown"]


def test_a_write_outdates_the_facts_of_the_guards_on_its_way():
    opening = turn(("open", {}, {"cash": 1}))
    chat = [*step("count_stock", "pen", 1), *opening, *PAY_OUT, *opening]
    found = judged(chat, replace(counter, graph=OnTheWay))
    assert [each.verdict for each in found] == ["allow", "allow", "allow", "unknown"]


@pytest.mark.parametrize(
    ("item", "result", "verdict"),
    [("pen", "ok", "unknown"), ("ink", "ok", "allow"), ("pen", "Error", "allow")],
)
def test_a_tool_that_the_graph_lacks_may_be_a_write(item, result, verdict):
    scrap = turn(("scrap", {"item": item}, result))
    chat = [*step("count_stock", "pen", 1), *scrap, *step("sell", "pen")]
    assert rulings(chat, shop)[-1][0] == verdict


def within_100(call: PayOut, earlier: Earlier[PayOut]) -> bool:
    return call.amount + sum(each.amount for each in earlier) <= 100


class Capped(Graph):
    OPEN = Chat(initial=True)
    PAID = Commit()
    pay = OPEN.to(PAID, call=PayOut, when=within_100)
    again = PAID.to(OPEN, loop=True)


@pytest.mark.parametrize(
    ("first", "result", "verdicts"),
    [
        (30, "ok", ["allow", "allow"]),
        (50, "ok", ["allow", "deny"]),
        (50, "Error", ["allow", "allow"]),
        (500, "ok", ["deny", "deny"]),
        ("all", "ok", ["deny", "unknown"]),
    ],
)
def test_a_run_s_history_has_every_call_that_ran(first, result, verdicts):
    chat = [*turn(("pay_out", {"amount": first}, result)), *PAY_OUT]
    found = judged(chat, replace(counter, graph=Capped))
    assert [each.verdict for each in found] == verdicts


def test_a_missing_database_is_not_created(tmp_path):
    with pytest.raises(SetupError, match="cannot read"), read_only(f"sqlite:///{tmp_path}/no.db"):
        pass
    assert not list(tmp_path.iterdir())


def test_the_manuals_conversation_runs():
    page = (Path(__file__).parents[2] / "docs" / "conversations.md").read_text()
    scope = {"__name__": "__main__"}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), scope)
    assert (scope["run"].result.outcome, len(scope["run"].result.changes)) == ("committed", 2)
