"""Sets and dicts, indexing, and what it is to go through any value."""

import operator
from collections import Counter
from collections.abc import KeysView, ValuesView
from dataclasses import replace
from typing import Any

from stategate.proof import laws, sealed, sequences, texts
from stategate.proof.evaluation import Evaluation
from stategate.proof.sequences import Found, as_kind, exists, mapped, scan
from stategate.proof.terms import (
    TRUE,
    Collection,
    Const,
    Formula,
    Items,
    NotUnderstood,
    Row,
    Sealed,
    Term,
    Value,
    all_of,
    any_of,
    are_plain,
    cases,
    is_none,
    kind_of,
    merged,
    new_index,
    no,
    put,
    term,
)

SETS, DICTS = (set, frozenset, KeysView), (dict, Counter)


def is_set(value: Value) -> bool:
    return isinstance(value, Collection) and value.kind in SETS


def require_hashable(value: Value) -> None:
    for _, each in cases(value):
        if isinstance(each, Row) and each.kind is tuple:
            for item in each.items:
                require_hashable(item)
        elif not (isinstance(each, Term) or are_plain(each)):
            raise NotUnderstood


def part(run: Evaluation, pair: Value, place: int) -> Value:
    return run.each(lambda each: each.items[place], pair)


def members(run: Evaluation, value: Value) -> Value:
    """What going through it gives, perhaps with repeats that a set or a dict would not have."""

    def one(each: Value) -> Value:
        if isinstance(each, Collection) and each.kind in DICTS:
            keys = mapped(run, each, lambda pair: (TRUE, part(run, pair, 0)))
            return as_kind(keys, KeysView, is_distinct=each.is_distinct)
        if isinstance(each, Collection):
            return each
        if isinstance(each, Sealed):
            return sealed.items_of(run, each)
        if is_none(each):
            return run.fail(error=TypeError)
        if kind_of(each) is str and isinstance(each, Const):
            return Row(list, tuple(map(Const, each.value)))
        return texts.characters(texts.string(each))

    return _in_each_case(run, one, value)


def iterated(run: Evaluation, value: Value) -> Value:
    """What going through it gives. A set's items are in no particular order."""
    return _in_each_case(run, lambda e: distinct(run, e) if is_set(e) else e, members(run, value))


def distinct(run: Evaluation, items: Value) -> Value:
    """Without the items that an earlier one equals."""
    if isinstance(items, Collection) and items.is_distinct:
        return items
    items = sequences.spelled(run, items)
    if isinstance(items, Row):
        entries = list(items.entries)
        kept = [
            (
                all_of(
                    [when, no(any_of(all_of([w, _equal(run, e, item)]) for w, e in entries[:n]))]
                ),
                item,
            )
            for n, (when, item) in enumerate(entries)
        ]
        return sequences.row(items.kind, kept, is_distinct=True)
    if not isinstance(items, Items):
        raise NotUnderstood
    index, other = new_index(), new_index()
    is_same = all_of([items.has(other), _equal(run, items.at(other), items.at(index))])
    keeps = all_of([items.has(index), laws.first(other, items.length, is_same) == index])
    return replace(items, keeps=lambda place: put(keeps, [(index, place)]), is_distinct=True)


def as_set(run: Evaluation, items: Value, kind: type) -> Value:
    items = sequences.forced(run, items)
    for each in sequences.samples(items):
        require_hashable(each)
    return run.each(lambda e: as_kind(e, kind, is_distinct=e.is_distinct and is_set(e)), items)


def as_dict(run: Evaluation, pairs: Value) -> Value:
    if sequences.is_unordered(pairs := sequences.forced(run, pairs)):
        raise NotUnderstood
    for each in sequences.samples(pairs):
        if not (
            isinstance(each, Row) and each.is_fixed and len(each.items) == 2 and each.kind is tuple
        ):
            raise NotUnderstood
        require_hashable(each.items[0])
    return run.each(lambda each: as_kind(each, dict, is_distinct=False), pairs)


