"""The unruly model, as a caller of the HTTP API.

A seed does not fix how concurrent calls interleave, so each test plays on until it has seen enough.
"""

from collections import Counter
from decimal import Decimal

from benchmarks.unruly_api import agents
from benchmarks.unruly_api.play import MANNERS
from benchmarks.unruly_api.rig import measure
from stategate.engine import callers


async def test_it_breaks_no_promise(world):
    unseen = {"denied", "approvals", "committed", *MANNERS}
    for seed in range(10):
        row = await measure(world.client, world.database, runs=2, seed=seed)
        assert row["broken"] == {}
        if not (unseen := {name for name in unseen if not row[name]}):
            break
    assert not unseen


async def test_a_loose_guard_and_a_call_that_acts_twice_are_noticed(world, monkeypatch):
    monkeypatch.setattr(agents, "REVIEW_LINE", Decimal(5000))
    monkeypatch.setattr(callers, "repeated", lambda run, proposal: None)
    found, till = Counter(), agents.AGENTS[1:]
    for seed in range(5, 25):  # the first usually shows all three
        found += (await measure(world.client, world.database, 1, seed, till))["broken"]
        if len(found) >= 3:
            break
    assert found.keys() == {
        "above_500_needs_a_person",
        "the tables have a large sum that nobody approved",
        "keyless twins acted twice",
    }
