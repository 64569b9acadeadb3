"""Staging, invariants and limits, through the whole engine on both databases."""

import asyncio
import dataclasses
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal

import pytest
from sqlalchemy import event, text
from sqlalchemy.exc import DBAPIError

from activities.refund import customers, ledger_entries, refunds, tickets
from stategate import Budget, InputError
from stategate.engine.take import take
from stategate.gate import events as e
from stategate.storage import DatabaseUnavailable, schema
from stategate.testing.scripted import call, in_order
from tests.shop import open_ticket, refunding
from tests.wallet import balances, fill, wallet_agent, wallet_graph, wallets
from workflows.refund import refund


def refund_of(bench, amount, number=1, agent=refund, **ticket):
    return bench.run(agent, open_ticket(bench.database, number, **ticket), refunding(amount))


def paid(bench):
    return sorted(row.amount_cents for row in bench.rows(refunds))


def test_a_refund_credits_the_customer_closes_the_ticket_and_balances(any_bench):
    result = refund_of(any_bench, "42.50").result
    assert (result.outcome, result.state) == ("committed", "COMMITTED")
    assert result.spent.value == Decimal("42.50")
    assert any_bench.rows(customers)[0].balance_cents == 4250
    assert any_bench.rows(tickets)[0].status == "closed"
    assert sorted(row.amount_cents for row in any_bench.rows(ledger_entries)) == [-4250, 4250]


def test_reads_and_writes_see_earlier_staged_writes(any_bench):
    fill(any_bench.database, a=100)
    spend = call("spend", wallet="a", cents=30)
    script = in_order(spend, spend, call("get_balance", wallet="a"), call("ask_for_review"))
    run = any_bench.run(wallet_agent(), {}, script)
    assert run.model.requests[-1].results[-1] == {"cents": 40}
    assert [change.after for change in run.status.pending.changes] == [{"cents": 70}, {"cents": 40}]
    assert balances(any_bench.database) == {"a": 100}


def test_unrelated_traffic_does_not_void_an_approval(any_bench):
    run = refund_of(any_bench, "780.00")
    any_bench.execute(customers.update().values(balance_cents=5))
    assert run.approve().result.outcome == "committed"
    assert any_bench.rows(customers)[0].balance_cents == 78005


def test_a_commit_that_would_differ_is_asked_for_again(any_bench):
    fill(any_bench.database, a=100)
    script = in_order([call("relabel", wallet="a", label="new"), call("ask_for_review")])
    run = any_bench.run(wallet_agent(), {}, script)
    first = run.status.pending
    any_bench.execute(wallets.update().values(label="theirs"))
    second = run.approve().status.pending
    assert any_bench.rows(wallets)[0].label == "theirs"
    assert second.request != first.request
    assert second.changes[0].before == {"label": "theirs"}
    assert "it would now set wallets a: label theirs → new" in second.reasons[-1]
    assert run.approve().result.outcome == "committed"
    assert any_bench.rows(wallets)[0].label == "new"
    assert len(run.model.requests) == 1


def test_the_order_is_refunded_elsewhere_while_approval_waits(any_bench):
    run = refund_of(any_bench, "780.00", total_cents=80_000)
    elsewhere = {"id": "R-0", "ticket_id": "T-0", "order_id": "O-1", "amount_cents": 80_000}
    any_bench.insert(refunds, elsewhere)
    result = run.approve().result
    assert (result.outcome, result.rule, result.changes) == ("rejected", "within_what_is_left", [])
    assert paid(any_bench) == [80_000]
    assert any_bench.rows(tickets)[0].status == "open"


def test_the_ticket_is_closed_elsewhere_while_approval_waits(any_bench):
    run = refund_of(any_bench, "780.00")
    any_bench.execute(tickets.update().values(status="closed"))
    result = run.approve().result
    assert (result.outcome, result.rule) == ("rejected", "ticket_is_open")
    assert paid(any_bench) == []


def test_nobody_is_asked_for_what_could_not_commit(any_bench):
    fill(any_bench.database, a=10)
    script = in_order([call("spend", wallet="a", cents=30), call("ask_for_review")])
    run = any_bench.run(wallet_agent(), {}, script)
    assert run.result.rule == "household_is_solvent"
    assert not any(isinstance(each, e.Requested) for each in run.events)


