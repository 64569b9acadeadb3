"""A bench whose runs are workflows on a real Temporal server. Its methods block."""

import asyncio
import json
import threading
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Self, TypeVar

from temporalio.client import Client
from temporalio.service import RPCError

from stategate.agent.agent import Agent
from stategate.agent.approvers import Approvers
from stategate.engine.protocol import StepKind
from stategate.engine.reports import Result, Status
from stategate.engine.timing import Timing
from stategate.errors import InputError, RunFailed, SetupError
from stategate.gate.rulings import Ruling
from stategate.graph.tools import Fact
from stategate.jsondata import Json
from stategate.models import Model
from stategate.runtime.client import RunHandle
from stategate.runtime.connection import connect_locally
from stategate.runtime.worker import agent_worker
from stategate.testing.bench import Bench, BenchRun
from stategate.testing.scripted import InProcessModel, Script

T = TypeVar("T")
PATIENCE = 120  # seconds
STALLED_FOR = timedelta(seconds=10)  # a run would wait for ever for a body that raises


class TemporalBench(Bench):
    """Use it in a `with` block. Each run has a worker and a task queue of its own."""

    client: Client
    timing = Timing(backoff=0.5, grace=5)

    def __init__(
        self,
        address: str,
        database_url: str = "sqlite://",
        *,
        approvers: Approvers | None = None,
        webhook: str | None = None,
    ) -> None:
        super().__init__(database_url, approvers=approvers, webhook=webhook)
        self._address, self._running = address, AsyncExitStack()

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        try:
            self.client = self._wait_for(connect_locally(self._address))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._wait_for(self._running.aclose())
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            self.database.close()

    def run(
        self, agent: Agent, input: Fact | Json, model: Script | Model, **options: Any
    ) -> BenchRun:
        """Start a run, and take it as far as it goes without a person."""
        proposer = options.pop("proposer", "model")
        if options:
            raise SetupError(f"only the plain bench takes options: remove {', '.join(options)}")
        run = _Run(self, agent, model if isinstance(model, Model) else InProcessModel(model))
        self._wait_for(run.start(input, proposer))
        return run

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result(PATIENCE)
        except TimeoutError:
            future.cancel()
            raise SetupError(f"Temporal got nowhere in {PATIENCE} s") from None


class _Run(BenchRun):
    _bench: TemporalBench

    async def start(self, input: Fact | Json, proposer: Literal["model", "caller"]) -> None:
        client, running = self._bench.client, self._bench._running
        self._deployment.clock = lambda: datetime.now(UTC)
        await running.enter_async_context(agent_worker(client, self._deployment, self.id))
        self._run = await RunHandle.start(
            client,
            self._agent,
            input,
            id=self.id,
            queue=self.id,
            database=self._bench.database,
            proposer=proposer,
        )
        running.push_async_callback(self._terminate)
        await self._until_waiting()

    @property
    def status(self) -> Status:
        return self._bench._wait_for(self._run.status())

    @property
    def result(self) -> Result:
        if not (status := self.status).is_over:
            raise InputError(f"the run has not ended: it waits in {status.state}")
        return self._bench._wait_for(self._run.result())

    def order(self, kind: StepKind, payload: Json | None = None) -> BenchRun:
        if kind != "answer" or payload is None:
            raise SetupError(f"Temporal orders the steps here: {kind!r} needs the plain bench")
        self._bench._wait_for(self._run._send(payload["signal"], **json.loads(payload["body"])))
        self._bench._wait_for(self._until_waiting())
        return self

    def propose(self, tool: str, arguments: Json | str = "{}", *, key: str | None = None) -> Ruling:
        return self._bench._wait_for(self._run.propose(tool, arguments, key=key))

    def sleep(self, time: timedelta) -> BenchRun:
        raise SetupError("Temporal's clock is the real one: sleep() needs the plain bench")

    def upgrade(self, agent: Agent) -> BenchRun:
        raise SetupError("this run keeps its worker: upgrade() needs the plain bench")

    async def _until_waiting(self) -> None:
        """Until the run waits or has ended. One that fails or stays stalled raises `RunFailed`."""
        ending = asyncio.ensure_future(self._run.result())
        try:
            while not ending.done():
                if (status := await self._run.status()).is_waiting:
                    return
                if status.stalled and datetime.now(UTC) - status.stalled.since > STALLED_FOR:
                    raise RunFailed(f"the run is stalled: {status.stalled.cause}")
                await asyncio.wait([ending], timeout=0.05)
            ending.result()
        finally:
            ending.cancel()

    async def _terminate(self) -> None:
        with suppress(RPCError):  # it has ended already
            await self._bench.client.get_workflow_handle(self.id).terminate("the test is over")
