"""`stategate approve`, `reject`, `revise`, `resume`, `stop` and `reconcile`: a person's answers."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

import click

from stategate.cli.console import ask, is_yes, json_option
from stategate.cli.runs.lines import print_lines, request_lines
from stategate.cli.runs.remote import (
    JsonObject,
    conclude,
    execute,
    key_option,
    reaching,
    report,
    tell_stall,
)
from stategate.engine.reports import Status
from stategate.errors import InputError
from stategate.runtime.client import RunHandle
from stategate.runtime.connection import connect

_request = click.option("--request", help="The request's id. Without it, you are shown and asked.")
_note = click.option("--note", default="", help="For the journal; `revise` tells it to the model.")


def _answering(function: Callable[..., None]) -> click.Command:
    by = click.option("--by", required=True, metavar="NAME", help="Who answers.")
    return click.command()(click.argument("workflow_id")(by(key_option(json_option(function)))))


def _sum(text: str) -> Decimal:
    try:
        return Decimal(text)
    except ArithmeticError:
        raise ValueError(f"{text!r} is not a decimal number") from None


@_answering
@_request
@_note
def approve(**given: Any) -> None:
    """Commit the change set that a run waits with."""
    execute(_send("approve", **given))


@_answering
@_request
@_note
def reject(**given: Any) -> None:
    """Drop the change set that a run waits with."""
    execute(_send("reject", **given))


@_answering
@_request
@_note
@click.option("--arguments", type=JsonObject(), help='What to change, as {"amount": "600.00"}.')
@click.option("--call", type=click.IntRange(1), help="Which call to edit, if several have them.")
def revise(**given: Any) -> None:
    """Send a request back to the model with a note, or edit it. Either passes the gate again."""
    if not (given["note"].strip() or given["arguments"]):
        raise click.UsageError("give --note for the model, or --arguments to change")
    execute(_send("revise", **given))


@_answering
@_note
@click.option("--hops", type=click.IntRange(0), default=0, help="Hops to add.")
@click.option("--tokens", type=click.IntRange(0), default=0, help="Tokens to add.")
@click.option("--cost", type=_sum, metavar="SUM", help="Model cost to add, in US dollars.")
@click.option("--value", type=_sum, metavar="SUM", help="Staged value to add.")
def resume(**given: Any) -> None:
    """Thaw a frozen run, adding to the budget that it is out of."""
    execute(_send("resume", **given))


@_answering
@_note
def stop(**given: Any) -> None:
    """End a frozen run, and drop what it has staged."""
    execute(_send("stop", **given))


@_answering
@click.option("--effect", required=True, help="The effect's key, from `stategate status`.")
@click.option("--delivered/--not-delivered", default=None, help="What you found out.")
@click.option("--result", type=JsonObject(), help="What it made, if the effect returns a fact.")
def reconcile(**given: Any) -> None:
    """Settle an effect whose outcome is unknown."""
    if given["delivered"] is None:
        raise click.UsageError("say --delivered or --not-delivered")
    execute(_send("reconcile", **given))


async def _send(
    signal: str, *, workflow_id: str, key: bytes | None, as_json: bool, **payload: Any
) -> None:
    client = await connect()
    run = RunHandle(client, workflow_id, key=key)
    async with reaching(client, workflow_id) as found:
        # A status would wait out an express run's sprint, and so might show a later freeze.
        if signal in ("resume", "stop") and not found.close_time:
            seen = None
            await getattr(run, signal)(**payload)
        else:
            seen = await run.status()
    if seen:
        if seen.is_over:
            raise InputError(f"{workflow_id!r} has ended, in {seen.state}")
        if "request" in payload and payload["request"] is None:
            payload["request"] = await _confirmed(signal, seen)
        await getattr(run, signal)(**payload)
    status = await run.until_waiting(tell_stall)
    if signal in ("reject", "stop"):  # here a rejected run is a success
        await report(run, status, as_json=as_json)
    else:
        await conclude(run, status, as_json=as_json)


async def _confirmed(signal: str, status: Status) -> str:
    """The id of the request that the person has seen, so that a later one cannot slip in."""
    if status.pending is None:
        raise InputError("no request is waiting")
    request = status.pending.request
    print_lines(request_lines(status.pending), err=True)
    if not is_yes(await ask(f"{signal.capitalize()} this request? [y/N]")):
        raise InputError(f"nothing was sent. To {signal} it unasked, add --request {request}")
    return request
