"""The attributes, methods and standard functions that are understood."""

import ast
import decimal
import inspect
import itertools
import math
import operator
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, ValuesView
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from types import MethodDescriptorType, NoneType
from typing import Any

import z3  # type: ignore[import-untyped]

from stategate.proof import containers, names, numeric, ranking, sequences, texts, times
from stategate.proof.containers import DICTS, iterated, members
from stategate.proof.evaluation import Evaluation
from stategate.proof.operators import calculate, compare, folded, signed
from stategate.proof.sequences import exists, mapped
from stategate.proof.symbols import Record
from stategate.proof.terms import (
    NUMBERS,
    TRUE,
    Chain,
    Collection,
    Const,
    Items,
    NotUnderstood,
    Row,
    Term,
    Value,
    are_plain,
    is_none,
    kind_of,
    merged,
    most,
    no,
    term,
    whole,
)

_TO_WHOLE = {
    int: decimal.ROUND_DOWN,
    math.trunc: decimal.ROUND_DOWN,
    math.floor: decimal.ROUND_FLOOR,
    math.ceil: decimal.ROUND_CEILING,
    round: decimal.ROUND_HALF_EVEN,
}
_SET_OPERATORS = {
    "union": operator.or_,
    "intersection": operator.and_,
    "difference": operator.sub,
    "symmetric_difference": operator.xor,
}
_LONGEST_RANGE = 64  # that is written out


@dataclass(frozen=True)
class Call:
    """The arguments of a call, each in one of its cases, and the means to call one of them."""

    run: Evaluation
    values: list[Any]
    named: Mapping[str, Any]
    invoke: Callable[..., Value]

    def has_only(self, *options: str) -> bool:
        return set(self.named) <= set(options)

    @property
    def key(self) -> ranking.Key:
        function = self.named.get("key", Const(None))
        return None if is_none(function) else lambda item: self.invoke(function, item)

    def flag(self, name: str) -> bool:
        if not are_plain(value := self.named.get(name, Const(False))):
            raise NotUnderstood
        return bool(value.value)


def attribute(run: Evaluation, owner: Value, name: str) -> Value:
    match owner:
        case Const(None) if not hasattr(None, name):
            return run.fail(error=AttributeError)
        case Const(Enum() as member) if name in ("name", "value") and are_plain(owner):
            return names.constant(getattr(member, name))
        case Const(Enum()):
            raise NotUnderstood
        case Const(plain) if are_plain(owner):
            return folded(run, lambda: getattr(plain, name, ...))
        case Const(other):
            return names.constant(names.member(other, name))
    return times.attribute(run, term(owner), name)


def method(call: Call, owner: Any, name: str) -> Value:
    run, values, kind = call.run, call.values, kind_of(owner)
    if is_none(owner) and not hasattr(None, name):
        return run.fail(error=AttributeError)
    if isinstance(getattr(owner, "value", None), Enum):
        found = inspect.getattr_static(owner.value, name, None)
        if not isinstance(found, MethodDescriptorType):  # as those of `str` are
            raise NotUnderstood
    if are_plain(owner, *values, *call.named.values()) and hasattr(kind, name):
        constants = {key: each.value for key, each in call.named.items()}
        return folded(
            run, getattr(owner.value, name), *(each.value for each in values), **constants
        )
    if (
        kind is re.Pattern
        and name in ("match", "fullmatch", "search")
        and len(values) == 1
        and not call.named
    ):
        return texts.matched(owner.value, name, values[0])
    if isinstance(owner, Collection) and not call.named:
        return _of_collection(run, owner, name, values)
    value = term(owner)
    if isinstance(owner, Term) and not hasattr(value.kind, name):
        return run.fail(error=AttributeError)
    if value.kind is str and not call.named:
        return texts.method(run, value.formula, name, values)
    if (
        value.kind is Decimal
        and name in ("quantize", "to_integral_value")
        and call.has_only("rounding")
    ):
        given = [
            *([] if name == "quantize" else [Const(Decimal(1))]),
            *values,
            *call.named.values(),
        ]
        match [*given, Const(decimal.ROUND_HALF_EVEN)]:
            case [Const(Decimal() as unit), Const(str(mode)), *rest] if len(rest) < 2:
                if name == "quantize" or (value.digits or 99) < 27:
                    return numeric.quantized(run, value, -int(unit.as_tuple().exponent), mode)
    return times.method(run, value, name, values, call.named)


