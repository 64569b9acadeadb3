"""The short form is a plain graph: it runs, is proved and is versioned like the long one."""

from dataclasses import replace
from datetime import timedelta
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stategate import (
    Agent,
    Always,
    Answer,
    Approval,
    Chat,
    Commit,
    Confirmation,
    Db,
    DefinitionError,
    Fact,
    Graph,
    Limit,
    Read,
    Reviewed,
    State,
    Toolbox,
    Value,
    Write,
    allow,
)
from stategate.diagrams import picture_of, to_mermaid
from stategate.graph.faults import rules_of
from stategate.proof import check
from stategate.testing import Bench, call, in_order
from tests.wallet import balances, fill, metadata, wallets


class Pay(Write):
    cents: Annotated[int, Value]


class Tip(Pay):
    pass


class Left(Fact):
    cents: int


class GetLeft(Read[Left]):
    pass


class Finish(Answer):
    pass


tools = Toolbox(metadata)


@tools.body
def pay(call: Pay, db: Db) -> None:
    db.add(wallets, "a", cents=-call.cents)


@tools.body
def get_left(call: GetLeft, db: Db) -> Left:
    return Left(cents=db.get(wallets, id="a").cents)


def is_owed(call: Pay) -> bool:
    return 0 < call.cents <= 900


def is_small(call: Pay) -> bool:
    return call.cents <= 100


def is_tiny(call: Pay) -> bool:
    return call.cents <= 10


def is_even(call: Pay) -> bool:
    return call.cents % 2 == 0


def is_covered(call: Pay, left: Left) -> bool:
    return call.cents <= left.cents


def breaks_at_7(call: Pay) -> bool:
    return 1 / (call.cents - 7) > 0


DAILY = Limit("daily", Pay, sum="cents", at_most=150, window=timedelta(days=1))


class Payout(Graph):
    OPEN = State(initial=True)
    PAID = Commit(final=True, limits=[DAILY])
    REVIEW = Approval(then=PAID)
    pay = OPEN.to(PAID, call=Pay, when=is_owed, review=REVIEW.unless(is_small))
    promises = (Reviewed("true", Pay, unless=is_small), Reviewed("false", Pay, unless=is_tiny))


class Desk(Graph):
    look = allow(GetLeft)
    pay = allow(Pay, when=is_covered, review=Approval().unless(is_small))
    tip = allow(Tip, when=is_tiny)
    finish = allow(Finish)
    promises = (Reviewed("large", Pay, unless=is_small), Always("tiny", Tip, holds=is_tiny))


@pytest.fixture
def play(bench):
    fill(bench.database, a=1000)
    return lambda graph, *moves: run_on(bench, graph, *moves)


def run_on(bench, graph, *moves):
    agent = Agent(name="short", graph=graph, tools=tools, instructions="Pay.", strikes=1)
    return bench.run(agent, {}, in_order(*moves))


def verdicts(graph):
    return {each.name: each.status for each in check(graph).promises}


def test_up_to_the_line_it_pays_and_above_it_a_person_decides(play, bench):
    assert play(Payout, call("pay", cents=100)).result.outcome == "committed"
    assert play(Payout, call("pay", cents=901)).result.rule == "is_owed"
    large = play(Payout, call("pay", cents=101))
    assert large.status.pending.reasons == ["is_small: cents 101 is over 100"]
    assert large.approve().result.outcome == "committed"
    assert play(Payout, call("pay", cents=101)).reject().result.outcome == "rejected"
    assert play(Payout, call("pay", cents=101)).sleep(timedelta(days=4)).result.outcome == "expired"
    assert balances(bench.database) == {"a": 799}


def test_past_a_limit_the_same_people_decide(play):
    play(Payout, call("pay", cents=100))
    assert "daily" in play(Payout, call("pay", cents=100)).status.pending.reasons[0]


def test_it_is_the_long_form():
    class Long(Graph):
        OPEN = State(initial=True)
        PAID = Commit(final=True, limits=[DAILY])
        REVIEW = Approval()
        NOT_APPROVED = State(final=True)
        pay = OPEN.to(PAID, call=Pay, when=[is_owed, is_small])
        pay_reviewed = OPEN.to(REVIEW, call=Pay, when=is_owed, otherwise=True)
        escalate = OPEN.to(REVIEW)
        approve = REVIEW.to(PAID)
        reject = REVIEW.to(NOT_APPROVED)
        expire = REVIEW.to(NOT_APPROVED)

    assert rules_of(Long).version == rules_of(Payout).version
    assert "not is_small" in to_mermaid(picture_of(rules_of(Payout)))
    machine = Payout()
    machine.send("pay_reviewed")
    assert machine.current_state_value == "REVIEW"


