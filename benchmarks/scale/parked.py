"""Runs parked on approval: do they cost the worker memory, or slow `pending` and approvals down?"""

import asyncio
import json
import sys
import time
from contextlib import closing
from statistics import median

from benchmarks.peers.processes import start_model
from benchmarks.scale.agents import access
from benchmarks.scale.rig import Rig, Row, command_ms, committed, each_of
from stategate import RunHandle
from stategate.errors import StategateError
from stategate.journal import find_run
from stategate.journal.runs import count_waiting
from stategate.storage import Database

FEW = 10
_WAVE = 200  # runs started before the worker has to catch up
_PATIENCE = 600


async def measure(rig: Rig, runs: int = 10_000) -> list[Row]:
    rows: list[Row] = []
    async with start_model(latency=0) as model, rig.worker(model) as worker:
        for stage, count in enumerate((min(FEW, runs), runs)):
            began, users = time.perf_counter(), [f"U{stage}-{n}" for n in range(count)]
            await _park(rig, users)
            seconds = time.perf_counter() - began
            pending_ms, printed = command_ms(rig, min(5, count), "pending", "--json")
            if (listed := json.loads(printed)["total"]) != count:
                raise StategateError(f"`pending` lists {listed} of {count} parked runs")
            # The oldest, which a full worker has long dropped from its cache.
            approvals = [await _approve(rig, user) for user in users[:FEW]]
            rows.append(
                {
                    "Parked": count,
                    "Seconds to park": round(seconds, 1),
                    "Worker's peak MB": round((await worker.vitals()).peak_bytes / 1e6),
                    "`pending` ms": pending_ms,
                    "Approval to commit, p50 ms": round(1000 * median(approvals)),
                }
            )
    return rows


async def _park(rig: Rig, users: list[str]) -> None:
    async def start(user: str) -> None:
        await RunHandle.start(rig.client, access, {"user": user}, id=user, queue=rig.queue)

    async def until_parked(count: int) -> None:
        async with asyncio.timeout(_PATIENCE):
            while database.read(count_waiting) < count:
                await asyncio.sleep(0.1)

    with closing(Database(rig.url)) as database:
        for first in range(0, len(users), _WAVE):
            await each_of(users[first : first + _WAVE], 8, start)
            await until_parked(first)
            print(f"Parked {first:,} of {len(users):,}", file=sys.stderr)
        await until_parked(len(users))
    await RunHandle(rig.client, users[-1]).until_waiting()


async def _approve(rig: Rig, user: str) -> float:
    """The request comes from the database, as a query would put the run back in the cache."""
    with closing(Database(rig.url)) as database:
        row = database.read(lambda connection: find_run(connection, user))
    run, request = RunHandle(rig.client, user), json.loads(row.status)["pending"]["request"]
    began = time.perf_counter()
    await run.approve(request, by="supervisor")
    await committed(run)
    return time.perf_counter() - began
