"""Functions that z3 does not know, such as a sum over a list, and what is true of them.

Each is named after what it computes, so the same computation is the same term in every guard. Its
laws hold whatever the inputs are. A question gets the laws of the functions that it mentions.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, permutations
from typing import Any

import z3  # type: ignore[import-untyped]

from stategate.proof.terms import FALSE, TRUE, Formula, new_index, put

_INDEX, _NAME = re.compile(r"@index!\w+"), re.compile(r"@[a-z]+\.\d+")
_OWN, _OTHER = z3.Ints("@own @other")
_MOST_COMPARED = 8  # sums in one question; past half as many, they are compared only in pairs


@dataclass(eq=False)
class Definition:
    function: Any
    key: Any
    parts: list[Formula] = field(default_factory=list)  # what it is defined by
    laws: list[Formula] = field(default_factory=list)
    further: list[tuple[int, Formula]] = field(default_factory=list)  # by how costly they are
    of_any: Formula = None  # a law about the item at any place
    gap: Formula = None  # of a count: a place that it leaves out, if there is one
    outer: list[Formula] = field(default_factory=list)  # the indices of the lists around it
    compute: Callable[..., Any] | None = None  # the Python function that it stands for
    is_sum: bool = False
    is_assumed: bool = False

    @property
    def is_of_a_text(self) -> bool:
        is_unary = self.function.arity() == 1 and self.function.domain(0) == z3.StringSort()
        return bool(self.compute and is_unary)

    @cached_property
    def uses(self) -> list["Definition"]:
        return [
            each
            for part in (*self.parts, *self.laws, *(law for cost, law in self.further if cost == 1))
            for each in mentioned(part)
        ]

    @property
    def applied(self) -> Formula:
        return self.function(*self.outer)


_BY_KEY: dict[Any, Definition] = {}
_BY_NAME: dict[str, Definition] = {}
_COMPARISONS: dict[Any, list[tuple[int, Formula]]] = {}


def define(kind: str, key: Any, sorts: Sequence[Any]) -> tuple[Definition, bool]:
    """The function for this key, and whether it is new."""
    key = kind, key, *(each.name() for each in sorts)
    if is_new := key not in _BY_KEY:
        name = f"@{kind}.{len(_BY_KEY)}"
        _BY_KEY[key] = _BY_NAME[name] = Definition(z3.Function(name, *sorts), key)
    return _BY_KEY[key], is_new


def mentioned(formula: Formula) -> list[Definition]:
    """Printing a formula is a hundred times quicker than walking it from Python."""
    names = dict.fromkeys(_NAME.findall(formula.sexpr()))
    return [_BY_NAME[each] for each in names if each in _BY_NAME]


def indices_in(*formulas: Formula) -> list[Formula]:
    names = (name for each in formulas for name in _INDEX.findall(each.sexpr()))
    return [z3.Int(each) for each in dict.fromkeys(names)]


def with_their_parts(definitions: Iterable[Definition]) -> list[Definition]:
    found = list(dict.fromkeys(definitions))
    for each in found:
        found += [part for part in dict.fromkeys(each.uses) if part not in found]
    return found


def laws_of(definitions: Sequence[Definition]) -> Iterator[list[Formula]]:
    """More and more of them, since most questions need only the cheap ones."""
    found = [(0, law) for each in definitions for law in each.laws]
    found += [law for each in definitions for law in each.further]
    searches = [each for each in definitions if each.of_any is not None and not each.outer]
    for a, b in permutations(searches[:_MOST_COMPARED], 2):  # what one finds may matter to another
        inner = (e for e in dict.fromkeys(b.uses) if e.of_any is not None and len(e.outer) == 1)
        places = (b.applied, *(each.function(b.applied) for each in inner))
        found += [(1, _at(a.of_any, each)) for each in places]
    sums = [each for each in definitions if each.is_sum][:_MOST_COMPARED]
    gaps = [each.gap for each in sums if each.gap is not None]
    found += [(1, _at(each.of_any, gap)) for each in searches[:_MOST_COMPARED] for gap in gaps]
    for a, b in permutations(sums, 2):
        found += _compared((a,), (b,))
    for pair in combinations(sums, 2) if len(sums) <= _MOST_COMPARED // 2 else ():
        for other in (each for each in sums if each not in pair):
            found += [(1, _compared(*e)[0][1]) for e in ((pair, (other,)), ((other,), pair))]
    for most in sorted({0, *(cost for cost, _ in found)}):
        yield [law for cost, law in found if cost <= most]


def always(variables: Sequence[Formula], law: Formula, *triggers: Formula) -> Formula:
    """The solver uses the law wherever it meets all the triggers."""
    if not variables:
        return law
    patterns = [z3.MultiPattern(*triggers)] if len(triggers) > 1 else list(triggers)
    return z3.ForAll(list(variables), law, patterns=patterns)


def over(
    kind: str, index: Formula, parts: list[Formula], sort: Any, state: Callable[[Definition], None]
) -> Formula:
    """A function of all the items of a list. `state` gives a new one its laws."""
    own = [put(each, [(index, _OWN)]) for each in parts]
    free = indices_in(*own)
    outer = [z3.Int(f"@outer{n}") for n in range(len(free))]
    own = [put(each, list(zip(free, outer, strict=True))) for each in own]
    sorts = [*(z3.IntSort() for _ in free), sort]
    made, is_new = define(kind, tuple(each.get_id() for each in own), sorts)
    if is_new:
        made.parts, made.outer = own, outer
        state(made)
        made.laws = [always(outer, each, made.applied) for each in made.laws]
        made.further = [(n, always(outer, each, made.applied)) for n, each in made.further]
    return made.function(*free)


def first(index: Formula, length: Formula, test: Formula, *, backwards: bool = False) -> Formula:
    """The first place that passes the test, or the last. If there is none, it is -1."""
    if test is FALSE:
        return z3.IntVal(-1)
    if test is TRUE:
        return z3.If(length > 0, length - 1 if backwards else 0, -1)

    def state(made: Definition) -> None:
        (size, passes), found = made.parts, made.applied
        is_no_earlier = found >= _OWN if backwards else found <= _OWN
        none_before = z3.Implies(z3.And(_inside(size), passes), z3.And(found >= 0, is_no_earlier))
        is_one = z3.Or(found == -1, _at(z3.And(_inside(size), passes), found))
        made.of_any, made.laws = none_before, [is_one, *_everywhere(none_before, size)]

    return over("last" if backwards else "first", index, [length, test], z3.IntSort(), state)


def greatest(index: Formula, length: Formula, keeps: Formula, key: Formula) -> Formula:
    """The first place with the greatest key, or -1."""

    def state(made: Definition) -> None:
        (size, kept, own), found = made.parts, made.applied
        there, best = z3.And(_inside(size), kept), _at(own, found)
        loses = z3.And(found >= 0, own <= best, z3.Implies(found > _OWN, own < best))
        is_one = z3.Or(found == -1, _at(there, found))
        made.laws = [is_one, *_everywhere(z3.Implies(there, loses), size)]

    return over("greatest", index, [length, keeps, key], z3.IntSort(), state)


def sorting(index: Formula, length: Formula, key: Formula) -> Callable[[Formula], Formula]:
    """For each place in the sorted list, the place that its item came from."""
    target = new_index()

    def state(made: Definition) -> None:
        size, own, place = made.parts
        source, back = made.applied, _witness([*made.outer[:-1], _OWN])

        def to(formula: Formula, there: Formula) -> Formula:
            return put(formula, [(place, there)])

        is_inside, last = _at(_inside(size), place), size - 1
        rank = _at(own, source)
        made.laws = [
            z3.Implies(is_inside, z3.And(_at(_inside(size), source), _at(back, source) == place)),
            z3.Implies(is_inside, z3.And(to(rank, z3.IntVal(0)) <= rank, rank <= to(rank, last))),
            z3.ForAll(
                [_OTHER],
                z3.Implies(
                    z3.And(is_inside, place < _OTHER, size > _OTHER), rank <= to(rank, _OTHER)
                ),
            ),
            z3.ForAll(
                [_OWN],
                z3.Implies(
                    _inside(size),
                    z3.And(
                        _at(_inside(size), back),
                        to(source, back) == _OWN,
                        to(rank, z3.IntVal(0)) <= own,
                        own <= to(rank, last),
                    ),
                ),
            ),
        ]

    found = over("sorting", index, [length, key, target], z3.IntSort(), state)
    return lambda place: put(found, [(target, place)])


def total(index: Formula, length: Formula, keeps: Formula, summand: Formula) -> Formula:
    def state(made: Definition) -> None:
        size, kept, own = made.parts
        made.is_sum, found, each = True, made.applied, _summand(made)
        made.further = [*_adds_up(made, found, each, pairs=True), _adds_up(made, -found, -each)[0]]
        made.laws += [z3.Implies(size <= 0, found == 0)]
        made.laws += [z3.Implies(size == 1, found == _at(each, z3.IntVal(0)))]
        if z3.is_int_value(own) and own.as_long() == 1:  # a count is at most the length
            gaps = z3.If(z3.And(_inside(size), z3.Not(kept)), 1, 0)
            rest = z3.If(size > 0, size, 0) - found
            made.further += [*_adds_up(made, rest, gaps), _adds_up(made, -rest, -gaps)[0]]
            if not made.outer:
                made.gap = _witness(())
                made.further.append((1, z3.Or(rest == 0, _at(gaps, made.gap) == 1)))
            a, b, there = _witness(made.outer), _witness(made.outer), z3.And(_inside(size), kept)
            made.further.append((0, z3.Or(found <= 1, z3.And(a < b, _at(there, a), _at(there, b)))))
            return
        pairs = [(each, new_index()) for each in (_OWN, *made.outer)]
        count = total(pairs[0][1], put(size, pairs), put(kept, pairs), z3.IntVal(1))
        count = put(count, [(new, old) for old, new in pairs])
        for sign in (1, -1):  # it lies between so many of the least and of the greatest
            place = _witness(made.outer)
            is_one = z3.And(_at(z3.And(_inside(size), kept), place), count >= 1)
            bounded = z3.And(is_one, sign * found <= sign * count * _at(own, place))
            made.further.append((1, z3.Or(z3.And(count <= 0, found == 0), bounded)))

    if z3.is_true(keeps) and z3.is_int_value(summand):
        return length if summand.as_long() == 1 else length * summand
    return over("sum", index, [length, keeps, summand], summand.sort(), state)


def assumed(condition: Formula) -> Formula:
    """True, but a question that mentions it takes the condition for granted. Only for examples."""
    made, is_new = define("assumed", condition.get_id(), [z3.BoolSort()])
    if is_new:
        made.is_assumed, made.laws = True, [made.function(), condition]
    return made.function()


def _inside(size: Formula) -> Formula:
    return z3.And(_OWN >= 0, size > _OWN)


def _at(formula: Formula, place: Formula) -> Formula:
    return put(formula, [(_OWN, place)])


def _everywhere(law: Formula, size: Formula) -> list[Formula]:
    """The solver tries a law only on the items that are mentioned, so the ends are mentioned."""
    return [z3.ForAll([_OWN], law), _at(law, z3.IntVal(0)), _at(law, size - 1)]


def _summand(made: Definition) -> Formula:
    size, kept, own = made.parts
    return z3.If(z3.And(_inside(size), kept), own, 0)


def _witness(outer: Sequence[Formula]) -> Formula:
    return z3.FreshFunction(*(z3.IntSort() for _ in range(len(outer) + 1)))(*outer)


def _adds_up(
    made: Definition, found: Formula, each: Formula, pairs: bool = False
) -> list[tuple[int, Formula]]:
    """Unless some summand is negative, a sum is at least 0, any one of them, and any two."""
    laws = [found >= 0, z3.ForAll([_OWN], found >= each)]
    if pairs and not made.outer:
        laws += [
            z3.ForAll([_OWN, _OTHER], z3.Or(_OWN >= _OTHER, found >= each + _at(each, _OTHER)))
        ]
    is_negative = _at(each, _witness(made.outer)) < 0
    return [(cost, z3.Or(is_negative, law)) for cost, law in enumerate(laws)]


def _compared(
    more: tuple[Definition, ...], less: tuple[Definition, ...]
) -> list[tuple[int, Formula]]:
    """A difference of sums is the sum of the differences."""
    if (more, less) not in _COMPARISONS:
        widest = max((*more, *less), key=lambda each: len(each.outer))
        found = sum(a.applied for a in more) - sum(b.applied for b in less)
        each = sum(map(_summand, more)) - sum(map(_summand, less))
        triggers = [made.applied for made in (*more, *less) if made.outer]
        laws = _adds_up(widest, found, each)
        _COMPARISONS[more, less] = [
            (2 * n, always(widest.outer, law, *triggers)) for n, law in laws
        ]
    return _COMPARISONS[more, less]
