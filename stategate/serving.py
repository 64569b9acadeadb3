"""A project's worker: its agents, and batches of them."""

import asyncio
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Iterable

from temporalio.client import Client
from temporalio.worker import Worker

from stategate.agent.agent import Agent
from stategate.batch.activities import BatchPlugin
from stategate.deploying import IS_LISTING, deploy_from_env
from stategate.engine.deployment import Deployment
from stategate.engine.telemetry import log
from stategate.errors import DefinitionError, StategateError
from stategate.runtime.connection import connect, task_queue
from stategate.runtime.logs import configure_logging
from stategate.runtime.worker import agent_worker


def project_worker(client: Client, deployment: Deployment, queue: str | None = None) -> Worker:
    """Use it with `async with`."""
    return agent_worker(client, deployment, queue, plugins=[BatchPlugin(deployment)])


def serve(agents: Iterable[Agent]) -> None:
    """Run the agents against the configured Temporal, model and database, until told to stop."""
    if IS_LISTING.get():
        raise DefinitionError(
            'worker.py calls serve() on import. Put that under: if __name__ == "__main__":'
        )
    try:
        configure_logging()
        asyncio.run(_serve(deploy_from_env(agents)))
    except StategateError as error:
        sys.exit(f"stategate: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


async def work(deployment: Deployment, until: Callable[[], Awaitable[object]]) -> None:
    """`until` is called once the worker polls. When it returns, the work under way is finished."""
    async with project_worker(await connect(), deployment) as worker:
        while not worker.is_running:
            await asyncio.sleep(0.02)
        await until()


def announce(deployment: Deployment) -> None:
    log.info(
        "worker started",
        agents=list(deployment.agents),
        task_queue=task_queue(),
        database=deployment.database.describe(),
    )
    if not deployment.has_models:
        log.warning("STATEGATE_MODEL is not set, so only runs whose callers propose can go on")


async def _serve(deployment: Deployment) -> None:
    async def until_signalled() -> None:
        stop = asyncio.Event()
        for each in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(each, stop.set)
        announce(deployment)
        await stop.wait()
        log.info("worker stopping, once the work under way is done")
        for each in (signal.SIGINT, signal.SIGTERM):  # a second one does not wait
            asyncio.get_running_loop().add_signal_handler(each, os._exit, 128 + each)

    await work(deployment, until_signalled)
