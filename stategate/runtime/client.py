"""A typed client: start a run, watch it, answer it, and await its result."""

import asyncio
import json
import shlex
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from importlib.util import find_spec
from typing import Any, Literal, Self, TypeVar, cast

from temporalio.client import (
    Client,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowQueryFailedError,
    WorkflowUpdateFailedError,
)
from temporalio.exceptions import CancelledError, FailureError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from stategate import journal
from stategate.agent.agent import Agent
from stategate.agent.approvers import sign
from stategate.agent.sealing import seal
from stategate.attachments.attachment import Attachment
from stategate.engine import callers
from stategate.engine.reports import Result, Sealing, Stalled, Status
from stategate.errors import InputError, NoSuchRun, RunFailed, RunIsOpen, SetupError, TryLater
from stategate.gate.awaited import awaited
from stategate.gate.rulings import Ruling, ended_before
from stategate.gate.signals import Propose, Signed, read_proposal, read_signal
from stategate.graph.tools import Fact
from stategate.jsondata import Json
from stategate.runtime.connection import task_queue
from stategate.runtime.drafts import Draft, Reader, draft_after, pause_after
from stategate.runtime.mailbox import ENDED
from stategate.runtime.news import News
from stategate.runtime.page import command_about
from stategate.runtime.scheduling import PATIENCE
from stategate.runtime.uploads import upload_aside
from stategate.runtime.workflow import OPTIONS_MEMO, REPLY_AFTER
from stategate.storage import Database
from stategate.storage.threads import in_thread

T = TypeVar("T")
_UNSEALED = ("by", "request", "effect", "delivered", "tool", "key")