def _of_collection(run: Evaluation, owner: Collection, name: str, values: list[Value]) -> Value:
    match name, values:
        case "get", [key, *fallback] if owner.kind in DICTS and len(fallback) < 2:
            is_there, value = containers.look_up(run, owner, key)
            return merged([(is_there, value), (no(is_there), (*fallback, Const(None))[0])])
        case "keys", [] if owner.kind in DICTS:
            return members(run, owner)
        case "items", [] if owner.kind in DICTS:
            return containers.entries(run, owner)
        case "values", [] if owner.kind in DICTS:
            pairs = containers.entries(run, owner)
            return mapped(
                run, pairs, lambda pair: (TRUE, containers.part(run, pair, 1)), ValuesView
            )
        case "copy", [] if owner.kind in (list, set, dict):
            return owner
        case "count", [wanted] if owner.kind in (list, tuple):
            return containers.count(run, owner, wanted)
        case "index", [wanted] if owner.kind in (list, tuple):

            def step(pair: Any) -> sequences.Found:
                return containers.has(run, Row(list, pair.items[1:]), wanted), pair.items[0]

            is_there, place = sequences.scan(run, sequences.numbered(run, owner), step)
            run.fail(no(is_there), ValueError)
            return place
        case _, [given] if containers.is_set(owner) and hasattr(owner.kind, name):
            other = containers.as_set(run, members(run, given), set)
            if name in _SET_OPERATORS:
                return calculate(run, _SET_OPERATORS[name], owner, other)
            if name in ("issubset", "issuperset"):
                return compare(run, ast.LtE() if name == "issubset" else ast.GtE(), owner, other)
            if name == "isdisjoint":
                return Term(bool, no(exists(run, owner, lambda x: containers.has(run, other, x))))
    raise NotUnderstood


def function(call: Call, which: Any) -> Value:
    if which is range and 0 < len(call.values) < 4 and not call.named:
        return _range(call.values)
    if are_plain(*call.values, *call.named.values()) and which not in (
        set,
        list,
        tuple,
        dict,
        frozenset,
        Counter,
    ):
        constants = {name: each.value for name, each in call.named.items()}
        if which is re.compile:
            return Const(_pattern(call.values, call.named))
        if which not in (re.match, re.fullmatch, re.search):
            return folded(call.run, which, *(each.value for each in call.values), **constants)
    for kind in (_of_scalars, _of_items, _arranging):
        if (found := kind(call, which)) is not None:
            return found
    raise NotUnderstood


def _of_scalars(call: Call, which: Any) -> Value | None:
    run = call.run
    if which in (timedelta, date):
        return times.made(run, which, call.values, call.named)
    match call.values:
        case [pattern, subject, *flags] if which in (re.match, re.fullmatch, re.search):
            return texts.matched(_pattern([pattern, *flags], call.named), which.__name__, subject)
        case _ if call.named:
            return None
        case [value] if which is bool:
            return Term(bool, run.truth(value))
        case [value] if which is abs:
            return signed(run, abs, value)
        case [value] if which is str:
            return texts.printed(run, value)
        case [Term(kind) as value] if kind in NUMBERS and which in _TO_WHOLE:
            return numeric.as_int(value, _TO_WHOLE[which])
        case [Term(kind) as value, Const(int(places))] if which is round and kind is Decimal:
            return numeric.quantized(run, value, places, decimal.ROUND_HALF_EVEN)
        case [Term(kind) as value, Const(int(places))] if (
            which is round and kind is int and places >= 0
        ):
            return value
        case [Term(kind) as value, Const(int(places))] if which is round and kind is float:
            return numeric.round_float(run, value, places)
        case [Term(kind) as value] if which is float and kind in NUMBERS:
            return numeric.as_float(run, value)
        case [Term(kind) as value] if which is Decimal and kind in (int, Decimal, float):
            known = None if kind is float else value.places
            exact = numeric.real(value.formula)
            return Term(Decimal, exact, known, digits=value.digits, is_unsigned=value.is_unsigned)
        case [Term(kind) as value] if which is Decimal and kind is str and value.printed:
            return function(Call(run, [value.printed], {}, call.invoke), Decimal)
        case [a, b] if which is divmod and kind_of(a) is kind_of(b) is int:
            return Row(
                tuple, tuple(calculate(run, op, a, b) for op in (operator.floordiv, operator.mod))
            )
        case [value, kinds] if which is isinstance:
            return Const(issubclass(_class_of(value), _classes(kinds)))
    return None


