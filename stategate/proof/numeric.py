"""Arithmetic. What `Decimal` and `float` round off is unknown, but small."""

import decimal
import math
import operator
import sys
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import Any

import z3  # type: ignore[import-untyped]

from stategate.proof import sealed, sequences
from stategate.proof.evaluation import Evaluation
from stategate.proof.terms import (
    FALSE,
    NUMBERS,
    OBJECT,
    TRUE,
    Const,
    Formula,
    NotUnderstood,
    Sealed,
    Term,
    Value,
    all_of,
    any_of,
    cases,
    choice,
    either,
    is_none,
    most,
    no,
    number,
    term,
    whole,
)

Operator = Callable[[Any, Any], Any]
_PRECISION = 28  # the digits that Decimal keeps
_LENGTH_DIGITS = 9  # of the length of any list
_SLACK = {Decimal: Fraction(1, 10**27), float: Fraction(1, 2**52)}
_TINY = z3.RealVal(f"1/{10**40}")  # far above where either gives up its last digits
_SAFE_DIGITS = {Decimal: 900_000, float: 300}
_HUGE = z3.RealVal(10**40)  # far below where either overflows


def has_usual_context() -> bool:
    now, usual = decimal.getcontext(), decimal.Context(28, decimal.ROUND_HALF_EVEN, -999999, 999999)
    traps = {decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow}
    is_same = all(
        getattr(now, n) == getattr(usual, n) for n in ("prec", "rounding", "Emin", "Emax")
    )
    return is_same and {each for each, is_on in now.traps.items() if is_on} == traps


def is_exact(value: Value) -> bool:
    """Whether adding up such numbers rounds nothing, in whatever order."""
    found = term(value)
    return found.kind is int or (found.kind is Decimal and _is_held(found, Decimal))


def real(formula: Formula) -> Formula:
    return z3.ToReal(formula) if z3.is_int(formula) else formula


def related(op: Operator, a: Term, b: Term) -> Formula:
    """Rounding keeps the order of two numbers, though it may make them equal."""
    x, y = number(a), number(b)
    kind = next((each.kind for each in (a, b) if each.unrounded is not None), None)
    if kind is None or not all(_is_held(each, kind) for each in (a, b)):
        return op(x, y)
    p, q = (number(each) if each.unrounded is None else each.unrounded for each in (a, b))
    at_most, at_least = z3.Or(x <= y, p <= q), z3.Or(x >= y, p >= q)
    return {
        operator.le: at_most,
        operator.ge: at_least,
        operator.lt: z3.Not(at_least),
        operator.gt: z3.Not(at_most),
        operator.eq: z3.And(at_most, at_least),
    }[op]


def calculate(run: Evaluation, op: Operator, a: Term, b: Term) -> Value:
    a, b = _counted(a), _counted(b)
    kinds = {a.kind, b.kind}
    if kinds == {Decimal, float}:
        return run.fail(error=TypeError)
    kind = Decimal if Decimal in kinds else float if float in kinds else int
    if (
        op is operator.pow
        and kind is int
        and z3.is_int_value(b.formula)
        and b.formula.as_long() == 2
    ):
        op, b = operator.mul, a
    if kind is float:
        a, b = as_float(run, a), as_float(run, b)
    x, y, is_unsigned = a.formula, b.formula, a.is_unsigned and b.is_unsigned
    if op in (operator.add, operator.sub):
        digits, is_unsigned = _plus(most(a.digits, b.digits), 1), is_unsigned and op is operator.add
        exact = Term(kind, op(x, y), most(a.places, b.places), digits=digits)
    elif op is operator.mul:
        exact = Term(kind, x * y, _plus(a.places, b.places), digits=_plus(a.digits, b.digits))
    elif op is operator.truediv:
        run.fail(_is_zero(y), ZeroDivisionError if kind is not Decimal else None)
        exact = _quotient(kind, a, b)
        if kind is int:
            run.fail(_too_large(exact, float), OverflowError)
            is_whole = z3.And(x % y == 0, z3.Abs(x) <= 2**53) if z3.is_int_value(y) else None
            return _near(run, replace(exact, kind=float, is_unsigned=is_unsigned), is_whole)
    elif op in (operator.floordiv, operator.mod) and kind is int:
        run.fail(_is_zero(y), ZeroDivisionError)
        exact = whole(floor_of(x, y) if op is operator.floordiv else x - y * floor_of(x, y))
        exact = replace(exact, digits=most(a.digits, b.digits))
    elif op in (operator.floordiv, operator.mod) and kind is Decimal:
        run.fail(_is_zero(y))
        times = z3.ToReal(to_whole(real(x) / real(y), decimal.ROUND_DOWN))
        if (digits := _plus(a.digits, b.places)) is None or digits > _PRECISION:
            run.fail(z3.Abs(times) >= 10**_PRECISION, decimal.InvalidOperation)
            digits = _PRECISION
        exact = Term(kind, times, 0, digits=digits)
        if op is operator.mod:
            exact = Term(kind, x - y * times, most(a.places, b.places), digits=b.digits)
    else:
        raise NotUnderstood
    return rounded(run, replace(exact, is_unsigned=is_unsigned))


