"""On an exact path: the commit's checks, in a world that has changed since the calls were made."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import reduce

from stategate.graph.guards import Guard
from stategate.graph.rules import fact_of
from stategate.graph.tools import ToolInfo
from stategate.proof.decisions import Decision, Theory
from stategate.proof.symbols import Record
from stategate.proof.worlds import PathMove, World

Way = tuple[PathMove, ...]


def extended(way: Way, step: PathMove) -> Way:
    """This and the next two mirror `gate.way`."""

    def place(each: PathMove) -> object:
        edge = each.decision.edge
        return edge.source, None if edge.by == "code" else edge.tool

    fixed, loose = _parts(way)
    return (*fixed, *(each for each in loose if place(each) != place(step)), step)


def entered(way: Way, state: str) -> Way:
    fixed, loose = _parts(way)
    return fixed + tuple(each for each in loose if each.decision.edge.source != state)


def unstaged(way: Way) -> Way:
    return reduce(extended, (each for each in way if not each.is_staged), ())


def _is_due(way: Way, place: int) -> bool:
    edge = way[place].decision.edge
    follows_a_result = any(each.result and _kind(each) == "write" for each in way[:place])
    if way[place].is_staged or (edge.tool and edge.tool.kind == "answer" and follows_a_result):
        return True
    later = [each.decision.edge for each in way[place + 1 :]]
    used = {p.type for e in later for guard in e.guards for p in guard.parameters}
    used |= {bound.fact for e in later if e.tool for bound in e.tool.bound.values()}
    is_aside = edge.source == edge.target and (edge.tool and fact_of(edge.tool)) not in used
    return bool(edge.guards) and not is_aside


def checks_again(
    theory: Theory, world: World, conditions: Sequence[Guard], promised: Container[ToolInfo]
) -> Iterator[tuple[PathMove, PathMove]]:
    """Each step on the way, and the one that checks it again. `conditions` are on the suspect."""
    results: dict[Record, Record] = {}  # what each write returns now
    readings: dict[Record, Record] = {}  # the last reading of each fact
    current: set[Record] = set()  # those that no write has followed
    for number, step in enumerate(world.way, len(world.steps)):
        if not _is_due(world.way, number - len(world.steps)):
            continue
        first, tool = step.decision, step.decision.edge.tool
        scope = theory.solver.scope(f"{first.scope.name} again {number}")
        is_suspect = world.suspect is not None and world.suspect.call is first.call
        replaced = tool and tool.kind == "read" and fact_of(tool)
        guarded = _facts_of(first.edge.guards) - {replaced.__name__ if replaced else ""}
        named = guarded | (_facts_of(conditions) if is_suspect else set())
        facts = {name: results.get(each, each) for name, each in first.facts.items()}
        looks = {}
        for name in sorted(named & step.readable):
            then = facts[name]
            if then not in readings or (name in guarded and then not in current):
                readings[then] = scope.record(f"{name} now", then.model)
                current.add(then)
            facts[name] = looks[then.model] = readings[then]
        again = Decision(
            theory, first.edge, "recheck", scope, facts, frozenset(), True, first, looks
        )
        result = None
        if tool and tool.kind == "write":
            current.clear()
            if tool in promised:
                readings = {
                    k: v
                    for k, v in readings.items()
                    if k.model.__name__ not in _facts_of(conditions)
                }
            if step.result:
                result = results[step.result] = scope.record("result", step.result.model)
        yield step, replace(step, decision=again, result=result)


def _kind(step: PathMove) -> str | None:
    return step.decision.edge.tool.kind if step.decision.edge.tool else None


def _facts_of(guards: Sequence[Guard]) -> set[str]:
    return {p.type.__name__ for guard in guards for p in guard.parameters if p.source == "fact"}


def _parts(way: Way) -> tuple[Way, Way]:
    end = next((n for n in range(len(way), 0, -1) if way[n - 1].is_staged), 0)
    return way[:end], way[end:]
