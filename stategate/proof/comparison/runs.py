"""Looking for a run that bears a suspicion out. Only the two real gates can say that it does."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from heapq import heappop, heappush
from itertools import count, islice
from typing import Any

import z3  # type: ignore[import-untyped]
from pydantic import BaseModel

from stategate.gate import events as e
from stategate.graph.rules import Edge
from stategate.graph.tools import Fact
from stategate.proof.comparison.judge import Judge, Key, Twin, Unknowns
from stategate.proof.comparison.report import Difference
from stategate.proof.comparison.script import Script, play, script_of
from stategate.proof.comparison.suspicions import Stride, Suspicion, Trail
from stategate.proof.comparison.versions import Pair
from stategate.proof.confirm import run_along
from stategate.proof.decisions import Decision, Theory
from stategate.proof.evaluation import Evaluation
from stategate.proof.examples import NoExample
from stategate.proof.monitors import Monitor
from stategate.proof.operators import equal
from stategate.proof.paths import Paths
from stategate.proof.story import tell
from stategate.proof.symbols import Record, Scope
from stategate.proof.terms import (
    TRUE,
    Const,
    Formula,
    Items,
    Row,
    Term,
    Value,
    all_of,
    any_of,
    cases,
    no,
)
from stategate.proof.worlds import PathMove, World

_MOST_WORLDS = 150
_PATHS = 3  # that are tried for one suspicion
_MOST_PROBES = 12
_PROBES: dict[type, tuple[Any, ...]] = {
    str: ("other", "?", ""),
    int: (0, -1, 10**6),
    Decimal: (Decimal(0), Decimal(-1), Decimal(10**6), Decimal("0.01")),
    float: (0.0, -1.0, 1e6),
}


class _OnPath(Unknowns):
    """The unknowns of the decisions on an exact path, where those have them."""

    def __init__(self, theory: Theory, world: World, decisions: list[Decision]) -> None:
        self.scope = theory.solver.scope(f"other {len(world.steps)}")
        self.world, self.decisions = world, decisions
        self.scopes: set[Scope] = {self.scope}
        self.records: dict[Key, Record] = {}

    def record(self, key: Key, model: type[BaseModel]) -> Record:
        if key not in self.records:
            found = (each for each in self._candidates(key[0]) if each and each.model is model)
            unused = (r for r in found if key[0] != "fetched" or r not in self.records.values())
            self.records[key] = next(unused, None) or super().record(key, model)
            self.scopes.add(self.records[key].scope)
        return self.records[key]

    def time(self, source: str, moment: Hashable) -> Value:
        if not self.decisions:
            return self.scope.now
        last = self.decisions[-1]
        last.wait = last.wait or timedelta(0)  # so that the run is given this time
        self.scopes.add(last.scope)
        return last.scope.now

    def history(self, key: Key, wide: type[Fact], own: type[Fact]) -> Value:
        given = (r for each in self.decisions[-1:] for _, *both in each.history for r in both)
        records = [each for each in given if each and each.model is wide]
        self.scopes.update(each.scope for each in records)
        return Row(tuple, tuple(each if own is wide else Twin(each, own) for each in records))

    def _candidates(self, source: str) -> Iterator[Record | None]:
        for each in reversed(self.decisions):
            looks = each.looks.items()
            yield from [each.call] if source == "call" else ()
            yield from (r for k, r in looks if isinstance(k, tuple) == (source == "fetched"))
            yield from each.facts.values() if source == "fact" else ()
        yield from self.world.facts.values() if source == "fact" else ()


class Runs:
    def __init__(self, pair: Pair) -> None:
        self.pair, self.theory = pair, Theory(pair.wide.rules)
        self.paths = Paths(self.theory, Monitor(), is_exact=True, people=pair.wide.agent.people)

    def showing(self, suspicion: Suspicion, trail: Trail) -> Difference | None:
        for world, end, also in islice(self._along(trail), _PATHS):
            for probed in self._probed(suspicion, world, end):
                if found := self._confirmed(suspicion, probed, end, also):
                    return found
            if suspicion.field:
                break
        return None

    def _along(self, trail: Trail) -> Iterator[tuple[World, int, tuple[Record, ...]]]:
        """Paths that follow the trail and then commit, each with its steps to the trail's end."""
        plan = [(move, n) for n, each in enumerate(trail) for move in each.leg.moves]
        order, seen = count(), Counter[Hashable]()
        queue: list[Any] = [(0, 0, next(order), self.paths.start(), 0, ())]
        for _ in range(_MOST_WORLDS):
            if not queue:
                return
            behind, _, _, world, end, also = heappop(queue)
            if -behind == len(plan) and not world.is_staged:
                yield world, end, also
                continue
            with self.pair.wide.active():
                following = list(self.paths.after(world))
            for then in following:
                for done, made, more, at in self._advanced(trail, plan, -behind, world, then):
                    called = Counter(s.decision.edge for s in made.steps if isinstance(s, PathMove))
                    seen[key := (done, made.key, frozenset(called.items()))] += 1
                    if seen[key] <= 2:
                        step = made, at or end, (*also, *more)
                        heappush(queue, (-done, made.length, next(order), *step))

    def _advanced(
        self, trail: Trail, plan: list[tuple[Edge | str, int]], done: int, world: World, then: World
    ) -> Iterator[tuple[int, World, list[Record], int]]:
        """A step that is not on the trail may still give a fact or a history that it needs."""
        steps = list(enumerate(then.steps))[len(world.steps) :]
        moves = [s.decision.edge if isinstance(s, PathMove) else s for _, s in steps]
        if any(each in ("edit", "recheck") for each in moves):
            return
        is_forward = all(each in ("approve", "commit") or isinstance(each, Edge) for each in moves)
        if is_forward and (done == len(plan) or not world.is_staged or done == 0):
            yield done, then, [], 0
        wanted = plan[done : done + len(moves)]
        is_whole = len(wanted) == len(moves) or is_forward
        if not wanted or not is_whole or moves[: len(wanted)] != [move for move, _ in wanted]:
            return
        also: list[Record] = []
        for (place, _), (_, number) in zip(steps, wanted, strict=False):
            done += 1
            if done == len(plan) or plan[done][1] != number:
                if not (held := self._keeping(trail[number], then, place + 1, also)):
                    return
                then = held
        yield done, then, also, steps[len(wanted) - 1][0] + 1

    def _keeping(self, stride: Stride, world: World, end: int, also: list[Record]) -> World | None:
        """The narrow version goes along with this leg, or does not, as the stride has it."""
        if not stride.others:
            return world
        made = [each.decision for each in world.steps[:end] if isinstance(each, PathMove)]
        decisions = made[len(made) - len(stride.leg.decisions) :]
        unknowns = _OnPath(self.theory, world, decisions)
        judge = Judge(self.pair, unknowns)
        mine = judge.takes(self.pair.wide, stride.leg)
        theirs = any_of(judge.takes(self.pair.narrow, each) for each in stride.others)
        if theirs.eq(mine):
            return world
        formula = all_of([mine, no(theirs) if stride.is_alone else theirs, judge.meanings()])
        own = (each for each in unknowns.records.values() if each.scope is unknowns.scope)
        also += [*own, *judge.twins.values()]
        return self._assuming(world, formula, unknowns.scopes)

    def _assuming(self, world: World, formula: Formula, scopes: Any) -> World | None:
        claim = self.theory.solver.claim(formula, scopes)
        is_possible = self.theory.solver.allows(world.claims, [claim])
        return replace(world, claims=world.claims | {claim}) if is_possible else None

    def _probed(self, suspicion: Suspicion, world: World, end: int) -> Iterator[World]:
        """The path with values in the suspect field that a stricter class might refuse."""
        step, record = world.steps[end - 1] if end else None, None
        if suspicion.field and isinstance(step, PathMove):
            record = step.result if suspicion.is_result else step.decision.call
        elif suspicion.field:
            record = self.theory.latest[self.theory.rules.input.__name__]
        if record:
            rules = self.pair.narrow.rules
            tool = rules.tools.get(suspicion.tool or "")
            other = (tool.result if suspicion.is_result else tool.tool) if tool else rules.input
            names = [n for n in record.model.model_fields if suspicion.field in (n, "*")]
            hints = (hint for name in names for hint in _hints(record, other, name))
            worlds = (self._assuming(world, hint, [record.scope]) for hint in hints)
            yield from islice(filter(None, worlds), _MOST_PROBES)
        yield world

    def _confirmed(
        self, suspicion: Suspicion, world: World, end: int, also: tuple[Record, ...]
    ) -> Difference | None:
        wide, narrow = self.pair.wide, self.pair.narrow
        with wide.active():
            script = self._script(suspicion, world, also)
            if script is None or (allowed := play(wide.rules, script)).stop is not None:
                return None
            lines = tuple(tell(wide.rules, allowed.entries))
        with narrow.active():
            refused = play(narrow.rules, script)
        calls = sum(
            isinstance(s, PathMove) and bool(s.decision.edge.tool) for s in world.steps[:end]
        )
        if not refused.stop or refused.calls < calls - 1:  # or else it is about something earlier
            return None
        return Difference(suspicion.what, lines, f"{self.pair.name(narrow)} {refused.stop}")

    def _script(
        self, suspicion: Suspicion, world: World, also: tuple[Record, ...]
    ) -> Script | None:
        if not (found := run_along(self.theory, world, also)):
            return None
        entries, example = found
        allowed = [n for n, (event, _) in enumerate(entries) if isinstance(event, e.Allowed)]
        beyond = allowed[sum(isinstance(each, PathMove) for each in world.steps) :]
        try:
            further: dict[type, Any] = {each.model: example.fields(each) for each in also}
        except NoExample:
            return None
        entries = entries[: beyond[0]] if beyond else entries
        return script_of(self.theory.rules, entries, further, suspicion.approvers)


def _hints(record: Record, other: type[BaseModel] | None, name: str) -> Iterator[Formula]:
    value, varied = record.field(name), list(_varied(record.field(name), 0))
    if other and name in other.model_fields:
        scope = Scope("bounds")  # it gets those of each part that is looked at
        list(_varied(Record(scope, other, record.name).field(name), 0))
        outside = no(all_of(scope.bounds))
        yield from [all_of([value.length > 0, outside])] if isinstance(value, Items) else ()
        yield outside
    yield from varied


def _varied(whole: Value, depth: int) -> Iterator[Formula]:
    for when, value in reversed(cases(whole)) if depth < 3 else ():
        inner: list[Formula] = [] if when is TRUE else [TRUE]
        if isinstance(value, Term):
            inner += [equal(Evaluation(), value, Const(x)) for x in _PROBES.get(value.kind, ())]
        elif isinstance(value, Items):
            first = _varied(value.at(z3.IntVal(0)), depth + 1)
            inner += [value.length == 0, *(all_of([value.length == 1, each]) for each in first)]
        elif isinstance(value, Record):
            inner += [
                x for n in value.model.model_fields for x in _varied(value.field(n), depth + 1)
            ]
        yield from (all_of([when, each]) for each in inner)
