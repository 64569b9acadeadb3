"""The arguments of a read that the gate makes for a guard, and one result for each of a list."""

from collections.abc import Mapping
from dataclasses import dataclass

import z3  # type: ignore[import-untyped]

from stategate.graph.guards import Parameter
from stategate.proof.symbols import Record
from stategate.proof.terms import OPAQUE, Formula, Items, Term, Value, all_of


@dataclass(frozen=True)
class Fetch:
    arguments: dict[str, Value]  # for a list, some are lists
    result: Value


def fetch_of(parameter: Parameter, roots: Mapping[str | None, Value], look: Record) -> Fetch:
    arguments = {
        name: _at(roots.get(path.parameter, OPAQUE), path.fields)
        for name, path in parameter.paths.items()
    }
    if not parameter.is_list:
        return Fetch(arguments, look)
    pool = look.field("items")
    lists = [e for e in arguments.values() if isinstance(e, Items) and e.kind is not dict]
    if not (lists and isinstance(pool, Items)):
        return Fetch(arguments, pool)
    look.scope.bounds.append(pool.length >= lists[0].length)  # an example fills in only so many
    is_followed = all(isinstance(each, Items | Term) for each in arguments.values())

    def at(index: Formula) -> Value:
        """The gate makes a read once, so an item that repeats an early one gets its result."""
        place = index
        for early in map(z3.IntVal, (1, 0) if is_followed else ()):
            pairs = [(each.at(index), each.at(early)) for each in lists]
            same = [a.formula == b.formula for a, b in pairs if _is_key(a) and _is_key(b)]  # type: ignore[attr-defined]
            if len(same) == len(pairs):
                place = z3.If(all_of([index > early, *same]), early, place)
        return pool.at(z3.simplify(place))

    return Fetch(arguments, Items(lists[0].length, at, tuple))


def _is_key(value: Value) -> bool:
    """Equal ones are written alike, as 1.0 and 1.00 are not."""
    return isinstance(value, Term) and value.kind in (str, int)


def _at(value: Value, fields: tuple[str, ...]) -> Value:
    if not fields:
        return value
    if isinstance(value, Record) and fields[0] in value.model.model_fields:
        return _at(value.field(fields[0]), fields[1:])
    if isinstance(value, Items) and isinstance(_at(value.at(z3.IntVal(0)), fields), Term):
        items = value
        return Items(items.length, lambda index: _at(items.at(index), fields))
    return OPAQUE
