"""Upper bounds on what a run can do while no person speaks."""

from collections.abc import Hashable, Iterable
from decimal import Decimal

import z3  # type: ignore[import-untyped]

from stategate.gate.budgets import Budget
from stategate.graph.rules import Edge
from stategate.graph.states import Approval, Commit, Confirmation
from stategate.proof.findings import Survey
from stategate.proof.report import WorstCase
from stategate.proof.solver import connected, formulas, limited, scopes_of
from stategate.proof.terms import Formula, Term, all_of, any_of, cases, is_none

_ENDLESS = Decimal("Infinity")
Arc = tuple[Hashable, Hashable, Decimal]


def worst_case(survey: Survey, budget: Budget) -> WorstCase:
    hops = min(_hops(survey), Decimal(budget.hops))
    value = min(_value(survey), _ENDLESS if budget.value is None else budget.value)
    return WorstCase(int(hops), None if value == _ENDLESS else value)


def _hops(survey: Survey) -> Decimal:
    arcs: list[Arc] = []
    for edge in survey.taken:
        if edge.name != "revise" or edge.by != "gate":  # which starts the count again
            goes_on = edge.name == "expire" and not survey.rules.nodes[edge.target].state.ends
            is_paid = edge.by == "model" or (edge.loop if edge.by == "code" else goes_on)
            hops = _ENDLESS if edge.together and edge.loop else Decimal(is_paid)
            arcs.append((edge.source, edge.target, hops * max(1, len(edge.together))))
    return max(_longest(arcs, survey.known).values())


def _value(survey: Survey) -> Decimal:
    """A path counts what it stages only if it goes on to commit that without a review."""
    nodes, arcs = survey.rules.nodes, list[Arc]()
    for edge in survey.taken:
        ends = (nodes[name].state for name in (edge.source, edge.target))
        is_reviewed = any(isinstance(s, Approval) and not isinstance(s, Confirmation) for s in ends)
        arcs.append((edge.source, edge.target, Decimal(0)))
        if not is_reviewed and (edge.by != "gate" or edge.name in ("approve", "escalate", "fail")):
            commits = isinstance(nodes[edge.target].state, Commit)
            target = edge.target if commits else (edge.target, "counting")
            value = _most_value(survey, edge)
            arcs += [(edge.source, target, value), ((edge.source, "counting"), target, value)]
    longest = _longest(arcs, [survey.rules.initial])
    return max(total for place, total in longest.items() if place in nodes)


def _most_value(survey: Survey, edge: Edge) -> Decimal:
    tool = edge.tool
    if tool and tool.works_out_value:
        return _ENDLESS
    if not (tool and tool.valued and tool.kind in ("write", "effect")):
        return Decimal(0)
    decision = survey.paths.decision(survey.paths.start(), edge, edge.by)  # type: ignore[arg-type]
    fields = [decision.call.field(name) for name in tool.valued if decision.call]
    options = [(when, each) for field in fields for when, each in cases(field) if not is_none(each)]
    amounts = [(when, each) for when, each in options if isinstance(each, Term)]
    if len(amounts) < len(options) or any(each.places is None for _, each in amounts):
        return _ENDLESS
    places = max(each.places or 0 for _, each in amounts)
    total = z3.Sum([z3.If(when, z3.Abs(each.formula), 0) * 10**places for when, each in amounts])
    claims = frozenset([*decision.claims(), survey.solver.claim(total >= 0, [decision.scope])])
    contexts = {
        connected(frozenset(c for c in known if decision.scope not in c.scopes), scopes_of(claims))
        for known in survey.known[edge.source]
    }
    possible = any_of(all_of(formulas(claims | each)) for each in contexts)
    return _maximum(possible, total).scaleb(-places)


def _maximum(constraint: Formula, total: Formula) -> Decimal:
    """Of a whole number. The optimiser only guesses it, and the solver has to agree."""
    z3.set_param("warning", False)  # or it prints that it cannot optimise under `any` and `all`
    optimiser, solver = limited(z3.Optimize()), limited(z3.SimpleSolver())
    optimiser.add(constraint)
    optimiser.maximize(total)
    if optimiser.check() != z3.sat:
        return _ENDLESS
    most = optimiser.model().eval(total, model_completion=True)
    solver.add(constraint, total > most)
    return Decimal(most.as_string()) if solver.check() == z3.unsat else _ENDLESS


def _longest(arcs: list[Arc], starts: Iterable[Hashable]) -> dict[Hashable, Decimal]:
    """Bellman-Ford. A total that still grows when every path has been tried is on a cycle."""
    best = dict.fromkeys(starts, Decimal(0))
    rounds, has_grown = len({place for arc in arcs for place in arc[:2]}), True
    while has_grown:
        rounds, has_grown = rounds - 1, False
        for source, target, gain in arcs:
            if source in best and best[source] + gain > best.get(target, -1):
                best[target] = best[source] + gain if rounds >= 0 else _ENDLESS
                has_grown = True
    return best
