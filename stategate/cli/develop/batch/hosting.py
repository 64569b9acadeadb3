"""Seeing a stored batch through: its Temporal, its worker, the progress bar and the results."""

import asyncio
import json
import shutil
import signal
import sys
from contextlib import AsyncExitStack, ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import IO

import click
from sqlalchemy import Connection
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError

from stategate.agent.agent import Agent
from stategate.agent.faults import endpoints_of
from stategate.batch import store
from stategate.batch.plan import Batch, Plan
from stategate.batch.traces import result_line
from stategate.batch.workflow import WORKFLOW
from stategate.cli.develop.stack import furnish, samples_of, start_model
from stategate.deploying import deploy
from stategate.engine.deployment import Deployment
from stategate.errors import RunFailed, SetupError
from stategate.jsondata import Json
from stategate.local import TemporalServer
from stategate.models import Model
from stategate.runtime.connection import connect, connect_locally
from stategate.serving import project_worker
from stategate.storage import Database

BUILT_IN = ("scripted", "local")  # endpoints that the command itself serves
_STATE = Path(".stategate/batches")


def deploy_for(running: ExitStack, agent: Agent, plan: Plan, database: Database) -> Deployment:
    """Starts the models that the plan needs, and refuses an endpoint that is not set."""
    samples, named = samples_of([agent]), {plan.model, *plan.models.values()}
    served = {name: start_model(running, name, samples).model for name in BUILT_IN if name in named}
    default = served.get(plan.model or "")
    if plan.model and not default:
        default = Model.from_env(plan.model)
    # The batch's model takes the place of all the agent's own.
    replaced = {name: default for name in endpoints_of([agent]) if default and name not in named}
    furnish(database, [agent])
    deployment = deploy([agent], database, model=default, endpoints=replaced | served)
    for name in filter(None, named):
        if not deployment.endpoint(name).priced and plan.ceiling is not None:
            raise SetupError(f"a ceiling needs the price of {name!r}. See docs/models.md")
    return deployment


def see_through(
    batch: Batch, database: Database, deployment: Deployment | None, results: IO[str] | None
) -> Json:
    """The workflow's result. Without a deployment, the work is left to the running workers."""
    watch = _Watch(batch, database, results)
    if batch.host != "alone":
        return asyncio.run(_host(watch, deployment, None))
    # On disk, so that after a crash each unit goes on from its last step.
    with TemporalServer(_STATE / batch.id, ui=False) as server:
        ending = asyncio.run(_host(watch, deployment, server))
    shutil.rmtree(_STATE / batch.id, ignore_errors=True)
    return ending


async def _host(watch: "_Watch", deployment: Deployment | None, own: TemporalServer | None) -> Json:
    client = await (connect_locally(own.address) if own else connect())
    async with AsyncExitStack() as working:
        if deployment:
            await working.enter_async_context(project_worker(client, deployment, watch.batch.queue))
        ending = asyncio.create_task(_ending(client, watch.batch))
        for each in (signal.SIGINT, signal.SIGTERM):
            with suppress(RuntimeError):  # not on the main thread
                asyncio.get_running_loop().add_signal_handler(each, ending.cancel)
        await watch.until(ending)
    if ending.cancelled():
        raise click.Abort
    return ending.result()


async def _ending(client: Client, batch: Batch) -> Json:
    try:
        ending: Json = await client.execute_workflow(
            WORKFLOW,
            {},
            id=batch.id,
            task_queue=batch.queue,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
        )
    except WorkflowFailureError as error:
        cause = getattr(error.cause, "message", error.cause)
        raise RunFailed(f"the batch {batch.id} has stopped: {cause}") from None
    except RPCError as error:
        raise SetupError(f"Temporal does not answer for {batch.id}: {error.message}") from None
    return ending


class _Watch:
    """Results are written in the order of the units, each as soon as those before it are."""

    def __init__(self, batch: Batch, database: Database, results: IO[str] | None) -> None:
        self.batch, self._database, self._results, self._written = batch, database, results, 0

    async def until(self, ending: asyncio.Task[Json]) -> None:
        is_over, is_hidden = False, not sys.stderr.isatty()
        with click.progressbar(
            length=self.batch.size, show_pos=True, file=sys.stderr, hidden=is_hidden
        ) as bar:
            while not is_over:
                is_over = bool((await asyncio.wait([ending], timeout=0.5))[0])
                counts = await asyncio.to_thread(self._database.read, partial(self._look, is_over))
                bar.label = f"{counts['failed']} failed"
                bar.update(counts["passed"] + counts["failed"] - bar.pos)

    def _look(self, is_over: bool, connection: Connection) -> dict[str, int]:
        if self._results:
            self._write(connection, self._results, is_over)
        return store.counts(connection, self.batch)

    def _write(self, connection: Connection, results: IO[str], is_over: bool) -> None:
        for unit in store.units(connection, self.batch, self._written):
            if unit.status != "pending":
                results.write(json.dumps(result_line(connection, self.batch, unit)) + "\n")
                self._written = unit.number
            elif not is_over:
                break
        results.flush()
