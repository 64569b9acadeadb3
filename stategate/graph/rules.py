"""A graph, read once into the tables that deciding looks things up in."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

from stategate.errors import DefinitionError
from stategate.graph.guards import Guard, guard_of, opposite
from stategate.graph.machine import Graph
from stategate.graph.states import Approval, Commit, State, Transition
from stategate.graph.tools import Fact, Tool, ToolInfo, info_of, is_tool
from stategate.graph.version import Fingerprint
from stategate.jsondata import digest

ANSWERS = ("approve", "reject", "expire", "revise")
ESCALATE = "escalate"
FAIL = "fail"


@dataclass(frozen=True, eq=False)
class Edge:
    """One way out of a state. A transition that needs several reads has an edge for each."""

    name: str
    source: str
    target: str
    by: Literal["model", "code", "gate"]  # the gate takes the answers, `escalate` and `fail`
    tool: ToolInfo | None
    guards: tuple[Guard, ...]
    together: frozenset[str]  # the reads that must all have run, if there are several
    loop: bool
    place: str


@dataclass(frozen=True, eq=False)
class Node:
    state: State
    edges: tuple[Edge, ...]

    @cached_property
    def offers(self) -> dict[str, list[Edge]]:
        offers: dict[str, list[Edge]] = {}
        for edge in self.edges:
            if edge.by == "model" and edge.tool:
                offers.setdefault(edge.tool.name, []).append(edge)
        return offers

    @cached_property
    def code(self) -> list[Edge]:
        return [edge for edge in self.edges if edge.by == "code"]

    def edge(self, event: str) -> Edge | None:
        return next((edge for edge in self.edges if edge.name == event), None)


class Rules:
    """A graph's tables. `faults.rules_of` gives them only for a graph that is sound."""

    def __init__(self, graph: type[Graph]) -> None:
        if not (isinstance(graph, type) and issubclass(graph, Graph) and len(graph.states)):
            raise DefinitionError(f"{graph!r} is not a graph: subclass Graph and give it states")
        self.graph = graph
        self.input = graph.input
        self.nodes = dict(each for state in graph.states for each in _nodes(graph, state))
        self.initial = next(name for name, node in self.nodes.items() if node.state.initial)
        self.edges = [edge for node in self.nodes.values() for edge in node.edges]
        fetches = (p.fetched for e in self.edges for g in e.guards for p in g.parameters)
        self.infos = list(
            dict.fromkeys(
                [edge.tool for edge in self.edges if edge.tool]
                + [info_of(fetched.read) for fetched in fetches if fetched]
            )
        )
        self.tools = {each.name: each for each in self.infos}
        self.facts: dict[str, type[Fact]] = {
            fact.__name__: fact for fact in (self.input, *map(fact_of, self.infos)) if fact
        }
        self._moves: dict[tuple[str, str], str] = {}

    @property
    def guards(self) -> list[Guard]:
        """Each function that a transition asks."""
        return [part for e in self.edges for guard in e.guards for part in guard.opposes or [guard]]

    def move(self, state: str, event: str) -> str:
        """Where the machine goes. It has no callbacks, so each answer is kept."""
        if (state, event) not in self._moves:
            edge = self.nodes[state].edge(event)
            if edge and is_between(edge.target):
                return edge.target
            machine = self.graph(start_value=state.partition(".")[0])
            Graph.send(machine, event)  # a transition may be named `send`
            self._moves[state, event] = str(machine.current_state_value)
        return self._moves[state, event]

    def reachable(self, starts: Iterable[str], by: Callable[[Edge], bool] = bool) -> set[str]:
        """The states that these lead to over edges that pass `by`, themselves included."""
        found = set(starts)
        frontier = list(found)
        while frontier:
            for edge in self.nodes[frontier.pop()].edges:
                if by(edge) and edge.target not in found:
                    found.add(edge.target)
                    frontier.append(edge.target)
        return found

    @cached_property
    def version(self) -> str:
        """Changes with a state, a transition, a tool, a fact, a guard or what a guard uses."""
        states = {name: _options(node.state) for name, node in self.nodes.items()}
        edges = [
            [e.name, e.source, e.target, e.by, e.loop, e.tool and e.tool.name, e.together]
            + [[part.function for part in g.opposes] or g.function for g in e.guards]
            for e in self.edges
        ]
        tools = {name: [each.kind, each.declared, each.tool] for name, each in self.tools.items()}
        homes = {each.__module__ for each in (self.graph, *self.facts.values())}
        homes |= {guard.function.__module__ for guard in self.guards}
        return digest(Fingerprint(homes).of([states, edges, tools, self.facts]))[:12]