def test_write_skew_cannot_break_an_invariant(any_bench):
    names = "abcdef"
    fill(any_bench.database, **dict.fromkeys(names, 10))

    def waiting(name):
        script = in_order([call("spend", wallet=name, cents=25), call("ask_for_review")])
        return any_bench.run(wallet_agent(), {}, script)

    with ThreadPoolExecutor(6) as pool:
        outcomes = list(
            pool.map(lambda run: run.approve().result.outcome, list(map(waiting, names)))
        )
    assert sorted(outcomes) == ["committed"] * 2 + ["rejected"] * 4
    assert sum(balances(any_bench.database).values()) == 10


def test_past_the_daily_limit_a_refund_goes_to_a_supervisor_at_no_cost(any_bench):
    assert refund_of(any_bench, "900.00", 1).approve().result.outcome == "committed"
    assert refund_of(any_bench, "500.00", 2).result.outcome == "committed"
    assert refund_of(any_bench, "500.00", 3).result.outcome == "committed"
    assert refund_of(any_bench, "500.00", 4, customer="C-2").result.outcome == "committed"
    over = refund_of(any_bench, "0.01", 5)
    assert over.status.state == "AWAITING_HUMAN_APPROVAL"
    assert "1000.01" in over.status.pending.reasons[0]
    assert (over.status.spent.strikes, len(over.model.requests)) == (0, 3)
    assert over.approve().result.outcome == "committed"
    any_bench.now += timedelta(hours=24, seconds=1)
    assert refund_of(any_bench, "500.00", 6).result.outcome == "committed"


def test_without_people_a_run_ends_where_it_would_wait(any_bench):
    alone = dataclasses.replace(refund, people=False)
    amounts = enumerate(["500", "500", "1", "780"])
    outcomes = [refund_of(any_bench, amount, n, alone).result.outcome for n, amount in amounts]
    assert outcomes == ["committed", "committed", "rejected", "rejected"]


def test_a_supervisor_edits_800_down_to_50(any_bench):
    run = refund_of(any_bench, "800.00", total_cents=90_000)
    first = run.status.pending.request
    for bad, cause in [("900.01", "within_what_is_left"), ("5.001", "amount"), (True, "amount")]:
        with pytest.raises(InputError, match=cause):
            run.revise(arguments={"amount": bad})
    with pytest.raises(InputError, match="order_id"):
        run.revise(arguments={"order_id": "O-2"})
    assert (run.status.pending.request, run.status.spent.strikes) == (first, 0)
    run.revise(arguments={"amount": "50.00"})
    assert run.status.pending.origins["amount"] == "a person's edit"
    with pytest.raises(InputError, match="not the one waiting"):
        run.signal("approve", by="dana", request=first)
    with pytest.raises(InputError, match="name the request"):
        run.signal("approve", by="dana")
    assert paid(any_bench) == []
    assert run.approve().result.spent.value == Decimal("800.00")
    assert paid(any_bench) == [5000]


def test_an_approval_after_expiry_is_refused(any_bench):
    run = refund_of(any_bench, "780.00")
    request = run.status.pending.request
    any_bench.now += timedelta(days=3)  # before any timer has fired
    with pytest.raises(InputError, match="ended"):
        run.signal("approve", by="dana", request=request)
    assert (run.result.outcome, run.result.state) == ("expired", "EXPIRED")
    assert paid(any_bench) == []


@pytest.mark.parametrize("landed", [True, False])
def test_a_connection_lost_during_commit_is_settled_by_the_receipt(any_bench, monkeypatch, landed):
    run = refund_of(any_bench, "780.00")
    engine, writes = any_bench.database.engine, []
    really_commit = engine.dialect.do_commit

    @event.listens_for(engine, "before_cursor_execute")
    def note(connection, cursor, statement, *_):
        writes.append(statement)

    def lose_the_answer(connection):
        if not any("INSERT INTO stategate_receipts" in each for each in writes):
            return really_commit(connection)
        monkeypatch.undo()
        if landed:
            really_commit(connection)
        else:
            connection.rollback()
        raise DatabaseUnavailable("the connection is lost")

    monkeypatch.setattr(engine.dialect, "do_commit", lose_the_answer)
    with pytest.raises(DatabaseUnavailable):
        run.approve()
    assert paid(any_bench) == [78_000] * landed
    assert run.order("commit").result.outcome == "committed"
    assert paid(any_bench) == [78_000]
    assert len(any_bench.rows(schema.receipts)) == 1


