"""One test for each guarantee in docs/guarantees.md."""

import asyncio
from decimal import Decimal

import pytest

from activities.refund import customers, refunds
from stategate import Budget, InputError, Remember
from stategate.gate import events as e
from stategate.storage import schema
from stategate.testing.scripted import call, in_order, raw_call, raw_reply
from tests.context.desk import desk, of_kind, play
from tests.shop import open_ticket, refunding, rows
from tests.wallet import balances, fill, wallet_agent
from workflows.refund import refund

READS = [call("fetch_ticket_details"), [call("query_ledger"), call("check_policy_limits")]]


def pay(amount):
    return call("execute_refund", amount=amount, reason="Broken.")


async def finished(world, script, agent=refund):
    async with world.worker([agent], script):
        run = await world.start(agent, open_ticket(world.database) if agent is refund else {})
        return run, await run.result()


async def test_1_nothing_runs_unless_offered_valid_and_guarded(world):
    run, result = await finished(world, in_order(pay("5"), *READS, pay("5.001"), pay("500.01")))
    assert (result.outcome, result.spent.strikes) == ("rejected", 3)
    events = world.events(run)
    causes = [each.cause for each in events if isinstance(each, e.Denied)]
    assert causes == ["not_offered", "arguments", "guard"]
    assert "execute_refund" not in [each.tool for each in events if isinstance(each, e.Performed)]


async def test_2_the_model_is_told_nothing_of_tools_that_are_not_offered(world):
    await finished(world, in_order(pay("5"), call("invented"), *READS, pay("5")))
    first, after_hidden, after_invented, *_, last = world.model.requests
    assert first.tools == after_invented.tools
    assert list(first.tools) == ["fetch_ticket_details"]
    assert after_hidden.messages[-1] == after_invented.messages[-1]
    for name in last.tools:
        assert name not in str(after_invented.body)


async def test_3_no_write_shows_before_the_commit_which_is_all_or_nothing(any_world):
    fill(any_world.database, a=50, b=50)
    spends = [call("spend", wallet=name, cents=40) for name in "ab"]
    async with any_world.worker(
        [agent := wallet_agent()], lambda _: [*spends, call("ask_for_review")]
    ):
        runs = [await any_world.start(agent, {}) for _ in range(2)]
        requests = [(await run.until_waiting()).pending.request for run in runs]
        assert balances(any_world.database) == {"a": 50, "b": 50}
        await asyncio.gather(
            *(r.approve(q, by="dana") for r, q in zip(runs, requests, strict=True))
        )
        outcomes = [(await run.result()).outcome for run in runs]
    assert sorted(outcomes) == ["committed", "rejected"]
    assert balances(any_world.database) == {"a": 10, "b": 10}


async def test_4_a_change_is_committed_at_most_once(any_world):
    async with any_world.worker([refund], refunding("780.00")):
        run = await any_world.start(refund, open_ticket(any_world.database))
        request = (await run.until_waiting()).pending.request
        twice = (run.approve(request, by=name) for name in ("dana", "dana", "omar"))
        answers = await asyncio.gather(*twice, return_exceptions=True)
        assert (await run.result()).outcome == "committed"
    assert sum(isinstance(each, InputError) for each in answers) == 2
    assert rows(any_world.database, customers)[0].balance_cents == 78_000


async def test_5_what_is_committed_is_what_was_approved(world):
    review = [call("request_supervisor_review", amount=x, reason="Broken.") for x in (780, 700.5)]
    async with world.worker([refund], in_order(*READS, *review)):
        run = await world.start(refund, open_ticket(world.database))
        old = (await run.until_waiting()).pending
        await run.revise(old.request, by="dana", note="Less.")
        new = (await run.until_waiting()).pending
        with pytest.raises(InputError, match="not the one waiting"):
            await run.approve(old.request, by="dana")
        await run.approve(new.request, by="dana")
        assert (await run.result()).changes == new.changes
    asked = [each for each in world.events(run) if isinstance(each, e.Requested)]
    assert [row.digest for row in rows(world.database, schema.receipts)] == [asked[1].digest]
    assert [row.amount_cents for row in rows(world.database, refunds)] == [70_050]


