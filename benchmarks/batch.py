"""Whether a batch costs the same per unit at any size: time, memory and the parent's history.

Each size runs `stategate batch run` with the scripted model, on a fresh Temporal and database.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from stategate.cli.console import print_table
from stategate.local import TemporalServer
from stategate.runtime.connection import connect_locally

BATCH = "benchmark"
COMPARED = ("ms_per_unit", "peak_mb", "server_peak_mb", "history_events")


class MeasuredServer(TemporalServer):
    def peak_mb(self) -> int | None:
        """Linux only."""
        status = Path(f"/proc/{self._child and self._child.pid}/status")
        found = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
        return round(int(found[1]) / 1024) if found else None


def measure(pipeline: str, units: int) -> dict[str, Any]:
    with TemporaryDirectory() as folder, MeasuredServer(Path(folder), ui=False) as server:
        command = [sys.executable, "-c", "from stategate.cli import main; main()", "batch", "run"]
        command += [pipeline, f"--count={units}", "--model=scripted", f"--id={BATCH}", "--json"]
        command += [f"--output={folder}/results.jsonl"]
        env = {k: v for k, v in os.environ.items() if not k.startswith(("TEMPORAL_", "STATEGATE_"))}
        env["TEMPORAL_ADDRESS"] = server.address
        env["STATEGATE_DATABASE_URL"] = f"sqlite:///{folder}/stategate.db"
        began = time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=env) as process:
            printed = process.stdout.read() if process.stdout else b""
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - began
        if status:
            raise click.ClickException(f"the batch of {units} units did not finish")
        report, server_mb = json.loads(printed), server.peak_mb()
        histories = asyncio.run(parent_histories(server))
    return {
        "units": units,
        "finished": report["passed"] + report["failed"],
        "seconds": round(seconds, 1),
        # Without the command's start, which would flatter the larger batch.
        "ms_per_unit": round(report["timing"]["seconds"] / units * 1000, 1),
        "peak_mb": round(usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)),
        "server_peak_mb": server_mb,
        "executions": len(histories),
        "history_events": max(histories),
    }


async def parent_histories(server: TemporalServer) -> list[int]:
    """The length of each execution's history, from the last back to the first."""
    client, run_id = await connect_locally(server.address), None
    lengths: list[int] = []
    while run_id != "":
        history = await client.get_workflow_handle(BATCH, run_id=run_id).fetch_history()
        lengths.append(len(history.events))
        started = history.events[0].workflow_execution_started_event_attributes
        run_id = started.continued_execution_run_id
    return lengths


@click.command(help=__doc__)
@click.option("--units", "sizes", type=click.IntRange(1), multiple=True, default=(1000, 10_000))
@click.option("--pipeline", default="blackjack", show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def main(sizes: tuple[int, ...], pipeline: str, as_json: bool) -> None:
    rows = [measure(pipeline, units) for units in sizes]
    first, last = rows[0], rows[-1]
    ratios = {key: round(last[key] / first[key], 2) for key in COMPARED if first[key]}
    if as_json:
        click.echo(json.dumps({"sizes": rows, "ratios": ratios}))
    else:
        lines = [[key, *(row[key] for row in rows), ratios.get(key)] for key in list(first)[1:]]
        print_table(["units", *map(str, sizes), "last/first"], lines)


if __name__ == "__main__":
    main()
