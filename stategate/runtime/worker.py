"""A worker that runs only agents."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from temporalio.client import Client
from temporalio.worker import Plugin, Worker

from stategate.engine.deployment import Deployment
from stategate.runtime.connection import task_queue
from stategate.runtime.plugin import StategatePlugin
from stategate.runtime.workflow_types import AnyAgent

SLOTS = 500  # an activity mostly waits for a model, so many fit


def agent_worker(
    client: Client,
    deployment: Deployment,
    queue: str | None = None,
    *,
    plugins: Iterable[Plugin] = (),
    **options: Any,
) -> Worker:
    """Use it with `async with`. `options` go to Temporal's `Worker`."""
    defaults: dict[str, Any] = {
        "max_concurrent_activities": SLOTS,
        "max_concurrent_local_activities": SLOTS,
        "max_concurrent_workflow_tasks": SLOTS,
        "graceful_shutdown_timeout": timedelta(seconds=deployment.timing.grace),
    }
    return Worker(
        client,
        task_queue=queue or task_queue(),
        workflows=[AnyAgent],
        plugins=[StategatePlugin(deployment), *plugins],
        **defaults | options,
    )
