"""`stategate erase`: removing a run's attachments."""

import click
from sqlalchemy import Connection, select

from stategate import journal
from stategate.cli.console import json_option, print_json, say
from stategate.storage import attachments, schema
from stategate.storage.opening import open_journal
from stategate.storage.scrubbing import scrub


@click.command()
@click.argument("workflow_id")
@json_option
def command(workflow_id: str, as_json: bool) -> None:
    """Erase a run's images and PDFs for good. Its journal stays, and an open run goes on."""

    def erase(connection: Connection) -> int:
        runs = schema.runs.c
        namesakes = connection.scalars(select(runs.id).where(runs.workflow_id == workflow_id)).all()
        return attachments.erase(
            connection, [journal.find_run(connection, workflow_id).id, *namesakes]
        )

    with open_journal() as database:
        count = database.write(erase)
        scrub(database, [schema.attachments.name], "erase")
    if as_json:
        return print_json({"attachments": count})
    say(f"Erased {count} attachment(s).")
