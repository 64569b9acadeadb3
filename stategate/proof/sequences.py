"""Going through a collection: item by item if it is written out, or else at any index."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import z3  # type: ignore[import-untyped]

from stategate.proof import laws
from stategate.proof.evaluation import Evaluation, Lost, Raises
from stategate.proof.terms import (
    FALSE,
    RAISED,
    TRUE,
    Chain,
    Choice,
    Collection,
    Const,
    Formula,
    Items,
    NotUnderstood,
    Row,
    Term,
    Value,
    all_of,
    any_of,
    cases,
    either,
    merged,
    new_index,
    no,
    put,
    whole,
)

Found = tuple[Formula, Value]  # whether there is one, and which
Step = Callable[[Value], Found]


class Shuffled:
    """The kind of a list that was made from a set, and so is in an order that is not known."""


def is_unordered(items: Value) -> bool:
    for _, each in cases(items):
        if getattr(each, "kind", None) in (set, frozenset, Shuffled):
            return True
        if isinstance(each, Chain) and is_unordered(each.parts):
            return True
    return False


def kind_from(kind: type, *sources: Value) -> type:
    return Shuffled if kind not in (set, frozenset) and any(map(is_unordered, sources)) else kind


def in_any_order(run: Evaluation, errors: Raises, stops: Formula) -> Formula:
    """Of items in no known order, one that raises may come before one that stops, or after."""
    if errors and stops is not FALSE:
        stops = any_of([stops, *(when for when, _ in errors)])
        run.fail(all_of([stops, run.guess()]))
        errors = [(stops, Lost) for _, error in errors if error is Lost]
    for when, error in errors:
        run.fail(when, error if error is Lost else None)
    return stops


def row(kind: type, entries: Sequence[Found], **more: Any) -> Row:
    kept = [(when, each) for when, each in entries if when is not FALSE]
    return Row(kind, tuple(each for _, each in kept), tuple(when for when, _ in kept), **more)


def as_kind(items: Any, kind: type, **more: Any) -> Collection:
    changed: Collection = replace(items, kind=kind, **more)
    return changed


def spelled(run: Evaluation, items: Value) -> Value:
    """Where an example is wanted, a list is short, and so can be written out."""
    if run.width is None or not isinstance(items, Items):
        return items
    is_short = laws.assumed(items.length <= run.width)
    places = [z3.IntVal(n) for n in range(run.width)]
    entries = [(all_of([n < items.length, is_short, items.has(n)]), items.at(n)) for n in places]
    return row(items.kind, entries, is_distinct=items.is_distinct, is_packed=not items.keeps)


def scan(run: Evaluation, items: Value, step: Step, *, backwards: bool = False) -> Found:
    """Take the items in turn, up to the first at which the step stops or raises."""
    if isinstance(items, Row | Items) and is_unordered(items):
        with run.apart() as errors:
            stops, value = scan(run, as_kind(items, list), step)
        if cases(value) and not isinstance(value, Const):
            raise NotUnderstood
        return in_any_order(run, errors, stops), value
    match items := spelled(run, items):
        case Choice():
            found = []
            for when, each in items.options:
                with run.under(when):
                    stops, value = scan(run, each, step, backwards=backwards)
                found.append((all_of([when, stops]), value))
            return any_of(when for when, _ in found), merged(found)
        case Row():
            found, stopped = [], FALSE
            for when, item in list(items.entries)[:: -1 if backwards else 1]:
                if (reached := all_of([no(stopped), when])) is not FALSE:
                    with run.under(reached):
                        stops, value = step(item)
                    found.append((all_of([reached, stops]), value))
                    stopped = any_of([stopped, all_of([when, stops])])
            return stopped, merged(found)
        case Items():
            with run.at_any_index() as (index, errors):
                stops, value = step(items.at(index))
            place = stop(run, items, index, stops, errors, backwards=backwards)
            return FALSE if stops is FALSE else place >= 0, value.put([(index, place)])
        case Chain():
            expand = items.expand or (lambda part: part)

            def inner(part: Value) -> Found:
                return scan(run, expand(part), step, backwards=backwards)

            return scan(run, items.parts, inner, backwards=backwards)
    raise NotUnderstood


def stop(
    run: Evaluation, items: Items, index: Formula, stops: Formula, errors: Raises, **how: bool
) -> Formula:
    """The place at which going through the items ends, or -1. What is raised there is raised."""
    ends = all_of([items.has(index), any_of([stops, *(when for when, _ in errors)])])
    place = laws.first(index, items.length, ends, **how)
    for when, error in errors:
        run.fail(all_of([place >= 0, put(when, [(index, place)])]), error)
    return place


def exists(run: Evaluation, items: Value, test: Callable[[Value], Formula]) -> Formula:
    return scan(run, items, lambda item: (test(item), RAISED))[0]


def mapped(run: Evaluation, items: Value, step: Step, kind: type = list) -> Value:
    """What the step makes of each item, where it keeps that."""
    kind = kind_from(kind, items)
    match items := spelled(run, items):
        case Choice():
            return run.each(lambda each: mapped(run, each, step, kind), items)
        case Row():
            entries, is_packed = [], items.is_packed
            for when, item in items.entries:
                with run.under(when):
                    keeps, value = step(item)
                entries.append((all_of([when, keeps]), value))
                is_packed = is_packed and keeps is TRUE
            return row(kind, entries, is_packed=is_packed)
        case Items():
            with run.at_any_index() as (index, errors):
                keeps, value = step(items.at(index))
            stop(run, items, index, FALSE, errors)
            return indexed(index, items.length, all_of([items.has(index), keeps]), value, kind)
        case Chain():
            expand = items.expand or (lambda part: part)
            parts = mapped(run, items.parts, lambda p: (TRUE, mapped(run, expand(p), step)))
            return run.each(lambda each: joined(kind, each), parts)
    raise NotUnderstood


def indexed(index: Formula, length: Formula, keeps: Formula, value: Value, kind: type) -> Items:
    kept = None if keeps is TRUE else lambda place: put(keeps, [(index, place)])
    return Items(length, lambda place: value.put([(index, place)]), kind, kept)


def joined(kind: type, parts: Value) -> Collection:
    """Collections one after the other, in the simplest form that they have."""
    kind = kind_from(kind, parts, *samples(parts))
    if isinstance(parts, Row):
        inner = [(all_of([a, b]), p) for a, part in parts.entries for b, p in cases(part)]
        inner = [(when, p) for when, p in inner if not (isinstance(p, Row) and not p.items)]
        rows = [(when, p) for when, p in inner if isinstance(p, Row)]
        if len(rows) == len(inner):
            entries = [(all_of([a, b]), item) for a, p in rows for b, item in p.entries]
            is_single = all(len(p.items) == 1 and p.is_fixed for _, p in rows)
            is_packed = parts.is_packed and is_single and len(rows) == len(parts.items)
            is_packed = is_packed and all(isinstance(each, Row) for each in parts.items)
            return row(kind, entries, is_packed=is_packed)
        if len(inner) == 1 and inner[0][0] is TRUE:
            return as_kind(inner[0][1], kind, is_distinct=False)
    if isinstance(parts, Items):
        part = parts.at(index := new_index())
        if isinstance(part, Row) and len(part.items) == 1:
            ((when, item),) = part.entries
            return indexed(index, parts.length, all_of([parts.has(index), when]), item, kind)
    return Chain(kind, parts)


def forced(run: Evaluation, items: Value) -> Value:
    """With a generator run to its end."""
    if isinstance(items, Chain) and items.expand:
        return mapped(run, items, lambda item: (TRUE, item))
    return items


def added(run: Evaluation, items: Value, summand: Callable[[Value], Formula]) -> Formula:
    match items := spelled(run, items):
        case Choice():
            parts = [
                either(w, added(run, each, summand), z3.IntVal(0)) for w, each in items.options
            ]
        case Row():
            parts = [either(when, summand(each), z3.IntVal(0)) for when, each in items.entries]
        case Items():
            with run.at_any_index() as (index, _):
                each = summand(items.at(index))
            return laws.total(index, items.length, items.has(index), each)
        case Chain(expand=None):
            return added(run, items.parts, lambda part: added(run, part, summand))
        case _:
            raise NotUnderstood
    return z3.Sum(parts) if len(parts) > 1 else parts[0] if parts else z3.IntVal(0)


def size(run: Evaluation, items: Value) -> Value:
    if isinstance(items, Row) and items.is_fixed:
        return Const(len(items.items))
    if isinstance(items, Items) and not items.keeps:
        return whole(items.length, 10, is_unsigned=True)
    return whole(added(run, items, lambda _: z3.IntVal(1)), 10, is_unsigned=True)


def samples(items: Value) -> Iterator[Value]:
    """A value of each form that an item can have."""
    for _, each in cases(items):
        if isinstance(each, Chain) and not each.expand:
            yield from (item for part in samples(each.parts) for item in samples(part))
        elif isinstance(each, Row | Items):
            found = each.items if isinstance(each, Row) else [each.at(new_index())]
            yield from (value for item in found for _, value in cases(item))
        else:
            raise NotUnderstood


def numbered(run: Evaluation, items: Value) -> Value:
    """Pairs of each item's position, and the item."""
    if is_unordered(items := spelled(run, forced(run, items))):
        raise NotUnderstood
    if isinstance(items, Row):
        entries = list(items.entries)
        is_dense = items.is_fixed or items.is_packed
        places = [
            Const(n) if is_dense else size(run, row(list, entries[:n])) for n in range(len(entries))
        ]
        pairs = (Row(tuple, pair) for pair in zip(places, items.items, strict=True))
        return replace(items, kind=list, items=tuple(pairs))
    if not isinstance(items, Items):
        raise NotUnderstood
    index = new_index()
    pair = Row(tuple, (size(run, replace(items, length=index)), items.at(index)))
    return indexed(index, items.length, items.has(index), pair, list)


