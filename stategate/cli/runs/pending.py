"""`stategate pending`: what waits for a person. It asks only the database, and imports little."""

from datetime import datetime
from typing import Any

import click
from sqlalchemy import Connection

from stategate.cli.console import json_option, print_json, print_table, say
from stategate.journal.runs import Waiting, count_waiting, list_waiting, summary_of
from stategate.storage.opening import NoJournal, open_journal
from stategate.text import clip

_COUNT = click.IntRange(0, 10**9)
_SUMMARY_LENGTH = 100


@click.command()
@click.option("--agent", help="Only this agent's runs.")
@click.option("--limit", type=_COUNT, default=50, show_default=True, help="How many to list.")
@click.option("--offset", type=_COUNT, default=0, help="How many to skip.")
@json_option
def command(agent: str | None, limit: int, offset: int, as_json: bool) -> None:
    """List the runs that wait for a person or are stalled, the longest waiting first."""

    def read(connection: Connection) -> tuple[int, list[Waiting]]:
        listed = list_waiting(connection, limit=limit, offset=offset, agent=agent)
        return count_waiting(connection, agent=agent), listed

    try:
        with open_journal() as database:
            total, listed = database.read(read)
    except NoJournal:
        say("No worker has used this database. Check STATEGATE_DATABASE_URL.", err=True)
        total, listed = 0, []
    if as_json:
        print_json({"total": total, "runs": [_as_json(each) for each in listed]})
    elif not total:
        say("Nothing waits for a person.")
    else:
        header = ("Workflow", "Waits for", "Request", "Since (UTC)", "Expires", "What")
        print_table(header, map(_as_row, listed))
        say(f"\n{len(listed)} of {total}. For one in full: stategate status WORKFLOW")


def _as_json(waiting: Waiting) -> dict[str, Any]:
    return {
        "workflow_id": waiting.workflow_id,
        "agent": waiting.agent,
        "state": waiting.state,
        "waits_for": waiting.waits_for,
        "request": _request(waiting),
        "summary": summary_of(waiting.status),
        "notice_error": waiting.status.get("notice_error"),
        "since": waiting.since.isoformat(),
        "expires_at": waiting.expires_at and waiting.expires_at.isoformat(),
    }


def _as_row(waiting: Waiting) -> tuple[object, ...]:
    summary = clip(summary_of(waiting.status), _SUMMARY_LENGTH)
    if error := waiting.status.get("notice_error"):
        summary += f" (its notice is not delivered yet: {error})"
    times = _minute(waiting.since), _minute(waiting.expires_at)
    return waiting.workflow_id, waiting.waits_for, _request(waiting), *times, summary


def _request(waiting: Waiting) -> str | None:
    pending = waiting.status["pending"]
    return pending["request"] if pending else None


def _minute(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M}" if time else ""