def counted(run: Evaluation, items: Value) -> Value:
    """`Counter(items)`."""
    items = sequences.forced(run, items)
    if sequences.is_unordered(items):
        raise NotUnderstood
    keys = iterated(run, as_set(run, items, KeysView))
    pairs = mapped(run, keys, lambda key: (TRUE, Row(tuple, (key, count(run, items, key)))))
    return run.each(lambda each: as_kind(each, Counter, is_distinct=True), pairs)


def count(run: Evaluation, items: Value, wanted: Value) -> Value:
    same = mapped(run, items, lambda item: (_equal(run, item, wanted), item))
    return run.each(lambda each: sequences.size(run, each), same)


def has(run: Evaluation, items: Value, wanted: Value) -> Formula:
    return exists(run, items, lambda item: _equal(run, item, wanted))


def is_subset(run: Evaluation, small: Value, large: Value) -> Formula:
    return no(exists(run, small, lambda item: no(has(run, large, item))))


def combined(run: Evaluation, op: Any, left: Any, right: Any) -> Value:
    kind = frozenset if left.kind is frozenset and right.kind is not KeysView else set

    def only(items: Value, other: Value, is_shared: bool) -> Value:
        def step(item: Value) -> Found:
            return has(run, other, item) if is_shared else no(has(run, other, item)), item

        return mapped(run, items, step, kind)

    if op in (operator.and_, operator.sub):
        return only(left, right, op is operator.and_)
    if op not in (operator.or_, operator.xor):
        raise NotUnderstood
    parts = (
        (left, right)
        if op is operator.or_
        else (only(left, right, False), only(right, left, False))
    )
    return sequences.joined(kind, Row(list, parts))


def look_up(run: Evaluation, pairs: Collection, key: Value) -> Found:
    require_hashable(key)

    def step(pair: Value) -> Found:
        return _equal(run, part(run, pair, 0), key), part(run, pair, 1)

    return scan(run, pairs, step, backwards=not pairs.is_distinct)


def entries(run: Evaluation, pairs: Collection) -> Value:
    """A dict's pairs, one for each key."""
    if pairs.is_distinct:
        return as_kind(pairs, ValuesView)
    keys = distinct(run, members(run, pairs))
    return mapped(
        run, keys, lambda k: (TRUE, Row(tuple, (k, look_up(run, pairs, k)[1]))), ValuesView
    )


def subscript(run: Evaluation, owner: Value, key: Value) -> Value:
    if is_none(owner):
        return run.fail(error=TypeError)
    if isinstance(owner, Collection) and owner.kind in DICTS:
        is_there, value = look_up(run, owner, key)
        if owner.kind is Counter:
            return merged([(is_there, value), (no(is_there), Const(0))])
        run.fail(no(is_there), KeyError)
        return value
    if term(key).kind is not int:
        raise NotUnderstood
    if isinstance(owner, Collection) and owner.kind in (list, tuple):
        return sequences.item_at(run, owner, term(key))
    return sequences.item_at(run, texts.characters(texts.string(owner)), term(key))


def sliced(run: Evaluation, owner: Any, *bounds: Any) -> Value:
    is_sequence = isinstance(owner, Collection) and owner.kind in (list, tuple)
    if not all(is_none(each) or term(each).kind is int for each in bounds):
        raise NotUnderstood
    if are_plain(*bounds) and bounds[2].value != 0:
        cut = slice(*(each.value for each in bounds))
        if is_sequence and isinstance(owner, Row) and owner.is_fixed:
            return Row(owner.kind, owner.items[cut])
        if is_sequence and cut == slice(None, None, -1):
            return sequences.backward(run, owner, owner.kind)
    if not is_none(bounds[2]):
        raise NotUnderstood
    low, high = (None if is_none(each) else term(each).formula for each in bounds[:2])
    if is_sequence:
        return sequences.sliced(run, owner, low, high)
    return texts.sliced(texts.string(owner), low, high)


def _in_each_case(run: Evaluation, operation: Any, value: Value) -> Value:
    """Unlike `each`, it is not understood at all unless every case is."""
    found = []
    for when, each in cases(value):
        with run.under(when):
            run.read(each)
            found.append((when, operation(each)))
    return merged(found)


def _equal(run: Evaluation, left: Value, right: Value) -> Formula:
    from stategate.proof.operators import same_item

    return same_item(run, left, right)
