"""`stategate verify`: has the journal been changed?"""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import click

from stategate.audit.drafts import Draft
from stategate.audit.verification import Report, verify
from stategate.cli.console import EXISTING_FILE, FILE, json_option, one_line, print_json, say
from stategate.storage.opening import open_journal


@click.command()
@click.option("--checkpoint", type=EXISTING_FILE, help="Also compare with this earlier checkpoint.")
@click.option(
    "--write-checkpoint",
    type=FILE,
    help="If all is sound, write every run's heads here, to keep elsewhere.",
)
@json_option
def command(checkpoint: Path | None, write_checkpoint: Path | None, as_json: bool) -> None:
    """Check the journal's chains and receipts. Exits 1 if anything was changed or removed."""
    with open_journal() as database, ExitStack() as stack:
        draft = stack.enter_context(Draft(write_checkpoint)) if write_checkpoint else None
        earlier = stack.enter_context(checkpoint.open(encoding="utf-8-sig")) if checkpoint else None
        report = database.read(lambda c: verify(c, earlier, draft.file if draft else None))
        if draft and not report.damaged:
            draft.keep()
    if as_json:
        print_json({"ok": not report.damaged, **asdict(report)})
    else:
        say("\n".join(map(one_line, _lines(report, write_checkpoint))))
    if report.damaged:
        raise SystemExit(1)


def _lines(report: Report, written: Path | None) -> Iterator[str]:
    yield from map(str, report.findings)
    counts = f"runs {report.runs:,}, entries {report.entries:,}, receipts {report.receipts:,}"
    others = {"erased entries": report.erased, "pruned runs": report.pruned, "reset": report.forked}
    counts += "".join(f", {name} {count:,}" for name, count in others.items() if count)
    verdict = f"Damaged runs: {report.damaged:,}" if report.damaged else "The journal is sound"
    yield f"{verdict} ({counts})."
    if report.compared is not None:
        yield f"Runs compared with the checkpoint: {report.compared:,}."
    if report.newest_pruned:
        yield (
            f"Pruned since the checkpoint: {report.pruned_since:,}, the newest last written on "
            f"{report.newest_pruned:%Y-%m-%d}. Check that this is as your retention allows."
        )
    if written:
        yield "No checkpoint was written." if report.damaged else f"Wrote the checkpoint {written}."
