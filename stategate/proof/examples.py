"""Concrete values for the unknowns of a path: as ordinary as its claims allow."""

import json
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from random import Random
from typing import Any

import z3  # type: ignore[import-untyped]
from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from stategate.jsondata import Json
from stategate.proof import samples
from stategate.proof.solver import (
    Claims,
    definitions_of,
    effort_of,
    formulas,
    limited,
    literal,
    scopes_of,
    unescaped,
)
from stategate.proof.symbols import Leaf, Record, Scope
from stategate.proof.terms import (
    MICROSECOND,
    YEAR_ONE,
    Const,
    Formula,
    Items,
    Row,
    Sealed,
    Term,
    Value,
    cases,
)

_LONGEST = 7  # of a list whose items are all chosen with care
_DEEPEST = 5
_MOST_TEXTS_TRIED = 200
_EFFORT_ON_TEXTS = 1_500_000  # in z3's steps, on all that are tried
_EFFORT_ON_A_WISH = 100_000
_MOST_LESSONS = 12  # about functions that the solver does not know, for one question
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


class NoExample(Exception):
    """The solver, or a field's type, gave no value."""


class Example:
    def __init__(
        self, claims: Claims, records: Iterable[Record] = (), leaves: Iterable[Leaf] = ()
    ) -> None:
        records = list(records)
        wishes = [wish for each in records for wish in _wishes(each, each.scope, 0)]
        unclaimed = dict.fromkeys(r.scope for r in records if r.scope not in scopes_of(claims))
        self._solver = limited(z3.SimpleSolver())
        self._solver.add(formulas(claims))
        self._solver.add([bound for scope in unclaimed for bound in scope.bounds])
        definitions = definitions_of(claims)
        self._solver.add([law for each in definitions if each.is_assumed for law in each.laws])
        self._texts = samples.Texts(claims, definitions, [e for e in wishes if isinstance(e, Leaf)])
        self.is_blind = any(not each.is_assumed for each in definitions)
        self.chance: Random | None = None  # if set, some of the values are others than the solver's
        self._varied: dict[Any, Any] = {}
        # Texts that the solver makes up seldom have the form that their field asks for.
        self._tries, self._until = _MOST_TEXTS_TRIED, effort_of(self._solver) + _EFFORT_ON_TEXTS
        if not (self._pin(self._texts.read, []) or (self._texts.read and self._try([]))):
            raise NoExample
        self._solver.set("rlimit", _EFFORT_ON_A_WISH)
        self._grant([*leaves, *(each for each in wishes if not isinstance(each, Leaf))])
        used = {leaf for each in records for leaf in self._used(each, each.scope, 0)}
        self._grant(
            [each for each in wishes if isinstance(each, Leaf) and each.variable.get_id() in used]
        )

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

    def _pin(self, leaves: list[Leaf], chosen: list[str]) -> bool:
        if not leaves:
            return self._try([])
        for text, facts in self._texts.pinned(leaves[0], chosen):
            self._tries -= 1
            if self._tries < 0 or effort_of(self._solver) > self._until:
                break
            depth = self._solver.num_scopes()
            self._solver.push()
            self._solver.add(facts)
            if self._solver.check() == z3.sat and self._pin(leaves[1:], [*chosen, text]):
                return True
            self._solver.pop(self._solver.num_scopes() - depth)
        return False

    def _used(self, whole: Value, scope: Scope, depth: int) -> Iterator[int]:
        """The unknowns that are part of the example, now that its lists have their lengths."""
        for _, value in cases(whole):
            parts: Iterable[Value] = ()
            if isinstance(value, Record) and depth < _DEEPEST:
                parts = map(value.field, value.model.model_fields)
            elif isinstance(value, Sealed | Row):
                parts = value.items if isinstance(value, Row) else filter(None, [value.shape])
            elif isinstance(value, Items):
                count = min(self._whole(value.length), _LONGEST)
                parts = [value.at(z3.IntVal(n)) for n in range(count)]
            elif isinstance(value, Term) and value.formula.get_id() in scope.leaves:
                yield scope.leaves[value.formula.get_id()].variable.get_id()
            yield from (found for each in parts for found in self._used(each, scope, depth + 1))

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
        learnt: list[Formula] = []
        pins: list[Formula] = []  # or it would flee to arguments that it knows nothing about
        for _ in range(_MOST_LESSONS):
            if not (pins and self._solver.check(pins) == z3.sat) and self._solver.check() != z3.sat:
                break
            wrong, pins = self._texts.corrections(self._solver.model())
            if not wrong:
                self._model = self._solver.model()
                return True
            self._solver.add(wrong)
            learnt += wrong
        self._solver.pop()
        self._solver.add(learnt)
        return False

    def vary(self, seed: int) -> None:
        """The solver is blind to code that is not understood, but chance may get through it."""
        self.chance, self._varied = Random(seed), {}

    def _or_other(self, formula: Formula, found: Any, kind: type) -> Any:
        if self.chance is None:
            return found
        if (key := formula.sexpr()) not in self._varied:
            seen = [each for (sort, each) in self._varied.values() if sort is kind]
            self._varied[key] = kind, self._texts.other(self.chance, kind, found, seen, formula)
        return self._varied[key][1]

    def _approach(self, leaf: Leaf) -> None:
        """Come as near to the usual value as can be: 500.01 says more than 7,203.55."""
        if leaf.value.kind is str:
            _ = any(self._try([_usual(leaf, number)]) for number in range(2, 5))
        elif z3.is_real(leaf.variable):
            _ = any(self._try([z3.IsInt(leaf.variable * unit)]) for unit in (1, 4, 1000))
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
        options = cases(whole)
        value = next(each for when, each in options if z3.is_true(self._eval(when)))
        if self.chance and len(options) > 1:
            place = [each for _, each in options].index(value)
            value = options[self._or_other(options[-1][0], place, Enum) % len(options)][1]
        match value:
            case Sealed(shape=Value() as shape):
                return self.plain(shape, depth)
            case Row():
                return [self.plain(each, depth + 1) for each in value.items]
            case Const():
                return value.value.value if isinstance(value.value, Enum) else value.value
            case Record() if depth <= _DEEPEST:
                return self.fields(value, depth)
            case Items() if (length := self._whole(value.length)) <= 1000:
                places = range(self._or_other(value.length, length, list))
                found = [self.plain(value.at(z3.IntVal(n)), depth + 1) for n in places]
                return dict(found) if value.kind is dict else found
            case Term():
                try:
                    return to_jsonable_python(
                        self._or_other(value.formula, self._scalar(value), value.kind)
                    )
                except (OverflowError, AttributeError):  # past the calendar, or irrational
                    raise NoExample from None
        raise NoExample

    def _scalar(self, value: Term) -> Any:
        found = self._eval(value.formula)
        if value.kind in (bool, str):
            return z3.is_true(found) if value.kind is bool else unescaped(found.as_string())
        if value.kind is float:
            return float(found.as_fraction())
        if value.kind is Decimal:
            exact = Decimal(found.numerator_as_long()) / found.denominator_as_long()
            return f"{exact:f}" if value.places is None else f"{exact:.{value.places}f}"
        if value.kind in (datetime, time):
            moment = YEAR_ONE + found.as_long() * MICROSECOND
            moment = moment if z3.is_true(self._eval(value.aware)) else moment.replace(tzinfo=None)
            return moment.timetz() if value.kind is time else moment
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
        elif isinstance(value, Sealed | Row):
            for each in value.items if isinstance(value, Row) else filter(None, [value.shape]):
                yield from _wishes(each, scope, depth)
        elif isinstance(value, Items):
            yield from (
                value.length >= 0,
                value.length <= 12,
                value.length <= 3,
                value.length <= 2,
                value.length <= 1,
            )
            yield value.length == 0
            for index in range(_LONGEST if depth < 2 else 3 if depth < 4 else 0):
                yield from _wishes(value.at(z3.IntVal(index)), scope, depth + 1)
        elif isinstance(value, Term) and value.formula.get_id() in scope.leaves:
            yield from [value.aware] if value.kind is datetime else []
            yield from [z3.Not(value.aware)] if value.kind is time else []
            yield scope.leaves[value.formula.get_id()]


def _usual(leaf: Leaf, number: int = 1) -> Formula:
    if leaf.value.kind is not str:
        return leaf.variable == leaf.usual
    return leaf.variable == literal(samples.usual_text(leaf, number))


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
