"""`stategate batch`: run a pipeline many times, report on it, and compare two batches."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar

import click
from pydantic import BaseModel, TypeAdapter, ValidationError

from stategate.agent.agent import Agent
from stategate.batch import store
from stategate.batch.comparison import compare
from stategate.batch.inputs import Inputs, Item
from stategate.batch.page import to_html
from stategate.batch.plan import MAX_CONCURRENCY, MAX_UNITS, Batch, Host, Plan
from stategate.batch.report import report
from stategate.batch.sheets import Sheet, comparison_sheet, percent, report_sheet
from stategate.cli.console import (
    EXISTING_FILE,
    FILE,
    json_option,
    one_line,
    opened,
    print_json,
    print_table,
    say,
)
from stategate.cli.develop.batch.hosting import BUILT_IN, deploy_for, see_through
from stategate.cli.project import find_agent
from stategate.engine.deployment import Deployment
from stategate.errors import InputError
from stategate.gate.budgets import Amount
from stategate.graph.faults import rules_of
from stategate.runtime.connection import task_queue
from stategate.runtime.logs import configure_logging
from stategate.storage import Database

F = TypeVar("F", bound=Callable[..., Any])
_html_option = click.option("--html", type=FILE, help="Also write the report as one HTML file.")


def _amount(text: str) -> Decimal:
    try:
        return TypeAdapter[Decimal](Amount).validate_python(text)
    except ValidationError:
        raise ValueError("give US dollars, such as 2.50") from None


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ValueError("write it as NAME=VALUE")
    return name, value


def _running_options(function: F) -> F:
    for option in (
        json_option,
        _html_option,
        click.option("--output", type=FILE, help="Stream the results to this JSON Lines file."),
        click.option("--require", type=click.FloatRange(0, 1), help="Exit 1 below this rate."),
        click.option("--ceiling", type=_amount, metavar="USD", help="On all units' model cost."),
        click.option("--concurrency", type=click.IntRange(1, MAX_CONCURRENCY), help="8 at first."),
    ):
        function = option(function)
    return function


@click.group()
def command() -> None:
    """Run a pipeline many times, and count the nines."""
    configure_logging("WARNING")


@command.command("run")
@click.argument("pipeline")
@click.option("--count", type=click.IntRange(1, MAX_UNITS), help="This many units.")
@click.option(
    "--input", "source", type=EXISTING_FILE, help="A unit for each row: JSON Lines or CSV."
)
@click.option("--set", "fields", type=_pair, multiple=True, metavar="FIELD=VALUE", help="For all.")
@click.option("--seed", type=int, default=0, help="The same seed gives each unit the same seed.")
@click.option("--model", metavar="ENDPOINT", help="scripted, local, or an endpoint's name.")
@click.option("--step-model", "models", type=_pair, multiple=True, metavar="STEP=ENDPOINT")
@click.option("--id", "name", help="The batch's id. Given again, the batch goes on.")
@click.option("--workers", is_flag=True, help="Leave the work to the workers that are running.")
@_running_options
def run(
    pipeline: str,
    count: int | None,
    source: Path | None,
    fields: tuple[tuple[str, str], ...],
    seed: int,
    model: str | None,
    models: tuple[tuple[str, str], ...],
    name: str | None,
    workers: bool,
    concurrency: int | None,
    ceiling: Decimal | None,
    **reporting: Any,
) -> None:
    """Run PIPELINE, or any agent, over a count or a file."""
    if (count is None) == (source is None):
        raise click.UsageError("give either --count or --input")
    _check_files(source, reporting["output"], reporting["html"])
    agent, name = find_agent(pipeline), name or f"{pipeline}-{secrets.token_hex(3)}"
    rules = rules_of(agent.graph)
    items = _items(Inputs(rules.input, dict(fields)), count, source)
    if workers and {model, *dict(models).values()} & set(BUILT_IN):
        raise click.UsageError("--workers use their own endpoints, not scripted or local")
    if not any(node.offers for node in rules.nodes.values()):
        model = None  # it is all code
    elif not (model or workers or _has_a_model(agent)):
        model = "local"
    chosen = {"model": model, "models": dict(models), "ceiling": ceiling}
    # The local model answers one request at a time, and those in line would time out.
    lanes = concurrency or (1 if "local" in (model, *dict(models).values()) else 8)
    plan = Plan(pipeline=pipeline, seed=seed, concurrency=lanes, **chosen)
    new = store.draft(name, plan, rules, items, *_place(name, workers))
    with _database() as database, ExitStack() as running:
        earlier = database.read(lambda connection: store.find(connection, name))
        if earlier and (earlier.host == "workers") != workers:
            how = "without" if workers else "with"
            raise InputError(
                f"the batch {name!r} was started {how} --workers. "
                f"Choose another id, or go on with: stategate batch resume {name}"
            )
        deployment = None if workers else deploy_for(running, agent, plan, database)
        batch = database.write(lambda connection: store.create(connection, new, items))
        _finish(batch, database, deployment, **reporting)


@command.command("resume")
@click.argument("name", metavar="[BATCH]", required=False)
@click.option("--failed", is_flag=True, help="Run the failures again, unless they committed.")
@_running_options
def resume(
    name: str | None,
    failed: bool,
    concurrency: int | None,
    ceiling: Decimal | None,
    **reporting: Any,
) -> None:
    """Go on with a batch, by default the newest. Finished units are not run again."""
    _check_files(reporting["output"], reporting["html"])
    limits = {"concurrency": concurrency, "ceiling": ceiling}
    with _database() as database, ExitStack() as running:
        batch = database.write(lambda c: store.set_limits(c, store.load(c, name), **limits))
        deployment = None
        if batch.host != "workers":
            deployment = deploy_for(running, find_agent(batch.plan.pipeline), batch.plan, database)
        if failed:
            database.write(lambda connection: store.reopen_failures(connection, batch))
        _finish(batch, database, deployment, **reporting)


@command.command("report")
@click.argument("name", metavar="[BATCH]", required=False)
@_html_option
@json_option
def show_report(name: str | None, html: Path | None, as_json: bool) -> None:
    """Report on a batch, by default the newest."""
    with _database() as database:
        found = database.read(lambda connection: report(connection, store.load(connection, name)))
    _show(found, report_sheet(found), html, as_json)


@command.command("compare")
@click.argument("first")
@click.argument("second")
@_html_option
@json_option
def show_comparison(first: str, second: str, html: Path | None, as_json: bool) -> None:
    """Say whether two batches on the same seeds differ by more than noise."""
    with _database() as database:
        found = database.read(lambda c: compare(c, store.load(c, first), store.load(c, second)))
    _show(found, comparison_sheet(found), html, as_json)


@command.command("list")
@click.option("--limit", type=click.IntRange(1, 10_000), default=50, show_default=True)
@json_option
def list_batches(limit: int, as_json: bool) -> None:
    """List the newest batches."""
    with _database() as database:
        found = database.read(lambda c: [(b, store.counts(c, b)) for b in store.newest(c, limit)])
    rows = [
        {"batch": b.id, "pipeline": b.plan.pipeline, "seed": b.plan.seed, "units": b.size, **counts}
        for b, counts in found
    ]
    if as_json:
        print_json({"batches": rows})
    elif rows:
        print_table([key.title() for key in rows[0]], [list(row.values()) for row in rows])
    else:
        say("There is no batch yet.")


def _items(inputs: Inputs, count: int | None, source: Path | None) -> list[Item]:
    if source is None:
        return list(inputs.counted(count or 0))
    with opened(source, "rb") as file:
        items = inputs.read(file.read(), source.name)
    if inputs.unused_columns:
        say(f"Columns that are not used: {', '.join(inputs.unused_columns)}", err=True)
    return items


def _has_a_model(agent: Agent) -> bool:
    is_set = os.environ.get("STATEGATE_MODEL") or os.environ.get("OPENAI_BASE_URL")
    return bool(is_set or agent.model or agent.models)


def _place(name: str, workers: bool) -> tuple[Host, str]:
    """The command's own worker has a queue of its own, so that it takes nobody else's runs."""
    if workers:
        return "workers", task_queue()
    is_configured = any(os.environ.get(f"TEMPORAL_{each}") for each in ("ADDRESS", "PROFILE"))
    return "command" if is_configured else "alone", f"{task_queue()}.batch.{name}"


def _finish(
    batch: Batch,
    database: Database,
    deployment: Deployment | None,
    *,
    output: Path | None,
    html: Path | None,
    require: float | None,
    as_json: bool,
) -> None:
    again = f"stategate batch resume {batch.id}"
    say(f"Running {batch.id}. If it is stopped, go on with: {again}", err=True)
    if deployment is None:
        say(f"It waits for workers on {batch.queue!r} that use this database.", err=True)
    with opened(output, "w") if output else nullcontext() as results:
        ending = see_through(batch, database, deployment, results)
    found = database.read(lambda connection: report(connection, batch))
    _show(found, report_sheet(found), html, as_json)
    if found.pending:
        more = " --ceiling MORE" if ending["stopped"] else ""
        cause = "has reached a cost ceiling" if more else "is not finished"
        raise click.ClickException(f"the batch {cause}. Go on with: {again}{more}")
    if require is not None and not (found.pass_rate or 0) >= require:
        rates = percent(found.pass_rate), percent(require)
        raise click.ClickException("the pass rate of {} is below {}".format(*rates))


def _show(data: BaseModel, sheet: Sheet, html: Path | None, as_json: bool) -> None:
    if as_json:
        print_json(data.model_dump(mode="json"))
    else:
        _print(sheet)
    if html:
        with opened(html, "w") as file:
            file.write(to_html(sheet))


def _print(sheet: Sheet) -> None:
    say(sheet.title, bold=True)
    say("\n".join(map(one_line, sheet.lead)))
    for section in sheet.sections:
        say(f"\n{section.title}", bold=True)
        for line in section.lines:
            say(f"- {one_line(line)}")
        if section.rows:
            print_table(section.header, section.rows)


def _check_files(*paths: Path | None) -> None:
    given = [path.resolve() for path in paths if path]
    if len(set(given)) < len(given):
        raise click.UsageError("--input, --output and --html each need a file of their own")
    for path in given:
        if not path.parent.is_dir():
            raise click.UsageError(f"there is no folder {path.parent}")


@contextmanager
def _database() -> Iterator[Database]:
    with closing(Database.from_env()) as database:
        database.migrate()
        yield database
