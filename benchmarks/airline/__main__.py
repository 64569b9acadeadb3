"""python -m benchmarks.airline --data DIR [--decisions FILE] [--live] [--bill] [--json]"""

import asyncio
import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

import click

from benchmarks.airline.agent import airline
from benchmarks.airline.bill import WAYS, simulate
from benchmarks.airline.data import Json, Recording, load_database, recordings
from benchmarks.airline.judging import judge
from benchmarks.airline.scores import COUNTS, score
from stategate import proof
from stategate.cli.console import json_option, print_json, print_table, say
from stategate.replay import Judgement


@click.command()
@click.option(
    "--data", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("--decisions", type=click.File("w"), help="Write a line for each recorded call.")
@click.option("--live", is_flag=True, help="Also play the passing runs through Temporal.")
@click.option("--limit", type=click.IntRange(1), help="Play only so many, those with writes first.")
@click.option("--prove", is_flag=True, help="Also check the graph's promises.")
@click.option("--bill", is_flag=True, help="Also simulate the passing runs' bill for input.")
@json_option
def main(
    data: Path,
    decisions: TextIO | None,
    live: bool,
    limit: int | None,
    prove: bool,
    bill: bool,
    as_json: bool,
) -> None:
    """Judge tau-bench's recorded airline runs by the airline agent's gate."""
    with TemporaryDirectory() as folder:
        try:
            runs = list(recordings(data))
            files = {bench: Path(folder, f"{bench}.db") for bench in {run.bench for run in runs}}
            for bench, file in files.items():
                load_database(data, bench, file)
        except OSError as error:
            raise click.UsageError(f"--data has to hold tau-bench's files: {error}") from None
        began = time.process_time()
        judged = judge(runs, files)
        seconds, calls = time.process_time() - began, sum(len(each) for _, each in judged)
        report = {
            "calls": calls,
            "calls_per_cpu_second": round(calls / max(seconds, 1e-6)),
            **score(judged),
        }
        if bill:
            try:
                report["bill"] = simulate(data, [each for each in judged if each[0].passed])
            except OSError as error:
                raise click.UsageError(f"--bill needs the policies and tools: {error}") from None
        if decisions:
            decisions.writelines(_line(each) for _, judgements in judged for each in judgements)
        if live:
            passed = sorted((run for run in runs if run.passed), key=lambda run: not run.writes)
            report["live"] = _live(passed[:limit], files)
    if prove:
        report["promises"] = {p.name: p.status for p in proof.check(airline.graph).promises}
    (print_json if as_json else _print)(report)


def _line(judgement: Judgement) -> str:
    line = {
        name: getattr(judgement, name) for name in ("run", "message", "call", "verdict", "rule")
    }
    if judgement.verdict == "unknown":  # a gate that lacks a fact denies
        line["verdict"] = "deny"
    return json.dumps(line) + "\n"


def _live(runs: Sequence[Recording], files: Mapping[str, Path]) -> Json:
    from benchmarks.airline.live import play_all
    from stategate.local import TemporalServer
    from stategate.runtime.logs import configure_logging

    configure_logging()
    with TemporalServer(ui=False) as server:
        return asyncio.run(play_all(server.address, runs, files))


def _print(report: Json) -> None:
    rows = {**report["models"], "all": report["total"]}
    header = ["Model", *(name.replace("_", " ").capitalize() for name in COUNTS)]
    print_table(header, ([name, *(row[n] for n in COUNTS)] for name, row in rows.items()))
    say("\nEstimated input tokens, in thousands: with every tool / with the state's tools")
    kinds = ("schema", "prompt", "uncached", "billed")
    print_table(
        ["Model", *map(str.capitalize, kinds)],
        (
            [
                name,
                *(" / ".join(f"{w[k] / 1000:,.0f}" for w in row["tokens"].values()) for k in kinds),
            ]
            for name, row in rows.items()
        ),
    )
    say("\nWhere the gate disagrees with a label or with a passing run")
    keys = ("run", "message", "tool", "passed", "labels", "verdict", "rule")
    print_table(keys, ([each[key] for key in keys] for each in report["disagreements"]))
    say(f"\n{report['calls']:,} calls, {report['calls_per_cpu_second']:,} a second of CPU time")
    for name, status in report.get("promises", {}).items():
        say(f"{status}: {name}")
    if bill := report.get("bill"):
        say("\nSimulated input of the passing runs, in thousands of tokens at the full price")
        print_table(
            ["Caching", "Start", *(way.capitalize() for way in WAYS)],
            ([x["caching"], x["start"], *(f"{x[way] / 1000:,.0f}" for way in WAYS)] for x in bill),
        )
    if live := report.get("live"):
        say(f"\nWrites of {live['runs']} runs through Temporal: {live['writes']}")
        shown = ("run", "message", "tool", "outcome", "fields")
        print_table(shown, ([each[key] for key in shown] for each in live["exceptions"]))


if __name__ == "__main__":
    main()
