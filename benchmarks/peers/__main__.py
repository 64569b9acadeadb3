"""Compares Stategate with other durable agent runtimes on the same work."""

import argparse
import asyncio
import json
import math
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmarks.peers import contenders, report
from benchmarks.peers.flows import Flow
from benchmarks.peers.harness import Load, compare, takes_part
from stategate.errors import StategateError
from stategate.local import TemporalServer

QUICK_FLOWS = [Flow("refund"), Flow("approval"), Flow("steps-10"), Flow("steps-100")]


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    add = parser.add_argument
    add("--quick", action="store_true", help="two short rounds instead of five, no steps-1000")
    add("--rounds", type=int, metavar="N", help="so many rounds, with or without --quick")
    add("--json", action="store_true", help="print one JSON list instead of a table")
    add("--only", nargs="+", action="extend", choices=contenders.names(), help="these contenders")
    add(
        "--flow",
        nargs="+",
        action="extend",
        type=Flow,
        help="refund, approval, or steps-N for N reads",
    )
    add("--latency", type=float, default=0, metavar="SECONDS", help="time per model call")
    add("--at-once", type=int, metavar="N", help="twice N runs of each flow, N at a time")
    add("--chart", type=Path, metavar="FILE", help="also write an SVG chart")
    options = parser.parse_args(arguments)
    options.only = list(dict.fromkeys(options.only or contenders.names()))
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.at_once is not None and options.at_once < 1:
        parser.error("--at-once must be at least 1")
    if not 0 <= options.latency < math.inf:
        parser.error("--latency must be zero or more seconds")
    if options.chart and (options.chart.is_dir() or not options.chart.parent.is_dir()):
        parser.error("--chart must name a file in a folder that exists")
    for flow in options.flow or []:
        if not any(takes_part(name, flow) for name in options.only):
            parser.error(f"none of these contenders runs {flow.name}")
    return options


def main(arguments: list[str] | None = None) -> int:
    options = parse(arguments)
    flows = options.flow or (QUICK_FLOWS if options.quick else [*QUICK_FLOWS, Flow("steps-1000")])
    loads = [
        Load.of(flow, quick=options.quick, at_once=options.at_once) for flow in dict.fromkeys(flows)
    ]
    rounds = options.rounds or (2 if options.quick else 5)
    with tempfile.TemporaryDirectory(prefix="stategate-peers-") as scratch:
        folder = Path(scratch)
        with TemporalServer(state=folder / "temporal", ui=False) as server:
            rows, failed = asyncio.run(
                compare(options.only, loads, rounds, server.address, folder, options.latency)
            )
    if options.json:
        print(json.dumps([asdict(row) for row in rows], indent=2))
    else:
        print(f"{report.table(rows)}\n\n{report.ratios(rows)}".rstrip())
    if options.chart and rows:
        options.chart.write_text(report.chart(rows), encoding="utf-8")
    if failed:
        print(f"No figures for {', '.join(failed)}: see the failures above.", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except StategateError as error:
        sys.exit(str(error))
