"""Starts the runs, plays their people, and notes what each run said in the end."""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from datetime import timedelta
from typing import Any, TypeVar

from sqlalchemy import text
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import Client, WorkflowFailureError, WorkflowQueryFailedError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from benchmarks.chaos.audit import Claim
from benchmarks.chaos.rig import Rig
from benchmarks.chaos.workers import QUEUE, connect_locally
from benchmarks.chaos.workload import Job
from stategate.storage import Database, DatabaseUnavailable

T = TypeVar("T")

AT_ONCE = 12
STALLED_SECONDS = 4  # after which a run gives up its place, so that a takeover holds up no other
MOST_OPEN = 40  # a starved development server drowns in the timeouts of many more
DELAY_SECONDS = 8
MEDDLES_AT_START, MEDDLES_AT_APPROVAL = 0.15, 0.5  # the chance that the second application acts
ASK_ANYWAY_SECONDS = 15  # a run that was reset may wait without the database saying so
PATIENCE_SECONDS = 300  # in which no run ends, after which the open ones are wedged


async def drive(rig: Rig, jobs: list[Job], due: dict[int, list[str]]) -> list[Claim]:
    client = await connect_locally(rig.address)
    places, open_runs = asyncio.Semaphore(AT_ONCE), asyncio.Semaphore(MOST_OPEN)
    waiting: set[str] = set()
    patience = _Patience()
    watching = asyncio.create_task(_watch(rig.database_url, waiting))

    async def follow(job: Job) -> Claim:
        following = asyncio.create_task(_Run(client, rig, job, waiting).follow(patience))
        await asyncio.wait([following], timeout=STALLED_SECONDS)
        places.release()
        claim = await following
        open_runs.release()
        return claim

    runs = []
    async with asyncio.TaskGroup() as group:
        for number, job in enumerate(jobs):
            await open_runs.acquire()
            await places.acquire()
            for kind in due.get(number, ()):
                rig.faults.arm(kind)
                if kind in rig.outages and rig.faults.take(kind):
                    await asyncio.to_thread(rig.outages[kind])
            runs.append(group.create_task(follow(job)))
    watching.cancel()
    return [run.result() for run in runs]


async def _watch(url: str, waiting: set[str]) -> None:
    """Keep the ids of the runs that wait for people. Asking every run would swamp the workers."""
    query = text("SELECT workflow_id FROM stategate_runs WHERE waits_for IS NOT NULL")
    with closing(Database(url)) as database:
        while True:
            with suppress(DatabaseUnavailable):
                ids = await asyncio.to_thread(database.read, lambda c: c.scalars(query).all())
                waiting.clear()
                waiting.update(ids)
            await asyncio.sleep(0.5)


async def _insist(request: Callable[[], Awaitable[T]]) -> T:
    while True:
        try:
            return await request()
        except RPCError:
            await asyncio.sleep(0.5)


class _Patience:
    """Each run that ends restarts every run's clock, so a slow machine wedges nothing."""

    def __init__(self) -> None:
        self._clocks: set[asyncio.Timeout] = set()

    @asynccontextmanager
    async def lasting(self) -> AsyncIterator[None]:
        async with asyncio.timeout(PATIENCE_SECONDS) as clock:
            self._clocks.add(clock)
            try:
                yield
            finally:
                self._clocks.remove(clock)
        for other in self._clocks:
            if not other.expired():
                other.reschedule(asyncio.get_running_loop().time() + PATIENCE_SECONDS)


