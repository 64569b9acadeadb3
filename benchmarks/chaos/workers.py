"""Three worker processes that kill themselves when a fault says so, and are started again.

All hooks are here, on SQLAlchemy's events. The product has none.
"""

import asyncio
import gc
import os
import signal
import sys
import threading
import time
import traceback
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from sqlalchemy import Connection, Engine, event
from sqlalchemy.pool import ConnectionPoolEntry
from temporalio.client import Client

from benchmarks.chaos.agents import AGENTS
from benchmarks.chaos.faults import Faults
from stategate import Model, connect, ledger
from stategate.engine.deployment import Deployment
from stategate.runtime.logs import configure_logging
from stategate.runtime.worker import agent_worker
from stategate.storage import Database

WORKERS = 3
QUEUE = "chaos"
MODEL_SECONDS = 10
_MOVES_MONEY = ("UPDATE customers", "UPDATE accounts", "UPDATE wallets", "DELETE FROM clients")


async def connect_locally(address: str) -> Client:
    """No setting meant for a real cluster may reach the benchmark's server."""
    return await connect(address, namespace="default", api_key=None, tls=False, rpc_metadata={})


def supervise(folder: str, address: str, model_url: str, mode: str) -> NoReturn:
    # A fork of a process that has imported everything is back at work within a moment.
    for module in ("openai.resources", "sqlalchemy.dialects.postgresql.psycopg", "psycopg"):
        import_module(module)
    gc.freeze()
    if mode == "sabotage":
        _remove_receipts()
    for _ in range(WORKERS):
        _fork(Path(folder), address, model_url)
    while True:
        os.wait()
        time.sleep(0.2)
        _fork(Path(folder), address, model_url)


def _fork(folder: Path, address: str, model_url: str) -> None:
    if os.fork():
        return
    try:
        configure_logging("WARNING")
        asyncio.run(_work(folder, address, model_url))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


async def _work(folder: Path, address: str, model_url: str) -> None:
    database, faults = Database(os.environ["STATEGATE_DATABASE_URL"]), Faults(folder)
    model = Model("scripted", model_url, timeout=MODEL_SECONDS)
    deployment = Deployment(AGENTS, database, model=model)
    _die_around_commits(database.engine, faults)
    async with agent_worker(await connect_locally(address), deployment, QUEUE):
        (folder / f"ready.{os.getpid()}").touch()
        threading.Thread(target=_die_at_any_moment, args=(faults,), daemon=True).start()
        await asyncio.Event().wait()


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


def _remove_receipts() -> None:
    ledger.find_receipt = lambda connection, run_id, ordinal: None
    ledger.write_receipt = lambda connection, receipt: None


if __name__ == "__main__":
    supervise(*sys.argv[1:])
