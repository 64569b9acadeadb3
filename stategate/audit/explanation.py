"""Why a run went as it did, found by walking its graph back from the last thing that happened."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, or_, select

from stategate.audit.building import Builder
from stategate.audit.graph import Graph, Node
from stategate.audit.reading import events_of, mask_of, with_rows
from stategate.errors import InputError
from stategate.journal import find_run, line_to
from stategate.journal.rows import AnyRow, Stored
from stategate.storage.schema import pruned
from stategate.text import clip

_MOST_CAUSES = 12
_LONGEST_LINE = 1000


@dataclass(frozen=True)
class Explanation:
    """`lines` are plain text, newest cause first. An indented one backs up the line above it."""

    run_id: str
    workflow_id: str
    agent: str
    state: str
    outcome: str | None
    versions: tuple[str, ...]  # of the agent's graph, in the order in which they decided
    lines: tuple[str, ...]
    graph: Graph


def explain(connection: Connection, name: str) -> Explanation:
    """Explain the newest run with this workflow id, or the run with this id. Secrets are masked."""
    run = run_named(connection, name)
    rows = next(with_rows(connection, [run]))[1]
    line = line_to(run.head, rows, run.id)
    built = Builder(events_of(line, mask_of(rows)))
    lines = [_headline(run, built), *_causes(built), *_footnotes(built, rows, line)]
    names = (run.id, run.workflow_id, run.agent, run.state, run.outcome)
    return Explanation(*names, tuple(built.versions), tuple(map(one_line, lines)), built.graph)


def run_named(connection: Connection, name: str) -> AnyRow:
    name = clip(name, _LONGEST_LINE)
    try:
        return find_run(connection, name)
    except InputError:
        is_it = or_(pruned.c.run_id == name, pruned.c.workflow_id == name)
        if stub := connection.execute(select(pruned).where(is_it).limit(1)).first():
            raise InputError(
                f"run {name!r} was pruned on {stub.pruned_at:%Y-%m-%d}. Its receipts are in "
                f"stategate_receipts, under the run id {stub.run_id}"
            ) from None
        raise


def one_line(text: str) -> str:
    """No note or ticket can start a line of its own."""
    return clip(" ".join(text.splitlines()), _LONGEST_LINE)


def _with_grounds(graph: Graph, node: Node) -> Iterator[str]:
    """A node, then the rules that decided it and the proposal that it judged."""
    yield str(node)
    grounds = graph.targets(node)
    for rule in (each for each in grounds if each.kind == "rule"):
        suppliers = ", ".join(fact.label for fact in graph.targets(rule))
        yield f"  {rule}" + (f" (from {suppliers})" if suppliers else "")
    for proposal in (each for each in grounds if each.kind == "proposal"):
        yield f"  {proposal.label}"
        if proposal.detail:
            yield f"  with {proposal.detail}"


def _headline(run: AnyRow, built: Builder) -> str:
    name = f"{run.workflow_id} ({run.agent})"
    if run.outcome:
        reason = f": {built.ended.reason}" if built.ended else ""
        if closed := built.closed:
            reason += f". Closed by {closed.by}" + (f": {closed.note}" if closed.note else "")
        return f"{name} ended {run.outcome} in {run.state}{reason}"
    if run.waits_for == "stalled":
        return f"{name} is stalled in {run.state}: {json.loads(run.status)['stalled']['cause']}"
    waits = f", waiting for a person to {run.waits_for}" if run.waits_for else ""
    return f"{name} is in {run.state}{waits}"


def _causes(built: Builder) -> Iterator[str]:
    causes = [x for x in reversed(built.line) if x is not built.ending]  # the headline tells that
    for cause in causes[:_MOST_CAUSES]:
        yield from _with_grounds(built.graph, cause)
    if earlier := causes[_MOST_CAUSES:]:
        yield f"Earlier steps, which the graph has: {len(earlier)}"


def _footnotes(built: Builder, rows: Sequence[Stored], line: Sequence[Stored]) -> Iterator[str]:
    if facts := dict.fromkeys(node.label for node in built.graph.nodes if node.kind == "fact"):
        yield f"Facts came from {', '.join(facts)}"
    if built.versions:
        yield f"Decided by graph version {', then '.join(built.versions)}"
    if len(rows) > len(line):
        yield f"The run was reset. Entries on its other forks: {len(rows) - len(line)}"
    if erased := sum(row.body is None for row in line):
        yield f"Entries that were erased, and are not explained: {erased}"