class _Run:
    def __init__(self, client: Client, rig: Rig, job: Job, waiting: set[str]) -> None:
        self.client, self.rig, self.job, self.waiting = client, rig, job, waiting
        self.handle = client.get_workflow_handle(job.id)
        self.dice = random.Random(f"{job}")
        self.approvers: set[str] = set()
        self.shown: set[frozenset[str]] = set()
        self.meddling: list[asyncio.Task[None]] = []

    async def follow(self, patience: _Patience) -> Claim:
        job, faults = self.job, self.rig.faults
        result: dict[str, Any] = {}
        with suppress(TimeoutError):
            async with patience.lasting():
                await _insist(self._start)
                self._meddle(MEDDLES_AT_START, within=1)
                if faults.take("reset_midway"):
                    await asyncio.sleep(self.dice.random())
                    await _insist(lambda: self._reset(f"{job.id} midway"))
                ended = await self._attend()
                if ended["outcome"] == "committed" and faults.take("reset_after_end"):
                    await _insist(lambda: self._reset(f"{job.id} after its end"))
                    ended = await self._attend()
                result = ended
        await asyncio.gather(*self.meddling)
        return Claim(
            id=job.id,
            kind=job.kind,
            cents=job.cents,
            outcome=result.get("outcome"),
            effect=next((each["status"] for each in result.get("effects", ())), None),
            approvers=frozenset(self.approvers - {job.input.get("requested_by")}),
            reason=result.get("reason", ""),
            rule=result.get("rule"),
            shown=frozenset(self.shown),
        )

    def _meddle(self, chance: float, *, within: float) -> None:
        """The second application may act at about the time that the run commits."""

        async def meddle(dice: random.Random) -> None:
            await asyncio.sleep(dice.uniform(0, within))
            await asyncio.to_thread(self.rig.neighbour.meddle, self.job, dice)

        if self.dice.random() < chance:
            self.meddling.append(asyncio.create_task(meddle(random.Random(self.dice.random()))))

    async def _start(self) -> None:
        with suppress(WorkflowAlreadyStartedError):  # The answer to an earlier try was lost.
            await self.client.start_workflow(
                self.job.agent,
                self.job.input,
                id=self.job.id,
                task_queue=QUEUE,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            )

    async def _attend(self) -> dict[str, Any]:
        answering = asyncio.create_task(self._answer_when_asked())
        try:
            return dict(await _insist(self.handle.result))
        except WorkflowFailureError as failure:
            return {"outcome": "failed", "reason": str(failure.cause)}
        finally:
            answering.cancel()

    async def _answer_when_asked(self) -> None:
        while not self.job.express:
            for _ in range(ASK_ANYWAY_SECONDS):
                await asyncio.sleep(1)
                if self.job.id in self.waiting:
                    break
            with suppress(RPCError, WorkflowQueryFailedError):
                status = await self.handle.query("status", rpc_timeout=timedelta(seconds=20))
                if status["doing"] == "wait":
                    await self._answer(status)

    async def _answer(self, status: dict[str, Any]) -> None:
        faults = self.rig.faults
        for effect in status["effects"]:
            if effect["status"] == "unknown":
                found = self.rig.provider.look_up(effect["effect"])
                verdict = {"effect": effect["effect"], "delivered": found == "charged"}
                await self.handle.signal("reconcile", {"by": "dana", **verdict})
        if not status["pending"]:
            return
        if faults.take("approval_delayed"):
            await asyncio.sleep(DELAY_SECONDS)
        copies = 2 if self.job.is_approved and faults.take("approval_doubled") else 1
        if self.job.is_approved:
            changes = status["pending"]["changes"]
            self.shown.add(frozenset(f"{c['table']} {c['key'].get('id')}" for c in changes))
            self._meddle(MEDDLES_AT_APPROVAL, within=0.15)
        for signal, name in self.job.answers:
            if signal == "approve":
                self.approvers.add(name)
            answer = {"by": name, "request": status["pending"]["request"]}
            await asyncio.gather(*(self.handle.signal(signal, answer) for _ in range(copies)))

    async def _reset(self, request_id: str) -> None:
        """Rewind the run to one of its workflow tasks, as an operator can."""
        while True:
            history = await self.handle.fetch_history()
            done = EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
            if tasks := [event.event_id for event in history.events if event.event_type == done]:
                break
            await asyncio.sleep(0.5)
        request = ResetWorkflowExecutionRequest(
            namespace=self.client.namespace,
            workflow_execution=WorkflowExecution(workflow_id=self.job.id),
            workflow_task_finish_event_id=self.dice.choice(tasks),
            reason="chaos",
            request_id=request_id,
        )
        await self.client.workflow_service.reset_workflow_execution(request)
