"""The way to a commit: the decisions that it makes again, and what each of them knew."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce

from stategate.gate.changes import GENERATED
from stategate.gate.events import Allowed, Moved
from stategate.gate.matching import is_identifier
from stategate.gate.run import Known, Passed, Run, Way
from stategate.graph.rules import Rules
from stategate.graph.tools import ToolInfo
from stategate.jsondata import Json

Results = Iterable[tuple[Passed, Json | None]]  # staged writes, each with what it returns now


def extended(way: Way, passed: Passed) -> Way:
    """A decision takes the place of the last one like it, unless a call was staged since."""

    def place(each: Passed) -> tuple[str, str | None]:
        return each.call.state, None if each.call.by == "code" else each.call.tool

    fixed, loose = _parts(way)
    return (*fixed, *(each for each in loose if place(each) != place(passed)), passed)


def moved(way: Way, event: Moved) -> Way:
    """Only the last pass through a state leads to the next call."""
    way = tuple(
        replace(each, target=event.target)
        if each.target is None and (each.call.state, each.call.event) == (event.source, event.event)
        else each
        for each in way
    )
    if event.source == event.target:
        return way
    fixed, loose = _parts(way)
    return fixed + tuple(each for each in loose if each.call.state != event.target)


def unstaged(way: Way) -> Way:
    return reduce(extended, (each for each in way if not each.is_staged), ())


def due(way: Way, *, unguarded: bool) -> tuple[int, ...]:
    """The places that the commit goes through again."""

    def is_due(place: int, passed: Passed) -> bool:
        call, later = passed.call, way[place + 1 :]
        if passed.is_staged or (call.tool_kind == "answer" and any(p.results for p in way[:place])):
            return True
        # A read that left the run where it was is on the way only if something rests on it.
        is_aside = passed.target == call.state and not any(_rests_on(p.first, call) for p in later)
        return bool(call.checks or unguarded) and not is_aside

    return tuple(place for place, passed in enumerate(way) if is_due(place, passed))


def _rests_on(call: Allowed, read: Allowed) -> bool:
    labels = (label for origin in call.origins.values() for label in origin.split(", "))
    suppliers = {tool for check in call.checks for tool in check.facts.values()}
    return read.tool in suppliers | {label.partition(".")[0] for label in labels}


def results_of(run: Run) -> list[tuple[Passed, Json | None]]:
    return [(each, each.results[-1]) for each in run.staged if each.results]


def as_then(run: Run, passed: Passed) -> Run:
    """The run for making a decision again: of the account that it was about, not the last one."""
    facts = with_results(passed.facts, results_of(run))
    return replace(run, facts=facts, words=passed.words, proposed_at=passed.at)


def with_results(facts: Mapping[str, Known], results: Results) -> dict[str, Known]:
    """These facts, with what the staged writes return now in place of what they returned then."""
    found = dict(facts)
    for passed, result in results:
        known = facts.get(str(passed.call.fact))
        if known and result is not None and known.proposal is passed.first:
            found[str(passed.call.fact)] = replace(known, value=result)
    return found


def renumbered(tool: ToolInfo, arguments: Json, results: Results) -> Json:
    """The arguments, following each key that a staged write returned to the one that it has now.

    An argument follows if it is bound to the result, or is named after the key that it holds.
    """
    moved: Json = {}
    for passed, result in results:
        fact = str(passed.call.fact)
        for field, value in (result or {}).items():
            for name in arguments.keys() - moved.keys():
                if bound := tool.bound.get(name):
                    follows = (bound.fact.__name__, bound.field) == (fact, field)
                else:
                    # A bare `id` may be any table's.
                    names = (fact.lower() + field, field.replace("_", "") if field[3:] else "")
                    is_named = name.replace("_", "").lower() in map(str.lower, names)
                    follows = is_named and is_identifier(name)
                if follows and arguments[name] == passed.results[0].get(field):
                    moved[name] = value
    return arguments | moved


def shown_calls(rules: Rules, staged: Way) -> list[Allowed]:
    """For a person: an argument that follows a generated key will hold another at the commit."""
    results: list[tuple[Passed, Json | None]] = []
    calls = []
    for each in staged:
        call, tool = each.call, rules.tools.get(str(each.call.tool))
        marked = renumbered(tool, each.first.arguments, results) if tool else {}
        hidden = {name: value for name, value in marked.items() if value is GENERATED}
        calls.append(call.model_copy(update={"arguments": call.arguments | hidden}))
        keys = [value for c in each.changes for name, value in c.key.items() if name in c.generated]
        for result in each.results[-1:]:
            named = (name for name in result if is_identifier(name) and result[name] in keys)
            results.append((each, dict.fromkeys(named, GENERATED)))
    return calls


def _parts(way: Way) -> tuple[Way, Way]:
    """Up to the last staged call, and after it."""
    end = next((n for n in range(len(way), 0, -1) if way[n - 1].is_staged), 0)
    return way[:end], way[end:]
