"""The servers and workers of one benchmark, each with the faults that it can suffer."""

import os
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from shutil import disk_usage
from tempfile import TemporaryDirectory

from activities.payment import PROVIDER_SETTING
from benchmarks.chaos import agents, workers
from benchmarks.chaos.faults import Faults
from benchmarks.chaos.neighbour import Neighbour
from benchmarks.chaos.workload import Job, seed_tables
from benchmarks.postgres import PostgresServer
from samples._provider import Charge, Mishap, Provider
from stategate.errors import SetupError
from stategate.local import TemporalServer
from stategate.local.process import Server, tethered
from stategate.testing.scripted import Move, Script, ScriptedModel, Turn, http_error

ROOT = Path(__file__).parents[2]
LOCKED_SECONDS = 2
START_SECONDS = 120
# Temporal's development server syncs its file at each write. Here the file still outlives a kill.
_RAM = (
    "/dev/shm" if os.access("/dev/shm", os.W_OK) and disk_usage("/dev/shm").free > 2**30 else None
)
_MISHAPS: dict[str, Mishap] = {
    "provider_declines": "decline",
    "provider_500": "error",
    "provider_charges_and_hangs": "hang",
}


@dataclass(frozen=True)
class Rig:
    address: str
    database_url: str
    provider: Provider
    neighbour: Neighbour
    faults: Faults
    outages: dict[str, Callable[[], None]]  # by fault; each returns once its server is back


@contextmanager
def rig_for(jobs: list[Job], database: str, folder: Path, *, sabotage: bool) -> Iterator[Rig]:
    faults = Faults(folder)
    with ExitStack() as stack:
        state = stack.enter_context(TemporaryDirectory(prefix="stategate-chaos-", dir=_RAM))
        temporal = stack.enter_context(TemporalServer(state=Path(state), ui=False))
        url, outage = _database(stack, database, folder)
        seed_tables(url, jobs)
        model = stack.enter_context(ScriptedModel(_unreliable_script(faults), keep=1))
        provider = stack.enter_context(Provider(_unreliable_provider(faults)))
        settings = {"STATEGATE_DATABASE_URL": url, PROVIDER_SETTING: provider.url, "no_proxy": "*"}
        mode = "sabotage" if sabotage else "intact"
        stack.enter_context(_workers(folder, [temporal.address, model.base_url, mode], settings))
        outages = {"temporal_restart": lambda: _crash(temporal), "database_outage": outage}
        neighbour = stack.enter_context(closing(Neighbour(url)))
        yield Rig(temporal.address, url, provider, neighbour, faults, outages)


def _database(stack: ExitStack, kind: str, folder: Path) -> tuple[str, Callable[[], None]]:
    if kind == "sqlite":
        return f"sqlite:///{folder / 'chaos.db'}", lambda: _lock(folder / "chaos.db")
    postgres = stack.enter_context(PostgresServer(fsync=False))
    return postgres.create_database(), lambda: _crash(postgres)


def _crash(server: Server) -> None:
    server.kill()
    server.start()


def _lock(file: Path) -> None:
    """SQLite has no server to restart, so another program holds its write lock instead."""
    with closing(sqlite3.connect(file, timeout=START_SECONDS)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        time.sleep(LOCKED_SECONDS)


@contextmanager
def _workers(folder: Path, arguments: list[str], settings: dict[str, str]) -> Iterator[None]:
    foreign = ("STATEGATE_", "TEMPORAL_", "OPENAI_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    command = [sys.executable, "-m", workers.__name__, str(folder), *arguments]
    path = folder / "workers.log"
    with (
        path.open("wb") as log,
        tethered(command, cwd=ROOT, env=env | settings, stdout=log, stderr=log) as supervisor,
    ):
        deadline = time.monotonic() + START_SECONDS
        while len(list(folder.glob("ready.*"))) < workers.WORKERS:
            if supervisor.poll() is not None or time.monotonic() > deadline:
                raise SetupError(f"the workers did not start:\n{path.read_text()[-2000:]}")
            time.sleep(0.05)
        yield


def _unreliable_script(faults: Faults) -> Script:
    def script(turn: Turn) -> Move:
        if faults.take("model_429"):
            return http_error(429, headers={"Retry-After": "1"})
        if faults.take("model_500"):
            return http_error(500)
        if faults.take("model_hangs"):
            time.sleep(workers.MODEL_SECONDS + 1)
        return agents.script(turn)

    return script


def _unreliable_provider(faults: Faults) -> Callable[[Charge], Mishap | None]:
    unanswered: set[str] = set()

    def mishap(charge: Charge) -> Mishap | None:
        if charge["payment_id"] in unanswered or faults.take("provider_never_answers"):
            unanswered.add(charge["payment_id"])
            return "drop"
        return next((each for fault, each in _MISHAPS.items() if faults.take(fault)), None)

    return mishap
