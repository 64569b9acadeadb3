"""Concrete values for the unknowns of a path: as ordinary as its claims allow."""

import json
import re
from collections.abc import Iterable, Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from re import _parser  # type: ignore[attr-defined]
from typing import Any

import z3  # type: ignore[import-untyped]
from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from stategate.jsondata import Json
from stategate.proof.solver import Claims, formulas, limited, scopes_of
from stategate.proof.symbols import Leaf, Record, Scope
from stategate.proof.terms import MICROSECOND, YEAR_ONE, Const, Formula, Items, Term, Value, cases

_LONGEST = 3  # of a list whose items are all chosen with care
_DEEPEST = 5
_FILLERS: tuple[Any, ...] = (
    {},
    [],
    1,
    "a",
    "2030-01-01T12:00:00Z",
    "12:00",
    "https://example.com/",
    "0" * 32,
)
_CATEGORIES = {"CATEGORY_DIGIT": "1", "CATEGORY_SPACE": " "}


class NoExample(Exception):
    """The solver, or a field's type, gave no value."""


class Example:
    def __init__(
        self, claims: Claims, records: Iterable[Record] = (), leaves: Iterable[Leaf] = ()
    ) -> None:
        records = list(records)
        wishes = [wish for each in records for wish in _wishes(each, each.scope, 0)]
        unclaimed = dict.fromkeys(r.scope for r in records if r.scope not in scopes_of(claims))
        self._solver = limited(z3.Solver())
        self._solver.add(formulas(claims))
        self._solver.add([bound for scope in unclaimed for bound in scope.bounds])
        if self._solver.check() != z3.sat:
            raise NoExample
        self._model = self._solver.model()
        self._grant([*leaves, *wishes])

    def has(self, record: Record) -> bool:
        """A fact is there unless the claims need it to be missing."""
        return not z3.is_false(self._model.eval(record.present))

    def fields(self, record: Record, depth: int = 0) -> Json:
        found = {}
        for name, info in record.model.model_fields.items():
            try:
                found[name] = self.plain(record.field(name), depth + 1)
            except NoExample:
                found[name] = _filler(info)
        return found

    def time(self, scope: Scope) -> datetime:
        return YEAR_ONE + self._whole(scope.now.formula) * MICROSECOND

    def _grant(self, wishes: list[Any]) -> None:
        """Grant as many as can be, the earlier ones first. Halving keeps the questions few."""
        wanted = [_usual(each) if isinstance(each, Leaf) else each for each in wishes]
        if self._try(wanted):
            return
        if len(wishes) > 1:
            self._grant(wishes[: len(wishes) // 2])
            self._grant(wishes[len(wishes) // 2 :])
        elif wishes and isinstance(wishes[0], Leaf):
            self._approach(wishes[0])

    def _try(self, wanted: list[Formula]) -> bool:
        self._solver.push()
        self._solver.add(wanted)
        if self._solver.check() == z3.sat:
            self._model = self._solver.model()
            return True
        self._solver.pop()
        return False

    def _approach(self, leaf: Leaf) -> None:
        """Come as near to the usual value as can be: 500.01 says more than 7,203.55."""
        if leaf.value.kind is str:
            _ = self._try([_usual(leaf, 2)]) or self._try([_usual(leaf, 3)])
        elif z3.is_real(leaf.variable):
            self._try([z3.IsInt(leaf.variable * 1000)])
        else:
            distance, low = z3.Abs(leaf.variable - leaf.usual), 0
            while (high := self._whole(distance)) > low + 1:
                # The solver often lands on the edge by itself, so that is tried first.
                middle = high - 1 if low == 0 else (low + high) // 2
                if not self._try([distance <= middle]):
                    low = middle
                low = max(low, 1)
            self._try([leaf.variable == self._whole(leaf.variable)])

    def _eval(self, formula: Formula) -> Any:
        return self._model.eval(formula, model_completion=True)

    def _whole(self, formula: Formula) -> int:
        return int(self._eval(formula).as_long())

    def plain(self, whole: Value, depth: int = 0) -> Any:
        value = next(each for when, each in cases(whole) if z3.is_true(self._eval(when)))
        match value:
            case Const():
                return value.value.value if isinstance(value.value, Enum) else value.value
            case Record() if depth <= _DEEPEST:
                return self.fields(value, depth)
            case Items() if (length := self._whole(value.length)) <= 1000:
                return [self.plain(value.at(z3.IntVal(n)), depth + 1) for n in range(length)]
            case Term():
                try:
                    return to_jsonable_python(self._scalar(value))
                except (OverflowError, AttributeError):  # past the calendar, or irrational
                    raise NoExample from None
        raise NoExample

    def _scalar(self, value: Term) -> Any:
        found = self._eval(value.formula)
        if value.kind in (bool, str):
            return z3.is_true(found) if value.kind is bool else _text(found.as_string())
        if value.kind is float:
            return float(found.as_fraction())
        if value.kind is Decimal:
            exact = Decimal(found.numerator_as_long()) / found.denominator_as_long()
            return f"{exact:f}" if value.places is None else f"{exact:.{value.places}f}"
        if value.kind is datetime:
            moment = YEAR_ONE + found.as_long() * MICROSECOND
            return moment if z3.is_true(self._eval(value.aware)) else moment.replace(tzinfo=None)
        if value.kind is timedelta:
            return found.as_long() * MICROSECOND
        return date.fromordinal(found.as_long()) if value.kind is date else found.as_long()


def _wishes(whole: Value, scope: Scope, depth: int) -> Iterator[Any]:
    """Formulas, and leaves that would like their usual value. It reads every field."""
    for _, value in cases(whole):
        if isinstance(value, Record) and depth < _DEEPEST:
            yield from [value.present] if depth == 0 else []
            for name in value.model.model_fields:
                yield from _wishes(value.field(name), scope, depth + 1)
        elif isinstance(value, Items):
            yield from (value.length >= 0, value.length <= _LONGEST, value.length <= 1)
            yield value.length == 0
            for index in range(_LONGEST if depth < 3 else 0):
                yield from _wishes(value.at(z3.IntVal(index)), scope, depth + 1)
        elif isinstance(value, Term) and value.formula.get_id() in scope.leaves:
            yield from [value.aware] if value.kind is datetime else []
            yield scope.leaves[value.formula.get_id()]


def _usual(leaf: Leaf, number: int = 1) -> Formula:
    if leaf.value.kind is not str:
        return leaf.variable == leaf.usual
    name = re.sub(r"\W", "", re.split(r"[|\[]", leaf.name.rpartition(".")[2])[0], flags=re.ASCII)
    text = f"{name}-{number}".ljust(leaf.limits.get("min_length", 0), "x")
    text = text[-leaf.limits.get("max_length", len(text)) :]
    pattern = leaf.limits.get("pattern", "")
    try:
        if not re.search(pattern, text):
            text = _matching(_parser.parse(getattr(pattern, "pattern", pattern)), number)
    except re.error:
        pass  # Pydantic's patterns are Rust's, and this one is not Python's too
    return leaf.variable == z3.StringVal(text)


def _matching(parts: Any, number: int) -> str:
    """A short text that a parsed regular expression matches."""
    text = ""
    for kind, detail in parts:
        match str(kind):
            case "LITERAL":
                text += chr(detail)
            case "RANGE":
                text += chr(min(detail[0] + number - 1, detail[1]))
            case "IN":
                text += _matching(detail[:1], number)
            case "BRANCH":
                text += _matching(detail[1][0], number)
            case "SUBPATTERN":
                text += _matching(detail[-1], number)
            case "MAX_REPEAT" | "MIN_REPEAT":
                text += _matching(detail[2], number) * detail[0]
            case "CATEGORY" | "ANY" | "NEGATE" | "NOT_LITERAL":
                text += _CATEGORIES.get(str(detail), "a")
    return text


def _text(escaped: str) -> str:
    return re.sub(r"\\u\{([0-9a-f]+)\}", lambda found: chr(int(found[1], 16)), escaped)


def _filler(info: FieldInfo) -> Any:
    """A valid value for a field of a type that the prover does not look into."""
    if not info.is_required():
        return to_jsonable_python(info.get_default(call_default_factory=True, validated_data={}))
    adapter: TypeAdapter[Any] = TypeAdapter(info.rebuild_annotation())
    for candidate in _FILLERS:
        try:
            adapter.validate_json(json.dumps(candidate), strict=True)
        except ValidationError:
            continue
        return candidate
    raise NoExample
