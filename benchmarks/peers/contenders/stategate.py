"""Stategate with gate, journal and commit on: the shipped refund agent, and one that compacts."""

from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial

from benchmarks.peers.contenders import Contender
from benchmarks.peers.contenders._statement import steps
from benchmarks.peers.contenders._temporal import history
from benchmarks.peers.flows import Flow
from stategate import Agent, Database, RunHandle, connect
from stategate.deploying import deploy
from stategate.runtime.logs import configure_logging
from stategate.runtime.worker import agent_worker
from workflows.refund import refund

AGENTS = (refund, steps)


@asynccontextmanager
async def serve(agents: Iterable[Agent]) -> AsyncIterator[Contender]:
    configure_logging("WARNING")  # No peer logs its steps either.
    agents, database = list(agents), Database.from_env()
    database.migrate(*(agent.tools.metadata for agent in agents))
    client, deployment = await connect(), deploy(agents, database)

    async def run(flow: Flow, run_id: str) -> object:
        given = {"ticket_id": run_id} if flow.agent == "refund" else {}
        handle = await RunHandle.start(client, deployment.agent(flow.agent), given, id=run_id)
        return await handle.result()

    async with agent_worker(client, deployment):
        yield Contender(run, partial(history, client))


def start() -> AbstractAsyncContextManager[Contender]:
    return serve(AGENTS)