class RunHandle:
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
        self.id, self._key, self._database = workflow_id, key, database
        self._handle = client.get_workflow_handle(workflow_id)
        self._client = client
        self._known: Status | None = None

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

    async def status(self) -> Status:
        with self._errors():
            found = await self._handle.query("status", rpc_timeout=PATIENCE)
        self._known = Status.model_validate(found)
        return self._known

    async def watch(self, every: float = 0) -> AsyncIterator[Status]:
        """Each new status, until the run has ended. `every` is the least time between two."""
        async for status in self._watch(every):
            yield status

    async def _watch(self, every: float = 0, *, past_steps: bool = False) -> AsyncIterator[Status]:
        news, last = News(self._client, self.id), None
        while True:
            if (status := await self.status()) != last:
                yield (last := status)
            if status.is_over:
                return
            await asyncio.sleep(every)
            with self._errors():
                await news.wait(past_steps=past_steps)
                if news.is_cut_short:  # it answers queries as it last stood
                    require_not_cut_short(await self._handle.describe())

    async def until_waiting(self, on_stall: Callable[[Stalled], object] | None = None) -> Status:
        """The status once the run waits, or has ended. `on_stall` hears each cause."""
        told = None
        async for status in self._watch(past_steps=on_stall is None):
            if status.is_waiting:
                break
            if status.stalled and status.stalled != told and on_stall:
                on_stall(told := status.stalled)
        return status

    async def offered(self) -> list[str]:
        """The names of the tools that the gate would consider now."""
        return (await self.until_waiting()).offered

    async def propose(
        self, tool: str, arguments: Json | str = "{}", *, key: str | None = None
    ) -> Ruling:
        """Put a call to the gate. Sent again with the same `key`, it acts once."""
        fields = {"tool": tool, "arguments": arguments, "key": key}
        proposal = read_proposal(json.dumps(fields, default=str))
        payload = proposal.model_dump(exclude_none=True)
        if sealing := await self._sealing():
            payload = _sealed(payload, _names_in(proposal.arguments, sealing), sealing)
        try:
            with self._errors():
                told = await self._handle.execute_update(proposal.name, payload)
        except InputError as error:
            if not (isinstance(error, NoSuchRun) or str(error) == ENDED):
                raise
            return await self._after_the_end(proposal)
        ruling = Ruling.model_validate(told)
        if ruling.verdict == "denied" and ruling.outcome and proposal.key and self._database:
            return await self._after_the_end(proposal)  # it may have committed before a reset
        return await self._in_full(ruling)

    async def ruling(self, key: str) -> Ruling | None:
        """On an earlier call as it stands now. None while the run is at work on it."""
        if kept := await self._kept(key):
            return await self._in_full(Ruling.model_validate(kept["now"]))
        if not self._database:
            raise InputError(f"none of the last calls has the key {key!r}: give database=")
        if (call := (await self._from_journal(key, lambda x: callers.followed(x, key)))[0]) is None:
            raise InputError(f"no call has the key {key!r}")
        return call.now if call.stands else None

    async def decided(self, waiting: Ruling | str) -> Ruling:
        """What becomes of a call, or of the call with this key, once people have answered."""
        key = waiting if isinstance(waiting, str) else waiting.key
        async for status in self.watch():
            ruling = await self.ruling(key) if status.is_waiting or status.is_over else None
            if ruling and ruling.verdict != "waiting":
                return ruling
        raise RunFailed(f"{self.id!r} has ended with no ruling on the call {key!r}")

    async def _sealing(self) -> Sealing | None:
        is_known = self._known and self._known.state
        status = self._known if self._known and is_known else await self.until_waiting()
        return status.sealing

    async def _kept(self, key: str) -> Json | None:
        with self._errors():
            kept: Json | None = await self._handle.query("ruling", key, rpc_timeout=PATIENCE)
        return kept

    async def _in_full(self, ruling: Ruling) -> Ruling:
        if not (ruling.abridged and self._database):
            return ruling
        return await self._from_journal(ruling.key, lambda x: callers.in_full(x, ruling))

    async def _after_the_end(self, proposal: Propose) -> Ruling:
        if self._database:
            key = proposal.key
            return await self._from_journal(key, lambda x: callers.after_the_end(x, proposal))
        if proposal.key and (kept := await self._kept(proposal.key)):
            return Ruling.model_validate(kept["first"])
        result = await self.result()
        if result.rule == "receipt":
            raise InputError("the run was reset, so only its journal has rulings: give database=")
        return ended_before(proposal.key or "", result.state, result.outcome)

    async def _from_journal(self, key: str | None, find: Callable[[list[journal.Entry]], T]) -> T:
        database, run = cast(Database, self._database), await self._run_id()
        return await in_thread(database.read, lambda c: find(callers.entries_for(c, run, key)))

    async def _run_id(self) -> str:
        return (self._known and self._known.run) or (await self.status()).run or self.id

    async def words(
        self, on_stall: Callable[[Stalled], object] | None = None
    ) -> AsyncIterator[Draft]:
        """The reply as it is written, until the run waits or has ended. The last draft is final."""
        text, told, turns = "", None, None
        async for status, heard in self._progress():
            reply = None
            if turns is not None and status.turns > turns:
                # In a deploy, a worker that lacks the query may get it.
                with self._errors(), suppress(WorkflowQueryFailedError):
                    reply = await self._handle.query(REPLY_AFTER, turns, rpc_timeout=PATIENCE)
            turns = status.turns
            if draft := draft_after(text, heard, status, reply):
                text = draft.text
                yield draft
                if draft.is_final:
                    return
            if status.stalled and status.stalled != told and on_stall and not text:
                on_stall(told := status.stalled)

    async def _progress(self) -> AsyncIterator[tuple[Status, str]]:
        """The status, and the words that a model had written just before, until the run has ended.

        The status is asked for only once the run has moved. Until then it is the same object.
        """
        reader, news, status = Reader(self._client), News(self._client, self.id), None
        while True:
            with self._errors():
                found = await self._handle.describe()
            require_not_cut_short(found)
            if await reader.hear(found) or status is None:
                status = await self.status()
            yield status, reader.heard
            if status.is_over:
                return
            if reader.expects_words:  # they add nothing to the history
                await asyncio.sleep(pause_after(reader.heard))
            else:
                with self._errors():
                    await news.wait()

    async def result(self) -> Result:
        """Raises `RunFailed` for a run that failed, or was cancelled before any commit."""
        with self._errors():
            return Result.model_validate(await self._handle.result())

    async def cancel(self) -> None:
        with self._errors():
            await self._handle.cancel()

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
        text = json.dumps({k: v for k, v in fields.items() if v is not None}, default=str)
        signal, payload = read_signal(name, text), json.loads(text)
        values = fields.get("arguments") or fields.get("result") or {}
        is_private = bool(values or fields.get("note"))
        if isinstance(signal, Signed) and (self._key or is_private):
            status = await self.status()
            if self._key:
                wait = awaited(status.model_dump())
                subject = fields.get("request", fields.get("effect", wait and wait.subject))
                payload["signature"] = sign(self._key, signal, status.run, subject or "")
            payload = _sealed(payload, values.keys(), status.sealing) if is_private else payload
        with self._errors():
            return Status.model_validate(await self._handle.execute_update(name, payload))

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except WorkflowAlreadyStartedError:
            raise RunIsOpen(f"the run {self.id!r} is still open; choose another id") from None
        except WorkflowUpdateFailedError as error:
            raise InputError(_message(error.cause)) from None
        except WorkflowFailureError as error:
            is_cancelled = isinstance(error.cause, CancelledError)
            raise RunFailed("it was cancelled" if is_cancelled else _message(error.cause)) from None
        except WorkflowQueryFailedError as error:
            raise InputError(f"{self.id!r} gives no status: {error.message}") from None
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                raise NoSuchRun(f"there is no open run {self.id!r}") from None
            if error.status == RPCStatusCode.RESOURCE_EXHAUSTED:
                raise TryLater(f"{self.id!r} is busy: {error.message}", retry_after=1) from None
            raise SetupError(
                f"no answer for {self.id!r}; is a worker running? ({error})"
            ) from error


def _names_in(arguments: str, sealing: Sealing) -> list[str]:
    return [name for name in sealing.fields if json.dumps(name) in arguments]


def _sealed(payload: Json, names: Iterable[str], sealing: Sealing | None) -> Json:
    """Temporal keeps what it is sent, and an edit, a result or a note may hold sensitive values."""
    is_needed = sealing is not None and not set(names).isdisjoint(sealing.fields)
    if sealing and sealing.key and (is_needed or find_spec("cryptography")):
        kept = {k: v for k, v in payload.items() if k in _UNSEALED}
        return kept | {"sealed": seal(sealing.key, json.dumps(payload))}
    if is_needed:
        raise SetupError("a sensitive value has to be sealed: give the workers the extra `signing`")
    return payload


def require_not_cut_short(found: WorkflowExecutionDescription) -> None:
    if found.status in (WorkflowExecutionStatus.TERMINATED, WorkflowExecutionStatus.TIMED_OUT):
        how = found.status.name.lower().replace("_", " ")
        command = shlex.join(command_about(found.id, "why"))
        raise RunFailed(f"{found.id!r} is closed ({how}). See what it did: {command}")


def _message(cause: BaseException) -> str:
    return cause.message if isinstance(cause, FailureError) else str(cause)
