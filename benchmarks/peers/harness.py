"""Runs the contenders in interleaved rounds, so that a noisy minute falls on all of them."""

import subprocess
import sys
from collections import defaultdict
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from benchmarks.peers.driver import Batch
from benchmarks.peers.flows import Flow
from benchmarks.peers.processes import ContenderError, Driver, start_driver, start_model
from stategate.errors import SetupError

# Peers put the whole transcript in each step's history, which outgrows Temporal's 50 MB limit.
_PEER_PAGES = 100
_FAILURES = (ContenderError, SetupError, subprocess.CalledProcessError, OSError)


@dataclass(frozen=True)
class Load:
    """A round of one flow: `serial` runs one at a time, then `parallel` runs, some at once."""

    flow: Flow
    serial: int
    parallel: int = 0
    concurrency: int = 1

    @classmethod
    def of(cls, flow: Flow, *, quick: bool, at_once: int | None = None) -> "Load":
        if at_once:
            return cls(flow, 1, 2 * at_once, at_once)
        if flow.waits:
            return cls(flow, 2, 8, 8) if quick else cls(flow, 5, 64, 32)
        if not flow.pages:
            return cls(flow, 5, 32, 32) if quick else cls(flow, 10, 128, 32)
        if flow.pages < _PEER_PAGES:
            return cls(flow, 2, 4, 4) if quick else cls(flow, 5, 16, 4)
        return cls(flow, 1)


@dataclass(frozen=True)
class Round:
    serial: Batch
    parallel: Batch | None


@dataclass(frozen=True)
class Row:
    """Medians over the rounds. CPU is the worker and client's, without the server or the model."""

    contender: str
    flow: str
    runs_per_s: float
    p50_ms: float
    cpu_ms: float
    events: int
    history_bytes: int
    events_unit: str
    concurrency: int
    runs: int
    rounds: dict[str, list[float]] = field(default_factory=dict)  # each figure, round by round


def takes_part(name: str, flow: Flow) -> bool:
    if name.startswith("floor"):
        return flow.name == "refund" or (name, flow.name) == ("floor-express", "steps-10")
    return flow.pages <= _PEER_PAGES or name.startswith("stategate")


async def compare(
    names: list[str],
    loads: list[Load],
    rounds: int,
    temporal: str,
    folder: Path,
    latency: float = 0,
) -> tuple[list[Row], list[str]]:
    """The rows of the contenders that did all their work, and the names of those that failed."""
    results: dict[tuple[str, Load], list[Round]] = defaultdict(list)
    drivers: dict[str, Driver] = {}
    async with AsyncExitStack() as stack:
        model = await stack.enter_async_context(start_model(latency))
        lifetimes = {name: await stack.enter_async_context(AsyncExitStack()) for name in names}

        async def drop(name: str, error: Exception) -> None:
            print(f"{name} failed: {error}", file=sys.stderr)
            drivers.pop(name, None)
            await lifetimes[name].aclose()  # Its retries would upset the others' counts.

        for name in names:
            try:
                starting = start_driver(name, temporal, model, folder)
                drivers[name] = await lifetimes[name].enter_async_context(starting)
                await _warm_up(drivers[name], [x.flow for x in loads if takes_part(name, x.flow)])
            except _FAILURES as error:
                await drop(name, error)
        for number, load, name in _schedule(names, loads, rounds):
            if name in drivers:
                print(f"Round {number} of {rounds}: {load.flow.name}, {name}", file=sys.stderr)
                try:
                    results[name, load].append(await _round(drivers[name], load))
                except _FAILURES as error:
                    await drop(name, error)
    rows = [
        _row(name, load, results[name, load])
        for load in loads
        for name in drivers
        if takes_part(name, load.flow)
    ]
    return rows, [name for name in names if name not in drivers]


def _schedule(names: list[str], loads: list[Load], rounds: int) -> list[tuple[int, Load, str]]:
    """Every other round goes backwards, because the server slows as its database grows."""
    return [
        (number, load, name)
        for number in range(1, rounds + 1)
        for load in loads
        for name in (names if number % 2 else reversed(names))
        if takes_part(name, load.flow)
    ]


async def _warm_up(driver: Driver, flows: list[Flow]) -> None:
    for name in sorted({"steps-2" if each.pages else each.name for each in flows}):
        await driver.batch(Flow(name), count=2, concurrency=2)


async def _round(driver: Driver, load: Load) -> Round:
    serial = await driver.batch(load.flow, load.serial, concurrency=1)
    if not load.parallel:
        return Round(serial, None)
    return Round(serial, await driver.batch(load.flow, load.parallel, load.concurrency))


def _row(name: str, load: Load, rounds: list[Round]) -> Row:
    runs = load.serial + load.parallel
    busiest = [each.parallel or each.serial for each in rounds]
    cpu = [each.serial.cpu + (each.parallel.cpu if each.parallel else 0) for each in rounds]
    histories = [each.serial.history for each in rounds]
    figures: dict[str, list[float]] = {
        "runs_per_s": [round(len(batch.latencies) / batch.wall, 4) for batch in busiest],
        "p50_ms": [round(1000 * median(each.serial.latencies), 1) for each in rounds],
        "cpu_ms": [round(1000 * each / runs, 1) for each in cpu],
        "events": [history.events for history in histories],
        "history_bytes": [history.bytes for history in histories],
    }
    return Row(
        contender=name,
        flow=load.flow.name,
        runs_per_s=round(median(figures["runs_per_s"]), 4),
        p50_ms=round(median(figures["p50_ms"]), 1),
        cpu_ms=round(median(figures["cpu_ms"]), 1),
        events=round(median(figures["events"])),
        history_bytes=round(median(figures["history_bytes"])),
        events_unit=histories[0].unit,
        concurrency=load.concurrency,
        runs=runs * len(rounds),
        rounds=figures,
    )