def _of_items(call: Call, which: Any) -> Value | None:
    run = call.run
    match call.values:
        case [items, *start] if (
            which is sum and call.has_only("start") and len(start) + len(call.named) < 2
        ):
            first = (*start, *call.named.values(), Const(0))[0]
            return total(run, sequences.forced(run, iterated(run, items)), first)
        case [first, *others] if which in (min, max) and call.has_only(
            "key", *([] if others else ["default"])
        ):
            items = Row(list, (first, *others)) if others else members(run, first)
            is_there, best = ranking.extreme(run, items, call.key, is_max=which is max)
            if "default" not in call.named:
                run.fail(no(is_there), ValueError)
                return best
            return merged([(is_there, best), (no(is_there), call.named["default"])])
        case _ if call.named:
            return None
        case [items] if which is any:
            return Term(bool, exists(run, members(run, items), run.truth))
        case [items] if which is all:
            return Term(bool, no(exists(run, members(run, items), lambda x: no(run.truth(x)))))
        case [items] if which is len and kind_of(items) is not Iterator:
            return run.each(lambda each: sequences.size(run, each), iterated(run, items))
        case [items, *fallback] if (
            which is next and kind_of(items) is Iterator and len(fallback) < 2
        ):
            is_there, value = sequences.scan(run, items, lambda item: (TRUE, item))
            if not fallback:
                run.fail(no(is_there), StopIteration)
            return merged([(is_there, value), *((no(is_there), each) for each in fallback)])
        case [] if which in (list, tuple, set, frozenset, dict, Counter):
            return Row(which, ())
        case [items] if which in (list, tuple):
            return mapped(run, iterated(run, items), lambda item: (TRUE, item), which)
        case [items] if which in (set, frozenset):
            return containers.as_set(run, members(run, items), which)
        case [items] if which is dict:
            return (
                items if kind_of(items) is dict else containers.as_dict(run, iterated(run, items))
            )
        case [items] if which is Counter and kind_of(items) not in DICTS:
            return containers.counted(run, iterated(run, items))
    return None


