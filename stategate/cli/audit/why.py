"""`stategate why`: the causes of a run, or all that happened to one thing."""

import json
from dataclasses import asdict
from datetime import datetime
from typing import Any

import click

from stategate.audit import Graph, Trace, explain, trace
from stategate.audit.graph import Kind, Verdict
from stategate.cli.console import json_option, say
from stategate.errors import InputError
from stategate.storage.opening import open_journal

_TONES: dict[Kind | Verdict, Any] = {
    **{"entity": "muted", "fact": "muted", "error": "bad"},
    **{"allowed": "good", "refused": "bad", "waiting": "waiting"},
}


@click.command()
@click.argument("workflow_id", required=False)
@click.option("--entity", metavar="KIND:ID", help="Go across runs, as in order:O-1001.")
@click.option(
    "--limit",
    type=click.IntRange(1, 10**9),
    default=20,
    show_default=True,
    help="With --entity: how many runs, newest first.",
)
@click.option("--format", "drawing", type=click.Choice(["mermaid", "svg"]), help="Draw the graph.")
@json_option
def command(
    workflow_id: str | None, entity: str | None, limit: int, drawing: str | None, as_json: bool
) -> None:
    """Explain a run, given its workflow id or run id, or all that happened to one thing."""
    if (workflow_id is None) == (entity is None):
        raise click.UsageError("give either a WORKFLOW_ID or --entity KIND:ID")
    if drawing and as_json:
        raise click.UsageError("give either --json or --format")
    name = workflow_id or entity or ""
    with open_journal() as database:
        found = database.read(
            lambda c: explain(c, name) if entity is None else trace(c, name, limit)
        )
    if isinstance(found, Trace) and not found.runs:
        raise InputError(f"no run in the journal names {name!r}. Check the kind and the id")
    if drawing:
        click.echo(_drawn(found.graph, name, drawing), nl=False)
    elif as_json:
        report = asdict(found) | {"lines": list(found.lines), "graph": asdict(found.graph)}
        click.echo(json.dumps(report, indent=2, default=datetime.isoformat))
    else:
        say("\n".join(found.lines))
        if isinstance(found, Trace) and found.more:
            say(f"These are the newest {limit} runs. Raise --limit for older ones.")


def _drawn(graph: Graph, title: str, drawing: str) -> str:
    from stategate import diagrams

    nodes = [
        diagrams.Node(
            node.id,
            node.label,
            node.detail,
            _TONES.get(node.verdict or node.kind, "plain"),
            final=node.kind in ("entity", "person"),
        )
        for node in graph.nodes
    ]
    links = [
        diagrams.Link(edge.source, edge.target, edge.cause, dashed=edge.cause == "read")
        for edge in graph.edges
    ]
    draw = diagrams.to_svg if drawing == "svg" else diagrams.to_mermaid
    return draw(diagrams.Picture(nodes, links, title))
