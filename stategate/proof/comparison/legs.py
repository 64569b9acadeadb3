"""The ways from one thing that a run does to the next. Names and branches do not count."""

from collections.abc import Iterator, Set
from dataclasses import dataclass, replace

from stategate.graph.promises import covers
from stategate.graph.rules import ANSWERS, ESCALATE, Edge, Rules
from stategate.graph.states import Approval, Commit, Confirmation
from stategate.graph.tools import ToolInfo


@dataclass(frozen=True)
class Place:
    state: str | None  # None once the run has ended
    visited: frozenset[str] = frozenset()  # the reads that have run, of several that have to
    leaving: Edge | None = None  # the call that is made, if the commit that it leads to is not


@dataclass(frozen=True)
class Leg:
    """It ends in a `call`, a `commit`, or an answer that drops what is staged."""

    end: str = ""
    edge: Edge | None = None  # the last one
    moves: tuple[Edge | str, ...] = ()  # as an exact path has them
    states: tuple[str, ...] = ()
    approvals: tuple[Approval, ...] = ()
    doubts: tuple[tuple[frozenset[str], bool], ...] = ()  # causes, and whether one of them holds

    @property
    def decisions(self) -> list[Edge]:
        return [each for each in self.moves if isinstance(each, Edge)]

    @property
    def last(self) -> Edge:
        if self.edge is None:
            raise TypeError("the leg has no end")
        return self.edge

    @property
    def tool(self) -> ToolInfo | None:
        return self.last.tool if self.end == "call" else None


@dataclass(frozen=True)
class Legs:
    rules: Rules
    people: bool
    causes: Set[str]  # of an escalation: those that count

    def out_of(self, place: Place, staged: Set[str]) -> list[Leg]:
        if place.leaving:
            return list(self._along(Leg(), place.leaving, staged))
        return list(self._from(Leg(), place.state, staged)) if place.state else []

    def after_call(self, place: Place, leg: Leg, staged: Set[str]) -> Place:
        edge = leg.last
        visited = place.visited if edge.source == place.state else frozenset()
        visited |= {edge.tool.name} if edge.tool and edge.together else set()
        if edge.source == edge.target or not edge.together <= visited:
            return Place(edge.source, visited)
        if staged and isinstance(self.rules.nodes[edge.target].state, Commit):
            return Place(edge.source, leaving=edge)
        return Place(edge.target)

    def _from(self, leg: Leg, name: str, staged: Set[str]) -> Iterator[Leg]:
        if name in leg.states:
            return
        node, leg = self.rules.nodes[name], replace(leg, states=(*leg.states, name))
        if isinstance(node.state, Approval):
            leg = replace(leg, approvals=(*leg.approvals, node.state))
            for edge in (each for each in node.edges if self.people and each.name in ANSWERS):
                answered = replace(leg, moves=(*leg.moves, edge.name), end=edge.name, edge=edge)
                is_yes = edge.name == "approve"
                yield from self._along(answered, edge, staged) if is_yes else [answered]
            return
        for edge in (each for each in node.edges if each.by != "gate"):
            taken = replace(leg, moves=(*leg.moves, edge), end="call", edge=edge)
            yield from [taken] if edge.tool else self._along(taken, edge, staged)

    def _along(self, leg: Leg, edge: Edge, staged: Set[str]) -> Iterator[Leg]:
        source, target = self.rules.nodes[edge.source], self.rules.nodes[edge.target].state
        if not (staged and isinstance(target, Commit)):
            yield from self._from(leg, edge.target, staged)
            return
        tools = [t for t in self.rules.infos if t.name in staged or t.kind in ("read", "answer")]
        found = set() if isinstance(source.state, Approval) else _asking(tools)
        if not is_review(source.state):
            found |= _limiting(target, [each for each in tools if each.name in staged])
        causes = frozenset(found & self.causes)

        def going(move: str, is_doubted: bool) -> Leg:
            doubts = (*leg.doubts, (causes, is_doubted))
            return replace(leg, moves=(*leg.moves, move), doubts=doubts, end=move, edge=edge)

        yield going("commit", False)
        if causes and (escalate := source.edge(ESCALATE)):
            yield from self._from(going(ESCALATE, True), escalate.target, staged)


def causes_in(rules: Rules) -> set[str]:
    commits = (each.state for each in rules.nodes.values() if isinstance(each.state, Commit))
    return _asking(rules.infos).union(*(_limiting(each, rules.infos) for each in commits))


def is_review(state: object) -> bool:
    return isinstance(state, Approval) and not isinstance(state, Confirmation)


def is_forced(rules: Rules, edge: Edge) -> bool:
    """A read on the way that leaves a model nothing to choose. To add one allows nothing more."""
    if not (edge.tool and edge.tool.kind == "read") or edge.by == "code":
        return bool(edge.tool and edge.tool.kind == "read")
    others = (each for each in rules.nodes[edge.source].edges if each.name != edge.name)
    is_only = not any(each.tool and each.tool.kind != "answer" for each in others)
    return is_only and not edge.tool.free and edge.source != edge.target


def _asking(tools: list[ToolInfo]) -> set[str]:
    asks = ((t, name) for t in tools for name, rule in t.origins.items() if rule.otherwise == "ask")
    unsure = {f"confidence {each.name}.{name}" for each in tools for name in each.confidences}
    return unsure | {f"origin {tool.name}.{name}" for tool, name in asks}


def _limiting(commit: Commit, tools: list[ToolInfo]) -> set[str]:
    soft = (each for each in commit.limits if not each.hard)
    return {f"limit {each.name}" for each in soft if any(covers(each.tool, t) for t in tools)}
