"""Texts and numbers worth trying, where the solver does not know what some code does with them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from random import Random
from re import _parser  # type: ignore[attr-defined]
from typing import Any

import z3  # type: ignore[import-untyped]

from stategate.proof import laws
from stategate.proof.solver import Claims, literal, literals_in, tabled, unescaped
from stategate.proof.symbols import Leaf
from stategate.proof.terms import Formula, NotUnderstood, all_of

_CATEGORIES = {"CATEGORY_SPACE": " "}
_COMMON = ("a", "A", "b", "", " ", "1", "12", "a b", " a", "a1", "a@b.c", "-1", "1.5", "a-1")
_MOST_TEXTS = 400
_LONGEST_PADDED = 64
_MOST_PARTS = 3  # of a text that is split


class Texts:
    def __init__(
        self, claims: Claims, definitions: list[laws.Definition], leaves: list[Leaf]
    ) -> None:
        question = all_of(each.formula for each in sorted(claims, key=lambda each: each.number))
        computed = [each for each in definitions if each.compute]
        self._applications = list(_applications(question, computed)) if computed else []
        self._leaves = {each.variable.get_id(): each for each in leaves}
        self._numbers = [
            int(each) for each in re.findall(r"(?<![\w.!@])\d{1,6}\b", question.sexpr())
        ]
        words = [*literals_in(question), *(w for each in definitions for w in _words(each.key))]
        words = list(dict.fromkeys(words))
        sizes = sorted({each for each in self._numbers if each <= _LONGEST_PADDED})[-3:]
        self._texts = list(dict.fromkeys(_variations(words)))[:_MOST_TEXTS]
        self._texts += [word.ljust(size, "1") for word in ["", *words[:6]] for size in sizes]
        self._words, self._functions = words, [each for each in computed if each.is_of_a_text]
        self._splits = [each for each in computed if each.function.arity() == 2]
        self._chosen: dict[str, list[str]] = {}
        used = " ".join(each.sexpr() for each, _ in self._applications)
        used += " ".join(re.findall(r"\(str\.\w+ .*", question.sexpr()))
        self.read = [e for e in self._leaves.values() if e.value.kind is str and e.name in used]

    def pinned(self, leaf: Leaf, others: list[str]) -> Iterator[tuple[str, list[Formula]]]:
        """Each text to try, and what follows from it. z3 is slow to choose among texts itself."""
        alike = (
            form(each) for each in others for form in (str, str.upper, str.lower, "{} ".format)
        )
        for text in dict.fromkeys([*self._for(leaf), *(e for e in alike if _fits(leaf, e))]):
            parts = (_fact(each, text, n) for each in self._splits for n in range(_MOST_PARTS))
            yield text, [leaf.variable == literal(text), *tabled(self._functions, [text]), *parts]

    def corrections(self, model: Any) -> tuple[list[Formula], list[Formula]]:
        """What these functions really give, where the model has it wrong, and its arguments."""
        found, pins = [], []
        for application, made in self._applications:
            given = [model.eval(each, model_completion=True) for each in application.children()]
            plain = [unescaped(e.as_string()) if z3.is_string(e) else e.as_long() for e in given]
            pairs = zip(application.children(), given, strict=True)
            pins += [a == b for a, b in pairs if "@computed" not in a.sexpr()]
            with suppress(NotUnderstood):
                if not z3.is_true(model.eval(fact := _fact(made, *plain), model_completion=True)):
                    found.append(fact)
        return found, pins

    def other(
        self, chance: Random, kind: type, found: Any, seen: list[Any], formula: Formula
    ) -> Any:
        """Often the same, or one that has come up before, since rules are about coincidences."""
        if chance.random() < 0.4:
            return found
        if kind in (list, Enum, bool):
            return (
                chance.random() < 0.5
                if kind is bool
                else chance.randrange(5 if kind is list else 60)
            )
        if seen and chance.random() < 0.4:
            return chance.choice(seen)
        if kind is str:
            leaf = self._leaves.get(formula.get_id())
            return chance.choice(self._for(leaf)) if leaf else found
        near = chance.choice(
            [
                chance.randrange(4),
                chance.randrange(12),
                chance.randrange(1000),
                *self._numbers[-40:][::7],
            ]
        )
        if kind in (date, datetime, timedelta):
            return found + timedelta(days=near * chance.choice((1, -1)))
        if kind is Decimal:
            return f"{near}.{chance.choice(('00', '00', '01', '50', '99'))}"
        return kind(near) if kind in (int, float) else found

    def _for(self, leaf: Leaf) -> list[str]:
        """Two of each sort, since z3 is slow to choose among many texts."""
        if leaf.name not in self._chosen:
            usual = [usual_text(leaf, number) for number in (1, 2, 3)]
            sorts: dict[Any, list[str]] = {}
            for each in (e for e in [*self._texts, usual[0].upper()] if _fits(leaf, e)):
                sorts.setdefault(self._sort(each), []).append(each)
            self._chosen[leaf.name] = usual + [e for same in sorts.values() for e in same[:2]]
        return self._chosen[leaf.name]

    def _sort(self, text: str) -> Any:
        functions: list[Any] = self._functions
        splits: list[Any] = self._splits
        made = [each.compute(text) for each in functions]
        made += [each.compute(text, n) for each in splits for n in range(_MOST_PARTS)]
        made += [each.compute(e) for each in functions for e in made if isinstance(e, str)]

        def marks(value: Any) -> Any:
            if not isinstance(value, str):
                return value
            tests = (str.__eq__, str.__contains__, str.startswith, str.endswith)
            return value == text, *(any(test(value, w) for w in self._words) for test in tests)

        size = len(text) if len(text) in self._numbers else None
        begun = size and tuple(map(text.startswith, self._words))
        return size, begun, *map(marks, (text, *made))


def usual_text(leaf: Leaf, number: int) -> str:
    name = re.sub(r"\W", "", re.split(r"[|\[]", leaf.name.rpartition(".")[2])[0], flags=re.ASCII)
    text = f"{name}-{number}".ljust(leaf.limits.get("min_length", 0), "x")
    text = text[-leaf.limits.get("max_length", len(text)) :]
    pattern = leaf.limits.get("pattern", "")
    with suppress(re.error):  # Pydantic's patterns are Rust's, and may not be Python's too
        if not re.search(pattern, text):
            text = _matching(_parser.parse(getattr(pattern, "pattern", pattern)), number)
    return text


def _fits(leaf: Leaf, text: str) -> bool:
    low, high = leaf.limits.get("min_length", 0), leaf.limits.get("max_length", len(text))
    try:
        return low <= len(text) <= high and bool(re.search(leaf.limits.get("pattern", ""), text))
    except re.error:
        return True


def _fact(made: Any, *given: Any) -> Formula:
    return made.function(*map(literal, given)) == literal(made.compute(*given))


def _applications(
    question: Formula, wanted: list[laws.Definition]
) -> Iterator[tuple[Formula, laws.Definition]]:
    by_name, seen, left = {each.function.name(): each for each in wanted}, set(), [question]
    while left:
        if (each := left.pop()).get_id() not in seen and z3.is_app(each):
            seen.add(each.get_id())
            left += each.children()
            if each.num_args() and each.decl().name() in by_name:
                yield each, by_name[each.decl().name()]


def _words(key: Any) -> Iterator[str]:
    """The texts in the code that a function stands for, and some that its patterns match."""
    if isinstance(key, re.Pattern) and isinstance(key.pattern, str):
        parts = _parser.parse(key.pattern, key.flags)
        yield from (_matching(parts, number, more) for number in (1, 2) for more in (0, 1, 99))
    elif isinstance(key, tuple):
        yield from (word for each in key for word in _words(each))
    elif isinstance(key, str):
        yield from re.findall(r"(?:value=|^|^\(|, )'([^'\\]*)'", key)


def _variations(words: list[str]) -> Iterator[str]:
    yield from (*words, *_COMMON)
    for form in (
        "{}a",
        "a{}",
        " {}",
        "{} ",
        "{}1",
        "a@{}",
        "a@a{}",
        "a@a.{}",
        "a{}a",
        "{}\n",
        "a {} a",
    ):
        if form == "{}a":
            yield from (
                each
                for word in words
                for each in (word.upper(), word.lower(), word.title(), word[:-1])
            )
        yield from (form.format(word) for word in words if word)
    yield from (a + b for a in words[:6] for b in words[:6])


def _matching(parts: Any, number: int, more: int = 0) -> str:
    """A text that a parsed regular expression matches, with so many repeats beyond the fewest."""
    text = ""
    for kind, detail in parts:
        match str(kind):
            case "LITERAL":
                text += chr(detail)
            case "RANGE":
                text += chr(min(detail[0] + number - 1, detail[1]))
            case "IN":
                text += _matching(detail[-1:] if more and number > 1 else detail[:1], number)
            case "BRANCH":
                text += _matching(detail[1][(number - 1) % len(detail[1])], number, more)
            case "SUBPATTERN":
                text += _matching(detail[-1], number, more)
            case "MAX_REPEAT" | "MIN_REPEAT":
                count = min(detail[0] + more, detail[1] if detail[1] < 99 else detail[0] + 3)
                text += _matching(detail[2], number, more) * count
            case "CATEGORY" if str(detail) == "CATEGORY_DIGIT":
                text += str(number)
            case "CATEGORY" | "ANY" | "NEGATE" | "NOT_LITERAL":
                text += _CATEGORIES.get(str(detail), "a")
    return text
