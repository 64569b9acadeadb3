"""Python values whose content is left to the solver."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from itertools import count
from math import isfinite
from typing import Any

import z3  # type: ignore[import-untyped]

Formula = Any  # z3 has no type hints
TRUE, FALSE = z3.BoolVal(True), z3.BoolVal(False)
MICROSECOND = timedelta(microseconds=1)
DAY = timedelta(days=1) // MICROSECOND
YEAR_ONE = datetime.min.replace(tzinfo=UTC)
NUMBERS = (bool, int, Decimal, float)
OBJECT = z3.DeclareSort("Object")  # any Python value, of which only its sameness is known
INT_DIGITS = 10_000  # JSON is read with fewer
_INDICES = count()
_MOST_CONSTANTS = 12  # that are kept apart as cases


class NotUnderstood(Exception):
    """The operation at hand has no exact translation."""


class GiveUp(Exception):
    """Nor has the function around it, since what follows depends on what it does."""


Pairs = list[tuple[Formula, Formula]]


class Value:
    """What an expression gives."""

    def put(self, pairs: Pairs) -> "Value":
        """The same with other indices into lists."""
        return self

    @property
    def can_change(self) -> bool:
        """Whether code that is not understood could change it, or anything in it."""
        return True


@dataclass(frozen=True, eq=False)
class Unknown(Value):
    """Any value at all, or any with this truth: what stops an `and` is never True."""

    truth: bool | None = None


OPAQUE = Unknown()


@dataclass(frozen=True, eq=False)
class Const(Value):
    value: Any
    can_change = False


@dataclass(frozen=True, eq=False)
class Term(Value):
    """A scalar. A date counts days, and a datetime, a time or a timedelta microseconds."""

    kind: type
    formula: Formula
    places: int | None = None  # the most that a Decimal has
    aware: Formula = TRUE
    offset: Formula = None  # from UTC, if there may be one
    digits: int | None = None  # the most that a number has before the point
    is_unsigned: bool = False
    unrounded: Formula = None
    origin: Formula = None  # tells 1.0 from 1.00, which are equal but print differently
    printed: "Term | None" = None  # the int or Decimal that a text was made from
    can_change = False

    def put(self, pairs: Pairs) -> "Term":
        parts = ("formula", "aware", "offset", "unrounded", "origin")
        changed = {name: put(getattr(self, name), pairs) for name in parts}
        return replace(self, printed=self.printed and self.printed.put(pairs), **changed)


@dataclass(frozen=True, eq=False)
class Sealed(Value):
    """The result of pure code that is not understood: the same again on the same input."""

    formula: Formula
    truth: bool | None = None
    is_lazy: bool = False  # an iterator, which reading uses up
    shape: Value | None = None  # what a field was before its validators ran

    def put(self, pairs: Pairs) -> "Sealed":
        shape = self.shape and self.shape.put(pairs)
        return replace(self, formula=put(self.formula, pairs), shape=shape)


@dataclass(frozen=True, eq=False)
class Choice(Value):
    """Exactly one of the conditions holds, unless the code has raised."""

    options: tuple[tuple[Formula, Value], ...]

    def put(self, pairs: Pairs) -> "Choice":
        return Choice(tuple((put(when, pairs), each.put(pairs)) for when, each in self.options))

    @property
    def can_change(self) -> bool:
        return any(each.can_change for _, each in self.options)


RAISED = Choice(())


class Collection(Value):
    """A set may hold an item more than once. A dict holds pairs, and a key's last one counts."""

    kind: type
    is_distinct: bool


@dataclass(frozen=True, eq=False)
class Row(Collection):
    """A collection that is written out. With `whens`, each item is there only if its own holds."""

    kind: type
    items: tuple[Value, ...]
    whens: tuple[Formula, ...] = ()
    is_distinct: bool = False
    is_packed: bool = False  # no item is there unless those before it are

    @property
    def entries(self) -> Iterator[tuple[Formula, Value]]:
        return zip(self.whens or [TRUE] * len(self.items), self.items, strict=True)

    @property
    def is_fixed(self) -> bool:
        return all(each is TRUE for each in self.whens)

    def put(self, pairs: Pairs) -> "Row":
        whens = tuple(put(each, pairs) for each in self.whens)
        return replace(self, items=tuple(each.put(pairs) for each in self.items), whens=whens)

    @property
    def can_change(self) -> bool:
        return self.kind not in (tuple, frozenset) or any(each.can_change for each in self.items)


