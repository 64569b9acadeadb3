"""`stategate close`: take an incomplete run off the lists. It asks only the database."""

from datetime import UTC, datetime

import click

from stategate.cli.console import json_option, print_json, say
from stategate.engine.closing import close
from stategate.storage.opening import open_journal


@click.command()
@click.argument("workflow_id")
@click.option("--by", required=True, metavar="NAME", help="Who has dealt with it.")
@click.option("--note", default="", help="What was done about it, for the journal.")
@json_option
def command(workflow_id: str, by: str, note: str, as_json: bool) -> None:
    """Record that what an incomplete run left has been dealt with. Nothing is sent or written."""
    with open_journal() as database:
        database.write(lambda c: close(c, workflow_id, by, note, datetime.now(UTC)))
    if as_json:
        print_json({"workflow_id": workflow_id, "closed": True})
    else:
        say(f"{workflow_id} is closed.")
