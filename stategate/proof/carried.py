"""A variable that one pass of a loop hands to the next."""

import operator
from dataclasses import dataclass
from typing import Any

from stategate.proof import containers, library, ranking, sequences
from stategate.proof.evaluation import Evaluation
from stategate.proof.numeric import is_exact
from stategate.proof.operators import signed
from stategate.proof.terms import (
    TRUE,
    Const,
    Formula,
    GiveUp,
    NotUnderstood,
    Pairs,
    Row,
    Value,
    all_of,
    any_of,
    cases,
    kind_of,
    merged,
    no,
)


@dataclass(frozen=True, eq=False)
class Carried(Value):
    """Whatever the variable held at the start of the pass, and what the pass has done to it."""

    name: str
    changes: tuple[tuple[Any, Value], ...] = ()
    can_change = False

    def put(self, pairs: Pairs) -> "Carried":
        return Carried(self.name, tuple((op, each.put(pairs)) for op, each in self.changes))

    def then(self, op: Any, value: Value) -> "Carried":
        if any(isinstance(each, Carried) for _, each in cases(value)):
            raise GiveUp
        return Carried(self.name, (*self.changes, (op, value)))


def after(
    run: Evaluation,
    name: str,
    start: Value,
    change: Value,
    index: Formula,
    keeps: Formula,
    count: Formula,
) -> Value:
    """Its value after so many passes, if the pass at the index makes this change."""
    options = cases(change)
    kept = [(when, each) for when, each in options if isinstance(each, Carried)]
    new = [(when, each) for when, each in options if not isinstance(each, Carried)]
    ops = {op for _, each in kept for op, _ in each.changes}
    if any(each.name != name for _, each in kept) or (ops and new):
        raise NotUnderstood

    def over(entries: list[sequences.Found]) -> Value:
        is_there = all_of(
            [keeps, TRUE if len(entries) == len(options) else any_of(w for w, _ in entries)]
        )
        return sequences.indexed(index, count, is_there, merged(entries), list)

    if not ops:
        if not new:
            return start
        is_set, last = sequences.scan(run, over(new), lambda item: (TRUE, item), backwards=True)
        return merged([(is_set, last), (no(is_set), start)])
    longest = max(len(each.changes) for _, each in kept)
    steps = [
        over([(when, _operand(run, *each.changes[n])) for when, each in kept if each.changes[n:]])
        for n in range(longest)
    ]
    if ops <= {operator.add, operator.sub}:
        return run.each(lambda first: _added(run, first, steps), start)
    if len(ops) > 1 or longest > 1:
        raise NotUnderstood
    (op,) = ops
    if op in (min, max):
        items = sequences.joined(list, Row(list, (Row(list, (start,)), steps[0])))
        return ranking.extreme(run, items, None, is_max=op is max)[1]
    return run.each(lambda first: grown(run, first, op, steps[0]), start)


def grown(run: Evaluation, start: Any, op: type, more: Value) -> Value:
    """A list, a set or a dict with more in it."""
    if kind_of(start) is not op:
        raise GiveUp
    try:
        if op is not list:
            more = (
                containers.as_dict(run, more) if op is dict else containers.as_set(run, more, set)
            )
        return sequences.joined(op, Row(list, (start, more)))
    except NotUnderstood:
        raise GiveUp from None


def _added(run: Evaluation, start: Value, steps: list[Value]) -> Value:
    try:
        items = sequences.joined(list, Row(list, tuple(steps)))
        if isinstance(start, Carried):  # an outer loop's, which has to add it in the same order
            inner = library.total(run, items, Const(0), "loop")
            if not all(is_exact(each) for _, each in cases(inner)):
                raise GiveUp
            return start.then(operator.add, inner)
        return library.total(run, items, start, "loop")
    except NotUnderstood:
        raise GiveUp from None


def _operand(run: Evaluation, op: Any, value: Value) -> Value:
    return (
        run.each(lambda each: signed(run, operator.neg, each), value)
        if op is operator.sub
        else value
    )
