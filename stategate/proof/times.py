"""Dates, times and the spans between them."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta, timezone

import z3  # type: ignore[import-untyped]

from stategate.proof import laws, numeric
from stategate.proof.evaluation import Evaluation
from stategate.proof.terms import (
    DAY,
    FALSE,
    MICROSECOND,
    TRUE,
    Const,
    Formula,
    NotUnderstood,
    Term,
    Value,
    no,
    term,
    whole,
)

KINDS = (date, datetime, time, timedelta)
_LAST_DAY = date.max.toordinal()
_SECOND = 1_000_000
_UNITS = ("days", "seconds", "microseconds", "milliseconds", "minutes", "hours", "weeks")
_CLOCK = {"hour": (3600 * _SECOND, 24), "minute": (60 * _SECOND, 60), "second": (_SECOND, 60)}
_PARTS = ("year", "month", "day")


def require_comparable(run: Evaluation, a: Term, b: Term) -> None:
    if not a.aware.eq(b.aware):
        run.fail(a.aware != b.aware, TypeError)


def calculate(run: Evaluation, op: numeric.Operator, a: Term, b: Term) -> Value:
    if op is operator.mul and {a.kind, b.kind} == {int, timedelta}:
        return _span(run, a.formula * b.formula)
    if op is operator.sub and a.kind is b.kind and a.kind in (date, datetime):
        require_comparable(run, a, b)
        return Term(timedelta, (a.formula - b.formula) * (DAY if a.kind is date else 1))
    if op in (operator.truediv, operator.floordiv) and a.kind is b.kind is timedelta:
        return numeric.calculate(run, op, whole(a.formula), whole(b.formula))
    if op is operator.add and a.kind is timedelta:
        a, b = b, a
    if op not in (operator.add, operator.sub) or b.kind is not timedelta:
        raise NotUnderstood
    if a.kind is timedelta:
        return _span(run, op(a.formula, b.formula))
    if a.kind is date:
        day = op(a.formula, _days(b.formula))
        run.fail(z3.Or(day < 1, day > _LAST_DAY), OverflowError)
        return Term(date, day)
    if a.kind is not datetime:
        raise NotUnderstood
    moment = replace(a, formula=op(a.formula, b.formula), origin=None)
    local = _local(run, moment)
    run.fail(z3.Or(local < 0, local >= _LAST_DAY * DAY), OverflowError)
    return moment


def attribute(run: Evaluation, value: Term, name: str) -> Value:
    if value.kind is timedelta and name in ("days", "seconds"):
        return whole(_days(value.formula) if name == "days" else value.formula % DAY / _SECOND, 9)
    if value.kind in (datetime, time) and name in _CLOCK:
        unit, count = _CLOCK[name]
        return whole(_local(run, value) % (unit * count) / unit, 2, is_unsigned=True)
    if value.kind in (date, datetime) and name in _PARTS:
        parts = _civil(day := _day(run, value))
        if run.width is None:
            parts = (_month(day) / 12, _month(day) % 12 + 1, parts[2])
        return whole(parts[_PARTS.index(name)], 5, is_unsigned=True)
    raise NotUnderstood


def method(
    run: Evaluation, value: Term, name: str, given: Sequence[Value], named: Mapping[str, Value]
) -> Value:
    has_day = value.kind in (date, datetime)
    match name, given:
        case "replace", [] if value.kind is date and set(named) <= set(_PARTS):
            old = dict(zip(_PARTS, map(whole, _civil(value.formula)), strict=True))
            return made(run, date, [], {**old, **named})
        case _ if named:
            pass
        case "total_seconds", [] if value.kind is timedelta:
            seconds = term(Const(_SECOND))
            return numeric.calculate(run, operator.truediv, whole(value.formula), seconds)
        case "date", [] if value.kind is datetime:
            return Term(date, _day(run, value))
        case "time", [] if value.kind is datetime:
            return Term(time, _local(run, value) % DAY, aware=FALSE)
        case "toordinal", [] if has_day:
            return whole(_day(run, value), 7)
        case "weekday" | "isoweekday", [] if has_day:
            return whole((_day(run, value) + 6) % 7 + int(name == "isoweekday"), 1)
        case "astimezone", [Const(timezone() as zone)] if (
            value.aware is TRUE and value.kind is datetime
        ):
            offset = None if zone is UTC else z3.IntVal(zone.utcoffset(None) // MICROSECOND)
            moved = Term(datetime, value.formula, offset=offset)
            for each in (value.formula, _local(run, moved)):
                run.fail(z3.Or(each < 0, each >= _LAST_DAY * DAY), OverflowError)
            return moved
    raise NotUnderstood


def made(run: Evaluation, kind: type, given: Sequence[Value], named: Mapping[str, Value]) -> Value:
    """`timedelta(...)` or `date(...)` of whole numbers."""
    names = _UNITS if kind is timedelta else _PARTS
    parts = {n: term(each) for n, each in (*zip(names, given, strict=False), *named.items())}
    is_plain = len(parts) == len(given) + len(named) and set(parts) <= set(names)
    if not (is_plain and all(each.kind is int for each in parts.values())):
        raise NotUnderstood
    if kind is timedelta:
        ticks = (timedelta(**{n: 1}) // MICROSECOND * each.formula for n, each in parts.items())
        return _span(run, z3.Sum(list(ticks)))
    if len(parts) < len(_PARTS):
        raise NotUnderstood
    year, month, day = (parts[each].formula for each in _PARTS)
    is_leap = z3.And(year % 4 == 0, z3.Or(year % 100 != 0, year % 400 == 0))
    is_short = z3.Or([month == each for each in (4, 6, 9, 11)])
    last = z3.If(month == 2, z3.If(is_leap, 29, 28), z3.If(is_short, 30, 31))
    is_valid = z3.And(year >= 1, year <= 9999, month >= 1, month <= 12, day >= 1, day <= last)
    is_short_number = all(each.digits is not None and each.digits < 10 for each in parts.values())
    run.fail(no(is_valid), ValueError if is_short_number else None)
    y, m = z3.If(month <= 2, year - 1, year), z3.If(month <= 2, month + 9, month - 3)
    return Term(date, 365 * y + y / 4 - y / 100 + y / 400 + (153 * m + 2) / 5 + day - 306)


def _span(run: Evaluation, ticks: Formula) -> Term:
    least, greatest = (each // MICROSECOND for each in (timedelta.min, timedelta.max))
    run.fail(z3.Or(ticks < least, ticks > greatest), OverflowError)
    return Term(timedelta, ticks)


def _days(ticks: Formula) -> Formula:
    if z3.is_mul(ticks) and z3.is_int_value(ticks.arg(1)) and ticks.arg(1).as_long() == DAY:
        return ticks.arg(0)
    return ticks / DAY


def _local(run: Evaluation, value: Term) -> Formula:
    is_utc = value.offset is None or (run.width and not z3.is_int_value(value.offset))
    return value.formula if is_utc else value.formula + value.offset


def _day(run: Evaluation, value: Term) -> Formula:
    return value.formula if value.kind is date else _local(run, value) / DAY + 1


def _month(ordinal: Formula) -> Formula:
    """Months since the year 0. That they never run backwards is hard to see from the calendar."""
    made, is_new = laws.define("month", None, [z3.IntSort(), z3.IntSort()])
    if is_new:
        (a, b), count = z3.Ints("@a @b"), made.function
        year, month, _ = _civil(a)
        made.laws = [
            laws.always([a, b], z3.Implies(a <= b, count(a) <= count(b)), count(a), count(b))
        ]
        made.further = [(1, laws.always([a], count(a) == 12 * year + month - 1, count(a)))]
    return made.function(ordinal)


def _civil(ordinal: Formula) -> tuple[Formula, Formula, Formula]:
    """Counted in years that start in March, so that a leap day comes last."""
    days = ordinal + 305
    century = (4 * days + 3) / 146097
    in_century = days - 146097 * century / 4
    year = (4 * in_century + 3) / 1461
    in_year = in_century - 1461 * year / 4
    month = (5 * in_year + 2) / 153
    is_next = month >= 10
    day = in_year - (153 * month + 2) / 5 + 1
    return 100 * century + year + z3.If(is_next, 1, 0), z3.If(is_next, month - 9, month + 3), day
