"""Pydantic models with unknown content, within the bounds that validation enforces."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, Flag
from fractions import Fraction
from functools import cached_property
from math import ceil, floor
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import z3  # type: ignore[import-untyped]
from pydantic import AwareDatetime, BaseModel, NaiveDatetime
from pydantic.fields import FieldInfo

from stategate.graph.markers import parts_of
from stategate.proof import laws, purity, sealed, validation
from stategate.proof.terms import (
    DAY,
    FALSE,
    INT_DIGITS,
    MICROSECOND,
    OBJECT,
    OPAQUE,
    TRUE,
    YEAR_ONE,
    Const,
    Formula,
    Items,
    NotUnderstood,
    Pairs,
    Row,
    Sealed,
    Term,
    Value,
    all_of,
    cases,
    choice,
    is_plain,
    new_index,
    put,
)
from stategate.proof.validation import Trust

USUAL_TIME = datetime(2030, 1, 1, 12, tzinfo=UTC)
_LIMITS = ("gt", "ge", "lt", "le", "decimal_places", "min_length", "max_length", "pattern")
_COLLECTIONS = (list, set, frozenset, tuple)


@dataclass(frozen=True, eq=False)
class Leaf:
    """One unknown, with what is needed to make up a value for it."""

    name: str
    value: Term
    variable: Formula  # for an amount, in its smallest unit
    limits: dict[str, Any]
    usual: int = 1


@dataclass(eq=False)
class Scope:
    """Unknowns that come and go together: those of one fact, or of one decision."""

    name: str
    bounds: list[Formula] = field(default_factory=list)
    laws: dict[str, Formula] = field(default_factory=dict)  # bounds on every item of a list
    leaves: dict[int, Leaf] = field(default_factory=dict)  # by the id of the formula
    records: dict[Any, "Record"] = field(default_factory=dict)
    _now: Term | None = None
    _bounded: dict[int, Formula] = field(default_factory=dict)
    _known: set[int] = field(default_factory=set)

    def record(self, role: str, model: type[BaseModel]) -> "Record":
        if (role, model) not in self.records:
            self.records[role, model] = Record(self, model, f"{self.name}/{role}")
        return self.records[role, model]

    @property
    def now(self) -> Term:
        if self._now is None:
            variable = z3.Int(f"{self.name}/now")
            first, last = (_ticks(USUAL_TIME.replace(year=year)) for year in (1970, 9000))
            self.bounds += [variable >= first, variable <= last]
            self._now = _moment(variable)
            self.note(Leaf("now", self._now, variable, {}, _ticks(USUAL_TIME)))
        return self._now

    @cached_property
    def proposed(self) -> Term:
        """A time no later than `now`."""
        variable = z3.Int(f"{self.name}/proposed")
        first, now = _ticks(USUAL_TIME.replace(year=1970)), self.now.formula
        self.bounds += [variable >= first, variable <= now]
        return self.note(Leaf("proposed", _moment(variable), variable, {}, _ticks(USUAL_TIME)))

    def bound(self, formula: Formula, about: Formula) -> None:
        """`about` is the unknown that it bounds. For an item of a list, it holds at any index."""
        if formula.get_id() in self._bounded:
            return
        self._bounded[formula.get_id()], indices = formula, about.children()
        self.ground(formula)
        if indices:
            own = [z3.Int(f"@any{n}") for n in range(len(indices))]
            general = about.decl()(*own)
            law = put(formula, [(about, general)])
            self.laws.setdefault(law.sexpr(), laws.always(own, law, general))

    def ground(self, formula: Formula) -> None:
        if formula.get_id() not in self._known and "@" not in formula.sexpr().replace(
            "@sealed", ""
        ):
            self._known.add(formula.get_id())
            self.bounds.append(formula)

    def note(self, leaf: Leaf) -> Term:
        self.leaves[leaf.value.formula.get_id()] = leaf
        return leaf.value


class Record(Value):
    """A model. Its fields come into being when they are first read."""

    def __init__(
        self, scope: Scope, model: type[BaseModel], name: str, indices: tuple[Formula, ...] = ()
    ) -> None:
        self.scope, self.model, self.name, self.indices = scope, model, name, indices
        self.present = z3.Bool(f"{name} is known")
        self.truth = None if hasattr(model, "__bool__") or hasattr(model, "__len__") else True
        self.is_frozen = bool(model.model_config.get("frozen"))
        self.is_closed = (
            model.model_config.get("extra") != "allow" and not model.__private_attributes__
        )
        self.is_closed = self.is_closed and model.__getattr__ is BaseModel.__getattr__  # type: ignore[attr-defined]
        self.is_compared_by_fields = (
            self.is_closed and model.__eq__ is BaseModel.__eq__ and model.__ne__ is BaseModel.__ne__
        )
        self._fields: dict[str, Value] = {}

    def put(self, pairs: Pairs) -> "Record":
        if not self.indices:
            return self
        return Record(self.scope, self.model, self.name, tuple(put(e, pairs) for e in self.indices))

    @property
    def can_change(self) -> bool:
        parts = (
            part for info in self.model.model_fields.values() for part in parts_of(info.annotation)
        )
        is_nested = any(isinstance(each, type) and issubclass(each, BaseModel) for each in parts)
        fields = map(self.field, self.model.model_fields)
        return not self.is_frozen or is_nested or any(each.can_change for each in fields)

    @property
    def origin(self) -> Formula:
        if not purity.is_tame(self.model):
            return None
        itself = _Place(self.scope, self.name, self.indices).unknown("itself", OBJECT)
        return sealed.applied(self.model, OBJECT, itself)

    def field(self, name: str) -> Value:
        if name not in self._fields:
            info, config = self.model.model_fields[name], self.model.model_config
            place = _Place(
                self.scope,
                f"{self.name}.{name}",
                self.indices,
                is_finite=config.get("allow_inf_nan") is False,
                has_enums=not config.get("use_enum_values"),
                is_bounded=not any(option.startswith("str_to") for option in config),
            )
            value = place.value(
                info.annotation, info.metadata, validation.of_field(self.model, name)
            )
            is_checked = info.validate_default or (
                config.get("validate_default") and info.validate_default is None
            )
            if not (is_checked or info.is_required()):
                default = Const(info.default) if is_plain(info.default) else place.sealed(value)
                left_out = place.unknown("is left out", z3.BoolSort())
                value = choice([(left_out, default), (z3.Not(left_out), value)])
            self._fields[name] = value
        return self._fields[name]


def is_verbatim(model: type[BaseModel], name: str) -> bool:
    """Whether a value passes through this field unchanged, in and out."""
    info, decorators = model.model_fields[name], model.__pydantic_decorators__
    marks = [*info.metadata, *parts_of(info.annotation)]
    return not (
        _changed_by_model(model, name, ("before", "after", "wrap", "plain"))
        or decorators.field_serializers
        or decorators.model_serializers
        or any(option.startswith(("str_strip", "str_to")) for option in model.model_config)
        or any(hasattr(mark, "func") and mark is not validation.READS_MONEY for mark in marks)
        or any(validation.changes_text(mark) for mark in marks)
        or any(validation.of_mark(mark) is not Trust.FULL for mark in info.metadata)
        or validation.of_field(model, name) is not Trust.FULL
    )


def _changed_by_model(model: type[BaseModel], name: str, modes: tuple[str, ...]) -> bool:
    decorators = model.__pydantic_decorators__
    on_fields = (each.info for each in decorators.field_validators.values())
    return (
        bool(decorators.validators or decorators.root_validators)
        or model.model_post_init is not BaseModel.model_post_init
        or any(each.info.mode in modes for each in decorators.model_validators.values())
        or any(each.mode in modes and {name, "*"} & set(each.fields) for each in on_fields)
    )


@dataclass(frozen=True)
class _Place:
    scope: Scope
    name: str
    indices: tuple[Formula, ...]  # into the lists on the way here
    is_bounded: bool = True  # false where a text may be changed after its bounds were checked
    is_finite: bool = False
    has_enums: bool = True  # false if their values are kept in their place

    def unknown(self, aspect: str, sort: Any) -> Formula:
        name = f"{self.name} {aspect}".strip()
        return z3.Function(name, *(z3.IntSort() for _ in self.indices), sort)(*self.indices)

    def sealed(self, shape: Value | None, kind: Any = None) -> Value:
        """Anything, but the same each time it is read."""
        if not all(purity.is_tame(each) for each in parts_of(kind) if isinstance(each, type)):
            return OPAQUE
        return Sealed(self.unknown("as it is", OBJECT), shape=shape)

    def value(self, kind: Any, metadata: Any, trust: Trust = Trust.FULL) -> Value:
        origin, arguments = get_origin(kind), get_args(kind)
        if origin is Annotated:
            return self.value(arguments[0], [*arguments[1:], *metadata], trust)
        if hasattr(kind, "__supertype__") or type(kind).__name__ == "TypeAliasType":
            return self.value(
                getattr(kind, "__supertype__", None) or kind.__value__, metadata, trust
            )
        marks = list(_flat(metadata))
        trust = validation.for_kind(min([trust, *map(validation.of_mark, marks)]), kind)
        if trust is Trust.FULL:
            return self._declared(kind, marks)
        if trust is Trust.TEXT and kind is str:
            return replace(self, is_bounded=False)._declared(kind, marks)
        trusted = [each for each in marks if validation.of_mark(each) is Trust.FULL]
        return self.sealed(self._declared(kind, trusted), kind)

    def _declared(self, kind: Any, marks: list[Any]) -> Value:
        origin, arguments = get_origin(kind), get_args(kind)
        if origin in (Union, UnionType):
            parts = (self._at(f"{self.name}|{n}") for n in range(len(arguments)))
            return self._one_of([p.value(a, marks) for p, a in zip(parts, arguments, strict=True)])
        if kind is NoneType:
            return Const(None)
        if origin is Literal or (isinstance(kind, type) and issubclass(kind, Enum)):
            return self._member(kind, arguments or list(kind))
        limits = {name: getattr(m, name) for m in marks for name in _LIMITS if _has(m, name)}
        limits = limits if self.is_bounded or kind is not str else {}
        if origin in _COLLECTIONS and arguments[1:] == ((...,) if origin is tuple else ()):
            return self._items(origin, arguments[0], limits if origin in (list, tuple) else {})
        if origin is tuple and ... not in arguments:
            places = (self._at(f"{self.name}[{n}]").value(e, ()) for n, e in enumerate(arguments))
            return Row(tuple, tuple(places))
        if origin is dict and arguments:
            return self._dict(kind)
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            record = Record(self.scope, kind, self.name, self.indices)
            is_replaced = (
                validation.of_field(kind, "") is Trust.NONE or kind.__pydantic_root_model__
            )
            return self.sealed(record, kind) if is_replaced else record
        allowed = [m.allow_inf_nan for m in marks if _has(m, "allow_inf_nan")]
        is_finite = not any(allowed) and (self.is_finite or bool(allowed) or kind is Decimal)
        if kind in (float, Decimal) and not is_finite:
            return self.sealed(self._scalar(kind, limits))
        return self._scalar(kind, limits)

    def _member(self, kind: Any, members: Any) -> Value:
        if not (members and all(map(is_plain, members))):
            return self.sealed(None, kind)
        is_enum = any(isinstance(each, Enum) for each in members)
        listed = self._one_of([Const(each) for each in members])
        # The members of a Flag combine.
        is_open = isinstance(kind, type) and (issubclass(kind, Flag) or validation.has_hooks(kind))
        if is_open or (is_enum and not self.has_enums):
            return self.sealed(listed, kind)
        return listed

    def _at(self, name: str, *more: Formula) -> "_Place":
        return replace(self, name=name, indices=(*self.indices, *more))

    def _dict(self, kind: Any) -> Value:
        keys, values = get_args(kind)

        def pair(index: Formula) -> Value:
            key = self._at(f"{self.name}.key[]", index).value(keys, ())
            return Row(tuple, (key, self._at(f"{self.name}[]", index).value(values, ())))

        own = [z3.Int(f"@index!any{n}") for n in range(len(self.indices) + 1)]
        general = replace(self, indices=tuple(own[:-1]))
        key = general._at(f"{self.name}.key[]", own[-1]).value(keys, ())
        if not all(isinstance(each, Term | Const) for _, each in cases(key)):
            return self.sealed(None, kind)
        try:
            token = sealed.boxed(key)
        except NotUnderstood:
            return self.sealed(None, kind)
        place = z3.Function(
            f"{self.name} place", *(e.sort() for e in own[:-1]), OBJECT, z3.IntSort()
        )
        is_inside = z3.And(own[-1] >= 0, own[-1] < general.unknown("length", z3.IntSort()))
        is_once = z3.Implies(is_inside, place(*own[:-1], token) == own[-1])
        self.scope.laws.setdefault(f"{self.name} keys", z3.ForAll(own, is_once))

        def at(index: Formula) -> Value:
            here = put(is_once, list(zip(own, (*self.indices, index), strict=True)))
            self.scope.ground(here)
            return pair(index)

        length = self.unknown("length", z3.IntSort())
        self._bound(length, 0, None)
        return Items(length, _remembered(at), dict, is_distinct=True)

    def _one_of(self, values: list[Value]) -> Value:
        which = self.unknown("case", z3.IntSort())
        tests = [which == n for n in range(1, len(values))]
        return choice(zip([all_of(map(z3.Not, tests)), *tests], values, strict=True))

    def _items(self, origin: type, kind: Any, limits: dict[str, Any]) -> Value:
        def at(index: Formula) -> Value:
            return self._at(f"{self.name}[]", index).value(kind, ())

        length = self.unknown("length", z3.IntSort())
        self._bound(length, limits.get("min_length", 0), limits.get("max_length"))
        items = Items(length, _remembered(at), origin)
        if origin in (set, frozenset) and any(e.can_change for _, e in cases(at(new_index()))):
            return self.sealed(items, kind)
        return items

    def _scalar(self, kind: Any, limits: dict[str, Any]) -> Value:
        if kind is bool:
            return Term(bool, self.unknown("", z3.BoolSort()))
        if kind is str:
            text = self.unknown("", z3.StringSort())
            self._bound(z3.Length(text), limits.get("min_length"), limits.get("max_length"), text)
            return self.scope.note(Leaf(self.name, Term(str, text), text, limits))
        places = 0 if kind is int else limits.get("decimal_places")
        if kind is float or (kind is Decimal and places is None):
            return self._real(kind, limits)
        variable = self.unknown(f"{kind.__name__}{places}" if kind is Decimal else "", z3.IntSort())
        usual, low, high = 1, None, None
        if kind in (int, Decimal):
            usual = 10 ** (places or 0)
            low, high = _whole_bounds(limits, usual)
            formula = variable if kind is int else z3.ToReal(variable) / usual
            digits = INT_DIGITS if kind is int else None
            if low is not None and high is not None:
                digits = len(str(max(abs(low), abs(high)) // usual))
            is_unsigned = low is not None and low >= 0
            origin = None if kind is int else self.unknown("as written", OBJECT)
            value = Term(
                kind, formula, places, digits=digits, is_unsigned=is_unsigned, origin=origin
            )
        elif kind is date:
            value, usual = Term(date, variable), USUAL_TIME.toordinal()
            low, high = 1, date.max.toordinal()
        elif kind in (datetime, AwareDatetime, NaiveDatetime, time):
            is_either = kind in (datetime, time)
            aware = (
                self.unknown("is aware", z3.BoolSort())
                if is_either
                else TRUE
                if kind is AwareDatetime
                else FALSE
            )
            offset = self.unknown("offset", z3.IntSort())
            self._bound(offset, 1 - DAY, DAY - 1)
            origin = self.unknown("as written", OBJECT)
            value = Term(
                time if kind is time else datetime,
                variable,
                aware=aware,
                offset=z3.If(aware, offset, 0),
                origin=origin,
            )
            usual = DAY // 2 if kind is time else _ticks(USUAL_TIME)
            low, high = -DAY, (2 if kind is time else date.max.toordinal() + 1) * DAY
        elif kind is timedelta:
            value, usual = Term(timedelta, variable), 0
        else:
            return self.sealed(None, kind)
        self._bound(variable, low, high)
        return self.scope.note(Leaf(self.name, value, variable, limits, usual))

    def _real(self, kind: type, limits: dict[str, Any]) -> Term:
        variable = self.unknown("", z3.RealSort())
        # Pydantic compares in the field's type, to which it first converts the limit.
        edge = {k: Fraction(kind(str(limits[k]))) for k in _LIMITS[:4] if _is_number(limits.get(k))}
        lows, highs = ([edge[k] for k in edge if k[0] == side] for side in "gl")
        if not (lows and highs) or max(lows) < min(highs):
            for name, limit in edge.items():
                self.scope.bound(getattr(variable, f"__{name}__")(z3.RealVal(str(limit))), variable)
        digits = len(str(int(max(map(abs, (*lows, *highs)))))) if lows and highs else None
        origin, is_unsigned = self.unknown("as written", OBJECT), bool(lows) and max(lows) >= 0
        value = Term(kind, variable, digits=digits, is_unsigned=is_unsigned, origin=origin)
        return self.scope.note(Leaf(self.name, value, variable, limits))

    def _bound(
        self, variable: Formula, low: int | None, high: int | None, about: Formula = None
    ) -> None:
        # Bounds that nothing meets would make every claim about this scope hold.
        if low is None or high is None or low <= high:
            for each in ([] if low is None else [variable >= low]) + (
                [] if high is None else [variable <= high]
            ):
                self.scope.bound(each, variable if about is None else about)


def _remembered(at: Callable[[Formula], Value]) -> Callable[[Formula], Value]:
    known: dict[int, tuple[Formula, Value]] = {}  # the index is kept, so that its id stays its own

    def once(index: Formula) -> Value:
        if index.get_id() not in known:
            known[index.get_id()] = index, at(index)
        return known[index.get_id()][1]

    return once


def _flat(metadata: Any) -> Iterator[Any]:
    for each in metadata:
        if isinstance(each, FieldInfo):
            yield from _flat(each.metadata)
        else:
            yield each


def _has(mark: Any, name: str) -> bool:
    """Pydantic enforces only the markers that it knows, whatever another's attributes say."""
    is_enforced = type(mark).__module__.partition(".")[0] in ("annotated_types", "pydantic")
    return is_enforced and getattr(mark, name, None) is not None


def _moment(variable: Formula) -> Term:
    return Term(datetime, variable, origin=sealed.applied("in UTC", OBJECT, variable))


def _is_number(value: object) -> bool:
    return type(value) in (int, float, Decimal) and is_plain(value)


def _whole_bounds(limits: dict[str, Any], unit: int) -> tuple[int | None, int | None]:
    edge = {k: Fraction(str(limits[k])) * unit for k in _LIMITS[:4] if _is_number(limits.get(k))}
    lows = [floor(v) + 1 if k == "gt" else ceil(v) for k, v in edge.items() if k[0] == "g"]
    highs = [ceil(v) - 1 if k == "lt" else floor(v) for k, v in edge.items() if k[0] == "l"]
    return max(lows, default=None), min(highs, default=None)


def _ticks(moment: datetime) -> int:
    return (moment - YEAR_ONE) // MICROSECOND
