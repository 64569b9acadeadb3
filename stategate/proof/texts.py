"""The methods of `str`, and regular expressions."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from enum import Enum
from functools import partial
from typing import Any

import z3  # type: ignore[import-untyped]

from stategate.proof import sealed, sequences
from stategate.proof.evaluation import Evaluation
from stategate.proof.patterns import ANY_CHARACTER, ANYTHING, fits
from stategate.proof.terms import (
    OBJECT,
    Const,
    Formula,
    Items,
    NotUnderstood,
    Row,
    Sealed,
    Term,
    Value,
    any_of,
    are_plain,
    choice,
    kind_of,
    no,
    term,
    text,
    whole,
)

_TEXT, _EMPTY = z3.StringSort(), z3.StringVal("")
_CASES = ("lower", "upper", "casefold", "title", "capitalize", "swapcase")
_TRIMS = {
    "strip": z3.Contains,
    "lstrip": lambda a, b: z3.SuffixOf(b, a),
    "rstrip": lambda a, b: z3.PrefixOf(b, a),
}
_TESTS = (
    "isdigit",
    "isalpha",
    "isalnum",
    "isupper",
    "islower",
    "isspace",
    "isdecimal",
    "isnumeric",
)


def string(value: Value) -> Formula:
    if (found := term(value)).kind is not str:
        raise NotUnderstood
    return found.formula


def has_part(owner: Formula, part: Formula, where: str = "anywhere") -> Formula:
    """z3 is much better at patterns than at affixes, if nothing else is known of the text."""
    if not z3.is_string_value(part) or "@computed" in owner.sexpr():
        tests = {"startswith": z3.PrefixOf, "endswith": z3.SuffixOf}
        return tests[where](part, owner) if where in tests else z3.Contains(owner, part)
    parts = (
        [ANYTHING] * (where != "startswith") + [z3.Re(part)] + [ANYTHING] * (where != "endswith")
    )
    return z3.InRe(owner, z3.Concat(parts))


def method(run: Evaluation, owner: Formula, name: str, given: Sequence[Any]) -> Value:
    match name, given:
        case "startswith" | "endswith", [wanted]:
            is_several = isinstance(wanted, Row) and wanted.kind is tuple
            test = partial(has_part, where=name)
            affixes = wanted.entries if is_several else [(z3.BoolVal(True), wanted)]
            return Term(bool, any_of(z3.And(w, test(owner, string(each))) for w, each in affixes))
        case "removeprefix" | "removesuffix", [affix]:
            part, is_front = string(affix), name == "removeprefix"
            rest = z3.SubString(
                owner, z3.Length(part) if is_front else 0, z3.Length(owner) - z3.Length(part)
            )
            return Term(
                str, z3.If((z3.PrefixOf if is_front else z3.SuffixOf)(part, owner), rest, owner)
            )
        case "find", [part]:
            return whole(z3.IndexOf(owner, string(part), 0))
        case "partition", [Const(str() as mark)] if mark:
            at, size = z3.IndexOf(owner, text(mark), 0), z3.Length(owner)
            found = (
                z3.SubString(owner, 0, at),
                text(mark),
                z3.SubString(owner, at + len(mark), size),
            )
            pairs = zip(found, (owner, _EMPTY, _EMPTY), strict=True)
            return Row(tuple, tuple(Term(str, z3.If(at >= 0, a, b)) for a, b in pairs))
    if not are_plain(*given):
        raise NotUnderstood
    constants = tuple(each.value for each in given)
    try:
        sample = getattr("", name)(*constants)
    except (TypeError, ValueError, AttributeError):
        raise NotUnderstood from None

    def compute(plain: str) -> Any:
        return getattr(plain, name)(*constants)

    def computed(sort: Any, law: Callable[..., Formula] | None = None) -> Formula:
        return sealed.computed((name, repr(constants)), compute, sort, owner, law=law)

    if name in _CASES:
        return Term(str, computed(_TEXT, lambda made, old: (made == _EMPTY) == (old == _EMPTY)))
    if name in _TRIMS:
        return Term(
            str,
            computed(
                _TEXT,
                lambda made, old: z3.And(
                    _TRIMS[name](old, made), z3.Length(made) <= z3.Length(old)
                ),
            ),
        )
    if name in ("replace", "zfill"):
        return Term(str, computed(_TEXT))
    if name in (*_TESTS, "isascii"):
        return Term(
            bool,
            computed(z3.BoolSort(), lambda made, old: z3.Implies(old == _EMPTY, made == sample)),
        )
    if name == "count" and len(constants) == 1:
        part = text(constants[0])
        found = computed(
            z3.IntSort(), lambda n, old: z3.And(n >= 0, (n > 0) == z3.Contains(old, part))
        )
        return whole(found, is_unsigned=True)
    if name in ("split", "rsplit", "splitlines", "rpartition"):
        return _parts(owner, name, constants, compute)
    raise NotUnderstood


def _parts(
    owner: Formula, name: str, constants: tuple[Any, ...], split: Callable[[str], Any]
) -> Items:
    label = name, repr(constants)
    mark = constants[0] if constants and name in ("split", "rsplit") else None
    is_simple = isinstance(mark, str) and len(mark) == 1 and constants[1:] in ((), (1,))

    def count_law(count: Formula, old: Formula) -> Formula:
        if not is_simple:
            return count == 3 if name == "rpartition" else count >= 0
        is_few = count <= 2 if constants[1:] else True
        return z3.And(count >= 1, is_few, (count > 1) == z3.Contains(old, text(str(mark))))

    def count_of(old: Formula) -> Formula:
        return sealed.computed(
            (label, len), lambda s: len(split(s)), z3.IntSort(), old, law=count_law
        )

    def part_law(part: Formula, old: Formula, index: Formula) -> Formula:
        if not is_simple:
            return z3.Contains(old, part)
        count, between = count_of(old), text(str(mark))
        is_whole = index == (0 if name == "split" else count - 1) if constants[1:] else True
        return z3.And(
            z3.Implies(is_whole, z3.InRe(part, z3.Star(z3.Diff(ANY_CHARACTER, z3.Re(between))))),
            z3.Implies(z3.And(index == 0, count == 1), part == old),
            z3.Implies(z3.And(index == 0, count > 1), z3.PrefixOf(z3.Concat(part, between), old)),
            z3.Implies(
                z3.And(index == count - 1, count > 1), z3.SuffixOf(z3.Concat(between, part), old)
            ),
        )

    def part(plain: str, index: int) -> str:
        return str(split(plain)[index]) if 0 <= index < len(split(plain)) else ""

    def at(index: Formula) -> Value:
        return Term(str, sealed.computed(label, part, _TEXT, owner, index, law=part_law))

    return Items(count_of(owner), at, tuple if name == "rpartition" else list)


def characters(owner: Formula) -> Items:
    return Items(z3.Length(owner), lambda index: Term(str, z3.SubString(owner, index, 1)))


def sliced(owner: Formula, low: Formula, high: Formula) -> Term:
    size = z3.Length(owner)
    start = z3.IntVal(0) if low is None else sequences.clamped(low, size)
    end = size if high is None else sequences.clamped(high, size)
    return Term(str, z3.SubString(owner, start, end - start))


def printed(run: Evaluation, value: Value) -> Value:
    """`str(value)`."""
    if are_plain(value):
        return Const(str(vars(value)["value"]))
    if kind_of(value) is str:
        return value
    if isinstance(value, Term) and value.kind is int:
        if value.digits is None or value.digits > 4000:  # Python refuses to print thousands
            is_refused = sealed.applied("is too long", z3.BoolSort(), value.formula)
            run.fail(z3.And(z3.Abs(value.formula) > 10**40, is_refused), ValueError)
        made = sealed.computed(str, str, _TEXT, value.formula, law=lambda made, _: made != _EMPTY)
        return Term(str, made, printed=value)
    if isinstance(value, Term):
        return Term(
            str,
            sealed.applied(str, _TEXT, sealed.boxed(value)),
            printed=value if value.kind is Decimal else None,
        )
    raise NotUnderstood


def formatted(run: Evaluation, value: Value, form: Any, conversion: int) -> Value:
    """A field of an f-string."""
    if conversion != -1 or not isinstance(form, Const) or form.value:
        raise NotUnderstood
    if isinstance(value, Const) and are_plain(value):
        return Const(format(value.value))
    return printed(run, value)


def matched(pattern: re.Pattern[str], name: str, subject: Value) -> Value:
    """`match`, `fullmatch` or `search`: whether there is one is a function of the text."""
    if isinstance(getattr(subject, "value", None), Enum) or not isinstance(pattern.pattern, str):
        raise NotUnderstood
    label, given = (name, pattern), string(subject)

    def law(is_found: Formula, old: Formula) -> Formula:
        return z3.Implies(is_found, fits(pattern, name, old))

    def compute(plain: str) -> bool:
        return bool(getattr(pattern, name)(plain))

    found = sealed.computed(label, compute, z3.BoolSort(), given, law=law)
    match = Sealed(sealed.applied(label, OBJECT, given), truth=True)
    return choice([(found, match), (no(found), Const(None))])
