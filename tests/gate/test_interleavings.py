"""Signals, drift, time and upgrades, falling between any two steps of a run."""

from contextlib import suppress
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from stategate import Confirmation, InputError
from stategate.gate import events as e
from stategate.gate.fold import fold
from stategate.graph.faults import rules_of
from stategate.graph.states import Approval
from tests.gate.bank import at_most, direct, reviewed
from tests.gate.play import NOON, Play

GRAPHS = {  # each with the most that it pays
    reviewed(): 99,
    reviewed(at_most(40)): 40,
    reviewed(approvers=2): 99,
    reviewed(kind=Confirmation): 99,
    direct(when=at_most(10)): 10,
}
STEPS = ["perform", "ask", "commit", "deliver"]


def audit(d):
    """Each commit, against the graph under which it was made and the answers before it."""
    graphs = {rules_of(each).version: each for each in GRAPHS}
    events = d.events
    commits = [n for n, x in enumerate(events) if isinstance(x, e.Committed) and not x.compensates]
    assert len(commits) == len(d.written) <= 1
    for n in commits:
        run = fold((each, NOON) for each in events[:n])
        graph = graphs[run.graph]
        assert Decimal(d.written[0]["amount"]) <= GRAPHS[graph]
        if isinstance(state := rules_of(graph).nodes[run.state].state, Approval):
            asked = [each for each in events[:n] if isinstance(each, e.Requested)][-1]
            yeses = {
                x.by for x in events[:n] if isinstance(x, e.Answered) and x.request == asked.id
            }
            assert (asked.digest, len(yeses) >= state.approvers) == (run.digest, True)
            assert asked.confirmation == isinstance(state, Confirmation)


class Watched(Play):
    """Nothing is written under a graph that a deploy has replaced."""

    def order(self, task, payload=None):
        had = self.written
        try:
            return super().order(task, payload)
        finally:
            assert self.written == had or self.run.graph == self.rules.version


@settings(max_examples=40)
@given(st.randoms(use_true_random=True))
def test_nothing_unapproved_commits_and_every_run_ends(random):
    d = Watched(random.choice(list(GRAPHS)))
    for _ in range(12):
        if d.outcome:
            break
        d.holding(*random.sample(STEPS, 2))
        if d.next == "propose":
            d.call("pay", amount=random.choice([10, 40, 41]))
        elif random.random() < 0.3:
            d.world["row"] = {"fee": random.choice([0, 0, 1])}
            d.deploy(random.choice(list(GRAPHS))).go()
        elif d.next in ("ask", "commit") and random.random() < 0.3:
            d.world["row"] = {"fee": random.random()}
        elif d.run.request:
            with suppress(InputError):
                d.approve(random.choice(["dana", "lee"]))
        else:
            d.go()
    d.holding().go()
    while d.next == "propose":
        d.turn(text="Hm.")
    audit(d)
    assert (d.wait(days=3).outcome in ("committed", "incomplete")) == bool(d.written)
    assert d.outcome
    # A graph without the tool has no body with which to deliver it.
    lost = "this worker's agent has no body for it"
    assert all(each.status == "delivered" or each.detail == lost for each in d.run.effects)
    assert (d.outcome == "incomplete") == any(each.detail == lost for each in d.run.effects)
