"""What a guard's `Earlier` may hold. This mirrors `gate.history`."""

from collections.abc import Sequence
from functools import cache, reduce
from operator import or_
from typing import Any

import z3  # type: ignore[import-untyped]
from pydantic import create_model

from stategate.graph.guards import Parameter
from stategate.graph.rules import Edge, Rules
from stategate.graph.tools import Fact
from stategate.proof.symbols import Record, Scope
from stategate.proof.terms import (
    TRUE,
    Formula,
    Items,
    Row,
    Value,
    all_of,
    any_of,
    cases,
    choice,
)
from stategate.proof.translate import translate

_FEW = 3  # earlier calls, up to which each is followed by itself


@cache
def holder_of(*kinds: type[Fact]) -> type[Fact]:
    """A fact whose `items` are of these classes."""
    items: Any = tuple.__class_getitem__((reduce(or_, kinds), ...))
    return create_model("Items", __base__=Fact, items=(items, ...))


def any_history(rules: Rules, scope: Scope, state: str, parameter: Parameter) -> Value:
    """On a loose path: all that the transitions which lead to this state could have left."""
    edges = [
        each
        for each in rules.edges
        if each.tool and parameter.given_by(each.tool) and state in rules.reachable([each.target])
    ]
    if not edges:
        return Row(tuple, ())
    given = {each.tool.name: parameter.given_by(each.tool) for each in edges if each.tool}
    kinds = dict.fromkeys(filter(None, given.values()))
    holder = scope.record(f"earlier {given}", holder_of(*kinds))
    items = holder.field("items")
    repeats = any(each.source in rules.reachable([each.target]) for each in edges)
    if repeats or len(edges) > _FEW or not isinstance(items, Items):
        return items
    each_one = [items.at(z3.IntVal(n)) for n in range(len(edges))]
    for n, item in enumerate(each_one):
        scope.bounds.append(z3.Implies(items.length > n, _was_allowed(item, edges)))
    lengths = [items.length <= 0, *(items.length == n for n in range(1, len(edges)))]
    lengths.append(items.length >= len(edges))
    return choice((when, Row(tuple, tuple(each_one[:n]))) for n, when in enumerate(lengths))


def _was_allowed(item: Value, edges: Sequence[Edge]) -> Formula:
    """By one of these transitions, as far as its guards read nothing but the call."""

    def by(edge: Edge, call: Record) -> Formula:
        own = (g for g in edge.guards if all(each.source == "call" for each in g.parameters))
        asked = (g for g in own if not g.opposes)
        return all_of(
            translate(g.function, {p.name: call for p in g.parameters}).yes for g in asked
        )

    def of(call: Value) -> Formula:
        ways = [x for x in edges if x.tool and x.tool.tool is getattr(call, "model", None)]
        return (
            any_of(by(each, call) for each in ways) if ways and isinstance(call, Record) else TRUE
        )

    return any_of(all_of([when, of(each)]) for when, each in cases(item))
