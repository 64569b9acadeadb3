"""The one set-up step: a Temporal plugin that puts agents on a worker."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from dataclasses import replace
from datetime import timedelta
from typing import Any

from temporalio.client import Client
from temporalio.plugin import SimplePlugin
from temporalio.worker import Worker, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from stategate.agent.agent import Agent
from stategate.deploying import deploy_from_env
from stategate.engine.deployment import Deployment
from stategate.engine.plan import model_queue, tool_queue
from stategate.engine.words import streams
from stategate.otel.hosting import hosting
from stategate.runtime import colleagues, visibility
from stategate.runtime.activities import activities_of
from stategate.runtime.drafts import board
from stategate.runtime.heartbeats import ThreadSafeHeartbeats
from stategate.runtime.sweeper import sweeping
from stategate.runtime.workflow_types import Rescue, workflow_type


class StategatePlugin(SimplePlugin):
    """Adds the agents' workflow types and activities. It leaves the converter alone."""

    def __init__(self, agents: Iterable[Agent] | Deployment) -> None:
        self._deployment = agents if isinstance(agents, Deployment) else deploy_from_env(agents)
        self._is_indexed = False
        self._steps = activities_of(self._deployment, lambda: self._is_indexed)
        types = [
            workflow_type(a.name, express=a.express, people=a.people, streams=streams(a))
            for a in self._deployment.agents.values()
        ]
        super().__init__(
            "stategate",
            activities=[*self._steps, board, colleagues.answering(self._deployment)],
            workflows=[*types, Rescue, colleagues.SameDatabase],
            workflow_runner=_let_through,
            interceptors=[ThreadSafeHeartbeats()],
        )

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        async with AsyncExitStack() as stack:
            try:
                await self._prepare(worker, stack)
            except BaseException:
                # Only a worker that has run sets this, and `async with` would wait for it for ever.
                worker._shutdown_complete_event.set()
                raise
            await next(worker)

    async def _prepare(self, worker: Worker, stack: AsyncExitStack) -> None:
        agents, queue = self._deployment.agents, worker.task_queue
        await colleagues.require_same_database(worker.client, self._deployment, queue)
        await stack.enter_async_context(hosting(self._deployment.database, agents))
        lifespans = (each for agent in agents.values() for each in agent.tools.lifespans)
        for lifespan in dict.fromkeys(lifespans):
            await stack.enter_async_context(lifespan())
        self._is_indexed = await visibility.register(worker.client)
        await stack.enter_async_context(sweeping(worker.client, self._deployment, queue))
        config = worker.client.config(active_config=True)
        config["plugins"] = []  # they have had their say, and this one must not start itself again
        for suffix, per_second in self._rate_limits().items():
            # The server holds a task queue to its rate, however many workers poll it.
            limited = Worker(
                Client(**config),
                task_queue=f"{worker.task_queue}.{suffix}",
                activities=self._steps,
                interceptors=[ThreadSafeHeartbeats()],
                max_task_queue_activities_per_second=per_second,
                graceful_shutdown_timeout=timedelta(seconds=self._deployment.timing.grace),
            )
            await stack.enter_async_context(limited)

    def _rate_limits(self) -> dict[str, float]:
        limits: dict[str, float] = {}
        for agent in self._deployment.agents.values():
            models, bodies = self._deployment.models(agent), agent.tools.bodies.values()
            limits |= {model_queue(each): each.per_second for each in models if each.per_second}
            limits |= {tool_queue(each): each.per_second for each in bodies if each.per_second}
        return limits


def _let_through(runner: WorkflowRunner | None) -> Any:
    """The user's own workflows may import Stategate without the sandbox loading it for each run."""
    if not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    modules = ("stategate", "statemachine", "structlog", "sqlalchemy")
    return replace(runner, restrictions=runner.restrictions.with_passthrough_modules(*modules))
