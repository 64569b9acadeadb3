"""`stategate graph`: an agent's graph as a picture."""

from dataclasses import asdict

import click

from stategate.cli.console import json_option, print_json
from stategate.cli.project import find_agent
from stategate.diagrams import picture_of, to_mermaid, to_svg
from stategate.graph.faults import rules_of

_FORMATS = {"mermaid": to_mermaid, "svg": to_svg}


@click.command()
@click.argument("agent")
@click.option(
    "--format", "kind", type=click.Choice(list(_FORMATS)), default="mermaid", show_default=True
)
@json_option
def command(agent: str, kind: str, as_json: bool) -> None:
    """Print an agent's graph, as in: stategate graph refund --format svg > refund.svg"""
    picture = picture_of(rules_of(find_agent(agent).graph))
    drawn = _FORMATS[kind](picture).rstrip()
    if as_json:
        print_json({"agent": agent, **asdict(picture), kind: drawn})
    else:
        click.echo(drawn)
