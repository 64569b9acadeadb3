"""When each version takes a leg, as formulas over the same calls, facts and times."""

from collections.abc import Hashable, Sequence, Set
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import z3  # type: ignore[import-untyped]
from pydantic import BaseModel

from stategate.graph.guards import Guard, Parameter
from stategate.graph.markers import parts_of
from stategate.graph.rules import Edge
from stategate.graph.tools import Fact, ToolInfo, info_of
from stategate.proof.comparison.legs import Leg
from stategate.proof.comparison.shapes import Shapes, is_model, layout
from stategate.proof.comparison.versions import Pair, Version
from stategate.proof.decisions import Said, declines
from stategate.proof.earlier import holder_of
from stategate.proof.solver import Solver
from stategate.proof.symbols import Record, Scope
from stategate.proof.terms import (
    TRUE,
    Const,
    Formula,
    Value,
    all_of,
    any_of,
    cases,
    choice,
    no,
)
from stategate.proof.translate import translate

Key = tuple[Any, ...]  # says what a parameter is given, in the same words for both versions
CALL = "call"  # the moment of a leg's call. A branch's moment is its number.


class Twin(Record):
    """A record of the wide version, as the narrow version's class has it."""

    def __init__(self, original: Record, model: type[BaseModel]) -> None:
        super().__init__(original.scope, model, original.name)
        self.original, self.present = original, original.present
        self.unrelated = Record(original.scope, model, f"{original.name} alone")

    def field(self, name: str) -> Value:
        mine, theirs = self.model.model_fields[name], self.original.model.model_fields.get(name)
        if theirs is None:
            return self.unrelated.field(name)
        value = self.original.field(name)
        own = [each for f in (mine, theirs) for each in parts_of(f.annotation) if _is_own(each)]
        if not own:
            return value
        if isinstance(value, Record) and is_model(mine.annotation):
            return Twin(value, mine.annotation)  # type: ignore[arg-type]
        if layout(mine) == layout(theirs):
            return super().field(name)
        members = getattr(mine.annotation, "__members__", {})
        names = [getattr(getattr(each, "value", None), "name", "") for _, each in cases(value)]
        if members.keys() >= set(names):
            return choice(
                (w, Const(members[n])) for (w, _), n in zip(cases(value), names, strict=True)
            )
        return self.unrelated.field(name)


class Unknowns:
    """Any call, any facts and any time."""

    def __init__(self) -> None:
        self.scope = Scope("both")
        self._moments: dict[Hashable, Scope] = {}

    def record(self, key: Key, model: type[BaseModel]) -> Record:
        return self.scope.record(ascii(key), model)

    def time(self, source: str, moment: Hashable) -> Value:
        scope = self._moments.setdefault(moment, Scope(f"moment {moment}", self.scope.bounds))
        return scope.now if source == "now" else scope.proposed

    def history(self, key: Key, wide: type[Fact], own: type[Fact]) -> Value:
        whole = self.record(key, holder_of(wide))
        return (whole if own is wide else Twin(whole, holder_of(own))).field("items")


