"""What a regular expression says of a text in which it is found."""

import re
from itertools import groupby
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

import z3  # type: ignore[import-untyped]

from stategate.proof.terms import Formula, text

_SORT = z3.ReSort(z3.StringSort())
ANYTHING, ANY_CHARACTER, _NOTHING = z3.Full(_SORT), z3.AllChar(_SORT), z3.Re("")


def fits(pattern: re.Pattern[str], method: str, subject: Formula) -> Formula:
    """It holds wherever the method finds a match, and may hold for other texts too."""
    parts = _parser.parse(pattern.pattern, pattern.flags)
    shortest, longest = parts.getwidth()
    marks = [str(detail) if str(kind) == "AT" else "" for kind, detail in parts] or [""]
    is_one_line, is_whole = not pattern.flags & re.MULTILINE, method == "fullmatch"
    starts = method != "search" or (is_one_line and marks[0] == "AT_BEGINNING")
    rest = z3.Option(z3.Re("\n")) if is_one_line and marks[-1] == "AT_END" else ANYTHING
    rest = _NOTHING if is_whole or marks[-1] == "AT_END_STRING" else rest
    form = z3.Concat(_NOTHING if starts else ANYTHING, _form(parts, pattern.flags), rest)
    is_short = z3.Length(subject) <= longest if is_whole and longest < 10_000 else True
    return z3.And(z3.Length(subject) >= min(shortest, 10_000), is_short, z3.InRe(subject, form))


def _form(parts: Any, flags: int) -> Formula:
    forms = (_part(parts.state, kind, detail, flags) for kind, detail in parts)
    return z3.Concat(_NOTHING, _NOTHING, *forms)


def _part(state: Any, kind: Any, detail: Any, flags: int) -> Formula:
    match str(kind):
        case "LITERAL" if detail < 128 and not flags & re.IGNORECASE:
            return z3.Re(text(chr(detail)))
        case "LITERAL" | "NOT_LITERAL" | "IN" | "ANY":  # beyond ASCII, it may be any character
            takes = _compiler.compile(_parser.SubPattern(state, [(kind, detail)]), flags).match
            runs = groupby(map(chr, range(128)), lambda each: takes(each) is None)
            lacks = [list(run) for is_refused, run in runs if is_refused]
            ranges = [z3.Range(text(run[0]), text(run[-1])) for run in lacks]
            return z3.Diff(ANY_CHARACTER, z3.Union(ranges)) if ranges else ANY_CHARACTER
        case "BRANCH":
            return z3.Union([_form(each, flags) for each in detail[1]])
        case "SUBPATTERN" if not any(detail[1:3]):  # it has no flags of its own
            return _form(detail[3], flags)
        case "MAX_REPEAT" | "MIN_REPEAT":  # counting is slow in z3
            repeated = z3.Plus if detail[0] else z3.Option if detail[1] == 1 else z3.Star
            return repeated(_form(detail[2], flags))
        case "AT" | "ASSERT" | "ASSERT_NOT":
            return _NOTHING
    return ANYTHING
