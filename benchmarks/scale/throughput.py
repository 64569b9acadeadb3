"""Refunds a second: with a slow model and many at once, and with more workers on PostgreSQL."""

import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

from benchmarks.peers.flows import Flow
from benchmarks.peers.processes import Model, start_model
from benchmarks.scale.agents import REFUNDS
from benchmarks.scale.rig import Rig, Row, Vitals, Worker, each_of
from stategate.cli.operate.worker.cores import usable_cores

FLOW = Flow("refund")
MODEL_SECONDS, MANY = 2.0, 200


async def slow_model(rig: Rig, runs: int = 2 * MANY) -> list[Row]:
    """With a worker process for each core, as `stategate worker` has."""
    rows: list[Row] = []
    at_once, processes = min(MANY, runs), min(usable_cores(), runs)
    async with AsyncExitStack() as stack:
        model = await stack.enter_async_context(start_model(MODEL_SECONDS))
        running = [await stack.enter_async_context(rig.worker(model)) for _ in range(processes)]
        for mode in REFUNDS:
            seconds, vitals = await timed(rig, model, running, mode, runs, at_once)
            rows.append(
                {
                    "Mode": mode,
                    "At once": at_once,
                    "Runs/s": round(runs / seconds, 1),
                    "Ideal runs/s": round(at_once / (len(FLOW.calls) * MODEL_SECONDS), 1),
                    "Most calls open": model.post("/busiest")["calls"],
                    "Model calls a run": round(model.post("/counts")["model_calls"] / runs, 2),
                    "Workers' cores": round(sum(each.cpu for each in vitals) / seconds, 2),
                    **profile(vitals, runs),
                    "Loop lag p99 ms": round(1000 * max(each.lag_p99 for each in vitals)),
                    "Worst ms": round(1000 * max(each.lag_max for each in vitals)),
                }
            )
    return rows


async def workers(rig: Rig, runs: int = 128) -> list[Row]:
    from benchmarks.postgres import PostgresServer

    rows: list[Row] = []
    async with AsyncExitStack() as stack:
        rig = replace(rig, url=stack.enter_context(PostgresServer()).create_database())
        model = await stack.enter_async_context(start_model(latency=0))
        running: list[Worker] = []
        for count in (1, 2):
            running.append(await stack.enter_async_context(rig.worker(model)))
            for mode in REFUNDS:
                seconds, vitals = await timed(rig, model, running, mode, runs, at_once=32)
                rows.append(
                    {
                        "Workers": count,
                        "Mode": mode,
                        "Runs/s": round(runs / seconds, 1),
                        "CPU ms a run": round(1000 * sum(each.cpu for each in vitals) / runs),
                        "Each worker's cores": ", ".join(f"{v.cpu / seconds:.2f}" for v in vitals),
                    }
                )
    return rows


def profile(vitals: Sequence[Vitals], runs: int) -> Row:
    """The workers' CPU for a run, and each kind of thread's share of it."""
    total = sum(each.cpu for each in vitals)
    kinds = ("Event loop", "Transactions", "Bodies", "Workflows")
    shares = {x: sum(each.threads.get(x, 0) for each in vitals) / total for x in kinds}
    shares["Rest"] = 1 - sum(shares.values())
    return {
        "CPU ms a run": round(1000 * total / runs, 1),
        **{k: f"{v:.0%}" for k, v in shares.items()},
    }


async def timed(
    rig: Rig, model: Model, running: list[Worker], mode: str, runs: int, at_once: int
) -> tuple[float, list[Vitals]]:
    refund, tickets = partial(rig.refund, REFUNDS[mode]), rig.tickets(runs)
    model.post("/script", flow=FLOW.name)
    await each_of(rig.tickets(min(runs, 8)), 8, refund)  # the first runs pay for imports
    model.post("/script", flow=FLOW.name)
    for worker in running:
        await worker.vitals()
    began = time.perf_counter()
    await each_of(tickets, at_once, refund)
    return time.perf_counter() - began, [await worker.vitals() for worker in running]
