"""Python's operators on values. Where an exact answer is not at hand, they are not understood."""

import ast
import math
import operator
from collections.abc import Callable
from datetime import datetime, time
from enum import Enum
from typing import Any

import z3  # type: ignore[import-untyped]

from stategate.proof import containers, numeric, sealed, sequences, texts, times
from stategate.proof.evaluation import Evaluation
from stategate.proof.numeric import Operator
from stategate.proof.symbols import Record
from stategate.proof.terms import (
    FALSE,
    NUMBERS,
    TRUE,
    Collection,
    Const,
    Formula,
    Items,
    NotUnderstood,
    Row,
    Sealed,
    Term,
    Value,
    all_of,
    any_of,
    are_plain,
    is_bool,
    is_none,
    is_plain,
    kind_of,
    no,
    term,
)

ORDERS: dict[type, Operator] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
ARITHMETIC: dict[type, Operator] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
}
_BITS = {operator.and_: z3.And, operator.or_: z3.Or, operator.xor: z3.Xor}
_MIRRORED = {operator.gt: operator.lt, operator.ge: operator.le}


def folded(run: Evaluation, function: Callable[..., Any], *values: Any, **named: Any) -> Value:
    """Call a pure function on constants."""
    try:
        result = function(*values, **named)
    except (ArithmeticError, TypeError, ValueError, LookupError) as error:
        return run.fail(error=type(error))
    if type(result) in (list, tuple) and all(map(is_plain, result)):
        return Row(type(result), tuple(map(Const, result)))
    if not (is_plain(result) or _is_endless(Const(result))):
        raise NotUnderstood
    return Const(result)


def compare(run: Evaluation, op: ast.cmpop, left: Value, right: Value) -> Value:
    if type(op) in ORDERS:
        return ordered(run, ORDERS[type(op)], left, right)
    test = {ast.In: _contains, ast.NotIn: _contains, ast.Is: _identical, ast.IsNot: _identical}.get(
        type(op), _equal
    )

    def one(a: Value, b: Value) -> Value:
        errors = len(run.errors)
        try:
            holds = test(run, a, b)
        except NotUnderstood:
            if test is _identical:
                return Term(bool, run.guess())
            del run.errors[errors:]
            holds = sealed.test(run, test.__name__, a, b)
        return Term(bool, no(holds) if isinstance(op, ast.NotIn | ast.IsNot | ast.NotEq) else holds)

    return run.each(one, left, right)


def equal(run: Evaluation, left: Value, right: Value) -> Formula:
    return run.truth(compare(run, ast.Eq(), left, right))


def copied(left: Value, right: Value, width: int = 0) -> Formula:
    """What is known of a value and its copy."""
    run = Evaluation(width or None)
    same = equal(run, left, right)
    return TRUE if run.unclear else same


def ordered(run: Evaluation, op: Operator, left: Value, right: Value) -> Value:
    def one(a: Value, b: Value) -> Value:
        try:
            return order(run, op, a, b)
        except NotUnderstood:
            given = (b, a) if op in _MIRRORED else (a, b)
            return Term(bool, sealed.test(run, _MIRRORED.get(op, op), *given))

    return run.each(one, left, right)


def order(run: Evaluation, op: Operator, left: Any, right: Any) -> Value:
    if are_plain(left, right):
        return folded(run, op, left.value, right.value)
    if _one_is_none(left, right):
        return run.fail(error=TypeError)
    if _is_endless(left) or _is_endless(right):
        if not all(_is_endless(each) or term(each).kind in NUMBERS for each in (left, right)):
            raise NotUnderstood
        return Const(op(*(each.value if _is_endless(each) else 0 for each in (left, right))))
    if containers.is_set(left) and containers.is_set(right):
        small, large = (right, left) if op in _MIRRORED else (left, right)
        is_inside = containers.is_subset(run, small, large)
        is_strict = op in (operator.lt, operator.gt)
        return Term(
            bool,
            all_of([is_inside, no(containers.is_subset(run, large, small)) if is_strict else TRUE]),
        )
    if all(
        isinstance(e, Row) and e.is_fixed for e in (left, right)
    ) and left.kind is right.kind in (tuple, list):
        return Term(bool, _by_items(run, op, left.items, right.items))
    a, b = term(left), term(right)
    if a.kind in NUMBERS and b.kind in NUMBERS:
        return Term(bool, numeric.related(op, a, b))
    if a.kind is not b.kind:
        return run.fail(error=TypeError)
    times.require_comparable(run, a, b)
    return Term(bool, op(a.formula, b.formula))


def calculate(run: Evaluation, op: Operator, left: Value, right: Value) -> Value:
    return sealed.attempt(run, op, lambda a, b: _calculate(run, op, a, b), left, right)


def signed(run: Evaluation, op: Callable[[Any], Any], value: Any) -> Value:
    if are_plain(value):
        return folded(run, op, value.value)
    if is_none(value):
        return run.fail(error=TypeError)
    if op is abs and term(value).kind is times.KINDS[-1]:
        return Term(value.kind, z3.Abs(value.formula))
    return numeric.signed(run, op, term(value))


