"""From a graph to its report."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from stategate.errors import DefinitionError
from stategate.gate.budgets import Budget
from stategate.graph import promises as p
from stategate.graph.faults import find_faults, never_given
from stategate.graph.machine import Graph, declares
from stategate.graph.rules import Rules
from stategate.graph.states import Commit, State, listed
from stategate.graph.tools import Tool
from stategate.proof.confirm import Counterexample, confirm
from stategate.proof.decisions import Theory
from stategate.proof.findings import Survey
from stategate.proof.monitors import Final, Monitor, monitor_of, staged_tools
from stategate.proof.paths import Paths
from stategate.proof.report import Fault, Proof, Report
from stategate.proof.search import TooLarge, all_worlds, breaches
from stategate.proof.story import tell
from stategate.proof.worst import worst_case

_VISITS = (1, 4, 32)
_WIDTHS = {
    2: 20_000_000,
    4: 6_000_000,
    7: 4_000_000,
}  # of an example's lists, and z3's steps for it
_ATTEMPTS = 6  # at confirming, for each number of visits
_KINDS = (p.Never, p.NeverOffered, p.Always, p.Reviewed, p.AtMost)


def report_on(graph: type[Graph], budget: Budget, people: bool) -> Report:
    try:
        rules = Rules(graph)
        faults = [Fault("definition", each) for each in find_faults(rules)]
        faults += [Fault("promise", each) for each in _promise_faults(rules)]
    except DefinitionError as error:
        faults = [Fault("definition", str(error))]
    if faults:
        promises = listed(getattr(graph, "promises", ()))
        names = (each.name for each in promises if isinstance(each, p.Promise))
        proofs = tuple(Proof(name, "unknown", "the graph is faulty") for name in names)
        return Report(proofs, tuple(faults))
    theory = Theory(rules)
    proofs = tuple(_prove(theory, each, budget, people) for each in graph.promises)
    try:
        survey = Survey(Paths(theory, Monitor(), is_exact=False, people=True))
    except TooLarge:
        return Report(proofs, (Fault("size", "the graph has too many paths: split it"),))
    found, worst = tuple(survey.faults()), worst_case(survey, budget)
    return Report(proofs, found, worst, tuple(theory.unclear))


def _prove(theory: Theory, promise: p.Promise, budget: Budget, people: bool) -> Proof:
    monitor = monitor_of(theory.rules, promise)
    worlds = all_worlds(Paths(theory, monitor, is_exact=False, people=people))
    try:
        breach = next((each for each in worlds if each.mark is Final.BROKEN), None)
    except TooLarge:
        return Proof(promise.name, "unknown", "there are too many paths to follow")
    if breach is None:
        return Proof(promise.name, "proved")
    for theory.width in _WIDTHS:
        if example := _refute(theory, promise, breach.length, budget, people):
            story = tuple(tell(theory.rules, example.entries))
            return Proof(promise.name, "refuted", example.reason, story)
        if not any(each.is_assumed for each in theory.solver.definitions):
            break  # no guard goes through a list
    return Proof(promise.name, "unknown", "it may break, but no run was found that breaks it")


def _refute(
    theory: Theory, promise: p.Promise, least: int, budget: Budget, people: bool
) -> Counterexample | None:
    exact = Paths(theory, monitor_of(theory.rules, promise), is_exact=True, people=people)
    best, shortest, until = None, None, theory.solver.effort + _WIDTHS[theory.width]
    for visits in _VISITS:
        for world in islice(breaches(exact, visits, until), _ATTEMPTS):
            if shortest is not None and world.length >= shortest:
                break
            if example := confirm(theory, world, promise.name, budget, people):
                best, shortest = example, world.length
                break
        if shortest is not None and shortest <= least:  # no run can be shorter
            break
    return best


def _promise_faults(rules: Rules) -> Iterator[str]:
    promises = rules.graph.promises
    if not isinstance(promises, list | tuple) or not all(isinstance(e, _KINDS) for e in promises):
        yield f"promises has to be a tuple of {', '.join(kind.__name__ for kind in _KINDS)}"
        return
    for name, count in Counter(each.name for each in promises).items():
        if count > 1 or not isinstance(name, str):
            yield f"give each promise a name of its own, as its first argument: {name!r} is none"
    for promise in promises:
        yield from (f"the promise {promise.name} {each}" for each in _mistakes(rules, promise))


def _mistakes(rules: Rules, promise: p.Promise) -> Iterator[str]:
    """A promise about nothing would be proved, and mean nothing."""
    for field in ("what", "before", "tools", "during"):
        named = listed(getattr(promise, field, ()))
        if hasattr(promise, field) and field != "before" and not named:
            yield f"names nothing in '{field}'"
        for each in named:
            is_state = isinstance(each, State) and declares(rules.graph, each)
            is_tool = isinstance(each, type) and issubclass(each, Tool)
            fits = {"tools": is_tool, "during": is_state}
            if not fits.get(field, is_tool or is_state or each is Commit):
                yield f"has {each!r} in '{field}': name a tool's class, or a state of this graph"
                return
    if isinstance(promise, p.AtMost) and not (type(promise.calls) is int and promise.calls >= 0):
        yield "needs a whole number of calls, zero or more"
    if isinstance(promise, p.Always) and not listed(promise.holds):
        yield "has no condition in 'holds'"
    if isinstance(promise, p.Always | p.Reviewed | p.AtMost):
        tools = staged_tools(rules, promise.tools)
        if not tools:
            yield "names no write or effect of this graph: to rule one out, use Never"
        for tool in () if isinstance(promise, p.AtMost) else tools:
            try:
                guards = p.conditions(promise, tool)  # type: ignore[arg-type]
            except DefinitionError as error:
                yield f"has a faulty condition: {error}"
                continue
            faults = (never_given(rules, each) for guard in guards for each in guard.parameters)
            yield from (f"has a condition {each}" for each in faults if each)