def test_its_promises_are_proved_and_refuted():
    assert verdicts(Payout) == {"true": "proved", "false": "refuted"}
    assert verdicts(Desk) == {"large": "proved", "tiny": "proved"}


def test_tools_in_no_order_commit_one_by_one(play, bench):
    moves = call("tip", cents=5), call("get_left"), call("pay", cents=500), call("pay", cents=50)
    run = play(Desk, *moves, call("finish"))
    assert (run.status.state, balances(bench.database)) == ("PAY_REVIEW", {"a": 995})
    assert run.reject().result.outcome == "committed"
    assert balances(bench.database) == {"a": 945}


def test_where_nothing_ends_the_run_it_is_a_conversation(play, bench):
    class Talk(Graph):
        pay = allow(Pay, Tip, review=Confirmation())

    assert isinstance(Talk.OPEN, Chat)
    run = play(Talk, call("pay", cents=5), call("tip", cents=1), "Done.").say("Pay 5.")
    assert run.say("No, tip 1.").approve().status.reply == "Done."
    assert balances(bench.database) == {"a": 999}


class Otherwise(Graph):
    OPEN = State(initial=True)
    A = Commit(final=True)
    B = Commit(final=True)
    a = OPEN.to(A, call=Pay, when=[is_owed, is_small, breaks_at_7, is_even])
    b = OPEN.to(B, call=Pay, when=is_owed, otherwise=True)


@settings(max_examples=15)
@given(st.integers(-2, 12) | st.sampled_from([7, 100, 101, 102, 900, 901]))
def test_otherwise_takes_what_the_others_decline_and_nothing_that_broke_one(cents):
    bench = Bench()
    fill(bench.database, a=1000)
    is_a = 7 < cents <= 100 and cents % 2 == 0
    expected = "OPEN" if cents == 7 or not 0 < cents <= 900 else "A" if is_a else "B"
    assert run_on(bench, Otherwise, call("pay", cents=cents)).result.state == expected
    bench.database.close()


def test_otherwise_follows_both_halves_of_a_review(play):
    class Sorted(Graph):
        OPEN = State(initial=True)
        PAID = Commit(final=True)
        OTHER = Commit(final=True)
        pay = OPEN.to(PAID, call=Pay, when=is_small, review=Approval().when(is_even))
        other = OPEN.to(OTHER, call=Pay, otherwise=True)

    states = [play(Sorted, call("pay", cents=each)).status.state for each in (1, 2, 102)]
    assert states == ["PAID", "PAY_REVIEW", "OTHER"]


def test_a_guard_that_is_opposed_denies_in_words(play):
    class Odd(Graph):
        pay = allow(Pay, unless=is_tiny, final=True)

    assert "is_tiny: cents 3 is at most 10" in play(Odd, call("pay", cents=3)).result.reason


def test_a_subclass_never_changes_its_parent(play):
    before = rules_of(Payout).version

    class Tipping(Payout):
        tip = Payout.OPEN.to(Payout.PAID, call=Tip, when=is_tiny)
        REVIEW = Approval(then=Payout.PAID, approvers=2)

    class Plain(Payout):
        pass

    assert (rules_of(Plain).version, [*rules_of(Plain).tools]) == (before, ["pay"])
    assert [each.event for each in Payout.OPEN.transitions] == ["pay", "pay_reviewed", "escalate"]
    assert play(Tipping, call("tip", cents=1)).result.outcome == "committed"
    assert play(Tipping, call("pay", cents=500)).status.pending.needs == 2
    assert verdicts(Tipping) == verdicts(Payout)


def test_an_implied_commit_keeps_the_graphs_limits(play):
    class Capped(Graph):
        PAID = Commit(limits=[replace(DAILY, hard=True)])
        pay = allow(Pay)
        tip = allow(Tip, final=True)

    assert play(Capped, call("tip", cents=151)).result.rule == "daily"


def test_an_approval_that_graphs_share_is_not_taken_for_another_of_its_name(play):
    two = Approval(approvers=2)

    class First(Graph):
        pay = allow(Pay, review=two, final=True)

    class Second(Graph):
        pay = allow(Pay, review=Approval(), final=True)
        tip = allow(Tip, review=two, final=True)

    assert play(Second, call("tip", cents=1)).status.pending.needs == 2


def test_a_subclass_can_neither_rename_a_state_nor_make_a_review_a_plain_one():
    for body, fault in [({"DONE": Payout.PAID}, "PAID already"), ({"REVIEW": State()}, "takes an")]:
        with pytest.raises(DefinitionError, match=fault):
            type(Graph)("Child", (Payout,), body)
    assert Payout.PAID.id == "PAID"