def _calculate(run: Evaluation, op: Operator, left: Any, right: Any) -> Value:
    if are_plain(left, right):
        return folded(run, op, left.value, right.value)
    if _one_is_none(left, right) and op is not operator.mod:  # a string formats None
        return run.fail(error=TypeError)
    if containers.is_set(left) and containers.is_set(right):
        return containers.combined(run, op, left, right)
    if op is operator.add and kind_of(left) is kind_of(right) in (list, tuple):
        return sequences.joined(left.kind, Row(list, (left, right)))
    if op in _BITS and is_bool(left) and is_bool(right):
        return Term(bool, _BITS[op](term(left).formula, term(right).formula))
    a, b = term(left), term(right)
    if a.kind in NUMBERS and b.kind in NUMBERS:
        return numeric.calculate(run, op, a, b)
    if a.kind is b.kind is str and op is operator.add:
        return Term(str, z3.Concat(a.formula, b.formula))
    return times.calculate(run, op, a, b)


def _by_items(run: Evaluation, op: Operator, left: Any, right: Any) -> Formula:
    if not (left and right):
        return TRUE if op(len(left), len(right)) else FALSE
    is_same = same_item(run, left[0], right[0])
    with run.under(no(is_same)):
        here = run.truth(ordered(run, op, left[0], right[0]))
    with run.under(is_same):
        later = _by_items(run, op, left[1:], right[1:])
    return any_of([all_of([no(is_same), here]), all_of([is_same, later])])


def same_item(run: Evaluation, left: Value, right: Value) -> Formula:
    """In a collection an object equals itself, even if it is not a number."""

    def one(a: Value, b: Value) -> Value:
        if isinstance(a, Sealed) and isinstance(b, Sealed):
            return Term(bool, sealed.test(run, "is the same item", a, b))
        return Term(bool, equal(run, a, b))

    return run.truth(run.each(one, left, right))


def _equal(run: Evaluation, left: Any, right: Any) -> Formula:
    if all(are_plain(each) or _is_endless(each) for each in (left, right)):
        return TRUE if left.value == right.value else FALSE
    shapes = [_shape(each) for each in (left, right)]
    if shapes[0] != shapes[1]:
        return FALSE
    if isinstance(left, Record):
        names = left.model.model_fields
        return all_of([same_item(run, left.field(n), right.field(n)) for n in names])
    if containers.is_set(left):
        return all_of(containers.is_subset(run, *pair) for pair in ((left, right), (right, left)))
    if shapes[0] in (list, tuple):
        sizes = [term(sequences.size(run, each)).formula for each in (left, right)]
        is_as_long = z3.simplify(sizes[0] == sizes[1])
        if z3.is_false(is_as_long):
            return FALSE
        pairs = sequences.zipped(run, [left, right])
        differs = sequences.exists(
            run, pairs, lambda p: no(same_item(run, *getattr(p, "items", (p, p))))
        )
        return all_of([is_as_long, no(differs)])
    a, b = term(left), term(right)
    if a.kind in NUMBERS:
        return numeric.related(operator.eq, a, b)
    return all_of(
        [a.formula == b.formula, *([a.aware == b.aware] if a.kind in (datetime, time) else [])]
    )


def _shape(value: Value) -> object:
    """Values of different shapes are never equal."""
    if isinstance(value, Record) and value.is_compared_by_fields:
        return value.model
    if containers.is_set(value):
        return set
    if isinstance(value, Collection) and value.kind in (list, tuple, dict):
        return value.kind
    if _is_endless(value):
        return math.inf
    if _is_singleton(value) and not isinstance(vars(value)["value"], int | str):
        return vars(value)["value"]
    return int if term(value).kind in NUMBERS else term(value).kind


def _is_endless(value: Value) -> bool:
    return kind_of(value) is float and abs(getattr(value, "value", 0)) == math.inf


def _one_is_none(left: Value, right: Value) -> bool:
    are_scalars = all(isinstance(each, Term) or are_plain(each) for each in (left, right))
    return are_scalars and (is_none(left) or is_none(right))


def _is_singleton(value: Value) -> bool:
    return are_plain(value) and isinstance(vars(value)["value"], bool | Enum | None)


def _identical(run: Evaluation, left: Any, right: Any) -> Formula:
    if not _is_singleton(right):
        left, right = right, left
    if not _is_singleton(right):
        raise NotUnderstood
    if is_bool(left) and is_bool(right):
        return term(left).formula == term(right).formula
    if isinstance(left, Sealed) and not (left.truth and is_none(right)):
        return sealed.applied("is", z3.BoolSort(), left.formula, sealed.boxed(right))
    if not isinstance(left, Const | Term | Collection | Record | Sealed):
        run.unclear.append(run.code)
        raise NotUnderstood
    return TRUE if isinstance(left, Const) and left.value is right.value else FALSE


def _contains(run: Evaluation, part: Value, whole: Value) -> Formula:
    if kind_of(whole) is range and kind_of(part) is int and isinstance(whole, Items):
        low, value = term(whole.at(z3.IntVal(0))).formula, term(part).formula
        return z3.And(low <= value, value < low + whole.length)
    if isinstance(whole, Collection):
        if whole.kind in (*containers.SETS, *containers.DICTS):
            containers.require_hashable(part)
        items = containers.members(run, whole)
        return sequences.exists(run, items, lambda item: same_item(run, item, part))
    if is_none(whole) or (is_none(part) and term(whole).kind is str):
        return run.truth(run.fail(error=TypeError))
    return texts.has_part(texts.string(whole), texts.string(part))
