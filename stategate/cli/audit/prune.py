"""`stategate prune`: removing old runs."""

from dataclasses import asdict
from datetime import UTC, datetime, timedelta

import click

from stategate.audit.pruning import prune
from stategate.cli.console import json_option, print_json, say
from stategate.storage.opening import open_journal


@click.command()
@click.option(
    "--before", type=click.DateTime(), required=True, help="Runs that ended before this, in UTC."
)
@click.option(
    "--tallies",
    is_flag=True,
    help="Also the tallies that are older, and outside the windows of this project's limits.",
)
@click.option("--dry-run", is_flag=True, help="Count what would go, and remove nothing.")
@json_option
def command(before: datetime, tallies: bool, dry_run: bool, as_json: bool) -> None:
    """Remove the entries of old runs for good. Their receipts are kept."""
    windows = _windows() if tallies else {}
    with open_journal() as database:
        done = prune(
            database, before.replace(tzinfo=UTC), datetime.now(UTC), windows, dry_run=dry_run
        )
    if as_json:
        print_json({"dry_run": dry_run, **asdict(done)})
    else:
        names = ("runs", "entries", "effects", "reservations", "tallies")
        counts = ", ".join(f"{name} {getattr(done, name):,}" for name in names)
        say(f"{'Would remove' if dry_run else 'Removed'}: {counts}. Receipts are kept.")
        if done.kept_unsettled:
            say(f"Runs kept for an unsettled effect or batch: {done.kept_unsettled:,}.")
        if done.kept_damaged:
            say(f"Runs kept as evidence, since they do not verify: {len(done.kept_damaged):,}.")
            say(f"The first is {done.kept_damaged[0]}. Run `stategate verify`.")
    if done.kept_damaged:
        raise SystemExit(1)


def _windows() -> dict[str, timedelta]:
    """Agents may share a limit's name, so the longest window counts."""
    from stategate.cli.project import load_agents
    from stategate.graph.faults import rules_of
    from stategate.graph.states import Commit

    states = (
        n.state for agent in load_agents().values() for n in rules_of(agent.graph).nodes.values()
    )
    limits = (limit for state in states if isinstance(state, Commit) for limit in state.limits)
    return {limit.name: limit.window for limit in sorted(limits, key=lambda each: each.window)}
