"""The process that holds one contender's worker and client, and times the batches it is sent.

It reads a JSON line per batch and answers with one. It runs in the peers' environments too, so it
imports only the standard library, the records and the contender.
"""

import asyncio
import importlib
import json
import os
import sys
import time
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import TextIO

from benchmarks.peers import records
from benchmarks.peers.contenders import Contender, History, database
from benchmarks.peers.flows import Flow


@dataclass(frozen=True)
class Batch:
    """The seconds that some runs took, and the history of the last."""

    wall: float
    cpu: float
    latencies: list[float]
    history: History


async def time_batch(contender: Contender, flow: Flow, runs: list[str], concurrency: int) -> Batch:
    slots = asyncio.Semaphore(concurrency)

    async def timed(run_id: str) -> float:
        async with slots:
            started = time.perf_counter()
            await contender.run(flow, run_id)
            if flow.waits:
                if not records.is_untouched(db, run_id):
                    raise RuntimeError(f"{run_id} wrote before it was approved")
                await contender.approve(run_id)
            return time.perf_counter() - started

    with closing(records.connect(database())) as db:
        wall, cpu = time.perf_counter(), time.process_time()
        latencies = await asyncio.gather(*map(timed, runs))
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return Batch(wall, cpu, latencies, await contender.history(runs[-1]))


async def main(name: str, replies: TextIO) -> None:
    module = importlib.import_module(f"benchmarks.peers.contenders.{name.replace('-', '_')}")
    async with module.start() as contender:
        print("{}", file=replies, flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            flow, runs, concurrency = json.loads(line)
            batch = await time_batch(contender, Flow(flow), runs, concurrency)
            print(json.dumps(asdict(batch)), file=replies, flush=True)


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "w") as private_stdout:
        os.dup2(2, 1)  # Temporal's Rust core logs to descriptor 1.
        asyncio.run(main(sys.argv[1], private_stdout))
