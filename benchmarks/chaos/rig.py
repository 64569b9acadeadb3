"""The servers and workers of one benchmark, each with the faults that it can suffer."""

import os
import secrets
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from shutil import disk_usage
from tempfile import TemporaryDirectory

from activities.payment import PROVIDER_SETTING
from benchmarks.chaos import agents, supervisor
from benchmarks.chaos.faults import Faults
from benchmarks.chaos.neighbour import Neighbour
from benchmarks.chaos.outages import Outages, postgresql_outages, sqlite_outages, temporal_outages
from benchmarks.chaos.unreliable import UnreliableProvider, unreliable_script
from benchmarks.chaos.workers import QUEUE
from benchmarks.chaos.workload import Job, seed_tables
from benchmarks.postgres import PostgresServer
from benchmarks.processes import ROOT, ServerProcess, environment
from samples._provider import Provider
from stategate.engine.timing import Timing
from stategate.errors import SetupError
from stategate.local import TemporalServer
from stategate.local.process import tethered
from stategate.testing.scripted import ScriptedModel

SERVERS = 2
START_SECONDS = 120
# Temporal's development server syncs its file at each write. Here the file still outlives a kill.
_RAM = (
    "/dev/shm" if os.access("/dev/shm", os.W_OK) and disk_usage("/dev/shm").free > 2**30 else None
)


@dataclass(frozen=True)
class Rig:
    address: str
    database_url: str
    provider: Provider
    neighbour: Neighbour
    faults: Faults
    outages: Outages
    outage: float  # the seconds of a long one
    servers: list[ServerProcess]
    token: str  # the application's
    resends: Counter[str] = field(default_factory=Counter)  # by callers, by cause


@contextmanager
def rig_for(
    jobs: list[Job], database: str, folder: Path, *, sabotage: bool, outage: float
) -> Iterator[Rig]:
    faults = Faults(folder)
    with ExitStack() as stack:
        state = stack.enter_context(TemporaryDirectory(prefix="stategate-chaos-", dir=_RAM))
        temporal = stack.enter_context(TemporalServer(state=Path(state), ui=False))
        if database == "sqlite":
            file = folder / "chaos.db"
            url, outages = f"sqlite:///{file}", sqlite_outages(file, outage)
        else:
            postgres = stack.enter_context(PostgresServer(fsync=False))
            url, outages = postgres.create_database(), postgresql_outages(postgres, outage)
        seed_tables(url, jobs)
        model = stack.enter_context(ScriptedModel(unreliable_script(faults, outage), keep=1))
        provider = stack.enter_context(UnreliableProvider(faults, outage))
        settings = {"STATEGATE_DATABASE_URL": url, PROVIDER_SETTING: provider.url}
        arguments = [temporal.address, model.base_url, "sabotage" if sabotage else "intact"]
        token = secrets.token_hex(24)
        serving = settings | {
            "STATEGATE_API_TOKEN": token,
            "STATEGATE_TASK_QUEUE": QUEUE,
            "TEMPORAL_ADDRESS": temporal.address,
        }
        servers = [
            stack.enter_context(
                closing(ServerProcess(folder / f"server-{n}", agents.__name__, serving))
            )
            for n in range(SERVERS if any(job.has_caller for job in jobs) else 0)
        ]
        stack.enter_context(_workers(folder, arguments, settings | _waits(outage)))
        neighbour = stack.enter_context(closing(Neighbour(url, outage)))
        outages |= temporal_outages(temporal)
        yield Rig(
            temporal.address, url, provider, neighbour, faults, outages, outage, servers, token
        )


def _waits(outage: float) -> dict[str, str]:
    """The product's own, unless the outages are far shorter or longer than by default."""
    usual, short = Timing(), max(outage, 1)
    return {
        "STATEGATE_BACKOFF_SECONDS": str(min(usual.backoff, short)),
        "STATEGATE_SWEEP_SECONDS": str(min(usual.sweep, short)),
        "STATEGATE_PATIENCE_SECONDS": str(max(usual.patience, 2.5 * outage)),
    }


@contextmanager
def _workers(folder: Path, arguments: list[str], settings: dict[str, str]) -> Iterator[None]:
    command = [sys.executable, "-m", supervisor.__name__, str(folder), *arguments]
    path = folder / "workers.log"
    with (
        path.open("wb") as log,
        tethered(command, cwd=ROOT, env=environment(settings), stdout=log, stderr=log) as process,
    ):
        deadline = time.monotonic() + START_SECONDS
        while len(list(folder.glob("ready.*"))) < supervisor.WORKERS:
            if process.poll() is not None or time.monotonic() > deadline:
                raise SetupError(f"the workers did not start:\n{path.read_text()[-2000:]}")
            time.sleep(0.05)
        yield
