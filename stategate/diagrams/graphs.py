"""An agent's graph as a picture."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from stategate.diagrams.picture import Link, Node, Picture, Tone
from stategate.graph.rules import Edge, Rules, is_between
from stategate.graph.states import Approval, Chat, Commit, Confirmation, State


def picture_of(rules: Rules, path: Sequence[str] = (), *, events: Collection[str] = ()) -> Picture:
    """The graph, with a run's `path` of states marked. The last one is the current state.

    Where several transitions join two states, only those named in `events` are marked.
    """
    nodes = []
    edges = [_whole(rules, each) for each in rules.edges if not is_between(each.source)]
    for name, node in rules.nodes.items():
        if is_between(name):
            continue
        tone, detail = _look(node.state)
        is_current = bool(path) and name == path[-1]
        nodes.append(Node(name, name, detail, tone, node.state.ends, name in path, is_current))
    nodes.sort(key=lambda node: node.id != rules.initial)
    taken = set()
    for source, target in set(pairwise(path)):
        ways = {e.name for e in edges if (e.source, e.target) == (source, target)}
        taken |= {(source, way) for way in ways if len(ways) == 1 or way in events}
    transitions = groupby(edges, lambda e: (e.source, e.name, e.together or e))
    links = [_link(rules, list(each), taken) for _, each in transitions]
    return Picture(nodes, links, rules.graph.__name__)


def _look(state: State) -> tuple[Tone, str]:
    if isinstance(state, Confirmation):
        return "waiting", "waits for the user"
    if isinstance(state, Approval):
        people = "a person" if state.approvers == 1 else f"{state.approvers} people"
        return "waiting", f"waits for {people}"
    if isinstance(state, Commit):
        return "good", "commits"
    if isinstance(state, Chat):
        return "plain", "talks with the user"
    if state.ends:
        return "bad" if state.outcome else "muted", ""
    return "plain", ""


def _followers(rules: Rules, edge: Edge) -> list[Edge]:
    prefix = f"{edge.source}.{edge.name}."
    return [each for each in rules.edges if each.source.startswith(prefix) and each.by == "code"]


def _whole(rules: Rules, edge: Edge) -> Edge:
    if not is_between(edge.target):
        return edge
    return replace(edge, target=_followers(rules, edge)[-1].target)


def _link(rules: Rules, edges: list[Edge], taken: set[tuple[str, str]]) -> Link:
    """Solid where the model proposes; dashed where code, the gate or a person decides."""
    first = edges[0]
    tools = "\n+ ".join(edge.tool.name for edge in edges if edge.tool)
    tools += "".join(f"\nthen {each.tool.name}" for each in _followers(rules, first) if each.tool)
    guards = "\n& ".join(guard.name for guard in first.guards)
    return Link(
        first.source,
        first.target,
        label=tools or first.name,
        detail=guards and f"if {guards}",
        dashed=first.by != "model",
        taken=(first.source, first.name) in taken,
    )
