"""`stategate replay`: judge transcripts, or the journal's runs, by today's graph."""

import json
import os
import sys
from collections import Counter
from contextlib import ExitStack
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from pkgutil import resolve_name

import click

from stategate import replay
from stategate.agent.agent import Agent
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
from stategate.cli.project import find_agent
from stategate.errors import InputError
from stategate.jsondata import Json
from stategate.storage.database import DEFAULT_URL
from stategate.storage.opening import read_only

NOT_JUDGED = "Shared limits, invariants and the bodies of writes are not run."


@click.command()
@click.argument("files", nargs=-1, type=EXISTING_FILE)
@click.option("--agent", "name", required=True, help="A name from worker.py, or module:variable.")
@click.option(
    "--database",
    metavar="URL",
    help="With FILES, where to read facts that were not recorded. Without, the journal.",
)
@click.option(
    "--now", type=click.DateTime(), help='The UTC time of transcripts that have no "created".'
)
@click.option("--decisions", type=FILE, help="Write a JSON line for each call in FILES.")
@json_option
def command(
    files: tuple[Path, ...],
    name: str,
    database: str | None,
    now: datetime | None,
    decisions: Path | None,
    as_json: bool,
) -> None:
    """Judge the calls in FILES, which are another agent's logs or traces.

    Without FILES, find the agent's past runs that today's graph would take another way.
    No model is called and nothing is changed. Exits 1 if it finds anything.
    """
    if not files and (now or decisions):
        raise click.UsageError("--now and --decisions are for transcripts: name their FILES")
    if decisions and decisions.exists() and any(decisions.samefile(each) for each in files):
        raise click.UsageError("--decisions would overwrite a transcript: choose another file")
    agent = _agent(name)
    if files:
        at = now.replace(tzinfo=UTC) if now else datetime.now(UTC)
        report = _shadow(agent, files, database, at, decisions)
        verdicts = report["verdicts"]
        found = report["broken"] or verdicts["deny"] or verdicts["unknown"] or not report["calls"]
    else:
        report = _what_if(agent, database or os.environ.get("STATEGATE_DATABASE_URL"))
        found = report["differences"]
    (print_json if as_json else _print_shadow if files else _print_what_if)(report)
    sys.exit(1 if found else 0)


def _agent(name: str) -> Agent:
    if ":" not in name:
        return find_agent(name)
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        agent = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot load {name}: {error}. Use module:variable") from None
    if not isinstance(agent, Agent):
        raise InputError(f"{name} is not an Agent")
    return agent


def _shadow(
    agent: Agent, files: tuple[Path, ...], url: str | None, now: datetime, decisions: Path | None
) -> Json:
    tally = replay.Tally()
    with ExitStack() as stack:
        connection = stack.enter_context(read_only(url)) if url else None
        reader = replay.ReadBodies(agent.tools, connection) if connection else None
        shadow = replay.Shadow(agent, now, reader)
        lines = stack.enter_context(opened(decisions, "w")) if decisions else None
        for item in (item for path in files for item in replay.read_transcripts(path)):
            if isinstance(item, replay.Problem):
                tally.skip(item)
                say(one_line(f"{item.file}, line {item.line}: {item.reason}"), err=True)
                continue
            tally.conversations += 1
            for judgement in shadow.judge(item):
                tally.add(judgement)
                if lines:
                    lines.write(json.dumps(vars(judgement)) + "\n")
    if not (tally.conversations or tally.broken):
        raise InputError("the files hold no conversation")
    report = tally.report()
    if not (report["calls"] or tally.broken):
        say("No tool call was found, so nothing was judged. Check how they are logged.", err=True)
    unfit = {"unfit_results": dict(shadow.unfit), "unfit": list(map(asdict, shadow.unfit_examples))}
    return {"agent": agent.name, **report, **unfit}


def _what_if(agent: Agent, url: str | None) -> Json:
    count, differences = 0, []
    with read_only(url or DEFAULT_URL) as connection:
        for workflow_id, difference in replay.past_runs(agent, connection):
            count += 1
            if difference:
                differences.append({"workflow_id": workflow_id, **asdict(difference)})
    same = count - len(differences)
    return {"agent": agent.name, "runs": count, "unchanged": same, "differences": differences}


def _print_shadow(report: Json) -> None:
    verdicts = ", ".join(f"{count:,} {verdict}" for verdict, count in report["verdicts"].items())
    say(f"{report['calls']:,} calls in {report['conversations']:,} conversations: {verdicts}\n")
    print_table(
        ("Verdict", "Rule", "Calls", "First in", "Why"),
        (
            (r["verdict"], r["rule"], r["calls"], r["first"]["run"], r["first"]["reason"][:120])
            for r in report["rules"]
        ),
    )
    say()
    for budget, count in report["calls_over_budget"].items():
        say(f"Apart from that, {count:,} calls came after the {budget} budget was spent.")
    for tool, count in report["unfit_results"].items():
        say(f"{count:,} results of {tool} are missing or do not fit its fact.")
        for each in [each for each in report["unfit"] if each["tool"] == tool][:3]:
            say("  " + one_line(f"{each['run']}, message {each['message']}: {each['reason']}"))
    if report["broken"]:
        say(f"{report['broken']:,} parts of the files could not be read.")
    say(NOT_JUDGED)


def _print_what_if(report: Json) -> None:
    differences = report["differences"]
    say(f"{report['unchanged']:,} of {report['runs']:,} runs of {report['agent']} go the same way.")
    fates = {
        "ask": "would have needed review",
        "deny": "would have had a call denied",
        "allow": "would have gone on by another way",
        "unknown": "cannot be told",
    }
    for (verdict, rule), count in Counter((d["verdict"], d["rule"]) for d in differences).items():
        say(f"{count:,} {fates[verdict]} ({rule}).")
    if differences:
        say()
        keys = ("workflow_id", "seq", "was", "verdict", "call", "reason")
        header = ("Run", "Unknown after entry", "Was", "Now", "Call", "Why")
        print_table(header, ([each[key] for key in keys] for each in differences))
        say()
    say(NOT_JUDGED)
