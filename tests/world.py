"""A real Temporal worker with a scripted model over HTTP, on a task queue of its own."""

import asyncio
import inspect
import uuid
from contextlib import asynccontextmanager

from stategate import RunHandle, connect, journal
from stategate.agent.faults import metadata_of
from stategate.deploying import deploy
from stategate.engine.timing import Timing
from stategate.runtime.worker import agent_worker
from stategate.storage import Database
from stategate.testing.scripted import ScriptedModel

QUICK = Timing(backoff=0.2, sweep=0.3, grace=5)


class World:
    def __init__(self, client, database):
        self.client, self.database, self.queue = client, database, f"queue-{uuid.uuid4()}"

    @asynccontextmanager
    async def worker(self, agents, script, *, price=None, **deployment):
        self.database.migrate(*metadata_of(agents))
        with ScriptedModel(script) as self.model:
            deployment = {"timing": QUICK, "model": self.model.model(price=price)} | deployment
            deployed = deploy(agents, self.database, **deployment)
            async with agent_worker(self.client, deployed, self.queue):
                yield self

    async def start(self, agent, input, **options):
        name = f"run-{uuid.uuid4()}"
        return await RunHandle.start(
            self.client, agent, input, id=name, queue=self.queue, **options
        )

    async def start_raw(self, workflow_type, *args):
        name = f"run-{uuid.uuid4()}"
        await self.client.start_workflow(workflow_type, args=args, id=name, task_queue=self.queue)
        return RunHandle(self.client, name)

    def raw(self, run):
        return self.client.get_workflow_handle(run.id)

    def events(self, run):
        return self.database.read(lambda connection: journal.events_of(connection, run.id))


@asynccontextmanager
async def world_on(server, url, **client_options):
    database = Database(url)
    try:
        yield World(await connect(server.address, **client_options), database)
    finally:
        database.close()


async def eventually(probe, seconds=90):
    """The first true thing that the probe returns."""
    async with asyncio.timeout(seconds):
        while True:
            found = probe()
            if found := (await found if inspect.isawaitable(found) else found):
                return found
            await asyncio.sleep(0.05)


async def stall_of(run):
    async def probe():
        return (await run.status()).stalled

    return await eventually(probe)
