"""A request that waits while its graph changes."""

from typing import Annotated

import pytest

from stategate import Agent, Approval, Commit, Db, Graph, InputError, State, Toolbox, Value, Write
from stategate.testing.scripted import call, in_order
from tests.wallet import balances, fill, metadata, wallets


class Pay(Write):
    cents: Annotated[int, Value]


class PayMore(Pay):
    pass


tools = Toolbox(metadata)


@tools.body
def pay(call: Pay, db: Db) -> None:
    db.add(wallets, "a", cents=-call.cents)


def paying(line=100, most=1000, waiting="REVIEW", approvers=1):
    def is_small(call: Pay) -> bool:
        return call.cents <= line

    def is_large(call: PayMore) -> bool:
        return line < call.cents <= most

    start, review = State(initial=True), Approval(approvers=approvers)
    paid, dropped = Commit(final=True), State(final=True, outcome="rejected")
    members = {
        "OPEN": start,
        waiting: review,
        "PAID": paid,
        "DROPPED": dropped,
        "pay": start.to(paid, call=Pay, when=is_small),
        "ask": start.to(review, call=PayMore, when=is_large),
        "approve": review.to(paid),
        "reject": review.to(dropped),
        "expire": review.to(dropped),
    }
    graph = type(Graph)("Paying", (Graph,), members)
    return Agent(name="paying", graph=graph, tools=tools, instructions="Pay.")


@pytest.fixture
def waiting(any_bench):
    fill(any_bench.database, a=1000)
    return any_bench.run(paying(), {}, in_order(call("pay_more", cents=150)))


@pytest.mark.parametrize("change", [{"line": 200}, {"waiting": "SUPERVISOR"}])
def test_it_is_paid_where_the_new_graph_would_allow_it(any_bench, waiting, change):
    assert waiting.upgrade(paying(**change)).approve().result.outcome == "committed"
    assert balances(any_bench.database) == {"a": 850}


@pytest.mark.parametrize("name", ["REVIEW", "SUPERVISOR"])
def test_it_is_not_paid_where_the_new_graph_forbids_it(any_bench, waiting, name):
    with pytest.raises(InputError, match="is_large"):
        waiting.upgrade(paying(most=120, waiting=name)).approve()
    assert waiting.result.outcome == "rejected"
    assert balances(any_bench.database) == {"a": 1000}


@pytest.mark.parametrize("name", ["REVIEW", "SUPERVISOR"])
def test_it_needs_as_many_people_as_the_new_graph_asks_for(any_bench, waiting, name):
    assert waiting.upgrade(paying(approvers=2, waiting=name)).approve("dana").status.is_waiting
    assert balances(any_bench.database) == {"a": 1000}
    while waiting.status.is_waiting:
        waiting.approve("omar" if "dana" in waiting.status.pending.approved_by else "dana")
    assert waiting.result.outcome == "committed"
