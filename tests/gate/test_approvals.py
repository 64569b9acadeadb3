"""Several approvers, effects, conversations, and graphs that change under a run."""

from datetime import timedelta

import pytest

from stategate import Budget, Chat, Commit, Confirmation, Graph, InputError, Refusal, State
from stategate.agent.approvers import Approver, Approvers
from stategate.gate import events as e
from stategate.gate import needs
from stategate.gate.advance import advance
from stategate.gate.fold import after, fold
from stategate.graph.faults import rules_of
from tests.gate.bank import (
    Account,
    GetAccount,
    Notify,
    Opening,
    Pay,
    account,
    at_most,
    direct,
    reviewed,
)
from tests.gate.play import NOON, Play, bench_at_noon


def asking(world=None, bench=None, **options):
    return Play(reviewed(**options), world=world, bench=bench).call("pay", amount=50)


def raising(error):
    def notify():
        raise error

    return {"notify": notify}


class Stranger(Graph):
    ELSEWHERE = State(initial=True)
    OVER = State(final=True)
    leave = ELSEWHERE.to(OVER)


class Notifier(Graph):
    ELSEWHERE = State(initial=True)
    OVER = Commit(final=True)
    leave = ELSEWHERE.to(OVER, call=Notify)


def test_it_takes_as_many_different_people_as_declared():
    d = asking(approvers=2).approve("Dana")
    with pytest.raises(InputError, match="already"):
        d.approve("dana ")
    assert d.written == []
    assert d.approve("lee").all(e.Committed)[0].approvers == ("dana", "lee")


def test_one_rejection_outweighs_an_approval():
    assert asking(approvers=2).approve().signal("reject", by="lee").outcome == "rejected"


def test_roles_widen_only_on_escalation():
    bench = bench_at_noon(approvers=Approvers({"dana": Approver(roles={"boss"})}))
    d = asking(bench=bench, roles="lead", escalate_to="boss", escalate_after=timedelta(hours=1))
    for verdict in ("approve", "reject"):
        with pytest.raises(InputError, match="lacks the role lead"):
            d.signal(verdict, by="dana")
    assert d.wait(hours=1).approve().outcome == "committed"


def test_a_request_that_code_built_on_can_be_edited_and_not_sent_back():
    assert asking().edit(amount=1).approve().written == [{"amount": "1.00"}]
    with pytest.raises(InputError, match="cannot be sent back"):
        asking().signal("revise", by="dana", note="less")


def test_an_unknown_effect_waits_for_a_person():
    d = asking(raising(TimeoutError())).approve()
    [effect] = d.run.effects
    assert (d.need, d.run.state) == (needs.Wait("reconcile", effect.key), "PAID")
    d.signal("reconcile", by="dana", effect=effect.key, delivered=False)
    assert (d.outcome, "notify was not delivered" in d.run.ended.reason) == ("reversed", True)


def test_a_failed_effect_is_compensated_and_never_called_done():
    d = asking(raising(Refusal("no"))).approve()
    assert d.run.ended.reason.endswith("notify was not delivered (no); all else was undone")
    assert d.written == []


def test_approvals_outlive_an_upgrade_that_changes_nothing_for_them():
    d = asking(approvers=2).approve().deploy(reviewed(at_most(60), approvers=2)).go()
    assert (d.run.requests, d.approve("lee").written) == (1, [{"amount": "50.00"}])


@pytest.mark.parametrize(
    ("before", "after", "row"),
    [
        ({}, {"approvers": 2}, {}),
        ({}, {"roles": "lead"}, {}),
        ({"kind": Confirmation}, {}, {}),
        ({}, {"when": at_most(60)}, {"fee": 1}),
    ],
)
def test_an_approval_is_void_if_an_upgrade_changes_what_or_whom_it_needs(before, after, row):
    bench = bench_at_noon(approvers=Approvers({"dana": Approver()}))
    d = asking(bench=bench, **before).holding("commit").approve()
    d.world = {"row": row}
    d.holding().deploy(reviewed(**after)).go()
    assert (d.written, d.run.requests, d.run.request.approvers) == ([], 2, ())


@pytest.mark.parametrize("step", ["perform", "ask", "wait", "commit"])
@pytest.mark.parametrize(("limit", "commits"), [(49, []), (50, [{"amount": "50.00"}])])
def test_the_new_guard_decides_wherever_an_upgrade_falls(step, limit, commits):
    d = Play(reviewed()).holding(step).call("pay", amount=50)
    if step == "commit":
        d.approve()
    assert d.next == step
    d.holding().deploy(reviewed(at_most(limit))).go()
    if d.run.request:
        d.approve()
    assert (d.written, d.outcome) == (commits, "committed" if commits else "rejected")
    assert len(d.run.effects) == len(commits)