def _arranging(call: Call, which: Any) -> Value | None:
    run = call.run

    def each_of(items: Value, make: Callable[[Value], Value]) -> Value:
        return Chain(Iterator, iterated(run, items), make)

    def settled(items: Value) -> Value:
        """A generator would be run too far, and might raise where Python does not."""
        with run.apart() as errors:
            found = sequences.forced(run, iterated(run, items))
        if errors:
            raise NotUnderstood
        return found

    match call.values:
        case [items] if which is sorted and call.has_only("key", "reverse"):
            return ranking.in_order(
                run, iterated(run, items), call.key, is_reversed=call.flag("reverse")
            )
        case [_, *_] if which is zip and call.has_only("strict"):
            return sequences.zipped(
                run, list(map(settled, call.values)), is_strict=call.flag("strict")
            )
        case [items, *start] if (
            which is enumerate and call.has_only("start") and len(start) + len(call.named) < 2
        ):
            first = (*start, *call.named.values(), Const(0))[0]
            if kind_of(first) is not int:
                return None

            def shifted(pair: Any) -> sequences.Found:
                place = (
                    calculate(run, operator.add, pair.items[0], first)
                    if start or call.named
                    else pair.items[0]
                )
                return TRUE, Row(tuple, (place, pair.items[1]))

            return mapped(run, sequences.numbered(run, settled(items)), shifted, Iterator)
        case _ if call.named:
            return None
        case [items] if which is itertools.pairwise:
            dense = sequences.packed(run, settled(items))
            length = z3.If(dense.length > 0, dense.length - 1, 0)
            return Items(
                length, lambda n: Row(tuple, (dense.at(n), dense.at(z3.simplify(n + 1)))), Iterator
            )
        case [items] if which is reversed and kind_of(items) in (list, tuple, range):
            return sequences.backward(run, items, Iterator)
        case [items] if which is iter:
            return each_of(items, lambda item: Row(list, (item,)))
        case [make, items] if which is map:
            return each_of(items, lambda item: Row(list, (call.invoke(make, item),)))
        case [test, items] if which is filter:
            passes = (lambda x: x) if is_none(test) else lambda x: call.invoke(test, x)
            return each_of(items, lambda x: sequences.row(list, [(run.truth(passes(x)), x)]))
        case parts if which is itertools.chain:
            return each_of(Row(list, tuple(parts)), lambda each: iterated(run, each))
    return None


def total(run: Evaluation, items: Value, start: Value, how: str = "sum") -> Value:
    if not (isinstance(items, Row) and items.is_fixed and (kind_of(start) is not float)):
        return numeric.total(run, items, start, how)
    if sequences.is_unordered(items) or any(kind_of(e) is float for e in sequences.samples(items)):
        return numeric.total(run, items, start, how)
    if kind_of(start) is str:
        raise NotUnderstood
    for item in items.items:
        start = calculate(run, operator.add, start, item)
    return start


def _range(values: list[Any]) -> Value:
    if any(kind_of(each) is not int for each in values):
        raise NotUnderstood
    if are_plain(*values) and values[-1].value:
        numbers = range(*(each.value for each in values))
        if not numbers[_LONGEST_RANGE:]:
            return Row(range, tuple(map(Const, numbers)))
    if len(values) > 2:
        raise NotUnderstood
    low, high = (term(each) for each in ([Const(0), *values])[-2:])
    digits = most(low.digits, high.digits)
    length = z3.If(high.formula > low.formula, z3.simplify(high.formula - low.formula), 0)
    is_unsigned = low.is_unsigned
    return Items(
        length,
        lambda n: whole(z3.simplify(low.formula + n), digits, is_unsigned=is_unsigned),
        range,
    )


def _pattern(values: list[Any], named: Mapping[str, Any]) -> re.Pattern[str]:
    if not all(isinstance(each, Const) for each in (*values, *named.values())):
        raise NotUnderstood
    try:
        made: re.Pattern[str] = re.compile(
            *(e.value for e in values), **{n: e.value for n, e in named.items()}
        )
    except (re.error, TypeError, ValueError):
        raise NotUnderstood from None
    return made


def _class_of(value: Value) -> type:
    kind = value.model if isinstance(value, Record) else kind_of(value)
    if kind is None or kind in (Iterator, sequences.Shuffled, ValuesView):
        raise NotUnderstood
    return NoneType if is_none(value) else kind


def _classes(value: Value) -> tuple[type, ...]:
    if isinstance(value, Row) and value.kind is tuple and value.is_fixed:
        return tuple(kind for each in value.items for kind in _classes(each))
    if not (isinstance(value, Const) and isinstance(value.value, type)):
        raise NotUnderstood
    if type(value.value).__module__.partition(".")[0] not in ("builtins", "enum", "pydantic"):
        raise NotUnderstood  # its metaclass may have its own idea of an instance
    return (value.value,)