def packed(run: Evaluation, items: Value) -> Items:
    """The same with no gaps, so that an index is a position."""
    if is_unordered(items := forced(run, items)):
        raise NotUnderstood
    if isinstance(items, Items) and not items.keeps:
        return items
    if not isinstance(items := spelled(run, items), Row):
        raise NotUnderstood
    pairs: Any = numbered(run, items)
    places = [(when, _formula(pair.items[0]), pair.items[1]) for when, pair in pairs.entries]

    def at(index: Formula) -> Value:
        options = [(all_of([when, _simple(place == index)]), item) for when, place, item in places]
        return merged(options)

    return Items(_formula(size(run, items)), at, items.kind)


def item_at(run: Evaluation, items: Collection, index: Term) -> Value:
    place = z3.simplify(index.formula)
    known = place.as_long() if z3.is_int_value(place) else None
    if isinstance(items, Row) and items.is_fixed and known is not None:
        is_inside = -len(items.items) <= known < len(items.items)
        return items.items[known] if is_inside else run.fail(error=IndexError)
    if known in (0, -1) and not (isinstance(items, Items) and not items.keeps):
        is_there, value = scan(run, items, lambda item: (TRUE, item), backwards=known == -1)
        run.fail(no(is_there), IndexError)
        return value
    dense = packed(run, items)
    run.fail(z3.Or(place >= dense.length, place < -dense.length), IndexError)
    return dense.at(either(_simple(place < 0), dense.length + place, place))