@pytest.mark.parametrize("graph", [Notifier, reviewed(at_most(1))])
def test_what_is_committed_is_seen_through_whatever_the_new_graph(graph):
    d = asking().holding("deliver").approve().holding().deploy(graph).go()
    assert (d.outcome, len(d.written)) == ("committed", 1)
    assert [each.status for each in d.run.effects] == ["delivered"]


def test_an_effect_that_the_new_graph_lacks_is_never_called_done():
    d = asking().holding("deliver").approve().holding().deploy(Stranger).go()
    assert (d.outcome, [each.status for each in d.run.effects]) == ("incomplete", ["failed"])


@pytest.mark.parametrize("revision", [{"note": "less"}, {"arguments": {"amount": 1}}])
def test_a_run_whose_state_is_gone_refuses_signals_and_ends(revision):
    d = asking().deploy(Stranger)
    with pytest.raises(InputError):
        d.signal("revise", by="dana", **revision)
    assert "no way on from REVIEW" in d.run.ended.reason


def test_a_branch_of_code_into_a_commit_is_chosen_again_after_an_upgrade():
    def branching(limit):
        def is_rich(held: Account) -> bool:
            return held.balance >= limit

        class Branching(Graph):
            OPEN = State(initial=True)
            STAGED = State()
            PAID = Commit(final=True)
            look = OPEN.allows(GetAccount)
            pay = OPEN.to(STAGED, call=Pay)
            settle = STAGED.to(PAID, when=is_rich)

        return Branching

    d = Play(branching(100), world={"get_account": account}).holding("commit")
    d.call("get_account").call("pay", amount=1).holding().deploy(branching(101)).go()
    assert (d.written, d.run.ended.rule) == ([], "is_rich")


def test_a_read_that_the_new_graph_lacks_is_not_run():
    class Other(GetAccount):
        pass

    d = Play(direct()).holding("perform").call("get_account")
    assert d.deploy(direct(reads=[Other])).go().outcome == "rejected"


class Desk(Graph):
    input = Opening
    TALKING = Chat(initial=True, idle=timedelta(minutes=5))
    CONFIRMING = Confirmation()
    PAID = Commit()

    pay = TALKING.to(CONFIRMING, call=Pay, when=at_most(10))
    approve = CONFIRMING.to(PAID)
    reject = CONFIRMING.to(TALKING, loop=True)
    expire = CONFIRMING.to(TALKING, loop=True)
    revise = CONFIRMING.to(TALKING, loop=True)
    again = PAID.to(TALKING, loop=True)


def test_the_user_speaks_first_and_an_idle_conversation_ends():
    d = Play(Desk)
    assert d.need.signal == "say"
    assert not d.signal("say", text="Hello").need.must_call
    with pytest.raises(InputError, match="not waiting for words"):
        d.signal("say", text="Hello?")
    assert d.turn(text="Hello.").wait(minutes=4).outcome is None
    assert d.wait(minutes=1).outcome == "completed"


def test_the_users_words_restart_hops_strikes_and_withdrawals():
    d = Play(Desk, {"words": "Pay"}, budget=Budget(hops=3)).turn(text=" ").call("pay", amount=11)
    assert (d.offered, d.run.strikes) == (set(), 2)
    d.turn(text="I cannot.").signal("say", text="Then less")
    assert (d.offered, d.run.strikes, d.run.spent.hops, d.run.spent.strikes) == ({"pay"}, 0, 0, 2)


def test_only_the_owner_confirms_and_words_are_never_a_yes():
    d = Play(Desk, {"words": "Pay", "user": "Mia"}).call("pay", amount=1)
    with pytest.raises(InputError, match="own user"):
        d.approve("dana")
    assert (d.signal("say", text="yes").run.staged, d.written) == ((), [])
    d.call("pay", amount=2).holding("commit").approve("mia")
    assert not d.run.reviewed
    d.holding().go().call("pay", amount=3)
    assert (len(d.written), d.need.signal) == (1, "approve")
    d.approve("mia").turn(text="Done.").wait(minutes=5)
    assert (d.written, d.run.spent.value) == ([{"amount": "2.00"}, {"amount": "3.00"}], 5)
    assert d.run.commits == 2
    assert d.outcome == "committed"


def test_a_receipt_leads_to_a_commit_state_or_nowhere():
    """The engine moves in the commit's own step, so only the gate can be asked."""
    events = Play(direct()).call("pay", amount=1).events
    upto = next(n for n, each in enumerate(events, 1) if isinstance(each, e.Committed))
    run, rules = fold((each, NOON) for each in events[:upto]), rules_of(reviewed())
    upgraded = after(run, advance(rules, run))
    assert (upgraded.graph, advance(rules, upgraded).outcome) == (rules.version, "committed")
