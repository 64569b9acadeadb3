"""The workflow: it orders steps, waits, and shows where the run stands.

It holds the journal's head and a status, and runs no user code. The gate decides inside the steps,
and their results are in the history. So replay does not depend on the graph, and a changed graph
or guard can be deployed while runs wait.

A query can hand a worker a step's outcome before the workflow task does. The workflow then goes on
with a stale `now()` and as if it were replaying, so neither that nor `patched()` may choose a
command.
"""

import asyncio
import json
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import count
from typing import Any, cast

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, FailureError

from stategate.engine.protocol import Child, Next, Order, Progress, Stall, StepKind
from stategate.errors import InputError
from stategate.gate.signals import Propose
from stategate.jsondata import MAX_INPUT_BYTES, Json
from stategate.runtime import visibility
from stategate.runtime.mailbox import (
    ENDED,
    MAX_QUEUED,
    UNADDRESSED,
    Letter,
    Mailbox,
    Rulings,
    json_text,
)
from stategate.runtime.page import page
from stategate.runtime.scheduling import open_board, schedule, stall_in

CONTINUED = "stategate.continued.1"
OPTIONS_MEMO = "stategate"
REPLY_AFTER = "stategate.reply_after"
_OWED = ("deliver", "compensate")  # once a run has committed, however it ends
_MOST_CAUSES = 10  # of one stall that the history records