def clamped(bound: Formula, length: Formula) -> Formula:
    """Where a slice starts or ends."""
    back = z3.If(length + bound < 0, 0, length + bound)
    return either(_simple(bound < 0), back, z3.If(bound > length, length, bound))


def sliced(run: Evaluation, items: Collection, low: Formula, high: Formula) -> Items:
    dense = packed(run, items)
    end = dense.length if high is None else clamped(high, dense.length)
    if low is None:
        return Items(end, dense.at, items.kind)
    start = low if _simple(low >= 0) is TRUE else clamped(low, dense.length)
    length = z3.If(end > start, end - start, 0)
    return Items(length, lambda index: dense.at(z3.simplify(index + start)), items.kind)


def zipped(run: Evaluation, parts: Sequence[Value], *, is_strict: bool = False) -> Collection:
    if any(map(is_unordered, parts)):
        raise NotUnderstood
    rows = [each.items for each in parts if isinstance(each, Row) and each.is_fixed]
    if len(rows) == len(parts) and not is_strict:
        return Row(Iterator, tuple(Row(tuple, each) for each in zip(*rows, strict=False)))
    if any(isinstance(each, Chain) and each.expand for each in parts):
        raise NotUnderstood  # it would not be run to its end
    dense = [packed(run, each) for each in parts]
    length = dense[0].length
    for each in dense[1:]:
        length = z3.If(each.length < length, each.length, length)
    pairs = Items(length, lambda n: Row(tuple, tuple(each.at(n) for each in dense)), Iterator)
    if not is_strict:
        return pairs
    differ = any_of(each.length != dense[0].length for each in dense[1:])

    def expand(part: Value) -> Value:  # it raises only once the shortest is used up
        if part is not pairs:
            run.fail(differ, ValueError)
        return part

    return Chain(Iterator, Row(list, (pairs, Row(list, ()))), expand)


def backward(run: Evaluation, items: Value, kind: type) -> Collection:
    if isinstance(items, Row) and not is_unordered(items):
        return row(kind, list(items.entries)[::-1])
    dense = packed(run, items)
    return Items(dense.length, lambda index: dense.at(dense.length - 1 - index), kind)


def _formula(count: Value) -> Formula:
    return z3.IntVal(count.value) if isinstance(count, Const) else vars(count)["formula"]


def _simple(formula: Formula) -> Formula:
    simple = z3.simplify(formula)
    return TRUE if z3.is_true(simple) else FALSE if z3.is_false(simple) else formula
