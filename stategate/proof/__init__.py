"""Proves a graph's promises over all paths and all values, with z3.

`translate` turns the guards' own source into formulas, `paths` takes the gate's steps on them, and
`search` follows those to a fixpoint. A counterexample counts only once `confirm` has run it.
"""

from stategate.errors import import_extra
from stategate.gate.budgets import Budget
from stategate.graph.machine import Graph
from stategate.proof.report import Fault, Proof, Report, WorstCase

__all__ = ["Fault", "Proof", "Report", "WorstCase", "check"]


def check(graph: type[Graph], *, budget: Budget | None = None, people: bool = True) -> Report:
    """Prove or refute each promise, and find the faults that need none.

    `budget` caps the worst case. No proof rests on it, since a person can raise it.
    """
    import_extra("z3", "proofs")
    from stategate.proof.prove import report_on

    return report_on(graph, budget or Budget(), people)
