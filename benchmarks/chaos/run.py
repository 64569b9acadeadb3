"""One job: starts its run, plays its people and its operator, and notes what it said."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any, TypeVar

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import Client, WorkflowFailureError, WorkflowQueryFailedError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import TerminatedError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from benchmarks.chaos.audit import COMMITS, Claim
from benchmarks.chaos.patience import Patience
from benchmarks.chaos.rig import Rig
from benchmarks.chaos.workers import QUEUE
from benchmarks.chaos.workload import Job

T = TypeVar("T")

DELAY_SECONDS = 8
MEDDLES_AT_START, MEDDLES_AT_APPROVAL = 0.15, 0.5  # the chance that the second application acts
ASK_ANYWAY_SECONDS = 15  # a run that was reset may wait without the database saying so
TERMINATES_WITHIN = 3  # seconds of the start, which is about as long as a run takes
_ANY_MOMENT = "at any moment"


async def insist(request: Callable[[], Awaitable[T]]) -> T:
    while True:
        try:
            return await request()
        except RPCError:
            await asyncio.sleep(0.5)


class Run:
    may_be_repeated = True

    def __init__(self, client: Client, rig: Rig, job: Job, waiting: set[str]) -> None:
        self.client, self.rig, self.job, self.waiting = client, rig, job, waiting
        self.handle = client.get_workflow_handle(job.id)
        self.dice = random.Random(f"{job}")
        self.meddling: list[asyncio.Task[None]] = []
        # Of the latest start:
        self.run_id = ""
        self.approvers: set[str] = set()
        self.shown: set[frozenset[str]] = set()

    async def follow(self, patience: Patience) -> Claim:
        first, result = None, {}
        with suppress(TimeoutError):
            async with patience.lasting():
                ended = await self._first_start()
                when = "termination" if ended["outcome"] == "terminated" else "end"
                if self.may_be_repeated and self.rig.faults.take(f"repeat_after_{when}"):
                    first, self.approvers, self.shown = self._claim(ended), set(), set()
                    await insist(lambda: self._start(WorkflowIDReusePolicy.ALLOW_DUPLICATE))
                    ended = await self._attend()
                result = ended
        await asyncio.gather(*self.meddling)
        return replace(self._claim(result), first=first)

    async def _first_start(self) -> dict[str, Any]:
        job, faults = self.job, self.rig.faults
        await insist(lambda: self._start(WorkflowIDReusePolicy.REJECT_DUPLICATE))
        self._meddle(MEDDLES_AT_START, within=1)
        if faults.take("reset_midway"):
            await asyncio.sleep(self.dice.random())
            await insist(lambda: self._reset(f"{job.id} midway"))
        ended = await (self._terminate() if faults.take("terminate") else self._attend())
        if ended["outcome"] in COMMITS and faults.take("reset_after_end"):
            await insist(lambda: self._reset(f"{job.id} after its end"))
            ended = await self._attend()
        return ended

    def _claim(self, result: dict[str, Any]) -> Claim:
        job = self.job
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
            run=self.run_id,
            result=result,
            has_deadline=job.agent == "instant_payment",
            is_terminated=result.get("outcome") == "terminated",
        )

    def _meddle(self, chance: float, *, within: float) -> None:
        """The second application may act at about the time that the run commits."""

        async def meddle(dice: random.Random) -> None:
            await asyncio.sleep(dice.uniform(0, within))
            await asyncio.to_thread(self.rig.neighbour.meddle, self.job, dice)

        if self.dice.random() < chance:
            self.meddling.append(asyncio.create_task(meddle(random.Random(self.dice.random()))))

    async def _start(self, reuse: WorkflowIDReusePolicy) -> None:
        job = self.job
        try:
            started = await self.client.start_workflow(
                job.agent, job.input, id=job.id, task_queue=QUEUE, id_reuse_policy=reuse
            )
            self.run_id = started.result_run_id or ""
        except WorkflowAlreadyStartedError as error:  # The answer to an earlier try was lost.
            self.run_id = error.run_id or ""

    async def _attend(self) -> dict[str, Any]:
        answering = asyncio.create_task(self._answer_when_asked())
        try:
            return dict(await insist(self.handle.result))
        except WorkflowFailureError as failure:
            outcome = "terminated" if isinstance(failure.cause, TerminatedError) else "failed"
            return {"outcome": outcome, "reason": str(failure.cause)}
        finally:
            answering.cancel()

    async def _terminate(self) -> dict[str, Any]:
        """Attend the run, and terminate it unless it ends first."""

        async def request() -> None:
            try:
                await self.handle.terminate(reason=_ANY_MOMENT)
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise

        attending = asyncio.create_task(self._attend())
        await asyncio.wait([attending], timeout=self.dice.uniform(0, TERMINATES_WITHIN))
        await insist(request)
        ended = await attending
        if ended["reason"] != _ANY_MOMENT:
            self.rig.faults.put_back("terminate")
        return ended

    async def _answer_when_asked(self) -> None:
        while self.job.people:
            for _ in range(ASK_ANYWAY_SECONDS):
                await asyncio.sleep(1)
                if self.job.id in self.waiting:
                    break
            with suppress(RPCError, WorkflowQueryFailedError, ConnectionError):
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
            if history.events[-1].event_type == EventType.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED:
                return self.rig.faults.put_back("reset_midway")  # there is no task to go back to
            await asyncio.sleep(0.5)
        request = ResetWorkflowExecutionRequest(
            namespace=self.client.namespace,
            workflow_execution=WorkflowExecution(workflow_id=self.job.id),
            workflow_task_finish_event_id=self.dice.choice(tasks),
            reason="chaos",
            request_id=request_id,
        )
        await self.client.workflow_service.reset_workflow_execution(request)
