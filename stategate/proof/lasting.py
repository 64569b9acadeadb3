"""Which claims of a loose path still hold at the commit.

For a promise about committed calls, each fact stands for its value at the commit. A guard on the
way is checked again then, so what it says holds of that value too. What the commit does not check
again says nothing about a fact that can change, and is left out or forgotten here.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from stategate.graph.guards import Guard
from stategate.proof.decisions import Decision, Theory
from stategate.proof.solver import Claim, Claims
from stategate.proof.symbols import Scope
from stategate.proof.worlds import World


class Lasting:
    """This mirrors `gate.way`."""

    def __init__(self, theory: Theory) -> None:
        self._theory = theory
        self._changing = self._scopes(theory.readable | theory.restaged)
        records = theory.latest.values()
        self._presence = {theory.known(r, is_known=k) for r in records for k in (True, False)}
        self._by_state: dict[str, set[Claim]] = defaultdict(set)
        self._on_staged_work: set[Claim] = set()
        self._is_on_a_loop = cache(self._leads_back)

    def decided(self, world: World, decision: Decision) -> tuple[World, list[Claim]]:
        """The world before a decision, and those of the decision's claims that last."""
        edge = decision.edge
        stages = edge.tool is not None and edge.tool.kind in ("write", "effect")
        if world.overwritten and decision.by != "person":  # an edit takes that call's place
            world = self._forgetting(world, world.claims, self._scopes(world.overwritten))
        world = replace(world, overwritten=frozenset())
        if world.is_staged:  # its guards see what the staged writes have made of their facts
            read = {
                p.type.__name__ for g in edge.guards for p in g.parameters if p.source == "fact"
            }
            world = self._forgetting(
                world, world.claims, self._scopes(read & self._theory.readable)
            )
        checked = decision.guarded() if stages or edge.source != edge.target else ()
        self._by_state[edge.source].update(checked)
        self._on_staged_work.update(checked if stages else ())
        lasting = (c for c in decision.claims() if not self._is_about(c, self._changing))
        kept = {*checked, *lasting} - (decision.passing - {*checked})
        return world, [each for each in decision.claims() if each in kept]

    def written(self, world: World, conditions: Iterable[Guard]) -> World:
        """A write that a promise is about may change the facts that the promise is about."""
        named = {p.type.__name__ for g in conditions for p in g.parameters if p.source == "fact"}
        return replace(world, overwritten=frozenset(named & self._theory.readable))

    def entered(self, world: World, state: str) -> World:
        is_new_pass = state != world.state and self._is_on_a_loop(state)
        return self.withdrawn(world, state) if is_new_pass else world

    def withdrawn(self, world: World, state: str) -> World:
        """The decisions that were made in this state are no longer on the way."""
        return self._forgetting(world, self._by_state[state], self._changing)

    def unstaged(self, world: World) -> World:
        return self._forgetting(world, self._on_staged_work, self._changing)

    def committed(self, world: World) -> World:
        return self._forgetting(world, world.claims, self._changing)

    def _forgetting(self, world: World, claims: Iterable[Claim], scopes: set[Scope]) -> World:
        gone: Claims = frozenset(
            c for c in world.claims.intersection(claims) if self._is_about(c, scopes)
        )
        return replace(world, claims=world.claims - gone) if gone else world

    def _is_about(self, claim: Claim, scopes: set[Scope]) -> bool:
        """A fact that is absent stays so, and one that is known stays known."""
        return claim not in self._presence and not scopes.isdisjoint(claim.scopes)

    def _scopes(self, facts: Iterable[str]) -> set[Scope]:
        return {self._theory.latest[name].scope for name in facts}

    def _leads_back(self, state: str) -> bool:
        rules = self._theory.rules
        onward = (edge.target for edge in rules.nodes[state].edges if edge.target != state)
        return state in rules.reachable(onward)
