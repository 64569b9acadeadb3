"""What the commands that talk to one run have in common."""

import asyncio
import shlex
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any

import click
from temporalio.client import Client, WorkflowExecutionDescription
from temporalio.service import RPCError

from stategate.cli.console import notify, print_json, say
from stategate.cli.runs.lines import next_command, print_lines, status_lines
from stategate.engine.reports import Result, Stalled, Status
from stategate.errors import InputError, RunFailed, SetupError
from stategate.jsondata import MAX_INPUT_BYTES, Json, load_exact
from stategate.runtime import connection
from stategate.runtime.client import RunHandle
from stategate.runtime.logs import configure_logging
from stategate.runtime.page import command_about
from stategate.runtime.watching import require_not_cut_short

_NOTICE_SECONDS = 5


class JsonObject(click.ParamType[Json]):
    name = "json"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Json:
        try:
            return load_exact(value, MAX_INPUT_BYTES)
        except InputError as error:
            self.fail(str(error), param, ctx)


def _read_key(ctx: click.Context, param: click.Parameter, file: Any) -> bytes | None:
    return file.read() if file else None


key_option = click.option(
    "--key",
    type=click.File("rb"),
    callback=_read_key,
    metavar="FILE",
    help="Sign with this private key, from `stategate keygen`.",
)


def execute(work: Coroutine[Any, Any, None]) -> None:
    configure_logging("WARNING")
    asyncio.run(work)


async def describe(client: Client, workflow_id: str) -> WorkflowExecutionDescription | None:
    try:
        return await connection.describe(client, workflow_id)
    except RPCError as error:
        raise SetupError(f"Temporal cannot look up {workflow_id!r}: {error.message}") from None


async def look_up(client: Client, workflow_id: str) -> Status:
    async with reaching(client, workflow_id):
        return await RunHandle(client, workflow_id).status()


@asynccontextmanager
async def reaching(client: Client, workflow_id: str) -> AsyncIterator[WorkflowExecutionDescription]:
    """A terminated run would still claim to wait, so Temporal is asked first."""
    if (found := await describe(client, workflow_id)) is None:
        raise InputError(f"there is no run {workflow_id!r} in the namespace {client.namespace!r}")
    require_not_cut_short(found)
    notice = f"No answer yet. Is a worker polling the task queue {found.task_queue!r}?"
    timer = asyncio.get_running_loop().call_later(_NOTICE_SECONDS, notify, notice)
    try:
        yield found
    finally:
        timer.cancel()


def tell_stall(stalled: Stalled) -> None:
    notify(f"Stalled: {stalled.cause.rstrip('.')}. The run keeps trying, also if you leave.")


async def report(run: RunHandle, status: Status, *, as_json: bool) -> Result | None:
    """Print where a run stands. One that failed or was cancelled raises `RunFailed`."""
    try:
        result = await run.result() if status.is_over else None
    except RunFailed as error:
        if as_json:
            print_json(_as_json(run, status, None) | {"error": str(error)})
        raise RunFailed(f"{run.id!r} has no result: {error}") from None
    if as_json:
        print_json(_as_json(run, status, result))
        return result
    say(run.id, bold=True)
    print_lines(status_lines(status, result))
    if command := next_command(run.id, status):
        say(f"\nIt waits for a person:\n  {command}")
    if result and result.outcome == "incomplete":
        command = shlex.join(command_about(run.id, "close", "--by", "YOUR_NAME"))
        say(f"\nDeal with what is left, and close it if nobody has yet:\n  {command}")
    return result


async def conclude(run: RunHandle, status: Status, *, as_json: bool) -> None:
    """Report, and exit 1 if the run has ended as anything but committed or completed."""
    result = await report(run, status, as_json=as_json)
    if result and result.outcome not in ("committed", "completed"):
        raise click.exceptions.Exit(1)


def _as_json(run: RunHandle, status: Status, result: Result | None) -> Json:
    return {
        "workflow_id": run.id,
        "status": status.model_dump(mode="json"),
        "result": result and result.model_dump(mode="json"),
    }
