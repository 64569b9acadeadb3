"""`stategate status`: where one run stands."""

import click

from stategate.cli.console import json_option
from stategate.cli.runs.remote import execute, look_up, report
from stategate.runtime.client import RunHandle
from stategate.runtime.connection import connect


@click.command()
@click.argument("workflow_id")
@json_option
def command(workflow_id: str, as_json: bool) -> None:
    """Show a run's state, budgets and denials, and what it waits for or how it ended."""

    async def show() -> None:
        client = await connect()
        status = await look_up(client, workflow_id)
        await report(RunHandle(client, workflow_id), status, as_json=as_json)

    execute(show())
