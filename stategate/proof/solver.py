"""Asking z3. Where it cannot tell, a set of claims counts as possible."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import z3  # type: ignore[import-untyped]

from stategate.proof import laws
from stategate.proof.labels import looks_inside, with_labels
from stategate.proof.symbols import Scope
from stategate.proof.terms import FALSE, TRUE, Const, Formula, all_of, term

_LITERAL = re.compile(r'"((?:[^"]|"")*)"')
_UNKNOWN = re.compile(r"\|(?:\\.|[^|\\])*\||[^\s()|]*/[^\s()]+")  # each has its scope before a /
_MOST_LITERALS = 40
_MOST_INSTANCES = 2000
_EFFORT = 2_000_000  # in z3's own steps, so that a busy machine gives the same answers
_MILLISECONDS = 20_000  # a backstop, since z3 counts few of its steps within texts


@dataclass(frozen=True, eq=False)
class Claim:
    """Something that is known to hold, and the scopes of its unknowns."""

    formula: Formula
    scopes: frozenset[Scope]
    number: int

    @cached_property
    def definitions(self) -> list[laws.Definition]:
        return laws.mentioned(self.formula)

    @cached_property
    def unknowns(self) -> frozenset[str]:
        """The values that it is about. Nearly every claim needs some fact to be known."""
        parts = (part for each in laws.with_their_parts(self.definitions) for part in each.parts)
        names = (name for each in (self.formula, *parts) for name in _UNKNOWN.findall(each.sexpr()))
        return frozenset(each for each in names if not each.endswith(" is known|"))


Claims = frozenset[Claim]


class Solver:
    def __init__(self) -> None:
        self._scopes: dict[str, Scope] = {}
        self._claims: dict[tuple[int, frozenset[Scope]], Claim] = {}
        self._answers: dict[tuple[Claims, bool], bool] = {}
        self._left_open: set[Claims] = set()  # their laws have ruled nothing out
        self.goals: set[Claim] = set()
        self._z3 = limited(z3.SimpleSolver())

    def scope(self, name: str) -> Scope:
        if name not in self._scopes:
            self._scopes[name] = Scope(name)
        return self._scopes[name]

    def claim(self, formula: Formula, scopes: Iterable[Scope]) -> Claim:
        key = formula.get_id(), frozenset(scopes)
        if key not in self._claims:
            self._claims[key] = Claim(formula, key[1], len(self._claims))
        return self._claims[key]

    @property
    def definitions(self) -> list[laws.Definition]:
        return definitions_of(self._claims.values())

    @property
    def effort(self) -> int:
        return effort_of(self._z3)

    def allows(self, known: Claims, more: Iterable[Claim], *, is_quick: bool = False) -> bool:
        """Whether the further claims can hold together with those that are known.

        The laws of lists take long where they rule nothing out, so a quick answer uses them only
        against the claim that a promise fails.
        """
        new = frozenset(each for each in more if each.formula is not TRUE) - known
        if any(each.formula is FALSE for each in new):
            return False
        question = new | connected(known, scopes_of(new))
        key = question, not is_quick or not self.goals.isdisjoint(question)
        if new and key not in self._answers:
            about = (question & self.goals or new) if key[1] else frozenset()
            self._answers[key] = _may_hold(self._z3, formulas(question)) and all(
                self._laws_allow(question, core) for core in _bearing_on(about, question)
            )
        return not new or self._answers[key]

    def _laws_allow(self, claims: Claims, core: Claims) -> bool:
        """Only the claims of the core bring their laws, which are what takes the time."""
        if core in self._left_open or not (definitions := definitions_of(core)):
            return True
        claims = frozenset(e for e in claims if e in core or not looks_inside(e.formula))
        facts = formulas(claims)
        facts += _on_literals(definitions, all_of(facts))
        if not any(each.is_assumed for each in definitions):
            scopes = sorted(scopes_of(claims), key=lambda scope: scope.name)
            facts += [law for each in scopes for law in each.laws.values()]
        stages = enumerate(laws.laws_of(definitions))
        asked = ((1 if n else 8, with_labels(facts + each)) for n, each in stages)
        if not all(_may_hold(_for_laws(share), each) for share, each in asked):
            return False
        self._left_open.add(core)
        return True


def _bearing_on(about: Claims, claims: Claims) -> Iterator[Claims]:
    """With the claims that are about no other values, and then with all that are linked to them."""
    if not about:
        return
    names = {name for each in about for name in each.unknowns}
    yield about | {each for each in claims if each.unknowns and each.unknowns <= names}
    while more := {each for each in claims - about if not names.isdisjoint(each.unknowns)}:
        about |= more
        names.update(*(each.unknowns for each in more))
    yield about


def _may_hold(solver: Any, facts: list[Formula]) -> bool:
    solver.push()
    solver.add(all_of(facts))
    answer = solver.check()
    solver.pop()
    return bool(answer != z3.unsat)


def _for_laws(share: int) -> Any:
    """Laws are only applied, and only so often: a search for a model can take minutes."""
    solver = limited(z3.SimpleSolver())
    solver.set("rlimit", share * _EFFORT // 4)
    solver.set("mbqi", False)
    solver.set("qi.max_instances", share * _MOST_INSTANCES)
    return solver


def definitions_of(claims: Iterable[Claim]) -> list[laws.Definition]:
    ordered = sorted(claims, key=lambda each: each.number)
    return laws.with_their_parts(made for each in ordered for made in each.definitions)


def literals_in(*parts: Formula) -> list[str]:
    found = (each for part in parts for each in _LITERAL.findall(part.sexpr()))
    return [unescaped(each.replace('""', '"')) for each in dict.fromkeys(found)]


def unescaped(printed: str) -> str:
    return re.sub(r"\\u\{([0-9a-f]+)\}", lambda found: chr(int(found[1], 16)), printed)


def literal(plain: Any) -> Formula:
    return term(Const(plain)).formula


def _on_literals(definitions: list[laws.Definition], question: Formula) -> list[Formula]:
    """What the functions of one text give for the texts that the question spells out."""
    functions = [each for each in definitions if each.is_of_a_text]
    parts = (part for each in definitions for part in each.parts)
    given = literals_in(question, *parts)[:_MOST_LITERALS] if functions else []
    return tabled(functions, given)


def tabled(functions: list[laws.Definition], texts: list[str]) -> list[Formula]:
    """Also for what one function makes of them, as in `text.strip().lower()`."""
    pure: list[Any] = functions
    made = (each.compute(text) for each in pure for text in texts)
    given = dict.fromkeys([*texts, *(each for each in made if isinstance(each, str))])
    return [
        each.function(literal(text)) == literal(each.compute(text))
        for each in pure
        for text in given
    ]


def effort_of(solver: Any) -> int:
    """z3's steps so far, in all solvers."""
    counts = solver.statistics()
    return int(counts.get_key_value("rlimit count")) if "rlimit count" in counts.keys() else 0  # noqa: SIM118


def limited(solver: Any) -> Any:
    solver.set("rlimit", _EFFORT)
    solver.set("timeout", _MILLISECONDS)
    return solver


def scopes_of(claims: Iterable[Claim]) -> set[Scope]:
    return {scope for each in claims for scope in each.scopes}


def formulas(claims: Iterable[Claim]) -> list[Formula]:
    """The claims and the bounds on their unknowns, in the same order every time."""
    ordered = sorted(claims, key=lambda each: each.number)
    scopes = sorted(scopes_of(ordered), key=lambda scope: scope.name)
    return [each.formula for each in ordered] + [b for scope in scopes for b in scope.bounds]


def connected(claims: Claims, scopes: Set[Scope]) -> Claims:
    """The claims that say something about these scopes, be it by way of others."""
    about = defaultdict(list)
    for claim in claims:
        for scope in claim.scopes:
            about[scope].append(claim)
    found: set[Claim] = set()
    frontier = [scope for scope in about if scope in scopes]
    while frontier:
        for claim in about.pop(frontier.pop(), ()):
            found.add(claim)
            frontier += claim.scopes
    return frozenset(found)
