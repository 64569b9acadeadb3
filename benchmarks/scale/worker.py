"""A worker in a process of its own. For each line it is sent, it says how it has fared since."""

import asyncio
import json
import resource
import sys
import time

from benchmarks.scale.agents import AGENTS
from stategate import Database, connect
from stategate.deploying import deploy
from stategate.runtime.logs import configure_logging
from stategate.runtime.worker import agent_worker

_TICK = 0.02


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
        print("{}", flush=True)
        while await asyncio.to_thread(sys.stdin.readline):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            vitals = {
                "cpu": time.process_time() - cpu,
                "peak_bytes": peak * (1 if sys.platform == "darwin" else 1024),
                "lag_p99": sorted(lags)[len(lags) * 99 // 100] if lags else 0,
                "lag_max": max(lags, default=0),
            }
            print(json.dumps(vitals), flush=True)
            lags.clear()
            cpu = time.process_time()
        watching.cancel()


if __name__ == "__main__":
    asyncio.run(main())
