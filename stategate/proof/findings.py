"""What is wrong with a graph whatever it promises."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from itertools import combinations, pairwise, permutations

import z3  # type: ignore[import-untyped]

from stategate.graph.guards import Predicate
from stategate.graph.rules import Edge, Node, is_between
from stategate.graph.states import Chat
from stategate.proof.decisions import Decision, Theory
from stategate.proof.examples import Example, NoExample
from stategate.proof.paths import Paths
from stategate.proof.report import Fault
from stategate.proof.search import all_worlds
from stategate.proof.solver import Claim, Claims, connected
from stategate.proof.symbols import Leaf, Scope
from stategate.proof.terms import Formula, all_of, any_of, no


class Survey:
    """One walk over all paths, and what it saw."""

    def __init__(self, paths: Paths) -> None:
        self.theory, self.rules, self.solver = paths.theory, paths.rules, paths.solver
        self.paths = paths
        self.known: dict[str, dict[Claims, None]] = defaultdict(dict)  # of the facts, by state
        for world in all_worlds(paths):
            self.known[world.state][world.claims] = None
        self.taken = [edge for edge in self.rules.edges if edge in paths.taken]

    def faults(self) -> Iterator[Fault]:
        nodes = self.rules.nodes
        ending = {n for n, node in nodes.items() if node.state.ends or type(node.state) is Chat}
        while more := {edge.source for edge in self.taken if edge.target in ending} - ending:
            ending |= more
        for name, node in nodes.items():
            place = f"{node.state.place}: {name}"
            if name not in self.known and is_between(name):
                continue  # its transition is reported
            if name not in self.known:
                yield Fault(
                    "unreachable", f"{place} cannot be reached: the guards never let a run in"
                )
                continue
            if name not in ending:
                yield Fault("trap", f"{place} cannot be left: the guards bar every way to an end")
            options = [_Option(self.theory, edge) for edge in node.edges if edge.by != "gate"]
            yield from self._dead(options)
            yield from self._overlaps(node, options)
            yield from self._gaps(name, options)

    def _possible(self, state: str, claims: Sequence[Claim]) -> Claims | None:
        for known in self.known[state] if self.solver.allows(frozenset(), claims) else ():
            if self.solver.allows(known, claims):
                return connected(known, {s for each in claims for s in each.scopes}).union(claims)
        return None

    def _dead(self, options: list["_Option"]) -> Iterator[Fault]:
        for option in options:
            edge = option.edge
            if edge in self.paths.taken:
                continue
            claims = [*option.decision.arguments()]
            why = "another transition always matches too"
            if not self._possible(edge.source, claims) and claims:
                why = "a fact that its arguments are bound to is never known there"
            else:
                for guard in edge.guards:
                    verdict = option.decision.verdict(guard, option.decision.call)
                    claims.append(self.solver.claim(verdict.yes, verdict.scopes))
                    if not self._possible(edge.source, claims):
                        why = f"the guard {guard.name} can never hold there"
                        break
            yield Fault("dead", f"{edge.place}: {edge.name} can never be taken: {why}")

    def _overlaps(self, node: Node, options: list["_Option"]) -> Iterator[Fault]:
        for a, b in combinations(options, 2):
            if b.edge in self.theory.rivals(a.edge) and a.is_clear and b.is_clear:
                both = self._claim(all_of([a.matches(), b.matches()]), a, b)
                if claims := self._possible(a.edge.source, [both]):
                    yield Fault(
                        "overlap",
                        f"{b.edge.place}: {a.edge.name} and {b.edge.name} can both match"
                        f"{_such_as(claims, _numbers(a, b))}, and then the gate takes neither",
                    )

    def _gaps(self, state: str, options: list["_Option"]) -> Iterator[Fault]:
        """A number that no transition takes, between two that different transitions do take."""
        guarded = [each for each in options if each.edge.guards]
        for leaf in _numbers(*guarded) if len(guarded) > 1 else ():
            takers = [each for each in options if each.is_about(leaf)]
            untaken = no(any_of(each.matches() for each in takers))
            for a, b in permutations([each for each in takers if leaf.name in each.numbers], 2):
                if a.edge.tool is not b.edge.tool and (a.weighs_several or b.weighs_several):
                    continue  # two such tools do different jobs, and do not split one range
                gap = self._claim(all_of([untaken, _between(a, b, leaf)]), *takers)
                if claims := self._possible(state, [gap]):
                    yield Fault(
                        "gap",
                        f"{a.edge.place}: there is a gap between {a.edge.name} and "
                        f"{b.edge.name}: nothing matches{_such_as(claims, [leaf])}",
                    )
                    break

    def _claim(self, formula: Formula, *options: "_Option") -> Claim:
        return self.solver.claim(formula, {scope for each in options for scope in each.scopes})


class _Option:
    """A transition beside the others of its state. Arguments of the same name are one unknown."""

    def __init__(self, theory: Theory, edge: Edge) -> None:
        self.edge = edge
        shared = theory.solver.scope(f"{edge.source} compared")
        own = Scope("call")  # its bounds hold for this tool only
        call = own.record("", edge.tool.tool) if edge.tool else None
        facts, readable = theory.latest, theory.readable
        self.decision = Decision(theory, edge, "model", shared, facts, readable, is_exact=False)
        verdicts = [self.decision.verdict(each, call) for each in edge.guards]
        self.is_clear = not any(each.unclear for each in verdicts)
        for name in edge.tool.free if edge.tool and call else ():
            call.field(name)  # type: ignore[union-attr]
        pairs = zip(edge.guards, verdicts, strict=True)
        self.passes = {(g.function, g.name): each.yes for g, each in pairs if not each.unclear}
        self.bounds = own.bounds
        self.scopes = {s for each in verdicts for s in each.scopes if s is not own} | {shared}
        self.arguments = {leaf.name for leaf in own.leaves.values()}
        used = _constants(all_of(self.passes.values()))
        leaves = (leaf for scope in (own, *self.scopes) for leaf in scope.leaves.values())
        self.numbers = {
            leaf.name: leaf
            for leaf in leaves
            if leaf.variable.get_id() in used and leaf.value.kind is not str
        }

    def is_about(self, leaf: Leaf) -> bool:
        return leaf.name in self.arguments or not leaf.name.startswith("call/")

    @property
    def weighs_several(self) -> bool:
        return len(self.arguments & set(self.numbers)) > 1

    def matches(self, but: Container[tuple[Predicate, str]] = ()) -> Formula:
        return all_of([*self.bounds, *(yes for g, yes in self.passes.items() if g not in but)])


def _between(a: _Option, b: _Option, leaf: Leaf) -> Formula:
    """The guards that both have hold, and the others take a lower and a higher number.

    Of two tools, each has to take a range there: single values have no gap between them.
    """
    common = [guard for guard in a.passes if guard in b.passes]
    points = 1 if a.edge.tool is b.edge.tool else 2
    lows, highs = ([z3.FreshConst(leaf.variable.sort()) for _ in range(points)] for _ in range(2))
    return all_of(
        [
            *(a.passes[guard] for guard in common),
            *(x < y for x, y in pairwise([*lows, leaf.variable, *highs])),
            *(z3.substitute(a.matches(but=common), (leaf.variable, x)) for x in lows),
            *(z3.substitute(b.matches(but=common), (leaf.variable, x)) for x in highs),
        ]
    )


def _numbers(*options: _Option) -> list[Leaf]:
    found = {name: leaf for each in options for name, leaf in each.numbers.items()}
    return [found[name] for name in sorted(found)]


def _constants(formula: Formula) -> set[int]:
    seen, found, frontier = set(), set(), [formula]
    while frontier:
        part = frontier.pop()
        if (number := part.get_id()) not in seen:
            seen.add(number)
            frontier += (children := part.children())
            found |= set() if children else {number}
    return found


def _such_as(claims: Claims, leaves: list[Leaf]) -> str:
    try:
        example = Example(claims, leaves=leaves)
        values = [f"{_label(leaf)}={example.plain(leaf.value)}" for leaf in leaves]
    except NoExample:
        return ""
    return f" at {', '.join(values)}" if values else ""


def _label(leaf: Leaf) -> str:
    return leaf.name.rpartition("/")[2].rpartition(".")[2]
