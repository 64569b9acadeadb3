"""The part of a client that reaches a run: its status, its words and its result."""

import asyncio
import shlex
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from uuid import uuid4

from temporalio.client import (
    Client,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowQueryFailedError,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.exceptions import CancelledError, FailureError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from stategate.engine.reports import Result, Stalled, Status
from stategate.errors import InputError, NoSuchRun, RunFailed, RunIsOpen, SetupError, TryLater
from stategate.jsondata import Json
from stategate.runtime.drafts import Draft, Reader, draft_after, pause_after
from stategate.runtime.news import News
from stategate.runtime.page import command_about
from stategate.runtime.scheduling import PATIENCE
from stategate.runtime.workflow import REPLY_AFTER

_PAUSES = (0.1, 0.3, 1, 2)  # seconds


class Watching:
    def __init__(self, client: Client, workflow_id: str) -> None:
        self.id, self._client = workflow_id, client
        self._handle = client.get_workflow_handle(workflow_id)
        self._known: Status | None = None

    async def status(self) -> Status:
        with self._errors():
            found = await self._handle.query("status", rpc_timeout=PATIENCE)
        self._known = Status.model_validate(found)
        return self._known

    def watch(self, every: float = 0) -> AsyncIterator[Status]:
        """Each new status, until the run has ended. `every` is the least time between two."""
        return self._watch(every)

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

    async def _update(self, name: str, payload: Json) -> Any:
        """Temporal turns updates away from a crowded run. Under one id, a repeat acts once."""
        send = partial(self._handle.execute_update, name, payload, id=str(uuid4()))
        for pause in _PAUSES:
            with suppress(TryLater), self._errors():
                return await send()
            await asyncio.sleep(pause)
        with self._errors():
            return await send()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except WorkflowAlreadyStartedError:
            raise RunIsOpen(f"the run {self.id!r} is still open; choose another id") from None
        except WorkflowUpdateFailedError as error:
            if getattr(error.cause, "type", None) == "UnprocessedUpdate":  # the run never saw it
                raise TryLater(f"{self.id!r} is busy: send it again", retry_after=1) from None
            raise InputError(_message(error.cause)) from None
        except WorkflowUpdateRPCTimeoutOrCancelledError as error:
            # Temporal's client raises this in place of a cancellation, which a timeout has to see.
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from error
            raise SetupError(f"no answer for {self.id!r}; is a worker running?") from error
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


def require_not_cut_short(found: WorkflowExecutionDescription) -> None:
    if found.status in (WorkflowExecutionStatus.TERMINATED, WorkflowExecutionStatus.TIMED_OUT):
        how = found.status.name.lower().replace("_", " ")
        command = shlex.join(command_about(found.id, "why"))
        raise RunFailed(f"{found.id!r} is closed ({how}). See what it did: {command}")


def _message(cause: BaseException) -> str:
    return cause.message if isinstance(cause, FailureError) else str(cause)
