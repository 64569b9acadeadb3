"""`stategate check`: prove the agents' promises."""

from dataclasses import asdict
from typing import Any

import click

from stategate.cli.console import json_option, print_json, say
from stategate.cli.project import find_agent, load_agents
from stategate.proof import Report, check

_COLOURS = {"proved": "green", "refuted": "red", "unknown": "yellow"}


@click.command("check")
@click.argument("agent", required=False)
@json_option
def command(agent: str | None, as_json: bool) -> None:
    """Prove or refute each promise of AGENT, or of all agents, and find faults in their graphs.

    Exits with 1 unless every promise is proved and there is no fault.
    """
    agents = list(load_agents().values()) if agent is None else [find_agent(agent)]
    reports = {e.name: check(e.graph, budget=e.budget, people=e.people) for e in agents}
    if as_json:
        print_json(_as_json(reports))
    else:
        for name, report in reports.items():
            _show(name, report)
    if not all(report.ok for report in reports.values()):
        raise SystemExit(1)


def _as_json(reports: dict[str, Report]) -> dict[str, Any]:
    named = reports.items()
    return {
        "ok": all(report.ok for report in reports.values()),
        "promises": [{"agent": n, **asdict(each)} for n, r in named for each in r.promises],
        "faults": [{"agent": n, **asdict(each)} for n, r in named for each in r.faults],
        "worst_cases": [{"agent": n, **asdict(r.worst_case)} for n, r in named if r.worst_case],
        "not_understood": [{"agent": n, "code": c} for n, r in named for c in r.not_understood],
    }


def _show(name: str, report: Report) -> None:
    say(name, bold=True)
    if not report.promises:
        say("  It makes no promises.")
    for proof in report.promises:
        reason = f": {proof.reason}" if proof.reason else ""
        say(f"  {proof.status:<8} {proof.name}{reason}", fg=_COLOURS[proof.status])
        for line in proof.counterexample:
            say(f"             {line}")
    for fault in report.faults:
        say(f"  fault    {fault.message}", fg="red")
    for code in report.not_understood:
        say(f"  Not understood, so it may go either way: {code}")
    if worst := report.worst_case:
        value = "any value" if worst.value is None else f"a value of {worst.value:,}"
        hops = "1 hop" if worst.hops == 1 else f"{worst.hops} hops"
        say(f"  Without a person, at worst: {hops} and {value}.")