@dataclass(frozen=True, eq=False)
class Items(Collection):
    """A collection of any length. With `keeps`, only some of its places hold an item."""

    length: Formula
    at: Callable[[Formula], Value]
    kind: type = list
    keeps: Callable[[Formula], Formula] | None = None
    is_distinct: bool = False

    def has(self, index: Formula) -> Formula:
        return self.keeps(index) if self.keeps else TRUE

    def put(self, pairs: Pairs) -> "Items":
        own = new_index()
        return replace(
            self,
            length=put(self.length, pairs),
            at=lambda index: self.at(own).put([*pairs, (own, index)]),
            keeps=self.keeps and (lambda index: put(self.has(own), [*pairs, (own, index)])),
        )


@dataclass(frozen=True, eq=False)
class Chain(Collection):
    """Collections, one after the other. A generator makes each with `expand` when it gets there."""

    kind: type
    parts: Value
    expand: Callable[[Value], Value] | None = field(default=None)
    is_distinct: bool = False

    def put(self, pairs: Pairs) -> "Chain":
        if self.expand:
            raise GiveUp
        return replace(self, parts=self.parts.put(pairs))


def new_index() -> Formula:
    return z3.Int(f"@index!{next(_INDICES)}")


def put(formula: Formula, pairs: Pairs) -> Formula:
    if formula is None or formula is TRUE or formula is FALSE or not pairs:
        return formula
    old, new = ((z3.Ast * len(pairs))(*(pair[n].ast for pair in pairs)) for n in (0, 1))
    made = z3.Z3_substitute(TRUE.ctx.ref(), formula.ast, len(pairs), old, new)
    return type(formula)(made, TRUE.ctx)


def either(test: Formula, then: Formula, otherwise: Formula) -> Formula:
    return then if test is TRUE else otherwise if test is FALSE else z3.If(test, then, otherwise)


def all_of(formulas: Iterable[Formula]) -> Formula:
    kept = [each for each in formulas if each is not TRUE]
    if any(each is FALSE for each in kept):
        return FALSE
    return _joined(z3.Z3_mk_and, kept) if len(kept) > 1 else kept[0] if kept else TRUE


def any_of(formulas: Iterable[Formula]) -> Formula:
    kept = [each for each in formulas if each is not FALSE]
    if any(each is TRUE for each in kept):
        return TRUE
    return _joined(z3.Z3_mk_or, kept) if len(kept) > 1 else kept[0] if kept else FALSE


def _joined(make: Any, parts: list[Formula]) -> Formula:
    """`z3.And` and `z3.Or` spend most of their time on finding out that these are formulas."""
    array = (z3.Ast * len(parts))(*(each.ast for each in parts))
    return z3.BoolRef(make(TRUE.ctx.ref(), len(parts), array), TRUE.ctx)


def no(formula: Formula) -> Formula:
    return FALSE if formula is TRUE else TRUE if formula is FALSE else z3.Not(formula)


def cases(value: Value) -> tuple[tuple[Formula, Value], ...]:
    return value.options if isinstance(value, Choice) else ((TRUE, value),)


def choice(options: Iterable[tuple[Formula, Value]]) -> Value:
    flat = [(all_of([a, b]), value) for a, each in options for b, value in cases(each)]
    flat = [(when, value) for when, value in flat if when is not FALSE]
    if len(flat) <= 1:
        return flat[0][1] if flat else RAISED
    if all(is_bool(value) for _, value in flat):
        return Term(bool, any_of(all_of([when, term(value).formula]) for when, value in flat))
    return Choice(tuple(flat))


def merged(options: Iterable[tuple[Formula, Value]]) -> Value:
    """A choice with as few cases as can be, since each operation is done for every case."""
    found = cases(choice(options))
    kinds = {each.kind for _, each in found if isinstance(each, Term)}
    kinds |= {int} if len(found) > _MOST_CONSTANTS else set()
    groups: dict[Any, list[tuple[Formula, Value]]] = {}
    for when, value in found:
        key: Any = value
        if isinstance(value, Const) and type(value.value) in kinds & {bool, int, date}:
            key, value = type(value.value), term(value)
        elif isinstance(value, Const):
            key = repr(value.value) if is_plain(value.value) else id(value.value), type(value.value)
        elif isinstance(value, Term) and value.kind not in (datetime, time):
            key = value.kind
        groups.setdefault(key, []).append((when, value))
    return choice((any_of(when for when, _ in each), _one(each)) for each in groups.values())


