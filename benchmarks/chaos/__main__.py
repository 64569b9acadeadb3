"""Runs agents under faults, beside a second application, and audits the tables."""

import argparse
import asyncio
import json
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.chaos.audit import KINDS, audit
from benchmarks.chaos.driver import drive
from benchmarks.chaos.faults import schedule
from benchmarks.chaos.rig import rig_for
from benchmarks.chaos.workload import Job, opening_balances, plan
from stategate.cli.console import print_json, print_table, say
from stategate.errors import StategateError
from stategate.runtime.logs import configure_logging

DATABASES = ("sqlite", "postgresql")
RUNS_PER_FAULT = 7
OUTAGE_SECONDS = 120
Report = dict[str, Any]


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    add = parser.add_argument
    add("--runs", type=int, default=1000, help="on each database (default: 1000)")
    add("--faults", type=int, help=f"on each database (default: one per {RUNS_PER_FAULT} runs)")
    add(
        "--outage",
        type=float,
        default=OUTAGE_SECONDS,
        metavar="SECONDS",
        help=f"of the model, the provider and the database (default: {OUTAGE_SECONDS}; 0 for none)",
    )
    add("--seed", type=int, default=1, help="of the runs and of the faults' schedule")
    add("--database", choices=DATABASES, help="only this one")
    add("--express", type=float, nargs="?", default=0.3, const=1, help="the share of express runs")
    add("--sabotage", action="store_true", help="remove the receipts, to see the auditor object")
    add("--json", action="store_true", help="print one JSON list instead of a table")
    add("--report", type=Path, metavar="FILE", help="also write that JSON to a file")
    add(
        "--keep", type=Path, metavar="DIR", help="keep the workers' log and the SQLite file in here"
    )
    options = parser.parse_args(arguments)
    if options.faults is None:
        options.faults = options.runs // RUNS_PER_FAULT
    if options.runs < 1 or options.faults < 0 or not 0 <= options.express <= 1:
        parser.error("--runs is at least 1, --faults at least 0, and --express from 0 to 1")
    if not 0 <= options.outage <= 3600:
        parser.error("--outage is from 0 to 3600")
    if options.report and (options.report.is_dir() or not options.report.parent.is_dir()):
        parser.error("--report must name a file in a folder that exists")
    if options.keep and not options.keep.is_dir():
        parser.error("--keep must name a folder that exists")
    return options


def measure(
    jobs: list[Job],
    due: dict[int, list[str]],
    database: str,
    folder: Path,
    *,
    sabotage: bool,
    outage: float = 0,
) -> Report:
    began = time.monotonic()
    with rig_for(jobs, database, folder, sabotage=sabotage, outage=outage) as rig:
        claims = asyncio.run(drive(rig, jobs, due))
        findings = audit(rig.database_url, claims, opening_balances(jobs), rig.provider.log)
    fired, repeats = rig.faults.fired(), [claim for claim in claims if claim.first]
    starts = [start for claim in claims for start in claim.starts]
    return {
        "database": database,
        "runs": len(claims),
        "express": sum(job.express for job in jobs),
        "by_callers": sum(job.has_caller for job in jobs),
        "calls": sum(len(claim.calls) for claim in claims),
        "resends": dict(rig.resends),
        "committed": sum(claim.outcome == "committed" for claim in claims),
        "faults": sum(fired.values()),
        **{kind: len(found) for kind, found in findings.items()},
        "seconds": round(time.monotonic() - began),
        "outcomes": dict(Counter(claim.outcome or "none" for claim in claims)),
        "stopped_by": dict(Counter(c.rule for c in claims if c.outcome == "rejected")),
        "faults_by_kind": fired,
        "outage_seconds": outage,
        "terminated": dict(Counter(s.outcome or "none" for s in starts if s.is_terminated)),
        "repeats_of_a_commit": sum(claim.standing is not claim for claim in repeats),
        "second_application": dict(rig.neighbour.acts),
        "stopped_at_the_commit": sum("no longer allowed" in claim.reason for claim in claims),
        "asked_again": sum(len(claim.shown) > 1 for claim in claims if claim.kind == "closure"),
        "findings": [f"{kind}: {what}" for kind, found in findings.items() for what in found],
        "failures": [f"{each.id}: {each.reason}" for each in starts if each.outcome == "failed"],
    }


def show(reports: list[Report]) -> None:
    def rows(name: str, label: str) -> list[list[object]]:
        keys = dict.fromkeys(key for each in reports for key in each[name])
        return [[f"{label}: {key}", *(each[name].get(key, 0) for each in reports)] for key in keys]

    def row(name: str) -> list[object]:
        return [name, *(each[name] for each in reports)]

    table = [row("runs"), row("express"), *rows("outcomes", "outcome"), row("faults")]
    table += [*rows("faults_by_kind", "fault"), *rows("second_application", "second application")]
    table += [row("by_callers"), row("calls"), *rows("resends", "sent again after")]
    table += [*rows("terminated", "terminated, and then"), row("repeats_of_a_commit")]
    table += [row("stopped_at_the_commit"), row("asked_again"), *map(row, (*KINDS, "seconds"))]
    print_table(["", *(each["database"] for each in reports)], table)
    for each in reports:
        for finding in each["findings"]:
            say(f"{each['database']}: {finding}")


def main(arguments: list[str] | None = None) -> int:
    options = parse(arguments)
    jobs = plan(options.runs, options.seed, options.express)
    outage = options.outage if options.faults else 0
    due = schedule(options.faults, options.runs, options.seed, outages=outage > 0)
    reports = []
    with tempfile.TemporaryDirectory(prefix="stategate-chaos-") as scratch:
        for database in [options.database] if options.database else DATABASES:
            print(f"{options.runs} runs on {database}...", file=sys.stderr)
            folder = Path(tempfile.mkdtemp(prefix=f"{database}-", dir=options.keep or scratch))
            report = measure(
                jobs, due, database, folder.resolve(), sabotage=options.sabotage, outage=outage
            )
            reports.append(report)
    if options.report:
        options.report.write_text(json.dumps(reports, indent=2), encoding="utf-8")
    (print_json if options.json else show)(reports)
    return 1 if any(each["findings"] for each in reports) else 0


if __name__ == "__main__":
    try:
        configure_logging("ERROR")
        sys.exit(main())
    except StategateError as error:
        sys.exit(str(error))
