"""What each part runs on: a new Temporal server, a database, and workers in other processes."""

import asyncio
import json
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TypeVar
from uuid import uuid4

from temporalio.client import Client

from benchmarks.peers.processes import Child, Model, environment, spawn
from benchmarks.scale.agents import open_tickets
from stategate import Agent, RunHandle, connect
from stategate.errors import StategateError
from stategate.local import TemporalServer
from stategate.storage import Database

T = TypeVar("T")
Row = dict[str, str | float]


@dataclass(frozen=True)
class Vitals:
    """In seconds, and since the last reading; but the peak of memory is of the worker's life."""

    cpu: float
    threads: dict[str, float]  # the parts of it, on Linux
    peak_bytes: int
    lag_p99: float
    lag_max: float


@dataclass(frozen=True)
class Worker:
    child: Child

    async def vitals(self) -> Vitals:
        self.child.input.write(b"\n")
        return Vitals(**json.loads(await self.child.line()))


@dataclass(frozen=True)
class Rig:
    address: str
    client: Client
    url: str
    queue: str = "scale"

    @asynccontextmanager
    async def worker(self, model: Model) -> AsyncIterator[Worker]:
        env = environment(self.address, model, self.url, self.queue)
        async with spawn(Path(sys.executable), "benchmarks.scale.worker", env=env) as child:
            await child.line()
            yield Worker(child)

    def tickets(self, count: int) -> list[str]:
        ids = [f"T-{uuid4().hex[:12]}" for _ in range(count)]
        with closing(Database(self.url)) as database:
            database.write(lambda connection: open_tickets(connection, ids))
        return ids

    async def refund(self, agent: Agent, ticket: str) -> None:
        given = {"ticket_id": ticket}
        await committed(
            await RunHandle.start(self.client, agent, given, id=ticket, queue=self.queue)
        )


@asynccontextmanager
async def start_rig(folder: Path) -> AsyncIterator[Rig]:
    with TemporalServer(ui=False) as server:
        yield Rig(server.address, await connect(server.address), f"sqlite:///{folder}/scale.db")


async def committed(run: RunHandle) -> None:
    if (result := await run.result()).outcome != "committed":
        raise StategateError(f"no figures, as {run.id} ended {result.outcome}: {result.reason}")


async def each_of(items: Iterable[T], at_once: int, work: Callable[[T], Awaitable[object]]) -> None:
    left = iter(items)

    async def take_turns() -> None:
        for item in left:
            await work(item)

    await asyncio.gather(*(take_turns() for _ in range(at_once)))


def command_ms(rig: Rig, times: int, *arguments: str) -> tuple[int, str]:
    """The median time of a `stategate` command, from its start to its exit, and what it prints."""
    command = [str(Path(sys.executable).with_name("stategate")), *arguments]
    env, seconds, printed = {"STATEGATE_DATABASE_URL": rig.url}, [], ""
    for _ in range(times):
        began = time.perf_counter()
        printed = subprocess.check_output(command, env=env, text=True)
        seconds.append(time.perf_counter() - began)
    return round(1000 * median(seconds)), printed
