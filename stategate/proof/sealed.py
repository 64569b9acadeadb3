"""Pure code that is not understood. It is only known to give the same on the same input."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime, time
from decimal import Decimal
from typing import Any

import z3  # type: ignore[import-untyped]

from stategate.proof import laws, purity
from stategate.proof.evaluation import Evaluation, Lost
from stategate.proof.terms import (
    FALSE,
    OBJECT,
    Chain,
    Choice,
    Const,
    Formula,
    Items,
    NotUnderstood,
    Row,
    Sealed,
    Term,
    Value,
    either,
    new_index,
    term,
)

_LOOK_ALIKES = (Decimal, float, datetime, time)  # equal values of these can be told apart


def applied(label: Any, sort: Any, *arguments: Formula) -> Formula:
    made, _ = laws.define("sealed", label, [*(each.sort() for each in arguments), sort])
    return made.function(*arguments)


def boxed(value: Value) -> Formula:
    """A term that is the same only for values that no pure code can tell apart."""
    match value:
        case Sealed():
            return value.formula
        case Const(plain) if type(plain) in (bool, int, str):
            return boxed(term(value))
        case Const(plain):
            if (label := purity.identity(plain)) is None:
                raise NotUnderstood
            return applied(("constant", label), OBJECT)
        case Term() if value.kind not in _LOOK_ALIKES:
            return applied(value.kind, OBJECT, value.formula)
        case Choice() if value.options:
            result = boxed(value.options[-1][1])
            for when, each in reversed(value.options[:-1]):
                result = either(when, boxed(each), result)
            return result
        case Row():
            return applied(
                value.kind, OBJECT, *(p for w, v in value.entries for p in (w, boxed(v)))
            )
        case Items():
            index = new_index()
            parts = [value.length, value.has(index), boxed(value.at(index))]
            return applied(
                value.kind, OBJECT, laws.over("list", index, parts, OBJECT, lambda _: None)
            )
        case Chain(expand=None):
            return applied(("chain", value.kind), OBJECT, boxed(value.parts))
    if (origin := getattr(value, "origin", None)) is None:
        raise NotUnderstood
    return origin


def seal(run: Evaluation, label: Any, *values: Value, is_lazy: bool = False) -> Sealed:
    """What a pure operation gives. Whether it raises depends on the same."""
    made = applied(label, OBJECT, *(boxed(_stored(run, each)) for each in values))
    run.fail(applied("raises", z3.BoolSort(), made))
    if run.dirty is not FALSE and any(each.can_change for each in values):
        run.fail(run.dirty, Lost)
    run.unclear.append(run.code)
    return Sealed(made, is_lazy=is_lazy)


def attempt(
    run: Evaluation, label: Any, operation: Callable[..., Value], *values: Value, **how: bool
) -> Value:
    """Do a pure operation in each case, and seal it where it is not understood."""

    def one(*given: Value) -> Value:
        errors = len(run.errors)
        try:
            return _traced(operation(*given), label, given)
        except NotUnderstood:
            del run.errors[errors:]
        try:
            return seal(run, label, *given, **how)
        except NotUnderstood:  # it changes nothing itself, but what it is given may
            is_inert = all(isinstance(each, Const | Term) or not each.can_change for each in given)
            return run.opaque(*(() if is_inert else given))

    return run.each(one, *values)


def truth(run: Evaluation, value: Value) -> Formula:
    made = boxed(value)
    if not is_yes_or_no(made):
        run.fail(z3.And(z3.Not(is_bool(made)), applied("has no truth", z3.BoolSort(), made)))
    return applied("truth", z3.BoolSort(), made)


def is_bool(made: Formula) -> Formula:
    return applied("is a bool", z3.BoolSort(), made)


def is_yes_or_no(made: Formula) -> bool:
    return bool(made.decl().eq(applied(bool, OBJECT, z3.BoolVal(True)).decl()))


def test(run: Evaluation, label: Any, *values: Value) -> Formula:
    """A sealed operation that gives a bool."""
    return applied("truth", z3.BoolSort(), seal(run, label, *values).formula)


def items_of(run: Evaluation, value: Sealed) -> Items:
    if value.is_lazy:  # it may raise half way
        raise NotUnderstood
    made = seal(run, "items", value).formula
    length = z3.Abs(applied("length", z3.IntSort(), made))
    return Items(length, lambda index: Sealed(applied("item", OBJECT, made, index)))


def computed(
    label: Any,
    compute: Callable[..., Any],
    sort: Any,
    *arguments: Formula,
    law: Callable[..., Formula] | None = None,
) -> Formula:
    """A total function of texts and whole numbers, which an example can run to get it right."""
    sorts = [each.sort() for each in arguments]
    made, is_new = laws.define("computed", label, [*sorts, sort])
    if is_new:
        made.compute = compute
        given = [z3.Const(f"@given{n}", each) for n, each in enumerate(sorts)]
        result = made.function(*given)
        made.laws = [laws.always(given, law(result, *given), result)] if law else []
    return made.function(*arguments)


def _stored(run: Evaluation, value: Value) -> Value:
    """A generator as a list, if running all of it cannot raise where running some would not."""
    from stategate.proof.sequences import as_kind, forced

    if not (isinstance(value, Chain) and value.expand):
        return value
    with run.apart() as errors:
        stored = forced(run, value)
    if errors:
        raise NotUnderstood
    return run.each(lambda each: as_kind(each, Iterator), stored)


def _traced(result: Value, label: Any, given: tuple[Value, ...]) -> Value:
    if isinstance(result, Choice):
        return Choice(tuple((when, _traced(each, label, given)) for when, each in result.options))
    if isinstance(result, Term) and result.kind in _LOOK_ALIKES and result.origin is None:
        try:
            return replace(result, origin=applied(label, OBJECT, *map(boxed, given)))
        except NotUnderstood:
            pass
    return result
