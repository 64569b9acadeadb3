"""One decision of the gate, as claims. This mirrors `gate.decide` and `gate.checks`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from operator import lt
from typing import Any, Literal

import z3  # type: ignore[import-untyped]

from stategate.graph.guards import Guard, Parameter
from stategate.graph.markers import Trusted, UserWords
from stategate.graph.rules import Edge, Rules, fact_of
from stategate.graph.states import Approval
from stategate.graph.tools import Fact, ToolInfo, info_of, is_staged_tool
from stategate.proof.earlier import any_history, holder_of
from stategate.proof.evaluation import Evaluation
from stategate.proof.fetches import Fetch, fetch_of
from stategate.proof.operators import copied, equal, order
from stategate.proof.solver import Claim, Solver
from stategate.proof.symbols import Record, Scope, is_verbatim
from stategate.proof.terms import (
    FALSE,
    TRUE,
    Const,
    Formula,
    Items,
    Row,
    Term,
    Value,
    all_of,
    any_of,
    cases,
    choice,
    no,
)
from stategate.proof.translate import translate

By = Literal["model", "code", "person", "recheck"]


@dataclass(frozen=True)
class Verdict:
    yes: Formula
    no: Formula
    scopes: frozenset[Scope]
    unclear: tuple[str, ...] = ()


class Theory:
    """What all questions about one graph share."""

    def __init__(self, rules: Rules) -> None:
        self.rules, self.solver = rules, Solver()
        self.width = 3  # on an exact path, no list that a guard goes through is longer
        self.trials: dict[str, int] = {}  # by promise
        self.unclear: dict[str, None] = {}
        self.verdicts: dict[Any, Verdict] = {}
        self.decisions: dict[Any, Decision] = {}
        self.histories: dict[Any, Value] = {}
        self.copies: dict[Record, Claim] = {}  # an answer's arguments are its fact
        self.latest = {
            name: self.solver.scope(name).record("", fact) for name, fact in rules.facts.items()
        }
        self.may_doubt = any(each.may_ask for each in rules.infos)
        self.readable = frozenset(n for n in self._results("read") if not rules.facts[n].read_once)
        self.restaged, self.delivered = self._results("write"), self._results("effect")

    def _results(self, kind: str) -> frozenset[str]:
        facts = (fact_of(each) for each in self.rules.infos if each.kind == kind)
        return frozenset(fact.__name__ for fact in facts if fact)

    def known(self, record: Record, *, is_known: bool = True) -> Claim:
        return self.solver.claim(record.present if is_known else no(record.present), [record.scope])

    def rivals(self, edge: Edge) -> list[Edge]:
        """The transitions among which the gate chooses this one."""
        node = self.rules.nodes[edge.source]
        return node.offers[edge.tool.name] if edge.by == "model" and edge.tool else node.code


@dataclass(eq=False)
class Decision:
    """If `is_exact`, the claims also pin down what it takes for a real run to go this way."""

    theory: Theory
    edge: Edge
    by: By
    scope: Scope
    facts: Mapping[str, Record]
    readable: frozenset[str]  # the facts that the gate would read again
    is_exact: bool
    earlier: "Decision | None" = None  # the one that is made again
    looks: dict[Any, Record] = field(default_factory=dict)
    history: tuple[tuple[ToolInfo, Record | None, Record | None], ...] = ()  # calls and results
    fetches: dict[Any, Fetch] = field(default_factory=dict)
    passing: set[Claim] = field(default_factory=set)  # those that may be false by the commit
    wait: timedelta | None = None  # set if the time matters: how long facts take to expire
    _claims: tuple[Claim, ...] | None = None

    @property
    def call(self) -> Record | None:
        return self.earlier.call if self.earlier else self._call_of(self.edge)

    def claims(self) -> tuple[Claim, ...]:
        """What holds if the gate takes this transition."""
        if self._claims is None:
            found = [*self.guarded()]
            if not self.earlier:
                found += [*self.arguments(), *self._rivals_decline()]
            self._claims = tuple(found)
        return self._claims

    def guarded(self) -> tuple[Claim, ...]:
        """Those of the claims that its guards make."""
        passed = (self.verdict(guard, self.call) for guard in self.edge.guards)
        return tuple(self._claim(each.yes, each.scopes) for each in passed)

    def fails(self, conditions: Sequence[Guard]) -> Claim:
        """Not all of a promise's conditions hold. With none, there is no way to meet them."""
        verdicts = [self.verdict(each, self.call, is_promise=True) for each in conditions]
        formula = no(all_of(each.yes for each in verdicts)) if verdicts else TRUE
        claim = self._claim(formula, {scope for each in verdicts for scope in each.scopes})
        self.theory.solver.goals.add(claim)
        return claim

    def verdict(self, guard: Guard, call: Record | None, *, is_promise: bool = False) -> Verdict:
        if guard.opposes:
            parts = [self.verdict(each, call) for each in guard.opposes]
            scopes = frozenset(scope for each in parts for scope in each.scopes)
            unclear = tuple(why for each in parts for why in each.unclear)
            opposed = declines((each.yes, each.no) for each in parts)
            return Verdict(opposed, all_of(each.yes for each in parts), scopes, unclear)
        sources: list[_Source] = []
        for each in guard.parameters:
            before = dict(zip(guard.parameters, sources, strict=False))
            sources.append(self._source(each, call, is_promise, before))
        key, known = (guard, self.is_exact and self.theory.width, *sources), self.theory.verdicts
        if not (found := known.get(key) or known.get((key, self.scope))):
            found = self._translate(guard, sources)
            known[(key, self.scope) if self.scope in found.scopes else key] = found
            self.theory.unclear |= dict.fromkeys(found.unclear)
        return found

    def arguments(self, edge: Edge | None = None) -> Iterator[Claim]:
        """Bound arguments equal their facts, and a code step's others are the defaults."""
        edge = edge or self.edge
        tool, call = edge.tool, self._call_of(edge)
        if not (tool and call):
            return
        for name, bound in tool.bound.items():
            if is_staged_tool(bound.fact) or bound.fact.__name__ in self.theory.delivered:
                continue  # nothing is claimed of a staged call's argument, or of a result to come
            fact = self.facts[bound.fact.__name__]
            yield self.theory.known(fact)
            if bound.fact.ttl is not None:  # type: ignore[attr-defined]
                if self.by == "person" and not self.is_exact:
                    continue  # an edit's guards read it again even if the argument's is not expired
                fact = self._source(Parameter(name, "fact", bound.fact), None, False, {}).value
                yield self.theory.known(fact)
            kinds = (tool.tool.model_fields[name], bound.fact.model_fields[bound.field])
            is_copy = is_verbatim(tool.tool, name) and is_verbatim(bound.fact, bound.field)
            if is_copy and kinds[0].annotation == kinds[1].annotation:
                same = copied(
                    call.field(name), fact.field(bound.field), self.is_exact and self.theory.width
                )
                yield self._claim(same, {call.scope, fact.scope})
        for name in tool.free if edge.by == "code" else ():
            default, value = tool.tool.model_fields[name].default, call.field(name)
            is_alike = isinstance(value, Term) and value.kind is type(default)
            if is_alike and is_verbatim(tool.tool, name):
                yield self._claim(equal(Evaluation(), value, Const(default)), {call.scope})
        if self.by != "person":
            yield from self._origins(tool, call)

    @cached_property
    def is_sure(self) -> Formula:
        """No stated confidence sends the call to a person."""
        tool, call, run = self.edge.tool, self.call, Evaluation()
        if not (tool and call):
            return TRUE
        doubts = [
            run.each(lambda a, b: order(run, lt, a, b), call.field(name), Const(rule.ask_below))
            for name, rule in tool.confidences.items()
        ]
        return no(any_of([*map(run.truth, doubts), *run.raises]))

    def _claim(self, formula: Formula, scopes: Any) -> Claim:
        return self.theory.solver.claim(formula, scopes)

    def _call_of(self, edge: Edge) -> Record | None:
        return self.scope.record(edge.tool.name, edge.tool.tool) if edge.tool else None

    def _rivals_decline(self) -> Iterator[Claim]:
        for rival in self.theory.rivals(self.edge):
            # Another tool's arguments may be invalid, and then its guards do not matter.
            is_certain = rival.tool in (None, self.edge.tool)
            if rival is self.edge or not (is_certain or (self.is_exact and rival.guards)):
                continue
            verdicts = [self.verdict(guard, self._call_of(rival)) for guard in rival.guards]
            scopes = {scope for each in verdicts for scope in each.scopes}
            yield (claim := self._claim(declines((e.yes, e.no) for e in verdicts), scopes))
            kinds = {each.source for guard in rival.guards for each in guard.parameters}
            if not kinds.isdisjoint(("fetched", "earlier", "now")):
                self.passing.add(claim)

    def _origins(self, tool: ToolInfo, call: Record) -> Iterator[Claim]:
        for name, origin in tool.origins.items():
            value = call.field(name)
            if UserWords in origin.sources or not isinstance(value, Term):
                continue
            is_any = Trusted in origin.sources
            facts = [each for each in self.facts.values() if is_any or each.model in origin.sources]
            is_asked = isinstance(self.theory.rules.nodes[self.edge.target].state, Approval)
            if origin.otherwise == "deny" or (self.is_exact and not is_asked):
                # A proof relies only on there being a source, not on what that holds.
                inside = (_holds(f, value, 0) if self.is_exact else TRUE for f in facts)
                found = any_of(all_of([f.present, i]) for f, i in zip(facts, inside, strict=True))
                yield self._claim(found, {call.scope, *(fact.scope for fact in facts)})

    def _source(
        self,
        parameter: Parameter,
        call: Record | None,
        is_promise: bool,
        before: "dict[Parameter, _Source]",
    ) -> "_Source":
        if parameter.source == "call":
            return _Source(call)
        if parameter.source == "earlier":
            return self._history(parameter)
        if parameter.source in ("now", "proposed"):
            self.wait = self.wait or timedelta(0)
            if parameter.source == "now":
                return _Source(self.scope.now)
            return _Source(
                (self.earlier or self).scope.now if self.is_exact else self.scope.proposed
            )
        if parameter.source == "words":
            return _Source(self.scope.record("said", Said).field("words"))
        key, kind = _key(parameter, [*before]), parameter.type
        is_read = not is_promise or key in self._read_by_gate()
        recorded = None if parameter.fetched else self.facts.get(kind.__name__)
        if recorded and recorded.model is parameter.type:
            is_readable = kind.__name__ in self.readable
            if kind.ttl is not None and (is_readable or not self.is_exact):
                self.wait = max(self.wait or kind.ttl, kind.ttl)
            elif not (is_readable and is_read and self.by == "person"):
                return _Source(recorded)
        kind = holder_of(kind) if parameter.is_list else kind
        look = self.scope.record(f"{key}{'' if is_read else ' unread'}", kind)
        if is_read:
            self.looks[key] = look
        bound = info_of(parameter.fetched.read).bound if parameter.fetched else {}
        needs = tuple(filter(None, (self.facts.get(b.fact.__name__) for b in bound.values())))
        if not parameter.fetched:
            return _Source(look, recorded, needs, is_read)
        roots: dict[str | None, Any] = {None: call}
        roots |= {each.name: source.value for each, source in before.items()}
        if (key, is_read) not in self.fetches:
            self.fetches[key, is_read] = fetch_of(parameter, roots, look)
        followed = {each.parameter for each in parameter.paths.values()}
        needs += tuple(
            x for p, source in before.items() if p.name in followed for x in source.records
        )
        about = (call,) if call and parameter.is_list else ()
        return _Source(self.fetches[key, is_read].result, None, (look, *needs), is_read, about)

    def _history(self, parameter: Parameter) -> "_Source":
        if not self.is_exact:
            key = (self.scope, tuple(map(parameter.given_by, self.theory.rules.infos)))
            if key not in self.theory.histories:
                rules, state = self.theory.rules, self.edge.source
                self.theory.histories[key] = any_history(rules, self.scope, state, parameter)
            return _Source(self.theory.histories[key])
        history = (self.earlier or self).history
        given = ((parameter.given_by(tool), each) for tool, *both in history for each in both)
        records = tuple(each for kind, each in given if each and each.model is kind)
        return _Source(Row(tuple, records), about=records)

    def _read_by_gate(self) -> Iterator[Any]:
        for guard in self.edge.guards:
            for n, each in enumerate(guard.parameters):
                yield from [_key(each, guard.parameters[:n])] if each.source != "call" else ()
        if self.edge.tool and self.by in ("model", "code"):
            yield from (bound.fact for bound in self.edge.tool.bound.values())

    def _translate(self, guard: Guard, sources: list["_Source"]) -> Verdict:
        arguments: dict[str, Value] = {}
        needed, scopes = [], set()
        for parameter, source in zip(guard.parameters, sources, strict=True):
            arguments[parameter.name] = source.value
            records = source.records
            scopes |= {each.scope for each in records} or {self.scope}
            scopes |= {each.scope for each in source.about}
            if parameter.source == "proposed" and self.earlier:
                scopes.add(self.earlier.scope)
            if parameter.source in ("call", "now", "proposed", "words", "earlier"):
                continue
            is_had = all_of(each.present for each in records)
            if self.is_exact and not source.is_read:
                is_had = FALSE
            elif parameter.optional:
                is_none = no(source.recorded.present if source.recorded else is_had)
                options = [(is_none, Const(None)), (no(is_none), source.value)]
                arguments[parameter.name] = choice(options)
                is_had = any_of([is_had, is_none]) if source.is_read else is_had
            needed.append(is_had)
        outcome = translate(guard.function, arguments, self.theory.width if self.is_exact else None)
        if outcome.is_open or not scopes:  # its answer may differ from one decision to the next
            scopes.add(self.scope)
        yes, says_no = (all_of([*needed, each]) for each in (outcome.yes, outcome.no))
        return Verdict(yes, says_no, frozenset(scopes), outcome.unclear)