class AgentWorkflow:
    """The base of each agent's workflow type."""

    express = False
    people = False
    streams = False
    is_stand_in = False  # on a worker that lacks the agent

    def __init__(self) -> None:
        self._head = ""
        # Signals can arrive before `_begin` knows where a continued run stands. It sweeps them.
        self._next: Next = {"do": "wait"}
        self._status: Json = {"state": None, "frozen": False, "pending": None}
        self._result: Json | None = None
        self._listed: list[Any] | None = None  # None where there are no search attributes
        self._mailbox, self._rulings = Mailbox(), Rulings()
        self._ending: Json | None = None  # once the run is cancelled, or a step has failed for good
        self._thinking: asyncio.Task[Any] | None = None  # what cancellation may interrupt
        self._stall: tuple[Stall, float] | None = None  # of the next step, and the pause before it
        self._signals = 0
        self._starts_with_sprint = False
        self._age: int | None = None  # at the last step; None in histories from before steps said
        self._replies: deque[tuple[int, str]] = deque(maxlen=MAX_QUEUED + 1)  # with their turns

    @workflow.query(description="The state, the budgets and what waits for a person")
    def status(self) -> Json:
        ignored = list(self._mailbox.ignored)
        shown = {"ignored_signals": ignored, "ignored_count": self._mailbox.ignored_count}
        stalled = self._stall and {name: self._stall[0][name] for name in ("cause", "since")}
        return self._status | shown | {"doing": self._next["do"], "stalled": stalled}

    @workflow.query(description="What became of one of the caller's last calls, by its key")
    def ruling(self, key: str) -> Json | None:
        return cast(Json | None, self._rulings.kept.get(key))

    @workflow.query(name=REPLY_AFTER, description="For `RunHandle.words`")
    def reply_after(self, turn: int) -> str | None:
        """With a `say` in the queue, the run moves on before any status can show it waiting."""
        return next((text for made_in, text in self._replies if made_in > turn), None)

    @workflow.signal(dynamic=True)
    def signal(self, name: str, payloads: Sequence[RawValue]) -> None:
        self._signals += 1
        with suppress(InputError):
            self._receive(name, payloads).place = [workflow.info().run_id, self._signals]

    @workflow.update(dynamic=True)
    async def update(self, name: str, payloads: Sequence[RawValue]) -> Json:
        try:
            letter = self._receive(name, payloads)
        except InputError as error:
            raise ApplicationError(str(error), type="Refused") from None
        await workflow.wait_condition(lambda: letter.is_answered)
        if letter.refusal:
            raise ApplicationError(letter.refusal, type="Refused")
        return letter.ruling or self.status()

    def _receive(self, name: str, payloads: Sequence[RawValue]) -> Letter:
        """Queue a signal or an update. A refusal is shown in the status, and raised."""
        try:
            has_caller = name == Propose.name and self._has_caller()
            letter = self._mailbox.admit(name, payloads, self._next["do"], has_caller=has_caller)
        except InputError as error:
            self._mailbox.ignore(name, str(error))
            self._show()
            raise
        letter.sent = workflow.now().isoformat()
        self._mailbox.queue.append(letter)
        return letter

    def _has_caller(self) -> bool:
        options = workflow.memo_value(OPTIONS_MEMO, None)
        return "proposer" in self._status or (isinstance(options, dict) and "proposer" in options)

    async def host(self, payloads: Sequence[RawValue]) -> Json:
        # Cancellation must not tear a commit from its run, so it only asks the run to end.
        driving = asyncio.create_task(self._drive(payloads))
        while True:
            try:
                result = await asyncio.shield(driving)
                break
            except asyncio.CancelledError:
                if driving.cancelled():  # the worker is dropping the run from its cache
                    raise
                self._ending = self._ending or {"outcome": "cancelled", "reason": "cancelled"}
                if self._thinking:
                    self._thinking.cancel()
        if result["outcome"] == "cancelled":
            raise asyncio.CancelledError
        if result["outcome"] == "failed":
            raise ApplicationError(result["reason"], result, type="RunFailed", non_retryable=True)
        return result

    async def _drive(self, payloads: Sequence[RawValue]) -> Json:
        try:
            await self._begin(payloads)
            while self._result is None:
                await self._continue_if_long()
                await self._take_turn()
        except FailureError:
            await self._close()
            raise
        await self._close()
        return self._result

    async def _begin(self, payloads: Sequence[RawValue]) -> None:
        info = workflow.info()
        if info.cron_schedule:  # its runs share a first execution, and so would share receipts
            raise _failed("an agent cannot run on a cron schedule: use a Temporal Schedule")
        self._open_board()
        try:
            text = json_text(payloads) if payloads else "{}"
            if info.continued_run_id and text.startswith(f'{{"{CONTINUED}"'):
                return self._restore(json.loads(text)[CONTINUED])
            if len(text.encode()) > MAX_INPUT_BYTES:
                raise InputError(f"it is larger than the limit of {MAX_INPUT_BYTES:,} bytes")
        except InputError as error:
            raise _failed(f"the input of {info.workflow_type} is refused: {error}") from None
        # A worker that has the agent may go on with a run that one without it has begun.
        asks = self.is_stand_in or workflow.unsafe.is_replaying()
        by_stand_in = asks and workflow.patched("stategate.stand_in")
        # Runs with people outlive deploys, so only their history says whether they began express.
        may_hold = asks or (self.express and self.people)
        self._mailbox.holds = may_hold and workflow.patched("stategate.holds")
        is_instant = self.express and not self.people
        is_express = not by_stand_in and (self._mailbox.holds or is_instant)
        self._starts_with_sprint = is_express or is_instant
        self._next = {"do": "start", "summary": "start", "local": True, "express": is_express}
        self._mailbox.sweep("start")
        payload = {"input": text, "workflow_id": info.workflow_id}
        if options := workflow.memo_value(OPTIONS_MEMO, None):
            payload["options"] = options
        await self._order("start", self._next, payload)
        if not self._head:  # it was cancelled while it could not start
            self._result = self._ending

    def _open_board(self) -> None:
        """In the first task, before any query can, and so by the history alone on a replay."""
        # A run's timeout would be the board's too, which could then come first and be recorded.
        may_stream = (self.streams or self.is_stand_in) and not workflow.info().run_timeout
        if (may_stream or workflow.unsafe.is_replaying()) and workflow.patched("stategate.board"):
            open_board()

    async def _take_turn(self) -> None:
        kind = self._next["do"]
        if self._ending and kind not in _OWED:
            self._stall = None
            await self._order(
                "end", {"do": "end", "summary": self._ending["outcome"]}, self._ending
            )
        elif kind == "wait" or kind == "finish":
            await self._wait()
        elif child := self._next.get("child"):
            how: Next = {"do": kind, "summary": self._next.get("summary", kind), "local": True}
            await self._order(kind, how, await self._delegate(child))
        else:
            await self._order(kind, self._next)

    async def _delegate(self, child: Child) -> Json:
        """Run a subagent. However it ends, the next step hears of it and pays for it."""
        run_id = ""
        try:
            handle = await workflow.start_child_workflow(
                child["agent"],
                child["input"],
                id=f"{workflow.info().workflow_id}/{self._head[:12]}",
                memo={OPTIONS_MEMO: child["options"]},
                parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
            )
            self._thinking, run_id = handle, handle.first_execution_run_id or ""
            return {"child": await handle, "child_run": run_id}
        except (FailureError, asyncio.CancelledError) as error:
            return {"child_error": _reason(error), "child_run": run_id}
        finally:
            self._thinking = None

    async def _wait(self) -> None:
        queue, until = self._mailbox.queue, self._next.get("until")
        left = datetime.fromisoformat(until) - workflow.now() if until else None
        try:
            await workflow.wait_condition(
                lambda: bool(queue or self._ending or _is_long()),
                timeout=None if left is None else max(left, timedelta(milliseconds=1)),
                timeout_summary="until the wait is over",
            )
        except TimeoutError:
            return await self._order("tick", {"do": "tick", "summary": "time is up"})
        if queue and not self._ending:
            letter = queue.popleft()
            how: Next = {"do": "answer", "summary": letter.signal}
            if letter.signal == Propose.name:  # its caller waits, and may safely send it again
                how["local"] = True
            payload: Json = {"signal": letter.signal, "body": letter.body}
            if self._mailbox.holds and letter.is_unaddressed:
                if not letter.place:  # an update, of which nothing says when it was sent
                    letter.is_answered, letter.refusal = True, UNADDRESSED
                    return None
                payload["held"] = True
            is_late = until and datetime.fromisoformat(until) <= workflow.now()
            if (is_late or "held" in payload) and letter.place:
                payload["place"] = letter.place  # the history says whether it came in time
            await self._order("answer", how, payload, letter)

    async def _order(
        self, kind: StepKind, how: Next, payload: Json | None = None, letter: Letter | None = None
    ) -> None:
        order = self._address(kind)
        if self._head:
            order["head"] = self._head
        if payload:
            order["payload"] = payload
        if kind in ("tick", "answer", "notify", "end"):
            order["at"] = workflow.now().isoformat()
        if letter and letter.sent:
            order["sent"] = letter.sent
        if (self._listed or self._is_old()) and not (how.get("local") or how.get("express")):
            self._list()
        made = await self._attempt(order, how)
        self._stall = None
        if letter:
            self._answer(letter, made)
        if made:
            self._advance(made)

    def _answer(self, letter: Letter, made: Progress | None) -> None:
        if made is None:
            self._mailbox.close(letter, ENDED)
        elif made.get("again"):
            self._mailbox.queue.appendleft(letter)
        elif letter.signal == Propose.name and not made.keys() & {"ruling", "refusal"}:
            self._rulings.awaited = letter
        else:
            letter.ruling = made.get("ruling")
            self._mailbox.close(letter, made.get("refusal"))

    def _is_old(self) -> bool:
        if self._age is None:
            return workflow.now() - workflow.info().start_time > visibility.UNLISTED_FOR
        return timedelta(seconds=self._age) >= visibility.UNLISTED_FOR

    def _address(self, kind: StepKind) -> Order:
        info = workflow.info()
        order: Order = {"do": kind, "agent": info.workflow_type, "run": info.first_execution_run_id}
        return order if info.run_id == order["run"] else order | {"execution": info.run_id}

    async def _attempt(self, order: Order, how: Next) -> Progress | None:
        """Until the step is made. None if the run has to end instead."""
        kind = order["do"]
        # A sprint, or a start after a reset, may have committed without saying so.
        is_sure = kind != "start" or not (self._starts_with_sprint or "execution" in order)
        can_cancel = is_sure and not self._ending
        for causes in count():
            if self._stall:
                await self._pause(lambda: can_cancel and bool(self._ending))  # noqa: B023
                order["stalled"] = self._stall[0]
                if causes > _MOST_CAUSES:
                    order["quiet"] = True
                if can_cancel and self._ending:
                    if kind not in _OWED:
                        break
                    order["payload"], can_cancel = {"stop": True}, False
            running = schedule(order, how)
            is_thinking = kind == "propose" and not how.get("express")
            self._thinking = running if can_cancel and (self._stall or is_thinking) else None
            try:
                return await running
            except (FailureError, asyncio.CancelledError) as error:
                if self._thinking and self._ending:
                    if kind in _OWED:
                        continue
                    break
                self._stall = stall_in(error, order)
                # Stored histories may hold a step that was given up on after its last attempt.
                is_new = self._age is not None
                if not (self._stall and (is_new or workflow.patched("stategate.stalls"))):
                    self._give_up(kind, _reason(error))
                    break
            finally:
                self._thinking = None
        return None

    async def _pause(self, is_cancelled: Callable[[], bool]) -> None:
        self._show()
        if self._stall and self._stall[1]:
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    is_cancelled, timeout=self._stall[1], timeout_summary="before the next attempt"
                )

    def _give_up(self, kind: StepKind, reason: str) -> None:
        self._stall = None
        if kind in ("start", "end", *_OWED):
            raise _failed(self._ending["reason"] if self._ending else reason) from None
        self._ending = self._ending or {"outcome": "failed", "reason": reason}

    def _advance(self, made: Progress) -> None:
        self._head, self._next, self._result = made["head"], made["next"], made.get("result")
        self._status |= made["status"]
        if made["status"].get("listening"):
            self._replies.append((self._status["turns"], self._status["reply"] or ""))
        self._age = made.get("age")
        self._stall = (made["stalled"], made["pause"]) if "stalled" in made else None
        if cast(Json, made).get("indexed"):
            self._listed = []
        if "standing" in made:
            self._rulings.hear(made["standing"])
        self._mailbox.holds = "holds" in made
        self._mailbox.sweep(self._next["do"])
        self._show()
        if self._next["do"] in ("wait", "finish"):
            self._list()

    def _show(self) -> None:
        if self._head or self._stall:
            workflow.set_current_details(
                page(workflow.info().workflow_id, self.status(), self._result)
            )

    def _list(self) -> None:
        if self._listed is not None:
            listed = visibility.listing(self._status, is_over=self._result is not None)
            if listed != self._listed:
                self._listed = listed
                workflow.upsert_search_attributes(visibility.updates(listed))

    async def _close(self) -> None:
        self._next = {"do": "finish"}
        self._mailbox.sweep("finish")
        if self._rulings.awaited:
            self._mailbox.close(self._rulings.awaited, ENDED)
        await workflow.wait_condition(workflow.all_handlers_finished)

    async def _continue_if_long(self) -> None:
        if not _is_long() or self._ending or self._rulings.awaited:
            return
        # An update's sender waits on this execution. Its answer comes with the run's next wait.
        await workflow.wait_condition(
            lambda: bool(self._mailbox.queue) or workflow.all_handlers_finished()
        )
        if not workflow.all_handlers_finished():
            return
        carried: Json = {"head": self._head, "next": self._next, "status": self._status}
        carried |= {"listed": self._listed, "mailbox": self._mailbox.carry(), "age": self._age}
        carried |= {"rulings": self._rulings.kept} if self._rulings.kept else {}
        workflow.continue_as_new({CONTINUED: carried})

    def _restore(self, carried: Json) -> None:
        self._head, self._next, self._status = carried["head"], carried["next"], carried["status"]
        self._listed, self._age = carried["listed"], carried.get("age")
        self._mailbox.restore(carried["mailbox"])
        self._rulings = Rulings(carried.get("rulings"))
        self._mailbox.sweep(self._next["do"])
        self._show()


def _is_long() -> bool:
    return workflow.info().is_continue_as_new_suggested()


def _reason(error: BaseException) -> str:
    cause = error.__cause__ or error
    return cause.message if isinstance(cause, FailureError) else "cancelled"


def _failed(reason: str) -> ApplicationError:
    return ApplicationError(reason, type="RunFailed", non_retryable=True)