def test_those_who_review_one_tool_do_not_lift_the_limit_of_another(play):
    class Two(Graph):
        PAID = Commit(final=True, limits=[DAILY])
        pay = allow(Pay, final=True)
        tip = allow(Tip, review=Approval(), final=True)

    assert play(Two, call("pay", cents=151)).result.rule == "daily"


def test_a_review_is_decided_last_and_is_the_reason_given(play):
    def is_7(call: Pay) -> bool:
        return call.cents == 7

    class Last(Graph):
        OPEN = State(initial=True)
        PAID = Commit(final=True)
        seven = OPEN.to(PAID, call=Pay, when=is_7)
        pay = OPEN.to(PAID, call=Pay, otherwise=True, review=Approval().when(breaks_at_7))

    assert play(Last, call("pay", cents=7)).result.outcome == "committed"
    assert play(Last, call("pay", cents=8)).status.pending.reasons[0].startswith("breaks_at_7")


def test_allow_ends_with_an_answer_and_keeps_a_commits_own_way_on(play):
    class Fee(Pay):
        cents: int = 1

    class Own(Graph):
        OPEN = State(initial=True)
        PAID = Commit()
        pay = allow(Pay)
        again = PAID.to(OPEN, loop=True)
        finish = allow(Finish, then=Fee)

    assert play(Own, call("pay", cents=5), call("finish")).result.state == "DONE"


def test_otherwise_follows_a_plain_transition_named_fail(play):
    class Named(Graph):
        OPEN = State(initial=True)
        A = Commit(final=True)
        B = Commit(final=True)
        fail = OPEN.to(A, call=Pay, when=is_tiny)
        pay = OPEN.to(B, call=Pay, otherwise=True)

    assert [play(Named, call("pay", cents=each)).result.state for each in (1, 11)] == ["A", "B"]


def test_a_review_that_a_deploy_adds_holds_for_a_call_that_was_escalated(play):
    class Stricter(Payout):
        pay = Payout.OPEN.to(Payout.PAID, call=Pay, review=Approval(approvers=2))
        escalate = Payout.OPEN.to(Payout.REVIEW)

    play(Payout, call("pay", cents=100))
    run = play(Payout, call("pay", cents=100))
    run.upgrade(Agent(name="short", graph=Stricter, tools=tools, instructions="Pay."))
    assert run.sleep(timedelta(0)).status.pending.needs == 2


def test_the_version_tells_a_guard_from_its_opposite():
    def version(review):
        return rules_of(type(Graph)("G", (Graph,), {"pay": allow(Pay, review=review)})).version

    reviews = [Approval().when(is_small), Approval().unless(is_small), Approval()]
    reviews += [Approval().unless(is_small, is_even), Approval().unless(is_small, is_tiny)]
    assert len(set(map(version, reviews))) == len(reviews)


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("R = Approval(then=Z); go = A.to(C, call=Pay, review=R)", "a yes in R does not"),
        ("go = A.to(C, call=Pay, review=Z)", "review= takes an Approval"),
        ("go = A.to(C, call=Pay, otherwise=True)", "needs another transition"),
        ("a = A.to(C, call=Pay); b = A.to(Z, call=Pay, otherwise=True)", "can never be taken"),
        (
            "a = A.to(C, call=Pay, unless=is_small); b = A.to(Z, call=Pay, otherwise=True)",
            "unless=",
        ),
        ("look = allow(GetLeft, review=Approval())", "can be reviewed"),
        ("D = Commit(final=True); go = allow(Pay, final=True)", "cannot choose"),
        ("go = A.to(State(), call=Pay)", "leads out of the graph"),
        ("PAY_REVIEW = Approval(); go = A.to(C, call=Pay, review=Desk.PAY_REVIEW)", "leads out of"),
        ("R = Approval(then=C); approve = R.to(Z)", "approve does not"),
        ("go = allow(Pay),", "not with a comma"),
        ("go = also = A.to(C, call=Pay)", "one name"),
    ],
)
def test_a_faulty_short_form_is_refused_with_its_fix(body, fault):
    states = "A = State(initial=True); C = Commit(final=True); Z = State(final=True)"
    with pytest.raises(DefinitionError, match=fault):
        exec(f"class G(Graph):\n  {states}\n  {body}", dict(globals()))


def test_a_final_call_can_be_sent_back(play):
    class Once(Graph):
        pay = allow(Pay, review=Approval().unless([is_small, is_even]), final=True)

    run = play(Once, call("pay", cents=500), call("pay", cents=50))
    assert run.revise(note="Less.").result.outcome == "committed"
