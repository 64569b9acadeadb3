"""`stategate run`: start a run, and follow it."""

import secrets

import click

from stategate.cli.console import json_option, notify, print_json, say
from stategate.cli.runs.attach import attach_option, with_files
from stategate.cli.runs.remote import JsonObject, conclude, describe, execute, look_up, tell_stall
from stategate.jsondata import Json
from stategate.runtime.client import RunHandle
from stategate.runtime.connection import connect


@click.command()
@click.argument("agent")
@click.option("--input", "fields", type=JsonObject(), default="{}", help="The run's input.")
@attach_option
@click.option("-w", "--workflow-id", help="By default, the agent's name and a random ending.")
@click.option("--detach", is_flag=True, help="Print the workflow id, and do not follow the run.")
@json_option
def command(
    agent: str,
    fields: Json,
    files: tuple[str, ...],
    workflow_id: str | None,
    detach: bool,
    as_json: bool,
) -> None:
    """Start a run, and follow it until it waits or ends.

    As in: stategate run refund --input '{"ticket_id": "T-1001"}'
    """

    fields = with_files(fields, files)

    async def start() -> None:
        client = await connect()
        run = await RunHandle.start(client, agent, fields, id=workflow_id or new_id(agent))
        if detach:
            return print_json({"workflow_id": run.id}) if as_json else say(run.id)
        await look_up(client, run.id)
        status = await run.until_waiting(tell_stall)
        found = await describe(client, run.id) if status.is_over and status.run else None
        if found and found.raw_info.first_run_id not in ("", status.run):
            notify("A run with this id and input has committed before. This is its result.")
        await conclude(run, status, as_json=as_json)

    execute(start())


def new_id(agent: str) -> str:
    return f"{agent}-{secrets.token_hex(4)}"
