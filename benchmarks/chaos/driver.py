"""Starts the runs a few at a time, arms the faults between them, and collects the claims."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx2

from benchmarks.chaos.audit import Claim
from benchmarks.chaos.caller import CallersRun
from benchmarks.chaos.faults import LONG_OUTAGES
from benchmarks.chaos.listing import as_listed, watch
from benchmarks.chaos.patience import Patience
from benchmarks.chaos.rig import Rig
from benchmarks.chaos.run import Run
from benchmarks.chaos.workers import connect_locally
from benchmarks.chaos.workload import Job

AT_ONCE = 12
STALLED_SECONDS = 4  # after which a run gives up its place, so that a takeover holds up no other
MOST_OPEN = 40  # a starved development server drowns in the timeouts of many more
PATIENCE_SECONDS = 300  # on top of an outage, in which no run ends; then the open ones are wedged


async def drive(rig: Rig, jobs: list[Job], due: dict[int, list[str]]) -> list[Claim]:
    # In an outage, the second application may hold a thread or two for each open run.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(4 * MOST_OPEN))
    client = await connect_locally(rig.address)
    places, open_runs = asyncio.Semaphore(AT_ONCE), asyncio.Semaphore(MOST_OPEN)
    waiting: set[str] = set()
    patience, one_outage = Patience(PATIENCE_SECONDS + rig.outage), asyncio.Lock()
    http = httpx2.AsyncClient(timeout=60, trust_env=False)
    watching = asyncio.create_task(watch(rig.database_url, waiting))

    async def follow(job: Job) -> Claim:
        given = client, rig, job, waiting
        run = CallersRun(*given, http) if job.has_caller else Run(*given)
        following = asyncio.create_task(run.follow(patience))
        await asyncio.wait([following], timeout=STALLED_SECONDS)
        places.release()
        claim = await following
        open_runs.release()
        return claim

    async def suffer(kind: str) -> None:
        async with one_outage:
            if rig.faults.take(kind):
                await asyncio.to_thread(rig.outages[kind])

    runs = []
    async with http, asyncio.TaskGroup() as group:
        for number, job in enumerate(jobs):
            await open_runs.acquire()
            await places.acquire()
            for kind in due.get(number, ()):
                rig.faults.arm(kind)
                if kind in rig.outages:
                    outage = group.create_task(suffer(kind))
                    if kind not in LONG_OUTAGES:  # during those, runs go on being started
                        await outage
            runs.append(group.create_task(follow(job)))
    watching.cancel()
    return await as_listed(rig.database_url, [run.result() for run in runs], PATIENCE_SECONDS)