def floor_of(a: Formula, b: Formula) -> Formula:
    if z3.is_int_value(b) and b.as_long() > 0:
        return a / b
    return z3.If(b > 0, a / b, -a / -b)  # z3 rounds so that the remainder is positive


def signed(run: Evaluation, op: Callable[[Any], Any], value: Term) -> Value:
    """Unary minus, plus and `abs`, which round a Decimal too."""
    a = _counted(value)
    formula = (z3.Abs if op is abs else op)(a.formula)
    exact = Term(a.kind, formula, a.places, digits=a.digits, is_unsigned=op is abs)
    return rounded(run, exact) if a.kind is Decimal else exact


def rounded(run: Evaluation, exact: Term) -> Value:
    if exact.kind is int:
        return exact
    exact = replace(exact, formula=real(exact.formula))
    overflows = FALSE if run.width else _too_large(exact, exact.kind)
    if exact.kind is Decimal:
        run.fail(overflows, decimal.Overflow)
        return _near(run, exact)
    is_up = TRUE if exact.is_unsigned else exact.formula > 0
    endless = choice([(is_up, Const(math.inf)), (no(is_up), Const(-math.inf))])
    return choice([(no(overflows), _near(run, exact)), (overflows, endless)])


def as_float(run: Evaluation, value: Term) -> Term:
    if value.kind is float:
        return value
    exact = replace(_counted(value), kind=float, origin=None, unrounded=None)
    exact = replace(exact, formula=real(exact.formula))
    if value.kind is Decimal:
        if _too_large(exact, float) is not FALSE and not run.width:
            raise NotUnderstood
        return _near(run, exact)
    run.fail(FALSE if run.width else _too_large(exact, float), OverflowError)
    return exact if _is_held(value, float) else _near(run, exact, z3.Abs(exact.formula) <= 2**53)


def to_whole(x: Formula, mode: str) -> Formula:
    if z3.is_int(x):
        return x
    x, unit = _as_ratio(z3.simplify(x)) or (x, 1)

    def floor(top: Formula, bottom: int) -> Formula:
        return top / bottom if z3.is_int(top) else z3.ToInt(top / bottom)

    size = z3.Abs(x)
    up = floor(2 * size + unit, 2 * unit)
    is_tie = 2 * unit * up == 2 * size + unit
    found = {
        decimal.ROUND_DOWN: floor(size, unit),
        decimal.ROUND_UP: -floor(-size, unit),
        decimal.ROUND_HALF_UP: up,
        decimal.ROUND_HALF_DOWN: -floor(unit - 2 * size, 2 * unit),
        decimal.ROUND_HALF_EVEN: z3.If(z3.And(is_tie, up % 2 == 1), up - 1, up),
    }
    if mode in (decimal.ROUND_FLOOR, decimal.ROUND_CEILING):
        return floor(x, unit) if mode == decimal.ROUND_FLOOR else -floor(-x, unit)
    if mode not in found:
        raise NotUnderstood
    return z3.If(x >= 0, found[mode], -found[mode])