@dataclass
class Judge:
    """Guards with the same code and the same sources share their two answers, understood or not.

    What the answers mean is worked out only for a question that needs it.
    """

    pair: Pair
    unknowns: Unknowns = field(default_factory=Unknowns)
    width: int | None = None  # of the lists, where it is to find an example
    apart: Set[str] = frozenset()  # the facts that only the wide version has read afresh
    twins: dict[tuple[Record, type], Twin] = field(default_factory=dict)
    _answers: dict[Any, tuple[Formula, Formula]] = field(default_factory=dict)
    _sources: dict[Any, tuple[Version, Guard, ToolInfo | None, list[Key]]] = field(
        default_factory=dict
    )
    _solver: Solver = field(default_factory=Solver)
    _meanings: dict[Any, tuple[Formula, tuple[str, ...]]] = field(default_factory=dict)
    _asked: dict[Any, set[Version]] = field(default_factory=dict)

    def begin(self, apart: Set[str] = frozenset()) -> None:
        """A new question, which is about the guards that are named from here on."""
        self.apart, self._asked = apart, {}

    def takes(self, version: Version, leg: Leg) -> Formula:
        found = []
        for number, edge in enumerate(leg.decisions):
            moment = CALL if edge.tool else number
            node = version.rules.nodes[edge.source]
            rivals = node.offers[edge.tool.name] if edge.by == "model" and edge.tool else node.code
            found += [
                self.holds(version, edge.guards, edge.tool, moment),
                self._fits(version, edge),
            ]
            for rival in (each for each in rivals if each is not edge):
                answers = [self._answer(version, g, rival.tool, moment) for g in rival.guards]
                found.append(any_of([declines(answers), no(self._fits(version, rival))]))
        for causes, holds in leg.doubts:
            one = any_of(z3.Bool(each) for each in sorted(causes))
            found.append(one if holds else no(one))
        return all_of(found)

    def holds(
        self, version: Version, guards: Sequence[Guard], tool: ToolInfo | None, moment: Hashable
    ) -> Formula:
        return all_of(self._answer(version, each, tool, moment)[0] for each in guards)

    def knows(self, facts: Set[str]) -> Formula:
        kinds = self.pair.wide.rules.facts
        return all_of(self.unknowns.record(("fact", n), kinds[n]).present for n in sorted(facts))

    def meanings(self) -> Formula:
        return all_of(self._meaning(each)[0] for each in self._asked)

    def unclear(self) -> tuple[str, ...]:
        """The code that is not understood, and that only one version asks."""
        changed = (each for each, versions in self._asked.items() if len(versions) == 1)
        return tuple(dict.fromkeys(why for each in changed for why in self._meaning(each)[1]))

    def is_exact(self) -> bool:
        """Whether what `allows` cannot rule out is really possible."""
        return not (self.unclear() or self._solver.claim(self.meanings(), ()).definitions)

    def allows(self, formula: Formula) -> bool:
        """The guards that both versions ask seldom matter, and may be hard, so they come last."""
        found = [formula, *(no(all_of(self._answers[each])) for each in self._asked)]
        changed = [each for each, versions in self._asked.items() if len(versions) == 1]
        for keys in ((), changed, self._asked):
            found += [self._meaning(each)[0] for each in keys]
            claims = [self._solver.claim(each, [self.unknowns.scope]) for each in found]
            if not self._solver.allows(frozenset(), claims):
                return False
        return True

    def _fits(self, version: Version, edge: Edge) -> Formula:
        """Its arguments are valid. One that is bound may lack its fact."""
        if edge.tool is None:
            return TRUE
        wide = self.pair.wide.rules.tools.get(edge.tool.name)
        found = [z3.Bool(f"{edge.tool.name} has its facts")] if (wide or edge.tool).bound else []
        if wide and version is self.pair.narrow:
            call, shapes = self.unknowns.record((CALL, wide.name), wide.tool), Shapes(self.pair)
            common = (n for n in wide.tool.model_fields if n in edge.tool.tool.model_fields)
            wider = [n for n in common if shapes.differs_in_range(wide.tool, edge.tool.tool, n)]
            found += [_bounds_of(call, edge.tool.tool, name) for name in wider]
        return all_of(found)

    def _answer(
        self, version: Version, guard: Guard, tool: ToolInfo | None, moment: Hashable
    ) -> tuple[Formula, Formula]:
        """When it says yes, and when no."""
        if guard.opposes:
            parts = [self._answer(version, each, tool, moment) for each in guard.opposes]
            return declines(parts), all_of(yes for yes, _ in parts)
        keys: dict[str, Key] = {}
        given = []
        for each in guard.parameters:
            keys[each.name] = self._key(version, each, tool, moment, keys)
            classes = self._classes(version, each, tool)
            behaviour = tuple(map(version.like.behaviour, classes))
            given.append((keys[each.name], each.optional, frozenset(each.fields), behaviour))
        key = version.like.guard(guard.function), *given
        if key not in self._answers:
            self._answers[key] = z3.FreshBool("yes"), z3.FreshBool("no")
            self._sources[key] = version, guard, tool, list(keys.values())
        self._asked.setdefault(key, set()).add(version)
        return self._answers[key]

    def _key(
        self,
        version: Version,
        parameter: Parameter,
        tool: ToolInfo | None,
        moment: Hashable,
        before: dict[str, Key],
    ) -> Key:
        if parameter.source == "call" and tool:
            return CALL, tool.name
        if parameter.source == "fact":
            fact = self._fact(version, parameter.type)
            wide = self.pair.wide.rules.facts.get(fact[1], parameter.type)
            return fact if wide.ttl is None else (*fact, moment)
        if parameter.fetched:
            read, call = info_of(parameter.fetched.read), (CALL, tool and tool.name)
            paths = sorted(parameter.paths.items())
            free = ((n, before.get(p.parameter or "", call), p.fields) for n, p in paths)
            facts = (self._fact(version, each.fact) for each in read.bound.values())
            own = tuple(each for each in facts if each[2:])
            return "fetched", read.name, parameter.is_list, tuple(free), own, moment
        if parameter.source == "earlier":
            tools = self._givers(version, parameter)
            return "earlier", *sorted((t.name, parameter.given_by(t) is t.tool) for t in tools)
        return parameter.source, moment

    def _fact(self, version: Version, kind: type) -> Key:
        name = self.pair.fact_name(version, kind)
        is_own = version is self.pair.narrow and name in self.apart
        return ("fact", name, "alone") if is_own else ("fact", name)

    def _givers(self, version: Version, parameter: Parameter) -> list[ToolInfo]:
        """A run that both versions allow has called only tools that both have."""
        tools = (each[version is self.pair.narrow] for each in self.pair.tools)
        return sorted(filter(parameter.given_by, tools), key=lambda each: each.name)

    def _classes(self, version: Version, parameter: Parameter, tool: ToolInfo | None) -> list[Any]:
        if parameter.source == "earlier":
            return [parameter.given_by(each) for each in self._givers(version, parameter)]
        return [tool.tool if tool and parameter.source == "call" else parameter.type]

    def _meaning(self, key: Any) -> tuple[Formula, tuple[str, ...]]:
        if key not in self._meanings:
            version, guard, tool, keys = self._sources[key]
            says_yes, says_no = self._answers[key]
            arguments, needed = {}, []
            for parameter, source in zip(guard.parameters, keys, strict=True):
                if (given := self._given(version, parameter, tool, source)) is None:
                    why = f"{guard.name}: what '{parameter.name}' is given"
                    self._meanings[key] = no(all_of([says_yes, says_no])), (why,)
                    return self._meanings[key]
                value, present = given
                if parameter.optional and present is not TRUE:
                    value = choice([(no(present), Const(None)), (present, value)])
                else:
                    needed.append(present)
                arguments[parameter.name] = value
            with version.active():
                outcome = translate(guard.function, arguments, self.width)
            meaning = all_of(
                [
                    says_yes == all_of([*needed, outcome.yes]),
                    says_no == all_of([*needed, outcome.no]),
                ]
            )
            if outcome.unclear and self._has_other_methods(version, guard, tool):
                meaning = no(all_of([says_yes, says_no]))
            self._meanings[key] = meaning, outcome.unclear
        return self._meanings[key]

    def _has_other_methods(self, version: Version, guard: Guard, tool: ToolInfo | None) -> bool:
        """Code that is not understood counts as the same on the same object, which this is not."""
        like, rules = self.pair.wide.like, self.pair.wide.rules
        kinds = (*rules.facts.values(), *(each.tool for each in rules.infos))
        wide = {each.__name__: like.behaviour(each) for each in kinds}
        given = (k for each in guard.parameters for k in self._classes(version, each, tool))
        return any(
            wide[each.__name__] != version.like.behaviour(each)
            if each.__name__ in wide
            else issubclass(each, BaseModel)
            for each in given
        )

    def _given(
        self, version: Version, parameter: Parameter, tool: ToolInfo | None, key: Key
    ) -> tuple[Value, Formula] | None:
        """A parameter's value, and when the gate has it."""
        rules, classes = self.pair.wide.rules, self._classes(version, parameter, tool)
        match key:
            case ("now" | "proposed", moment):
                return self.unknowns.time(key[0], moment), TRUE
            case ("words", _):
                return self.unknowns.record(key, Said).field("words"), TRUE
            case ("earlier", (name, is_call)):
                kind = rules.tools[name].tool if is_call else rules.tools[name].result
                return self.unknowns.history(key, kind or classes[0], classes[0]), TRUE
            case ("call", name):
                wide: Any = name in rules.tools and rules.tools[name].tool
            case ("fact", name, *_):
                wide = rules.facts.get(name)
            case ("fetched", name, *_):
                wide = name in rules.tools and rules.tools[name].result
            case _:
                return None
        wide, own = wide or classes[0], classes[0]
        if parameter.is_list:
            wide, own = holder_of(wide), holder_of(own)
        record = self.unknowns.record(key, wide)
        if record.model is not own:
            record = self.twins.setdefault((record, own), Twin(record, own))
        value = record.field("items") if parameter.is_list else record
        return value, TRUE if key[0] == CALL else record.present


def _bounds_of(record: Record, model: type[BaseModel], name: str) -> Formula:
    """The record's field is within the bounds that this class sets on it."""
    scope = Scope("bounds")
    record.field(name)
    Record(scope, model, record.name).field(name)
    return all_of(scope.bounds)


def _is_own(part: object) -> bool:
    """Each version has a class of its own for it."""
    return is_model(part) or (isinstance(part, type) and Enum in getattr(part, "__mro__", ()))
