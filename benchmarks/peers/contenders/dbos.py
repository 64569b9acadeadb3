"""DBOS on SQLite: a workflow in plain Python, with a step for each model and tool call."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from dbos import DBOS, SetWorkflowID

from benchmarks.peers.contenders import Contender, _checkpoints, _loop
from benchmarks.peers.flows import Flow

ask_model = DBOS.step()(_loop.ask_model)
# DBOS's best case: its client hears of the wait and of the end in memory, with no polling.
_waiting: dict[str, asyncio.Event] = {}
_running: dict[str, asyncio.Task[str]] = {}
_POLL_SECONDS = 0.01  # for messages on SQLite; the default is a second


@DBOS.step()
async def call_tool(run_id: str, function: dict[str, str]) -> str:
    return await asyncio.to_thread(_loop.call_tool, run_id, function)


async def approval(run_id: str) -> None:
    _waiting[run_id].set()
    if not await DBOS.recv_async("approval", timeout_seconds=3600):
        raise TimeoutError("nobody approved")


@DBOS.workflow()
async def converse(agent: str, run_id: str) -> str:
    return await _loop.converse(
        agent, partial(ask_model, agent), partial(call_tool, run_id), partial(approval, run_id)
    )


async def to_its_end(flow: Flow, run_id: str) -> str:
    with SetWorkflowID(run_id):
        return await converse(flow.agent, run_id)


async def run(flow: Flow, run_id: str) -> object:
    if not flow.waits:
        return await to_its_end(flow, run_id)
    _waiting[run_id] = asyncio.Event()
    _running[run_id] = asyncio.create_task(to_its_end(flow, run_id))
    return await _waiting[run_id].wait()


async def approve(run_id: str) -> str:
    await DBOS.send_async(run_id, True, "approval")
    return await _running.pop(run_id)


@asynccontextmanager
async def start() -> AsyncIterator[Contender]:
    path = _checkpoints.create()
    DBOS(
        config={
            "name": "peers",
            "system_database_url": f"sqlite:///{path}",
            "enable_otlp": False,
            "log_level": "WARNING",
            "notification_listener_polling_interval_sec": _POLL_SECONDS,
        }
    )
    DBOS.launch()
    try:
        yield Contender(run, partial(_checkpoints.history, path, "workflow_uuid"), approve)
    finally:
        DBOS.destroy()
