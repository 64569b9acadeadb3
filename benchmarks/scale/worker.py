"""A worker in a process of its own. For each line it is sent, it says how it has fared since."""

import asyncio
import json
import resource
import sys
import threading
import time
from collections import Counter

from benchmarks.scale.agents import AGENTS
from stategate import Database, connect
from stategate.deploying import deploy
from stategate.runtime.logs import configure_logging
from stategate.runtime.worker import agent_worker

_TICK = 0.02
_THREADS = {
    "MainThread": "Event loop",
    "stategate-database": "Transactions",
    "stategate-body": "Bodies",
    "temporal_workflow": "Workflows",
}


def cpu_by_thread() -> Counter[str]:
    """In microseconds, by what the threads do. The rest is mostly Temporal's core."""
    spent = Counter[str]()
    for thread in threading.enumerate() if sys.platform == "linux" else ():
        for prefix, work in _THREADS.items():
            if thread.ident and thread.name.startswith(prefix):
                clock = time.pthread_getcpuclockid(thread.ident)
                spent[work] += time.clock_gettime_ns(clock) // 1000
    return spent


async def watch_loop(lags: list[float]) -> None:
    while True:
        due = time.monotonic() + _TICK
        await asyncio.sleep(_TICK)
        lags.append(time.monotonic() - due)


async def main() -> None:
    configure_logging("WARNING")
    lags: list[float] = []
    database = Database.from_env()
    database.migrate(*(agent.tools.metadata for agent in AGENTS))
    async with agent_worker(await connect(), deploy(AGENTS, database)):
        watching, cpu = asyncio.create_task(watch_loop(lags)), time.process_time()
        threads = cpu_by_thread()
        print("{}", flush=True)
        while await asyncio.to_thread(sys.stdin.readline):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            vitals = {
                "cpu": time.process_time() - cpu,
                "threads": {k: v / 1e6 for k, v in (cpu_by_thread() - threads).items()},
                "peak_bytes": peak * (1 if sys.platform == "darwin" else 1024),
                "lag_p99": sorted(lags)[len(lags) * 99 // 100] if lags else 0,
                "lag_max": max(lags, default=0),
            }
            print(json.dumps(vitals), flush=True)
            lags.clear()
            cpu, threads = time.process_time(), cpu_by_thread()
        watching.cancel()


if __name__ == "__main__":
    asyncio.run(main())
