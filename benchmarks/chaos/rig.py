"""The servers and workers of one benchmark, each with the faults that it can suffer."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from shutil import disk_usage
from tempfile import TemporaryDirectory

from activities.payment import PROVIDER_SETTING
from benchmarks.chaos import supervisor
from benchmarks.chaos.faults import Faults
from benchmarks.chaos.neighbour import Neighbour
from benchmarks.chaos.outages import Outages, postgresql_outages, sqlite_outages, temporal_outages
from benchmarks.chaos.unreliable import UnreliableProvider, unreliable_script
from benchmarks.chaos.workload import Job, seed_tables
from benchmarks.postgres import PostgresServer
from samples._provider import Provider
from stategate.engine.timing import Timing
from stategate.errors import SetupError
from stategate.local import TemporalServer
from stategate.local.process import tethered
from stategate.testing.scripted import ScriptedModel

ROOT = Path(__file__).parents[2]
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
        settings = {"STATEGATE_DATABASE_URL": url, PROVIDER_SETTING: provider.url, "no_proxy": "*"}
        arguments = [temporal.address, model.base_url, "sabotage" if sabotage else "intact"]
        stack.enter_context(_workers(folder, arguments, settings | _waits(outage)))
        neighbour = stack.enter_context(closing(Neighbour(url, outage)))
        outages |= temporal_outages(temporal)
        yield Rig(temporal.address, url, provider, neighbour, faults, outages, outage)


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
    foreign = ("STATEGATE_", "TEMPORAL_", "OPENAI_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    command = [sys.executable, "-m", supervisor.__name__, str(folder), *arguments]
    path = folder / "workers.log"
    with (
        path.open("wb") as log,
        tethered(command, cwd=ROOT, env=env | settings, stdout=log, stderr=log) as process,
    ):
        deadline = time.monotonic() + START_SECONDS
        while len(list(folder.glob("ready.*"))) < supervisor.WORKERS:
            if process.poll() is not None or time.monotonic() > deadline:
                raise SetupError(f"the workers did not start:\n{path.read_text()[-2000:]}")
            time.sleep(0.05)
        yield