def test_a_write_that_is_sent_back_after_an_upgrade_is_dropped(any_bench):
    fill(any_bench.database, a=100)
    first = [call("spend", wallet="a", cents=90), call("ask_for_review")]
    second = [call("spend", wallet="a", cents=5), call("finish")]
    run = any_bench.run(wallet_agent(), {}, in_order(first, second))
    run.upgrade(wallet_agent(graph=wallet_graph(approvers=2))).revise(note="Less.")
    assert balances(any_bench.database) == {"a": 95}


def test_an_edit_that_meets_an_upgrade_is_judged_by_the_new_graph(any_bench):
    fill(any_bench.database, a=100)
    turn = [call("spend", wallet="a", cents=90), call("ask_for_review")]
    run = any_bench.run(wallet_agent(), {}, in_order(turn))
    run.upgrade(wallet_agent(graph=wallet_graph(approvers=2))).revise(arguments={"cents": 1})
    pending = run.status.pending
    assert ([change.by for change in pending.changes], pending.needs) == ([{"cents": -1}], 2)


def test_a_commit_in_flight_does_not_land_after_a_reset_has_ended_the_run(any_bench):
    run = refund_of(any_bench, "780.00")
    deployment, head = any_bench._deploy(refund, run.model), any_bench.rows(schema.runs)[0].head

    def order(task, head, signal=None, **more):
        payload = {"signal": signal, "body": json.dumps({"by": "dana"})}
        names = {"agent": "refund", "run": run.id, "head": head, "payload": payload}
        return asyncio.run(take(deployment, {"do": task, **names, **more}))

    approved = order("answer", head, "approve")
    assert order("answer", head, "reject", execution="fork")["result"]["outcome"] == "rejected"
    assert order("commit", approved["head"])["result"]["rule"] == "reset"
    assert paid(any_bench) == []
    # A reset to just before the commit is a person's wish to try it.
    assert order("commit", approved["head"], execution="again")["result"]["outcome"] == "committed"


def test_a_commit_that_meets_a_broken_schema_waits_for_it_to_be_mended(any_bench):
    run = refund_of(any_bench, "780.00")
    any_bench.execute(text("ALTER TABLE ledger_entries RENAME COLUMN account TO book"))
    with pytest.raises(DBAPIError):
        run.approve()
    [row] = any_bench.rows(schema.runs)
    assert (row.waits_for, "account" in row.status, paid(any_bench)) == ("stalled", True, [])
    any_bench.execute(text("ALTER TABLE ledger_entries RENAME COLUMN book TO account"))
    assert run.order("commit").result.outcome == "committed"


def test_an_edit_whose_body_fails_is_refused(any_bench):
    run = refund_of(any_bench, "780.00")
    any_bench.execute(text("ALTER TABLE orders RENAME COLUMN placed_on TO day"))
    with pytest.raises(InputError, match="cannot be checked"):
        run.revise(arguments={"amount": "50.00"})
    assert run.reject().result.outcome == "rejected"


def test_a_key_that_names_two_rows_writes_neither(any_bench):
    any_bench.execute(text("CREATE TABLE wallets (id text, cents integer, label text)"))
    any_bench.insert(wallets, {"id": "a", "cents": 1}, {"id": "a", "cents": 999})
    run = any_bench.run(wallet_agent(), {}, lambda _: call("spend", wallet="a", cents=1))
    assert "more than one wallets row" in run.result.reason


def test_a_result_that_does_not_fit_its_fact_fails_the_run_without_quoting_it(any_bench):
    result = refund_of(any_bench, "5.00", customer="secret:12").result
    assert (result.outcome, "customer_id" in result.reason) == ("failed", True)
    assert "secret" not in result.reason


def test_staged_effects_are_bounded_too(any_bench):
    agent = wallet_agent(strikes=1, budget=Budget(tokens=10**8))
    run = any_bench.run(agent, {}, lambda _: call("mail", to="é" * 10_000))
    assert "would pass its limit" in run.result.reason
