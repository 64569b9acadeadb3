"""A worker process that kills itself, or terminates a run, when a fault says so.

All hooks are here, on SQLAlchemy's events. The product has none.
"""

import asyncio
import os
import signal
import threading
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, event
from sqlalchemy.pool import ConnectionPoolEntry
from temporalio import activity
from temporalio.client import Client
from temporalio.service import RPCError

from benchmarks.chaos.agents import AGENTS
from benchmarks.chaos.faults import Faults
from stategate import Model, connect
from stategate.deploying import deploy
from stategate.runtime.worker import agent_worker
from stategate.storage import Database

QUEUE = "chaos"
MODEL_SECONDS = 10
_MOVES_MONEY = ("UPDATE customers", "UPDATE accounts", "UPDATE wallets", "DELETE FROM clients")


async def connect_locally(address: str) -> Client:
    """No setting meant for a real cluster may reach the benchmark's server."""
    return await connect(address, namespace="default", api_key=None, tls=False, rpc_metadata={})


async def work(folder: Path, address: str, model_url: str) -> None:
    """Until SIGTERM, and then until the work under way is done, as `stategate.serve` does."""
    database, faults = Database(os.environ["STATEGATE_DATABASE_URL"]), Faults(folder)
    model = Model("scripted", model_url, timeout=MODEL_SECONDS)
    deployment = deploy(AGENTS, database, model=model)
    client, stop = await connect_locally(address), asyncio.Event()
    _die_around_commits(database.engine, faults)
    _terminate_before_charges(database.engine, faults, client)
    async with agent_worker(client, deployment, QUEUE):
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
        (folder / f"ready.{os.getpid()}").touch()
        threading.Thread(target=_die_at_any_moment, args=(faults,), daemon=True).start()
        await stop.wait()


def _die_if(is_due: bool) -> None:
    if is_due:
        os.kill(os.getpid(), signal.SIGKILL)


def _die_at_any_moment(faults: Faults) -> None:
    while True:
        time.sleep(0.25)
        _die_if(faults.take("kill"))


def _die_around_commits(engine: Engine, faults: Faults) -> None:
    @event.listens_for(engine, "after_cursor_execute")
    def notice_money(connection: Connection, cursor: Any, statement: str, *_: Any) -> None:
        if statement.startswith(_MOVES_MONEY):
            connection.info["money"] = "moved"

    @event.listens_for(engine, "commit")
    def just_before(connection: Connection) -> None:
        if "money" in connection.info:
            _die_if(faults.take("kill_before_commit"))
            connection.info["money"] = "committed"

    # The connection goes back to its pool before the engine hears of the commit. One whose
    # COMMIT failed has been invalidated, and is None.
    @event.listens_for(engine, "checkin")
    def just_after(connection: Any, entry: ConnectionPoolEntry) -> None:
        if entry.info.pop("money", None) == "committed" and connection:
            _die_if(faults.take("kill_after_commit"))


def _terminate_before_charges(engine: Engine, faults: Faults, client: Client) -> None:
    loop = asyncio.get_running_loop()

    @event.listens_for(engine, "after_cursor_execute")
    def notice_charge(connection: Connection, cursor: Any, statement: str, *_: Any) -> None:
        if statement.startswith("INSERT") and "stategate_outbox" in statement:
            connection.info["charge"] = "enqueued"

    @event.listens_for(engine, "commit")
    def notice_commit(connection: Connection) -> None:
        if "charge" in connection.info:
            connection.info["charge"] = "committed"

    @event.listens_for(engine, "checkin")
    def just_after(connection: Any, entry: ConnectionPoolEntry) -> None:
        is_owed = entry.info.pop("charge", None) == "committed" and connection
        if is_owed and faults.take("terminate_before_charge"):
            step = activity.info()
            run = client.get_workflow_handle(str(step.workflow_id), run_id=step.workflow_run_id)
            request = run.terminate(reason="before its charge", rpc_timeout=timedelta(seconds=5))
            try:
                asyncio.run_coroutine_threadsafe(request, loop).result()
            except RPCError:
                faults.put_back("terminate_before_charge")
