"""Stategate with gate, journal and commit on: the shipped refund agent, and one that compacts."""

from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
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

AGENTS = (refund, replace(refund, name="approval"), steps)


@asynccontextmanager
async def serve(agents: Iterable[Agent]) -> AsyncIterator[Contender]:
    configure_logging("WARNING")  # No peer logs its steps either.
    agents, database = list(agents), Database.from_env()
    database.migrate(*(agent.tools.metadata for agent in agents))
    client, deployment = await connect(), deploy(agents, database)
    requests: dict[str, str] = {}

    async def run(flow: Flow, run_id: str) -> object:
        given = {} if flow.pages else {"ticket_id": run_id}
        handle = await RunHandle.start(client, deployment.agent(flow.agent), given, id=run_id)
        if not flow.waits:
            return await handle.result()
        if not (pending := (await handle.until_waiting()).pending):
            raise RuntimeError(f"{run_id} asked for no approval")
        requests[run_id] = pending.request
        return pending

    async def approve(run_id: str) -> object:
        handle = RunHandle(client, run_id)
        await handle.approve(requests.pop(run_id), by="dana")
        return await handle.result()

    async with agent_worker(client, deployment):
        yield Contender(run, partial(history, client), approve)


def start() -> AbstractAsyncContextManager[Contender]:
    return serve(AGENTS)
