"""`stategate export`: the journal for other tools."""

import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import click

from stategate.audit.drafts import Draft
from stategate.audit.export import records, write_csv, write_jsonl
from stategate.cli.console import FILE, json_option, print_json, say
from stategate.storage.opening import open_journal


@click.command()
@click.argument("workflow_ids", nargs=-1)
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "csv"]),
    help="By default csv for an output that ends in .csv, else jsonl.",
)
@click.option("--since", type=click.DateTime(), help="Only runs that began then or later, in UTC.")
@click.option("--output", "-o", type=FILE, help="A file.")
@json_option
def command(
    workflow_ids: Sequence[str],
    form: str | None,
    since: datetime | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """Write the entries of the named runs, or of all runs, with sensitive fields masked."""
    is_csv = form == "csv" or (not form and output is not None and output.suffix.lower() == ".csv")
    if is_csv and as_json and not output:
        raise click.UsageError("with --json, CSV needs an --output")
    write, start = write_csv if is_csv else write_jsonl, since and since.replace(tzinfo=UTC)
    with open_journal() as database:
        if output is None:
            database.read(lambda c: write(records(c, workflow_ids, start), sys.stdout))
            return
        # Without its mark, Excel takes UTF-8 for a local encoding.
        with Draft(output, "utf-8-sig" if is_csv else "utf-8") as draft:
            count = database.read(lambda c: write(records(c, workflow_ids, start), draft.file))
            draft.keep()
    if as_json:
        print_json({"entries": count, "output": output})
    else:
        say(f"Wrote {count:,} entries to {output}.")