def _as_ratio(x: Formula, depth: int = 8) -> tuple[Formula, int] | None:
    """A whole number over a constant, which z3 rounds far better than it does a real."""
    if z3.is_rational_value(x) or z3.is_to_real(x):
        return (x.arg(0), 1) if z3.is_to_real(x) else (x.numerator(), x.denominator_as_long())
    is_choice = z3.is_app_of(x, z3.Z3_OP_ITE)
    if not depth or not (is_choice or z3.is_add(x) or z3.is_mul(x)):
        return None
    parts = [found for e in x.children()[is_choice:] if (found := _as_ratio(e, depth - 1))]
    if len(parts) + is_choice < x.num_args():
        return None
    if z3.is_mul(x):
        return z3.Product([top for top, _ in parts]), math.prod(bottom for _, bottom in parts)
    unit = math.lcm(*(bottom for _, bottom in parts))
    tops = [top * (unit // bottom) for top, bottom in parts]
    return z3.If(x.arg(0), *tops) if is_choice else z3.Sum(tops), unit


def as_int(value: Term, mode: str) -> Term:
    a = _counted(value)
    return whole(to_whole(a.formula, mode), _plus(a.digits, 1), is_unsigned=a.is_unsigned)


def quantized(run: Evaluation, value: Term, places: int, mode: str) -> Term:
    if not 0 <= places < _PRECISION:
        raise NotUnderstood
    found = value.formula
    if value.places is None or value.places > places:
        found = z3.ToReal(to_whole(found * 10**places, mode)) / 10**places
    room, digits = _PRECISION - places, _plus(value.digits, 1)
    if digits is None or digits > room:
        run.fail(z3.Abs(found) >= 10**room, decimal.InvalidOperation)
    digits = min(digits or room, room)
    return Term(Decimal, found, places, digits=digits, is_unsigned=value.is_unsigned)


def round_float(run: Evaluation, value: Term, places: int) -> Value:
    if not 0 <= places < _PRECISION:
        raise NotUnderstood
    found = z3.ToReal(to_whole(value.formula * 10**places, decimal.ROUND_HALF_EVEN)) / 10**places
    return _near(
        run, Term(float, found, digits=_plus(value.digits, 1), is_unsigned=value.is_unsigned)
    )


def total(run: Evaluation, items: Value, start: Value, how: str = "sum") -> Value:
    """`sum`. It is of the start's type until an item has a wider one."""
    if not isinstance(start, Const | Term):
        raise NotUnderstood
    found = list(sequences.samples(items))
    terms = [_counted(term(each)) for each in (start, *found) if not is_none(each)]
    wide = {each.kind for each in terms} - {int}
    if len(wide) > 1:
        raise NotUnderstood
    first, kind = _counted(term(start)), next(iter(wide), int)

    def some(test: Callable[[Value], bool]) -> Formula:
        def passes(item: Value) -> Formula:
            return any_of(when for when, each in cases(item) if test(each))

        return sequences.exists(run, items, passes)

    def added(op: Callable[[Formula], Formula]) -> Formula:
        def summand(item: Value) -> Formula:
            parts = [(when, op(number(term(v)))) for when, v in cases(item) if not is_none(v)]
            result = parts[-1][1] if parts else z3.IntVal(0)
            for when, each in reversed(parts[:-1]):
                result = either(when, each, result)
            return result

        rest = sequences.added(run, items, summand)
        return rest if _is_zero(first.formula) is TRUE else op(first.formula) + rest

    if any(map(is_none, found)):
        run.fail(some(is_none), TypeError)
    digits = _plus(most(*(each.digits for each in terms)), _LENGTH_DIGITS)
    is_unsigned = all(each.is_unsigned for each in terms)
    places = most(*(each.places for each in terms))
    exact = Term(kind, added(lambda x: x), places, digits=digits, is_unsigned=is_unsigned)
    if kind is int:
        return exact
    result: Value = (exact := replace(exact, formula=real(exact.formula)))
    if not (run.width or (kind is Decimal and _is_held(exact, Decimal))):
        size = exact.formula if is_unsigned else real(added(z3.Abs))
        label = "sum" if kind is Decimal or sys.version_info < (3, 12) else how
        made = sealed.applied(label, OBJECT, sealed.boxed(items), sealed.boxed(start))
        result = _rough(run, exact, size, made, all(each.kind is kind for each in terms[1:]))
    if first.kind is kind:
        return result
    is_wide = some(lambda each: not is_none(each) and term(each).kind is kind)
    narrow: Value = whole(z3.ToInt(exact.formula), digits, is_unsigned=is_unsigned)
    if all(each.kind is kind for each in terms[1:]):
        narrow = start
    return choice([(is_wide, result), (no(is_wide), narrow)])


def _rough(run: Evaluation, exact: Term, size: Formula, made: Formula, is_pure: bool) -> Value:
    """A sum in which each step may have been rounded. `size` adds up the items without signs."""
    slack = size * z3.RealVal(str(_SLACK[exact.kind] * 10**_LENGTH_DIGITS)) + _TINY
    error = _within(sealed.applied("error", z3.RealSort(), made), slack)
    near = either(_fits(exact, size), exact.formula, exact.formula + error)
    result = replace(exact, formula=z3.If(near < 0, 0, near) if exact.is_unsigned else near)
    if exact.digits is not None and exact.digits < _SAFE_DIGITS[exact.kind]:
        return result
    overflows = z3.And(size > _HUGE, sealed.applied("overflows", z3.BoolSort(), made))
    if exact.kind is Decimal:
        run.fail(overflows, decimal.Overflow)
        return result
    if not (is_pure and exact.is_unsigned):
        run.fail(z3.And(overflows, sealed.applied("raises", z3.BoolSort(), made)))
    endless = Const(math.inf) if exact.is_unsigned else Sealed(made)
    return choice([(no(overflows), result), (overflows, endless)])


def _near(run: Evaluation, exact: Term, fits: Formula = None) -> Term:
    if run.width or (exact.kind is Decimal and _is_held(exact, Decimal)):
        return exact
    x = exact.formula
    slack = z3.Abs(x) * z3.RealVal(str(_SLACK[exact.kind])) + _TINY
    if exact.kind is float and exact.digits is not None and exact.digits <= 12:
        slack = _within(slack, z3.RealVal("1/4000"))  # the solver may not know that it is small
    near = x + _within(sealed.applied(("error", exact.kind), z3.RealSort(), x), slack)
    near = z3.If(z3.Or(z3.And(x >= 0, near < 0), z3.And(x <= 0, near > 0)), 0, near)
    found = either(_fits(exact, z3.Abs(x)) if fits is None else fits, x, near)
    return replace(exact, formula=found, unrounded=x, digits=_plus(exact.digits, 1))


def _within(error: Formula, slack: Formula) -> Formula:
    return z3.If(z3.And(error <= slack, error >= -slack), error, 0)


def _fits(exact: Term, size: Formula) -> Formula:
    if exact.kind is not Decimal or exact.places is None or exact.places > _PRECISION:
        return FALSE
    return size < 10 ** (_PRECISION - exact.places)


def _is_held(value: Term, kind: type) -> bool:
    """Whether rounding it as a float or a Decimal would leave it as it is."""
    if kind is float:
        is_short = value.kind is int and value.digits is not None and value.digits <= 15
        return is_short or value.kind in (bool, float)
    if value.kind is Decimal and value.unrounded is not None:
        return True
    length = _plus(value.digits, value.places)
    return value.kind is not float and length is not None and length <= _PRECISION


def _too_large(exact: Term, kind: type) -> Formula:
    if exact.digits is not None and exact.digits < _SAFE_DIGITS[kind]:
        return FALSE
    x = real(exact.formula)
    return all_of([z3.Abs(x) > _HUGE, sealed.applied(("overflows", kind), z3.BoolSort(), x)])


def _quotient(kind: type, a: Term, b: Term) -> Term:
    """A division that always comes out even, as by 100, adds a known number of places."""
    x, y, places = real(a.formula), z3.simplify(real(b.formula)), None
    digits = _plus(a.digits, b.places if b.kind is not float else None)
    if z3.is_rational_value(y) and y.as_fraction():
        inverse = 1 / y.as_fraction()
        even = next((n for n in range(10) if (inverse * 10**n).denominator == 1), None)
        places, digits = _plus(a.places, even), _plus(a.digits, len(str(abs(int(inverse)))))
    return Term(kind, x / y, places, digits=digits)


def _is_zero(formula: Formula) -> Formula:
    if z3.is_int_value(formula) or z3.is_rational_value(formula):
        return TRUE if formula.as_string() == "0" else FALSE
    return formula == 0


def _counted(value: Term) -> Term:
    if value.kind not in NUMBERS:
        raise NotUnderstood
    return whole(number(value), 1, is_unsigned=True) if value.kind is bool else value


def _plus(a: int | None, b: int | None) -> int | None:
    return None if a is None or b is None else a + b
