"""The way to a commit: the decisions that it makes again, and what each of them knew."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from stategate.gate.changes import GENERATED, Json
from stategate.gate.events import Allowed
from stategate.gate.matching import is_identifier
from stategate.gate.rules import Rules
from stategate.gate.run import Known, Passed, Run, Way
from stategate.gate.tools import Signature

Results = Iterable[tuple[Passed, Json | None]]  # staged writes, each with what it returns now


def extended(way: Way, passed: Passed) -> Way:
    """A decision takes the place of the last one like it, unless a call was staged since."""

    def place(each: Passed) -> tuple[str, str | None]:
        return each.call.state, None if each.call.by == "code" else each.call.tool

    fixed, loose = _parts(way)
    way = fixed + tuple(each for each in loose if place(each) != place(passed))
    return (*way, passed) if passed.is_staged or passed.call.checks else way


def entered(way: Way, state: str) -> Way:
    """Only the last pass through a state leads to the next call."""
    fixed, loose = _parts(way)
    return fixed + tuple(each for each in loose if each.call.state != state)


def unstaged(way: Way) -> Way:
    """What was decided about dropped work goes with it."""
    return way[: next((n for n, each in enumerate(way) if each.is_staged), len(way))]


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


def renumbered(tool: Signature, arguments: Json, results: Results) -> Json:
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
                    is_named = name == field or name.replace("_", "") == fact.lower() + field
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
