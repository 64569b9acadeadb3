"""`min`, `max` and `sorted`."""

import operator
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import Any

import z3  # type: ignore[import-untyped]

from stategate.proof import laws, sequences
from stategate.proof.evaluation import Evaluation
from stategate.proof.operators import ordered
from stategate.proof.terms import (
    FALSE,
    NUMBERS,
    TRUE,
    Chain,
    Formula,
    Items,
    NotUnderstood,
    Row,
    Value,
    all_of,
    any_of,
    cases,
    either,
    merged,
    new_index,
    no,
    number,
    term,
)

Key = Callable[[Value], Value] | None


def extreme(run: Evaluation, items: Value, key: Key, *, is_max: bool) -> sequences.Found:
    """The first item that no other beats, and whether there is any."""
    if key and sequences.is_unordered(items):
        raise NotUnderstood
    return _best(run, _keyed(run, items, key), is_max, lambda pair: _part(run, pair, 1))


def _best(
    run: Evaluation, pairs: Value, is_max: bool, result: Callable[[Value], Value]
) -> sequences.Found:
    if isinstance(pairs, Chain) and isinstance(pairs.parts, Row):
        found = [
            (when, _best(run, each, is_max, lambda p: p)) for when, each in pairs.parts.entries
        ]
        pairs = sequences.row(list, [(all_of([when, has]), best) for when, (has, best) in found])
    if isinstance(pairs, Items):
        rank = _rank(_part(run, pairs.at(index := new_index()), 0))
        place = laws.greatest(index, pairs.length, pairs.has(index), rank if is_max else -rank)
        return place >= 0, result(pairs.at(place))
    if not isinstance(pairs, Row):
        raise NotUnderstood
    has, best = FALSE, merged([])
    for when, pair in pairs.entries:
        with run.under(all_of([has, when])):
            beats = ordered(
                run,
                operator.gt if is_max else operator.lt,
                *(_part(run, p, 0) for p in (pair, best)),
            )
            wins = all_of([when, any_of([no(has), run.truth(beats)])])
        parts = (
            merged([(wins, _part(run, pair, n)), (no(wins), _part(run, best, n))]) for n in (0, 1)
        )
        has, best = any_of([has, when]), Row(tuple, tuple(parts))
    return has, result(best)


def in_order(run: Evaluation, items: Value, key: Key, *, is_reversed: bool) -> Value:
    """`sorted`, by numbers or times."""
    if key and sequences.is_unordered(items):
        raise NotUnderstood
    pairs: Any = _keyed(run, items, key)
    sign = -1 if is_reversed else 1
    if isinstance(pairs, Row):
        entries = [
            (when, sign * _rank(_part(run, p, 0)), _part(run, p, 1)) for when, p in pairs.entries
        ]
        places = [
            z3.Sum(
                [
                    z3.If(z3.And(w, r <= rank if m < n else r < rank), 1, 0)
                    for m, (w, r, _) in enumerate(entries)
                ]
            )
            for n, (_, rank, _) in enumerate(entries)
        ]
        count = term(sequences.size(run, pairs)).formula
        found = [
            (
                TRUE if pairs.is_fixed else count > n,
                merged(
                    (all_of([w, p == n]), v) for (w, _, v), p in zip(entries, places, strict=True)
                ),
            )
            for n in range(len(entries))
        ]
        return sequences.row(list, found, is_packed=True)
    if not isinstance(pairs, Items) or pairs.keeps:
        raise NotUnderstood
    rank = sign * _rank(_part(run, pairs.at(index := new_index()), 0))
    source = laws.sorting(index, pairs.length, rank)
    return Items(pairs.length, lambda place: _part(run, pairs.at(source(place)), 1))


def _keyed(run: Evaluation, items: Value, key: Key) -> Value:
    return sequences.mapped(run, items, lambda x: (TRUE, Row(tuple, (key(x) if key else x, x))))


def _part(run: Evaluation, pair: Value, place: int) -> Value:
    return run.each(lambda each: each.items[place], pair)


def _rank(key: Value) -> Formula:
    """A number that orders the keys, if comparing them cannot raise."""
    options = [(when, term(each)) for when, each in cases(key)]
    kinds = {int if each.kind in NUMBERS else each.kind for _, each in options}
    is_mixed = any(each.aware is not TRUE for _, each in options)
    if len(kinds) != 1 or is_mixed or not kinds <= {int, date, datetime, timedelta}:
        raise NotUnderstood
    result = number(options[-1][1])
    for when, each in reversed(options[:-1]):
        result = either(when, number(each), result)
    return result
