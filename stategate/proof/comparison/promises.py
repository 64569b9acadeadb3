"""Whether each promise of the narrow version follows from those of the wide one, by any name."""

from collections.abc import Iterator, Set
from typing import Any

from stategate.graph import promises as p
from stategate.graph.states import Commit, State, listed
from stategate.graph.tools import KINDS
from stategate.proof.comparison.judge import CALL, Judge
from stategate.proof.comparison.suspicions import Suspicion
from stategate.proof.comparison.versions import Pair, Version
from stategate.proof.terms import FALSE, Formula, all_of, no


def weaker_promises(pair: Pair, states: Set[tuple[str, str]]) -> Iterator[Suspicion]:
    """`states` are the wide and the narrow ones that stand for each other."""
    promises = _Promises(pair, states)
    for promise in pair.narrow.rules.graph.promises:
        promises.judge.begin()
        if not promises.may_break(promise):
            continue
        is_named = any(each.name == promise.name for each in pair.wide.rules.graph.promises)
        what = f"the promise {promise.name} is {'weaker' if is_named else 'missing'}"
        is_certain, unclear = promises.judge.is_exact(), promises.judge.unclear()
        yield Suspicion(f"{what} in {pair.name(pair.wide)}", is_certain, unclear=unclear)


class _Promises:
    def __init__(self, pair: Pair, states: Set[tuple[str, str]]) -> None:
        self.pair, self.states, self.judge = pair, states, Judge(pair)
        self.own = pair.wide.rules.graph.promises

    def may_break(self, promise: p.Promise) -> bool:
        if not isinstance(promise, p.Always | p.Reviewed):
            return not self._follows(promise)
        for mine, theirs in self.pair.tools:
            if mine.kind not in ("write", "effect") or not p.covers(promise.tools, theirs):
                continue
            self.judge.begin()
            kept = [e for e in self.own if _rank(e) >= _rank(promise) and p.covers(e.tools, mine)]
            if not kept:
                return True
            given = all_of(self._met(self.pair.wide, each, mine) for each in kept)
            broken = all_of([given, no(self._met(self.pair.narrow, promise, theirs))])
            if self.judge.allows(broken):
                return True
        return False

    def _met(self, version: Version, promise: Any, tool: Any) -> Formula:
        with version.active():
            conditions = p.conditions(promise, tool)
        return self.judge.holds(version, conditions, tool, CALL) if conditions else FALSE

    def _follows(self, promise: p.Promise) -> bool:
        def mine(milestones: Any) -> set[Any]:
            return self._things(self.pair.wide, milestones)

        def theirs(milestones: Any) -> set[Any]:
            return self._things(self.pair.narrow, milestones)

        own: list[Any] = [each for each in self.own if type(each) is type(promise)]
        never = (e.what for e in self.own if isinstance(e, p.Never) and not listed(e.before))
        ruled_out = set().union(*map(mine, never))
        match promise:
            case p.AtMost():
                tools = theirs(promise.tools) - ruled_out
                return any(e.calls <= promise.calls and tools <= mine(e.tools) for e in own) or (
                    not tools
                )
            case p.NeverOffered():
                kept = {(t, s) for e in own for t in mine(e.tools) for s in mine(e.during)}
                return kept >= {
                    (t, s) for t in theirs(promise.tools) for s in theirs(promise.during)
                }
            case p.Never():
                return all(
                    any(
                        thing in mine(each.what) and mine(first) <= theirs(needed)
                        for each in own
                        for first in listed(each.before)
                    )
                    for thing in theirs(promise.what) - ruled_out
                    for needed in listed(promise.before) or [()]
                )
        return False

    def _things(self, version: Version, milestones: Any) -> set[Any]:
        """What they stand for, by the wide version's names. What it lacks cannot happen there."""
        found: set[Any] = set()
        wide = self.pair.wide.rules
        for each in listed(milestones):
            if isinstance(each, State):
                renamed = {a for a, b in self.states if b == each.id}
                names = {each.id} if each.id in wide.nodes else renamed
                found |= {("state", name) for name in names}
            elif each is Commit:
                found.add(Commit)
            else:
                tools = {tool.name for tool in version.rules.infos if p.covers(each, tool)}
                found |= {("tool", name) for name in tools if name in wide.tools}
                # A promise about every write, or about a tool that is not there, is for the future.
                found |= {kind for kind in KINDS if issubclass(kind, each)}
                found |= set() if tools or each in KINDS else {("class", each.__name__)}
        return found


def _rank(promise: p.Promise) -> int:
    kinds = (p.Confirmed, p.Reviewed, p.Always)
    return next((n for n, kind in enumerate(kinds) if isinstance(promise, kind)), -1)
