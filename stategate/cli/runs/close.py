"""`stategate close`: take an incomplete run off the lists. It needs no worker."""

from datetime import UTC, datetime

import click

from stategate.agent.approvers import Approvers
from stategate.cli.console import json_option, print_json, say
from stategate.cli.project import load_agents
from stategate.engine.closing import close
from stategate.errors import InputError
from stategate.gate.signals import person
from stategate.graph.faults import rules_of
from stategate.storage.opening import open_journal


@click.command()
@click.argument("workflow_id")
@click.option("--by", required=True, metavar="NAME", help="Who has dealt with it.")
@click.option("--note", default="", help="What was done about it, for the journal.")
@json_option
def command(workflow_id: str, by: str, note: str, as_json: bool) -> None:
    """Record that what an incomplete run left has been dealt with. Nothing is sent or written."""
    approvers, now = Approvers.from_env(), datetime.now(UTC)
    if approvers.people and person(by) not in approvers.people:
        raise InputError(f"{by} is not among the approvers")
    agents = {name: rules_of(each.graph) for name, each in load_agents().items()}
    who = approvers.named(person(by))
    with open_journal() as database:
        database.write(lambda connection: close(connection, agents, workflow_id, who, note, now))
    if as_json:
        print_json({"workflow_id": workflow_id, "closed": True})
    else:
        say(f"{workflow_id} is closed.")
