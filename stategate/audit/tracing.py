"""All that read, changed or refused one thing, across runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from sqlalchemy import ColumnElement, Connection, exists, select

from stategate.audit.building import Builder
from stategate.audit.explanation import one_line
from stategate.audit.graph import Edge, Graph, Node
from stategate.audit.reading import events_of, mask_of, with_rows
from stategate.errors import InputError
from stategate.journal import line_to
from stategate.journal.rows import AnyRow, Stored
from stategate.storage.schema import mentions, runs

Did = Literal["read", "allowed", "refused", "changed"]

_r, _m = runs.c, mentions.c
_RUNS = select(_r.id, _r.workflow_id, _r.agent, _r.head, _r.state, _r.outcome, _r.started_at)


@dataclass(frozen=True)
class Act:
    """A node with an edge to the entity, and the proposal and the failed rules behind it."""

    did: Did
    node: Node
    grounds: tuple[Node, ...]

    def __str__(self) -> str:
        what = self.node.label if self.did == "read" else str(self.node)
        rules = (str(each) for each in self.grounds if each.kind == "rule" and each.detail)
        return one_line("; ".join([what, *rules]))


@dataclass(frozen=True)
class Visit:
    """What one run did to the entity, oldest first."""

    run_id: str
    workflow_id: str
    agent: str
    started_at: datetime
    state: str
    outcome: str | None
    acts: tuple[Act, ...]


@dataclass(frozen=True)
class Trace:
    entity: str
    runs: tuple[Visit, ...]  # newest first
    more: bool  # whether the limit left older runs out

    @property
    def lines(self) -> Iterator[str]:
        for run in self.runs:
            stands = run.outcome or f"in {run.state}"
            name = f"{run.workflow_id} ({run.agent})"
            yield one_line(f"{run.started_at:%Y-%m-%d %H:%M:%SZ}  {name}, {stands}")
            yield from (f"  {act.did:8} {act}" for act in run.acts)

    @property
    def graph(self) -> Graph:
        if not self.runs:
            return Graph((), ())
        entity = Node(
            f"entity:{self.entity}", "entity", self.entity, "", "", self.runs[-1].started_at
        )
        nodes, edges = [entity], []
        for run in reversed(self.runs):
            for act in run.acts:
                name = f"{run.run_id}/{act.node.id}"
                nodes.append(replace(act.node, id=name, label=run.workflow_id, detail=str(act)))
                edges.append(Edge(name, "changed" if act.did == "changed" else "read", entity.id))
        return Graph(tuple(nodes), tuple(edges))


def trace(
    connection: Connection, entity: str, limit: int = 20, among: ColumnElement[bool] | None = None
) -> Trace:
    """The newest runs that touched an entity. `among` is a condition on the table of runs."""
    kind, _, name = entity.partition(":")
    if not (kind and name and entity.isprintable()):
        raise InputError(
            f"{entity[:100]!r} is not an entity. Write it as kind:id, like order:O-1001"
        )
    if among is None:
        joined = _RUNS.join_from(mentions, runs, _m.run_id == _r.id).where(_m.entity == entity)
        newest = joined.order_by(_m.started_at.desc(), _m.run_id.desc())
    else:  # from the few runs in scope, so that others' runs on a busy entity cost nothing
        mentioning = exists().where(_m.entity == entity, _m.run_id == _r.id)
        newest = _RUNS.where(among, mentioning).order_by(_r.started_at.desc(), _r.id.desc())
    found = connection.execute(newest.limit(limit + 1)).all()
    visits = (_visit(entity, run, rows) for run, rows in with_rows(connection, found[:limit]))
    return Trace(entity, tuple(visits), more=len(found) > limit)


def _visit(entity: str, run: AnyRow, rows: Sequence[Stored]) -> Visit:
    mask = mask_of(rows)
    graph = Builder(events_of(line_to(run.head, rows, run.id), mask)).graph
    target = f"entity:{mask(entity)}"
    touching = {edge.source for edge in graph.edges if edge.target == target}
    acts = tuple(_act(graph, node) for node in graph.nodes if node.id in touching)
    name = mask(run.workflow_id)
    return Visit(run.id, name, run.agent, run.started_at, run.state, run.outcome, acts)


def _act(graph: Graph, node: Node) -> Act:
    if node.kind == "fact":
        return Act("read", node, ())
    if node.kind == "commit":
        return Act("changed", node, ())
    grounds = tuple(
        each
        for each in graph.targets(node)
        if each.kind == "proposal" or (each.kind, each.verdict) == ("rule", "refused")
    )
    return Act("refused" if node.verdict == "refused" else "allowed", node, grounds)