def _one(options: list[tuple[Formula, Any]]) -> Value:
    result: Value = options[-1][1]
    for when, a in reversed(options[:-1]):
        if isinstance(b := result, Term) and a is not b:
            has_origins = a.origin is not None and b.origin is not None
            result = Term(
                a.kind,
                either(when, a.formula, b.formula),
                most(a.places, b.places),
                digits=most(a.digits, b.digits),
                is_unsigned=a.is_unsigned and b.is_unsigned,
                origin=either(when, a.origin, b.origin) if has_origins else None,
            )
    return result


def most(*bounds: int | None) -> int | None:
    return None if None in bounds else max((each or 0 for each in bounds), default=0)


def is_bool(value: Value) -> bool:
    if isinstance(value, Const):
        return isinstance(value.value, bool)
    return isinstance(value, Term) and value.kind is bool


def is_none(value: Value) -> bool:
    return isinstance(value, Const) and value.value is None


def are_plain(*values: Value) -> bool:
    return all(isinstance(each, Const) and is_plain(each.value) for each in values)


def is_plain(value: object) -> bool:
    """Whether it cannot change, and its operators are Python's own."""
    if isinstance(value, Enum):
        mixed_in = [c for c in type(value).__mro__ if c.__module__ not in ("builtins", "enum")]
        own = (each for c in mixed_in for name, each in vars(c).items() if name.startswith("__"))
        is_altered = any(
            getattr(each, "__module__", "enum") != "enum" for each in own if _runs(each)
        )
        is_mixed = isinstance(value, float | Decimal | date | timedelta)
        is_other = isinstance(value, int | str) and value != value.value
        return not (is_altered or is_mixed or is_other) and is_plain(value.value)
    if type(value) in (float, Decimal):
        return isfinite(value)  # type: ignore[arg-type]
    if type(value) in (datetime, time):  # a zone's offset changes with the season
        return type(value.tzinfo) in (timezone, type(None))  # type: ignore[attr-defined]
    return value is None or type(value) in (bool, int, str, date, timedelta, timezone)


def _runs(member: object) -> bool:
    return hasattr(member, "__code__")


def text(plain: str) -> Formula:
    if max(plain + " ") >= "\U00020000":  # z3 knows no characters much beyond
        raise NotUnderstood
    return z3.StringVal(plain.replace("\\", "\\u{5c}"))


def term(value: Value) -> Term:
    if isinstance(value, Term):
        return value
    if not (isinstance(value, Const) and is_plain(value.value)):
        raise NotUnderstood
    match plain := value.value:
        case Enum() if isinstance(plain, int | str):
            return term(Const(plain.value))
        case bool():
            return Term(bool, TRUE if plain else FALSE)
        case int() | Decimal() | float():
            exact = Decimal(plain)
            formula = z3.IntVal(plain) if type(plain) is int else z3.RealVal(str(Fraction(plain)))
            places, digits = max(0, -int(exact.as_tuple().exponent)), max(0, exact.adjusted() + 1)
            return Term(type(plain), formula, places, digits=digits, is_unsigned=plain >= 0)
        case str():
            return Term(str, text(plain))
        case datetime() | time():
            moment = plain if isinstance(plain, datetime) else datetime.combine(date.min, plain)
            offset = (moment.utcoffset() or timedelta(0)) // MICROSECOND
            ticks = z3.IntVal((moment.replace(tzinfo=UTC) - YEAR_ONE) // MICROSECOND - offset)
            aware = TRUE if moment.tzinfo else FALSE
            return Term(
                type(plain), ticks, aware=aware, offset=z3.IntVal(offset) if offset else None
            )
        case date():
            return Term(date, z3.IntVal(plain.toordinal()))
        case timedelta():
            return Term(timedelta, z3.IntVal(plain // MICROSECOND))
    raise NotUnderstood


def whole(formula: Formula, digits: int | None = 20, *, is_unsigned: bool = False) -> Term:
    return Term(int, formula, 0, digits=digits, is_unsigned=is_unsigned)


def number(value: Term) -> Formula:
    return z3.If(value.formula, 1, 0) if value.kind is bool else value.formula


def kind_of(value: Value) -> type | None:
    """Its class, if that is known."""
    return type(value.value) if isinstance(value, Const) else getattr(value, "kind", None)
