"""A job whose calls come over HTTP, from a caller that sends each again until it is answered."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Any

import httpx2
from temporalio.client import Client
from temporalio.common import WorkflowIDReusePolicy

from benchmarks.chaos.audit import Call, Claim
from benchmarks.chaos.rig import Rig
from benchmarks.chaos.run import MEDDLES_AT_START, Run, insist
from benchmarks.chaos.workload import Job
from stategate.jsondata import Json

KILLS_WITHIN = 0.1  # seconds of a request, which is about as long as one takes
_DECLINE = ("decline_refund", {"reason": "It cannot be refunded."})


def calls_for(job: Job) -> list[tuple[str, Json]]:
    """The last one commits."""
    if job.kind == "refund":
        tool = "execute_refund" if job.cents <= 50_000 else "request_supervisor_review"
        reads = ("fetch_ticket_details", "query_ledger", "check_policy_limits")
        return [*((each, {}) for each in reads), (tool, {"amount": job.amount, "reason": "Due."})]
    if job.kind == "payment":
        sides = {job.input["payer_id"]: f"-{job.amount}", job.input["payee_id"]: job.amount}
        posts = (
            ("update_account_balance", {"account_id": k, "amount": v}) for k, v in sides.items()
        )
        return [("validate_identity", {}), *posts, ("charge_provider", {})]
    return [("credit_wallet" if job.kind == "credit" else "close_client", {})]


class CallersRun(Run):
    """It is neither reset nor started again: either would give its keys a second life."""

    may_be_repeated = False

    def __init__(
        self, client: Client, rig: Rig, job: Job, waiting: set[str], http: httpx2.AsyncClient
    ) -> None:
        super().__init__(client, rig, job, waiting)
        self.http, self.token, self.path = http, rig.token, f"/runs/{job.id}/calls"
        self.calls: list[Call] = []

    async def _first_start(self) -> dict[str, Any]:
        await self._start(WorkflowIDReusePolicy.REJECT_DUPLICATE)
        self._meddle(MEDDLES_AT_START, within=1)
        async with asyncio.TaskGroup() as group:
            proposing = group.create_task(self._propose())
            ended = await (
                self._terminate() if self.rig.faults.take("terminate") else self._attend()
            )
        for body, first in proposing.result():
            again = await self._send("POST", self.path, json=body)
            last = first
            while last["verdict"] == "waiting":  # a terminated run has yet to be seen through
                await asyncio.sleep(0.5)
                last = await self._send("GET", self.path, params={"key": body["key"]})
            commits = body["tool"] == calls_for(self.job)[-1][0]
            self.calls.append(Call(body["key"], (first, again), last["verdict"], commits))
        return ended

    def _claim(self, result: dict[str, Any]) -> Claim:
        return replace(super()._claim(result), calls=tuple(self.calls))

    async def _start(self, reuse: WorkflowIDReusePolicy) -> None:
        job = self.job
        start = {"agent": job.agent, "id": job.id, "input": job.input, "proposer": "caller"}
        self.token = (await self._send("POST", "/runs", json=start))["token"]
        self.run_id = (await insist(self.handle.describe)).run_id

    async def _propose(self) -> list[tuple[Json, Json]]:
        """Each call with its answer. A denied one is made again, until the strikes end the run."""
        made: list[tuple[Json, Json]] = []
        due = calls_for(self.job)
        while due:
            body = {"tool": due[0][0], "arguments": due[0][1], "key": str(len(made))}
            ruling = await self._send("POST", self.path, json=body)
            made.append((body, ruling))
            if ruling["outcome"]:
                break
            if ruling["verdict"] != "denied":
                del due[0]
            elif _DECLINE[0] in ruling["offered"]:
                due = [_DECLINE]
        return made

    async def _send(self, method: str, path: str, **content: Any) -> Json:
        while True:
            server = self.dice.choice(self.rig.servers)
            if address := server.address():
                headers = {"Authorization": f"Bearer {self.token}"}
                sending = asyncio.create_task(
                    self.http.request(method, f"{address}/api{path}", headers=headers, **content)
                )
                if self.rig.faults.is_armed("kill_server"):
                    await asyncio.wait([sending], timeout=self.dice.uniform(0, KILLS_WITHIN))
                    if not sending.done() and self.rig.faults.take("kill_server"):
                        server.kill_and_start()
                with suppress(httpx2.TransportError):
                    if (answer := await sending).is_success:
                        return dict(answer.json())
                    self.rig.resends[answer.json()["code"]] += 1
                if sending.exception():
                    self.rig.resends["no_connection"] += 1
            await asyncio.sleep(0.5)