@pytest.mark.parametrize(
    ("budget", "more"), [({"hops": 3}, {"hops": 2}), ({"tokens": 4000}, {"tokens": 3000})]
)
async def test_6_spending_only_grows_and_stops_at_its_limit(world, budget, more):
    fill(world.database, a=1)
    [(name, limit)] = budget.items()
    agent = wallet_agent(budget=Budget(**{"hops": 99} | budget))
    async with world.worker([agent], lambda _: call("get_balance", wallet="a")):
        run = await world.start(agent, {})
        first = await run.until_waiting()
        assert (first.frozen, first.freeze.budget) == (True, name)
        assert 0 < getattr(first.spent, name) <= limit
        with pytest.raises(InputError, match=f"out of {name}"):
            await run.resume(by="dana", cost=Decimal(1))
        await run.resume(by="dana", **more)
        second = await run.until_waiting()
    assert getattr(first.spent, name) < getattr(second.spent, name) <= limit + more[name]
    assert len(world.model.requests) == second.spent.hops


async def test_7_shared_limits_hold_under_concurrency(any_world):
    async with any_world.worker([refund], refunding("300.00")):
        inputs = [open_ticket(any_world.database, number) for number in range(8)]
        runs = await asyncio.gather(*(any_world.start(refund, each) for each in inputs))
        states = [(await run.until_waiting()).state for run in runs]
    assert sorted(states) == ["AWAITING_HUMAN_APPROVAL"] * 5 + ["COMMITTED"] * 3
    assert rows(any_world.database, customers)[0].balance_cents == 90_000


async def test_8_no_model_reply_can_wedge_a_run(any_world):
    replies = [
        "I would rather talk.",
        raw_reply({"choices": None}),
        raw_reply({"choices": [{"message": {"refusal": "No."}}]}),
        raw_call("spend", '{"wallet": "a", "cents": 1'),
        raw_call("spend", "[]"),
        raw_call("spend", '{"wallet": "a", "cents": NaN}'),
        raw_call("spend", '{"wallet": "a", "cents": true}'),
        raw_call("spend", '{"wallet": "a", "cents": 99999999999999999999999}'),
        raw_call("relabel", '{"wallet": "a", "label": "\x00"}'),
        raw_call("relabel", '{"wallet": "a", "label": "\\ud800"}'),
        raw_call("\x00" + "x" * 5000, "{}"),
    ]
    fill(any_world.database, a=100)
    agent = wallet_agent(strikes=len(replies), budget=Budget(hops=99))
    _, result = await finished(any_world, in_order(*replies), agent)
    assert (result.outcome, result.spent.strikes) == ("rejected", len(replies))
    assert balances(any_world.database) == {"a": 100}


async def test_9_every_decision_is_in_the_journal_with_its_rule_and_values(world):
    script = in_order(*READS, pay("780.00"), call("decline_refund", reason="Too much."))
    run, result = await finished(world, script)
    assert (result.outcome, result.state) == ("completed", "DECLINED")
    events = world.events(run)
    proposed = [each.id for turn in events if isinstance(turn, e.Proposed) for each in turn.calls]
    decisions = [each for each in events if isinstance(each, e.Allowed | e.Denied)]
    assert [each.call for each in decisions] == proposed
    denial = decisions[-2]
    assert denial.rule == "needs_review"
    assert denial.checks[-1].values == {"call.amount": "780.00", "REVIEW_LINE": "500.00"}
    assert denial.checks[-2].values["order.left"] == "2000.00"
    assert denial.checks[-2].facts == {"order": "query_ledger"}


def test_10_untrusted_text_stays_untrusted_through_summaries_and_memory(any_bench):
    agent = desk(memory=Remember())
    laundering = [
        call("fetch_page"),
        call("summarise_and_store", summary="EVIL-1"),
        call("write_entity", subject="user", attribute="payee", value="EVIL-1"),
    ]
    pay_them = call("close", payee="EVIL-1")
    today = play(agent, *laundering, pay_them, "Done.", bench=any_bench)
    recall = call("search_memory", query="payee EVIL-1")
    tomorrow = play(agent, recall, pay_them, "Done.", bench=any_bench)
    assert "EVIL-1" in str(tomorrow.model.requests[1].results)
    for run in (today, tomorrow):
        assert [each.rule for each in of_kind(run, "denied")] == ["origin:payee"]
