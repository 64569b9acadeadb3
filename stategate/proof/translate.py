"""A guard's own source, as formulas. What is not understood may give anything, or raise."""

from dataclasses import dataclass
from typing import Any

import z3  # type: ignore[import-untyped]

from stategate.proof import calls, numeric, sealed, statements, syntax
from stategate.proof.evaluation import Evaluation, Lost
from stategate.proof.expressions import Frame, describe
from stategate.proof.terms import (
    FALSE,
    Const,
    Formula,
    GiveUp,
    Sealed,
    Term,
    Unknown,
    Value,
    all_of,
    any_of,
    cases,
    either,
    is_bool,
    no,
    term,
)


@dataclass(frozen=True)
class Outcome:
    """If a guard says neither yes nor no, it raised or returned something else."""

    yes: Formula
    no: Formula
    unclear: tuple[str, ...]
    is_open: bool


def translate(function: Any, arguments: dict[str, Value], width: int | None = None) -> Outcome:
    """With a `width` it is good only for finding examples, in which no list is longer."""
    run = Evaluation(width)
    run.code = lambda: describe(function, function.__code__.co_firstlineno, function.__name__)
    frame = Frame(run, function, syntax.definition(function), {}, statements.returned)  # type: ignore[arg-type]
    try:
        if not numeric.has_usual_context():
            raise GiveUp
        result = calls.inline(frame, function, [], arguments, is_guard=True)
    except (GiveUp, RecursionError):
        result = run.opaque()
    answered, agrees = [], []
    for when, value in cases(result):
        if isinstance(value, Unknown):
            answer = Term(bool, run.guess()) if value.truth is None else Const(value.truth)
            value, when = answer, all_of([when, run.guess()])
            run.unclear = run.unclear or [run.code]
        elif isinstance(value, Sealed):
            truth = sealed.applied("truth", z3.BoolSort(), value.formula)
            when = all_of([when, sealed.is_bool(value.formula)])
            value = Term(bool, truth) if value.truth is None else Const(value.truth)
            run.unclear = run.unclear or [run.code]
        if is_bool(value):
            answered.append(when)
            agrees.append(all_of([when, term(value).formula]))
    is_clean, agreed = all_of([no(any_of(run.raises)), any_of(answered)]), any_of(agrees)
    yes, declines = all_of([is_clean, agreed]), all_of([is_clean, no(agreed)])
    if (is_lost := any_of(when for when, error in run.errors if error is Lost)) is not FALSE:
        guess = run.guess()
        yes, declines = (
            either(is_lost, guess, yes),
            either(is_lost, all_of([no(guess), run.guess()]), declines),
        )
    return Outcome(yes, declines, tuple(each() for each in run.unclear[:1]), run.is_open)