def fact_of(info: ToolInfo) -> type[Fact] | None:
    """The fact that a call of this tool makes known."""
    return info.tool if info.kind == "answer" else info.result


def is_between(state: str) -> bool:
    """Whether this is a place within a transition, before one of the tools in its `then`."""
    return "." in state


def _nodes(graph: type[Graph], state: State) -> list[tuple[str, Node]]:
    """The state, and the places within its transitions."""
    edges: list[Edge] = []
    for transition in graph._transitions:
        if transition.source and transition.target and transition.source.id == state.id:
            try:
                edges += _edges(state, transition.target.id, transition)
            except DefinitionError as error:
                raise DefinitionError(f"{transition.place}: {error}") from None
    nodes = [(state.id, Node(state, tuple(e for e in edges if e.source == state.id)))]
    escalate = nodes[0][1].edge(ESCALATE)
    for edge in (each for each in edges if each.source != state.id):
        between = State()
        between.place = edge.place
        asks = [replace(escalate, source=edge.source)] if escalate else []
        nodes.append((edge.source, Node(between, (edge, *asks))))
    return nodes


def _edges(source: State, target: str, transition: Transition) -> list[Edge]:
    name = transition.name
    if transition.calls and transition.runs:
        raise DefinitionError(f"{name} has both call= and run=: make them two transitions")
    tools = transition.calls or ((transition.runs,) if transition.runs else ())
    if strangers := [tool for tool in (*tools, *transition.then) if not is_tool(tool)]:
        raise DefinitionError(
            f"{strangers[0]!r} is not a tool: pass a subclass of Read, Write, Effect or Answer"
        )
    is_fail = name == FAIL and isinstance(source, Commit)
    is_fail &= not (transition.calls or transition.when or transition.unless)
    # The gate takes `fail` itself, so what it runs follows it.
    tools, then = ((), (*tools, *transition.then)) if is_fail else (tools, transition.then)
    infos = [info_of(tool) for tool in tools]
    tools_or_none: list[ToolInfo | None] = [*infos] or [None]
    by_gate = isinstance(source, Approval) or name == ESCALATE or is_fail
    if then and not is_fail and (by_gate or len(tools) != 1):
        raise DefinitionError(f"{name} has then=, which follows one call= or run=")
    stops = [f"{source.id}.{name}.{n}" for n, _ in enumerate(then, 1)] + [target]
    followers = [
        Edge(name, at, to, "code", info_of(tool), (), frozenset(), False, transition.place)
        for tool, (at, to) in zip(then, pairwise(stops), strict=True)
    ]
    leads = [
        Edge(
            name=name,
            source=source.id,
            target=stops[0],
            by="gate" if by_gate else "model" if transition.calls else "code",
            tool=each,
            guards=_guards(transition, each.tool if each else None),
            together=frozenset(s.name for s in infos if len(infos) > 1),
            loop=transition.loop,
            place=transition.place,
        )
        for each in tools_or_none
    ]
    return leads + followers


def _guards(transition: Transition, tool: type[Tool] | None) -> tuple[Guard, ...]:
    def read(functions: Iterable[object]) -> list[Guard]:
        return [guard_of(each, tool) for each in functions]

    return (
        *read(transition.when),
        *(opposite(read(group)) for group in transition.unless),
        *read(transition.last_when),
        *([opposite(read(transition.last_unless))] if transition.last_unless else ()),
    )


def _options(state: State) -> list[Any]:
    names = ("ends", "tries", "outcome", "output", "approvers", "roles", "escalate_to", "limits")
    return [type(state).__name__, *(getattr(state, name, None) for name in names)]