def declines(answers: Iterable[tuple[Formula, Formula]]) -> Formula:
    """One guard says no, and those before it say yes."""
    formula = FALSE
    for says_yes, says_no in reversed([*answers]):
        formula = any_of([says_no, all_of([says_yes, formula])])
    return formula


class Said(Fact):
    words: tuple[str, ...]


@dataclass(frozen=True)
class _Source:
    """Where a guard's parameter comes from."""

    value: Any
    recorded: Record | None = None  # the fact of which it is a new reading
    needs: tuple[Record, ...] = ()  # the facts that fill in the arguments of its read
    is_read: bool = True  # false if only a promise asks for it, so that the gate may not have it
    about: tuple[Record, ...] = ()  # others whose unknowns are in its value

    @property
    def records(self) -> list[Record]:
        """Those that have to be known."""
        parts = dict.fromkeys((self.value, self.recorded, *self.needs))
        return [each for each in parts if isinstance(each, Record)]


def _key(parameter: Parameter, before: Sequence[Parameter]) -> Any:
    """The same for parameters that get the same fact, whatever their names."""
    if not parameter.fetched:
        return parameter.type
    roots = {each.name: _key(each, before[:n]) for n, each in enumerate(before)}
    paths = ((k, x.parameter and roots[x.parameter], x.fields) for k, x in parameter.paths.items())
    return parameter.fetched.read, tuple(paths), parameter.is_list


def _holds(whole: Value, wanted: Any, depth: int) -> Formula:
    """The wanted scalar is somewhere in the value, and near the front of any list."""
    found = []
    for when, value in cases(whole) if depth < 4 else ():
        if isinstance(value, Record):
            parts = [_holds(value.field(n), wanted, depth + 1) for n in value.model.model_fields]
            found += [all_of([when, each]) for each in parts]
        elif isinstance(value, Items):
            first = _holds(value.at(z3.IntVal(0)), wanted, depth + 1)
            found.append(all_of([when, value.length > 0, first]))
        elif isinstance(value, Term) and value.kind is wanted.kind:
            found.append(all_of([when, value.formula == wanted.formula]))
    return any_of(found)
