"""Signals, drift, time and upgrades, falling between any two steps of a run."""

from contextlib import suppress
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from stategate import Confirmation, InputError
from stategate.gate import events as e
from stategate.gate import needs
from stategate.graph.states import Approval
from tests.gate.bank import at_most, direct, reviewed
from tests.gate.driver import Driver

GRAPHS = {  # each with the most that it pays
    reviewed(): 99,
    reviewed(at_most(40)): 40,
    reviewed(approvers=2): 99,
    reviewed(kind=Confirmation): 99,
    direct(when=at_most(10)): 10,
}
STEPS = [e.Moved, e.Settled, e.Allowed, needs.Perform, needs.Ask, needs.Commit, needs.Deliver]


class Audited(Driver):
    def _commit(self):
        run, state = self.run, self.rules.nodes[self.run.state].state
        [row] = run.staged_changes
        assert Decimal(row.after["amount"]) <= GRAPHS[self.rules.graph]
        assert (run.graph, self.commits) == (self.rules.version, [])
        if isinstance(state, Approval):
            asked = self.events(e.Requested)[-1]
            yeses = {each.by for each in self.events(e.Answered) if each.request == asked.id}
            assert (asked.digest, len(yeses) >= state.approvers) == (run.digest, True)
            assert asked.confirmation == isinstance(state, Confirmation)
        return super()._commit()


@settings(max_examples=300)
@given(st.randoms(use_true_random=True))
def test_nothing_unapproved_commits_and_every_run_ends(random):
    d = Audited(random.choice(list(GRAPHS)))
    for _ in range(12):
        if d.outcome:
            break
        d.holding(*random.sample(STEPS, 2))
        if isinstance(d.need, needs.Propose):
            d.call("pay", amount=random.choice([10, 40, 41]))
        elif random.random() < 0.3:
            d.world["row"] = {"fee": random.choice([0, 0, 1])}
            d.upgrade(random.choice(list(GRAPHS)))
        elif isinstance(d.need, needs.Ask | needs.Commit) and random.random() < 0.3:
            d.record(e.Drifted(reason="a row changed")).go()
        elif d.run.request:
            with suppress(InputError):
                d.approve(random.choice(["dana", "lee"]))
        else:
            d.go()
    d.holding().go()
    while isinstance(d.need, needs.Propose):
        d.turn(text="Hm.")
    assert (d.wait(days=3).outcome == "committed") == bool(d.commits)
    assert d.outcome
    assert all(each.status == "delivered" for each in d.run.effects)
