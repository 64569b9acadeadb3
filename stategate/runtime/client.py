"""A typed client: start a run, watch it, answer it, and await its result."""

import json
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Literal, Self

from temporalio.client import (
    Client,
)

from stategate.agent.agent import Agent
from stategate.agent.approvers import sign
from stategate.attachments.attachment import Attachment
from stategate.engine.reports import Status
from stategate.errors import InputError
from stategate.gate.awaited import awaited
from stategate.gate.signals import Signal, Signed, Verdict, is_unaddressed, read_signal
from stategate.graph.tools import Fact
from stategate.jsondata import Json
from stategate.runtime.client_sealing import sealed
from stategate.runtime.connection import task_queue
from stategate.runtime.mailbox import UNADDRESSED
from stategate.runtime.proposing import Proposing
from stategate.runtime.uploads import upload_aside
from stategate.runtime.workflow import OPTIONS_MEMO
from stategate.storage import Database


class RunHandle(Proposing):
    """One run. With `key`, a private key in PEM, its decisions are signed.

    A decision returns the status that follows it, or raises `InputError` with the run's refusal.
    """

    def __init__(
        self,
        client: Client,
        workflow_id: str,
        *,
        key: bytes | None = None,
        database: Database | None = None,
    ) -> None:
        super().__init__(client, workflow_id, database)
        self.id, self._key = workflow_id, key

    @classmethod
    async def start(
        cls,
        client: Client,
        agent: Agent | str,
        input: Fact | Json,
        *,
        id: str,
        queue: str | None = None,
        key: bytes | None = None,
        database: Database | None = None,
        proposer: Literal["model", "caller"] = "model",
    ) -> Self:
        """With `proposer="caller"` no model is called: the run waits for `propose`."""
        if proposer not in ("model", "caller"):
            raise InputError(f'proposer is "model" or "caller", not {proposer!r}')
        run = cls(client, id, key=key, database=database)
        sent = await upload_aside(input, id, database)
        with run._errors():
            await client.start_workflow(
                agent if isinstance(agent, str) else agent.name,
                sent,
                id=id,
                task_queue=queue or task_queue(),
                memo={OPTIONS_MEMO: {"proposer": proposer}} if proposer == "caller" else None,
                request_eager_start=isinstance(agent, Agent) and agent.express,
            )
        return run

    async def approve(self, request: str | None, *, by: str, note: str = "") -> Status:
        return await self._send("approve", by=by, request=request, note=note)

    async def reject(self, request: str | None, *, by: str, note: str = "") -> Status:
        return await self._send("reject", by=by, request=request, note=note)

    async def revise(
        self,
        request: str | None,
        *,
        by: str,
        note: str = "",
        arguments: Json | None = None,
        call: int | None = None,
    ) -> Status:
        edit = {"arguments": arguments, "call": call}
        return await self._send("revise", by=by, request=request, note=note, **edit)

    async def resume(
        self,
        *,
        by: str,
        hops: int = 0,
        tokens: int = 0,
        cost: Decimal | None = None,
        value: Decimal | None = None,
        note: str = "",
        freeze: str | None = None,
    ) -> Status:
        """Add to the limits. With `freeze`, only the freeze of that id is thawed."""
        more = {"hops": hops, "tokens": tokens, "cost": cost, "value": value}
        return await self._send("resume", by=by, note=note, freeze=freeze, **more)

    async def stop(self, *, by: str, note: str = "", freeze: str | None = None) -> Status:
        """End a frozen run, and drop what it has staged."""
        return await self._send("stop", by=by, note=note, freeze=freeze)

    async def reveal(self, *, by: str, note: str = "") -> Status:
        """Have the run record that this person is shown its sensitive values, if they may be."""
        return await self._send("reveal", by=by, note=note)

    async def reconcile(
        self, effect: str, *, by: str, delivered: bool, result: Json | None = None
    ) -> Status:
        return await self._send(
            "reconcile", by=by, effect=effect, delivered=delivered, result=result
        )

    async def say(self, text: str, attachments: Sequence[Attachment] = ()) -> Status:
        sent = await upload_aside(attachments, self.id, self._database)
        return await self._send("say", text=text, attachments=sent or None)

    async def _send(self, name: str, **fields: Any) -> Status:
        signal, _ = _read(name, fields)
        if not is_unaddressed(signal) or fields.get("signature"):
            return await self._deliver(name, fields)
        with self._errors():
            was_idle = not (await self._handle.describe()).raw_description.HasField(
                "pending_workflow_task"
            )
        seen = self._known
        try:
            return await self._deliver(name, fields)
        except InputError as error:
            # An express run hears of it only after its sprint, which may have asked for more.
            if str(error) != UNADDRESSED or not (
                status := await self.status() if was_idle else seen
            ):
                raise
        wait, is_verdict = awaited(status.model_dump()), isinstance(signal, Verdict)
        if wait is None or wait.signal != ("approve" if is_verdict else "resume"):
            raise InputError(f"the run is not waiting for {name}")
        return await self._deliver(
            name, fields | {"request" if is_verdict else "freeze": wait.subject}
        )

    async def _deliver(self, name: str, fields: Json) -> Status:
        signal, payload = _read(name, fields)
        values = fields.get("arguments") or fields.get("result") or {}
        is_private = bool(values or fields.get("note"))
        if isinstance(signal, Signed) and (self._key or is_private):
            status = await self.status()
            if self._key and not signal.signature:
                wait = awaited(status.model_dump())
                subject = fields.get("request", fields.get("effect", wait and wait.subject))
                payload["signature"] = sign(self._key, signal, status.run, subject or "")
            payload = sealed(payload, values.keys(), status.sealing) if is_private else payload
        return Status.model_validate(await self._update(name, payload))


def _read(name: str, fields: Json) -> tuple[Signal, Json]:
    text = json.dumps({k: v for k, v in fields.items() if v is not None}, default=str)
    return read_signal(name, text), json.loads(text)
