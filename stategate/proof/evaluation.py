"""What running some code does besides giving a value."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date, datetime, time
from itertools import product
from math import prod

import z3  # type: ignore[import-untyped]

from stategate.proof.terms import (
    FALSE,
    OPAQUE,
    RAISED,
    TRUE,
    Collection,
    Const,
    Formula,
    GiveUp,
    Items,
    NotUnderstood,
    Term,
    Value,
    all_of,
    any_of,
    cases,
    is_plain,
    merged,
    new_index,
)

_MOST_CASES = 1024
_MOST_STEPS = 30_000
Error = type[BaseException] | None  # None for one that is not known
Raises = list[tuple[Formula, Error]]


class Lost(BaseException):
    """Noted like an error where the translation loses track: then any outcome is possible."""


class Evaluation:
    """With a `width`, it looks for examples: lists are no longer, and rounding is left out."""

    def __init__(self, width: int | None = None) -> None:
        self.width = width
        self.path: Formula = TRUE  # when the code at hand runs
        self.errors: Raises = []  # in the order of the code, and only the first is raised
        self.unclear: list[Callable[[], str]] = []  # each names code that was not understood
        self.code: Callable[[], str] = str  # names the code at hand
        self.indices: list[Formula] = []  # of the lists that are being gone through
        self.is_open = False  # whether its inputs leave the outcome open
        self.guesses = 0
        self.steps = 0
        self.depth = 0  # of calls
        self.is_probing = False  # see `loops`
        self.dirty: Formula = FALSE  # when unknown code has had the chance to change something

    @property
    def raises(self) -> list[Formula]:
        return [when for when, _ in self.errors]

    def guess(self, sort: Formula = None) -> Formula:
        """Something that may be different each time, and so for each item of a list."""
        self.is_open, self.guesses = True, self.guesses + 1
        sorts = [*(each.sort() for each in self.indices), z3.BoolSort() if sort is None else sort]
        return z3.FreshFunction(*sorts)(*self.indices)

    @contextmanager
    def under(self, condition: Formula) -> Iterator[None]:
        before, self.path = self.path, all_of([self.path, condition])
        try:
            yield
        finally:
            self.path = before

    @contextmanager
    def apart(self) -> Iterator[Raises]:
        """What is raised in here is collected, and is for the caller to pass on."""
        before, dirty = (self.path, self.errors), self.dirty
        self.path, self.errors = TRUE, []
        try:
            yield self.errors
        finally:
            self.path, self.errors = before
        if self.dirty is not dirty:
            self.dirty = any_of([dirty, self.path])

    @contextmanager
    def at_any_index(self) -> Iterator[tuple[Formula, Raises]]:
        dirty = self.dirty
        self.indices.append(new_index())
        try:
            with self.apart() as errors:
                yield self.indices[-1], errors
        finally:
            self.indices.pop()
        if self.dirty is not dirty:  # one pass may have changed what the next one sees
            raise GiveUp

    def fail(self, when: Formula = TRUE, error: Error = None) -> Value:
        if (when := all_of([self.path, when])) is not FALSE:
            self.errors.append((when, error))
        return RAISED

    def opaque(self, *given: Value) -> Value:
        """Code that may give anything, raise, or change what it is given."""
        self.unclear.append(self.code)
        self.fail(self.guess())
        if any(each.can_change and each is not OPAQUE for each in given):
            self.dirty = any_of([self.dirty, self.path])
        return OPAQUE

    def read(self, value: Value) -> None:
        if self.dirty is not FALSE and value.can_change and not getattr(value, "is_frozen", False):
            self.fail(self.dirty if value is not OPAQUE else FALSE, Lost)

    def each(self, operation: Callable[..., Value], *values: Value) -> Value:
        """Apply an operation to each of the cases that the values can be in."""
        count = prod(len(cases(value)) for value in values)
        self.steps += count
        if count > _MOST_CASES or self.steps > _MOST_STEPS:
            raise GiveUp
        results = []
        for combination in product(*map(cases, values)):
            when, given = all_of(c for c, _ in combination), [v for _, v in combination]
            with self.under(when):
                try:
                    results.append((when, operation(*given)))
                except NotUnderstood:
                    results.append((when, self.opaque(*given)))
                for value in given:
                    self.read(value)
        return results[0][1] if len(results) == 1 else merged(results)

    def truth(self, value: Value) -> Formula:
        found = []
        for when, each in cases(value):
            with self.under(when):
                self.read(each)
                found.append(all_of([when, self._truth(each)]))
        return any_of(found)

    def _truth(self, value: Value) -> Formula:
        from stategate.proof import sealed, sequences

        match value:
            case Const() if is_plain(value.value):
                return TRUE if value.value else FALSE
            case Term() if value.kind in (date, datetime, time):
                return TRUE
            case Term() if value.kind is bool:
                return value.formula
            case Term():
                return value.formula != (z3.StringVal("") if value.kind is str else 0)
            case Items(keeps=None) if value.kind is not Iterator:
                return value.length > 0
            case Collection() if value.kind is not Iterator:
                return sequences.exists(self, value, lambda _: TRUE)
            case _ if (truth := getattr(value, "truth", None)) is not None:
                return TRUE if truth else FALSE
        try:
            return sealed.truth(self, value)
        except NotUnderstood:
            self.opaque(value)
            return self.guess()
