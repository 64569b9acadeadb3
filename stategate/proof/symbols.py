"""Pydantic models with unknown content, within the bounds that validation enforces."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum, Flag
from fractions import Fraction
from functools import cached_property
from math import ceil, floor
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import z3  # type: ignore[import-untyped]
from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    StringConstraints,
)
from pydantic.fields import FieldInfo

from stategate.graph.markers import Money, parts_of
from stategate.proof.terms import (
    MICROSECOND,
    OPAQUE,
    TRUE,
    YEAR_ONE,
    Const,
    Formula,
    Items,
    Term,
    Value,
    all_of,
    choice,
    is_plain,
)

USUAL_TIME = datetime(2030, 1, 1, 12, tzinfo=UTC)
_LIMITS = ("gt", "ge", "lt", "le", "decimal_places", "min_length", "max_length", "pattern")
_COLLECTIONS = (list, set, frozenset, tuple)
_READS_MONEY = next(each for each in parts_of(Money) if isinstance(each, BeforeValidator))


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
    leaves: dict[int, Leaf] = field(default_factory=dict)  # by the id of the formula
    records: dict[Any, "Record"] = field(default_factory=dict)
    _now: Term | None = None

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
            self._now = Term(datetime, variable, is_utc=True)
            self.note(Leaf("now", self._now, variable, {}, _ticks(USUAL_TIME)))
        return self._now

    @cached_property
    def proposed(self) -> Term:
        """A time no later than `now`."""
        variable = z3.Int(f"{self.name}/proposed")
        first, now = _ticks(USUAL_TIME.replace(year=1970)), self.now.formula
        self.bounds += [variable >= first, variable <= now]
        return self.note(
            Leaf(
                "proposed", Term(datetime, variable, is_utc=True), variable, {}, _ticks(USUAL_TIME)
            )
        )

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
        self.is_truthy = not (hasattr(model, "__bool__") or hasattr(model, "__len__"))
        self._fields: dict[str, Value] = {}

    def field(self, name: str) -> Value:
        if name not in self._fields:
            info = self.model.model_fields[name]
            place = _Place(
                self.scope,
                f"{self.name}.{name}",
                self.indices,
                is_bounded=not _changed_by_model(self.model, name, ("after", "wrap", "plain")),
                is_finite=self.model.model_config.get("allow_inf_nan") is False,
            )
            is_checked = self.model.model_config.get("validate_default") or info.is_required()
            is_checked = is_checked and info.validate_default is not False
            value = place.value(info.annotation, info.metadata)
            if not is_checked and not isinstance(value, Record | Items):
                default = Const(info.default) if is_plain(info.default) else OPAQUE
                left_out = place.unknown("is left out", z3.BoolSort())
                value = choice([(left_out, default), (z3.Not(left_out), value)])
            is_enum_lost = self.model.model_config.get("use_enum_values") and any(
                isinstance(part, type) and issubclass(part, Enum)
                for part in parts_of(info.annotation)
            )
            self._fields[name] = OPAQUE if is_enum_lost else value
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
        or any(hasattr(mark, "func") and mark is not _READS_MONEY for mark in marks)
        or any(_changes_text(mark) for mark in marks)
    )


def _changes_text(mark: Any) -> bool:
    return any(getattr(mark, each, None) for each in ("strip_whitespace", "to_lower", "to_upper"))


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
    is_bounded: bool  # false where a validator may move the value after its bounds were checked
    is_finite: bool

    def unknown(self, aspect: str, sort: Any) -> Formula:
        name = f"{self.name} {aspect}".strip()
        return z3.Function(name, *(z3.IntSort() for _ in self.indices), sort)(*self.indices)

    def value(self, kind: Any, metadata: Any) -> Value:
        origin, arguments = get_origin(kind), get_args(kind)
        if origin is Annotated:
            return self.value(arguments[0], [*arguments[1:], *metadata])
        marks = list(_flat(metadata))
        if self.is_bounded and any(map(_moves_value, marks)):
            return self._at(self.name, is_bounded=False).value(kind, marks)
        if origin in (Union, UnionType):
            parts = (self._at(f"{self.name}|{n}") for n in range(len(arguments)))
            return self._one_of([p.value(a, marks) for p, a in zip(parts, arguments, strict=True)])
        if kind is NoneType:
            return Const(None)
        if origin is Literal or (isinstance(kind, type) and issubclass(kind, Enum)):
            members = arguments or list(kind)
            is_open = origin is not Literal and issubclass(kind, Flag)  # members combine
            if is_open or not (members and all(map(is_plain, members))):
                return OPAQUE
            return self._one_of([Const(each) for each in members])
        found = {name: getattr(m, name) for m in marks for name in _LIMITS if _has(m, name)}
        limits = found if self.is_bounded else {}
        if origin in _COLLECTIONS and arguments[1:] == ((...,) if origin is tuple else ()):
            return self._items(arguments[0], limits if origin in (list, tuple) else {})
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            return Record(self.scope, kind, self.name, self.indices)
        may_be_nan = not self.is_finite or any(getattr(m, "allow_inf_nan", False) for m in marks)
        if kind is float and may_be_nan:
            return OPAQUE
        if kind is Decimal and any(getattr(m, "allow_inf_nan", False) for m in marks):
            return OPAQUE
        return self._scalar(kind, limits)

    def _at(self, name: str, *more: Formula, is_bounded: bool = True) -> "_Place":
        is_bounded = is_bounded and self.is_bounded
        return _Place(self.scope, name, (*self.indices, *more), is_bounded, self.is_finite)

    def _one_of(self, values: list[Value]) -> Value:
        which = self.unknown("case", z3.IntSort())
        tests = [which == n for n in range(1, len(values))]
        return choice(zip([all_of(map(z3.Not, tests)), *tests], values, strict=True))

    def _items(self, kind: Any, limits: dict[str, Any]) -> Items:
        length = self.unknown("length", z3.IntSort())
        self._bound(length, limits.get("min_length", 0), limits.get("max_length"))
        return Items(length, lambda index: self._at(f"{self.name}[]", index).value(kind, ()))

    def _scalar(self, kind: Any, limits: dict[str, Any]) -> Value:
        if kind is bool:
            return Term(bool, self.unknown("", z3.BoolSort()))
        if kind is str:
            text = self.unknown("", z3.StringSort())
            self._bound(z3.Length(text), limits.get("min_length"), limits.get("max_length"))
            return self.scope.note(Leaf(self.name, Term(str, text), text, limits))
        places = 0 if kind is int else limits.get("decimal_places")
        if kind is float or (kind is Decimal and places is None):
            return self._real(kind, limits)
        variable = self.unknown(f"{kind.__name__}{places}" if kind is Decimal else "", z3.IntSort())
        usual, low, high = 1, None, None
        if kind in (int, Decimal):
            usual = 10 ** (places or 0)
            low, high = _whole_bounds(limits, usual)
            value = Term(kind, variable if kind is int else z3.ToReal(variable) / usual, places)
        elif kind is date:
            value, usual = Term(date, variable), USUAL_TIME.toordinal()
            low, high = 1, date.max.toordinal()
        elif kind in (datetime, AwareDatetime):
            aware = self.unknown("is aware", z3.BoolSort()) if kind is datetime else TRUE
            value, usual = Term(datetime, variable, aware=aware), _ticks(USUAL_TIME)
        elif kind is timedelta:
            value, usual = Term(timedelta, variable), 0
        else:
            return OPAQUE
        self._bound(variable, low, high)
        return self.scope.note(Leaf(self.name, value, variable, limits, usual))

    def _real(self, kind: type, limits: dict[str, Any]) -> Term:
        variable = self.unknown("", z3.RealSort())
        # Pydantic compares in the field's type, to which it first converts the limit.
        edge = {k: Fraction(kind(str(limits[k]))) for k in _LIMITS[:4] if _is_number(limits.get(k))}
        lows, highs = ([edge[k] for k in edge if k[0] == side] for side in "gl")
        if not (lows and highs) or max(lows) < min(highs):
            for name, limit in edge.items():
                self.scope.bounds.append(getattr(variable, f"__{name}__")(z3.RealVal(str(limit))))
        return self.scope.note(Leaf(self.name, Term(kind, variable), variable, limits))

    def _bound(self, variable: Formula, low: int | None, high: int | None) -> None:
        # Bounds that nothing meets would make every claim about this scope hold.
        if low is None or high is None or low <= high:
            self.scope.bounds += [] if low is None else [variable >= low]
            self.scope.bounds += [] if high is None else [variable <= high]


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


def _moves_value(mark: Any) -> bool:
    if isinstance(mark, BeforeValidator | StringConstraints):
        return _changes_text(mark)
    return isinstance(mark, AfterValidator) or hasattr(mark, "__get_pydantic_core_schema__")


def _is_number(value: object) -> bool:
    return type(value) in (int, float, Decimal) and is_plain(value)


def _whole_bounds(limits: dict[str, Any], unit: int) -> tuple[int | None, int | None]:
    edge = {k: Fraction(str(limits[k])) * unit for k in _LIMITS[:4] if _is_number(limits.get(k))}
    lows = [floor(v) + 1 if k == "gt" else ceil(v) for k, v in edge.items() if k[0] == "g"]
    highs = [ceil(v) - 1 if k == "lt" else floor(v) for k, v in edge.items() if k[0] == "l"]
    return max(lows, default=None), min(highs, default=None)


def _ticks(moment: datetime) -> int:
    return (moment - YEAR_ONE) // MICROSECOND
