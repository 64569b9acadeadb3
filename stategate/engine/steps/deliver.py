"""Delivering committed effects. The outbox counts attempts, so none is tried twice by accident."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import cast

from pydantic import ValidationError
from sqlalchemy import Connection

from stategate import daemons, journal
from stategate.agent.agent import Body, body_for
from stategate.engine import bodies
from stategate.engine.stalls import is_overdue
from stategate.engine.step import Done, Step
from stategate.engine.telemetry import log
from stategate.engine.write import write_step
from stategate.errors import Refusal, TryLater
from stategate.gate import events as e
from stategate.gate.effects import arguments_of, effect_with, result_fields
from stategate.gate.needs import Deliver
from stategate.gate.run import Known, Outgoing
from stategate.graph.tools import Fact, Tool, ToolInfo
from stategate.jsondata import describe
from stategate.ledger import outbox
from stategate.ledger.outbox import NOT_SENT, Delivery, Status
from stategate.storage import DatabaseUnavailable
from stategate.storage.threads import in_thread
from stategate.text import clip

ATTEMPTS = 6  # before its lookup is asked, and that an effect gets even past its run's deadline
_REPORTING = timedelta(seconds=2)  # that an attempt may take after its body's timeout


async def deliver(step: Step, need: Deliver) -> Done:
    event = await _Courier(step, need.effect).outcome()
    step.read_clock()
    write = partial(_write_down, step, event)
    try:
        return await in_thread(write)
    except DatabaseUnavailable:
        # Only this process knows the outcome, and the next attempt may be another's.
        daemons.submit(lambda: _keep_trying(write))
        raise


def _write_down(step: Step, event: e.Delivered) -> Done:
    done = write_step(step, lambda c, s: write_outcome(c, s, event))
    if done.events[:1] and isinstance(done.events[0], e.Abandoned):  # while the call was under way
        return _write_down(Step(step.deployment, step.order, done.view), event)
    return done


def _keep_trying(write: Callable[[], Done]) -> None:
    while True:
        time.sleep(_REPORTING.total_seconds() / 4)
        with suppress(DatabaseUnavailable):
            write()
            return


def write_outcome(connection: Connection, step: Step, event: e.Delivered) -> None:
    """Put an outcome in the outbox and the journal. One that the outbox has as final stands."""
    status = cast(Status, event.status)
    stands = outbox.mark(connection, event.effect, status, event.detail, step.run.now)
    if stands.status == "delivered" and event.result is None and step.execution != step.run.id:
        # After a reset, another fork may have heard its result.
        heard = journal.events_of_kind(connection, step.run.id, e.Delivered)
        event = next((x for x in heard if x.effect == event.effect and x.result is not None), event)
    if stands.status != "delivered":
        event = event.model_copy(update={"fact": None, "result": None})
    if stands.detail != event.detail:
        event = event.model_copy(update={"refused": None})
    step.add(event.model_copy(update={"status": stands.status, "detail": stands.detail}))


def facts_for(step: Step, effect: Outgoing) -> bodies.Facts:
    """Whatever takes an effect back gets that effect's own result."""
    facts = {name: each for name, each in step.run.facts.items() if name != effect.fact}
    own = {effect.fact: Known(effect.result, step.run.now)} if effect.fact and effect.result else {}
    return facts | own if own else step.run.facts


class _Courier:
    """One attempt at one effect, or at its undo."""

    def __init__(self, step: Step, effect: Outgoing) -> None:
        self._step, self._effect, run = step, effect, step.run
        self._facts = (
            facts_for(step, effect_with(run, effect.undoes)) if effect.undoes else run.facts
        )
        self._is_stopped = bool(step.order.get("payload", {}).get("stop"))  # by a cancellation

    async def outcome(self) -> e.Delivered:
        step, effect, tools = self._step, self._effect, self._step.agent.tools
        info = step.rules.tools.get(effect.tool)
        body = info and body_for(tools.undos if effect.undoes else tools.bodies, info.tool)
        if not (info and body):
            return await self._unfit("this worker's agent has no body for it")
        try:
            call = bodies.typed_call(info, arguments_of(step.run, effect))
        except ValidationError as error:
            return await self._unfit(f"its arguments do not fit: {describe(error)}")
        repeats = body.idempotent if effect.undoes else getattr(call, "idempotent", False)
        before = await self._claim(repeats and not self._is_stopped)
        if before.status != "pending":
            return self._event(before.status, before.detail)
        may_have_arrived = before.attempts > 0 and before.detail != NOT_SENT
        if may_have_arrived and (self._is_stopped or not repeats):
            self._await_twin(before, body)
            return await self._look_up(info, call, before.detail)
        if self._is_stopped and before.attempts:
            return self._event("failed", "its run was cancelled")
        try:
            made = await bodies.call_outside(step, body, call, effect.key, self._facts)
        except Refusal as refusal:
            return self._event("failed", str(refusal)).model_copy(update={"refused": True})
        except Exception as error:
            may_have_arrived |= not isinstance(error, TryLater)
            doubt = f"{type(error).__name__}: {error}".removesuffix(": ")
            await self._report(doubt if may_have_arrived else NOT_SENT)
            if may_have_arrived and not repeats:
                return await self._look_up(info, call, doubt)
            if before.attempts + 1 >= ATTEMPTS:
                found = self._event("failed", doubt)
                if may_have_arrived:
                    found = await self._look_up(info, call, doubt)
                if found.status == "delivered" or is_overdue(step):
                    return found
            raise  # the host tries again, with the same key
        return self._delivered(info, made, "")

    async def _claim(self, repeats: bool) -> Delivery:
        step, key = self._step, self._effect.key
        claim = partial(outbox.claim, key=key, now=step.deployment.clock(), repeats=repeats)
        return await in_thread(step.database.write, claim)

    async def _report(self, detail: str) -> None:
        step, key = self._step, self._effect.key
        report = partial(outbox.mark, key=key, status="pending", detail=clip(detail, 500))
        await in_thread(step.database.write, partial(report, now=step.deployment.clock()))

    def _await_twin(self, before: Delivery, body: Body) -> None:
        """An attempt whose worker or workflow seemed gone may still be under way."""
        if before.detail or not before.at:
            return
        left = before.at + body.timeout + _REPORTING - self._step.deployment.clock()
        stall = self._step.order.get("stalled")
        if left > timedelta(0) or (
            stall
            and stall["kind"] == DatabaseUnavailable.__name__
            and "quiet" not in self._step.order
        ):
            cause = f"an earlier attempt at {self._effect.tool} has yet to report back"
            raise TryLater(cause, retry_after=_REPORTING.total_seconds())

    async def _unfit(self, why: str) -> e.Delivered:
        before = await self._claim(repeats=False)
        if before.status != "pending":
            return self._event(before.status, before.detail)
        return self._event(
            "unknown" if before.attempts and before.detail != NOT_SENT else "failed", why
        )

    async def _look_up(self, tool: ToolInfo, call: Tool, doubt: str) -> e.Delivered:
        step, effect = self._step, self._effect
        doubt = doubt or "an earlier attempt never reported back"
        lookup = None if effect.undoes else body_for(step.agent.tools.lookups, tool.tool)
        try:
            answer = await bodies.call_outside(step, lookup, call, effect.key) if lookup else None
        except Exception as error:
            if not (isinstance(error, Refusal) or self._is_stopped or is_overdue(step)):
                raise
            log.warning("lookup failed", effect=effect.key, error=type(error).__name__)
            answer = None
        detail = f"{doubt}; settled by its lookup"
        if answer is False:
            return self._event("failed", detail)
        if answer is True or isinstance(answer, Fact):
            return self._delivered(tool, None if answer is True else answer, detail)
        return self._event("unknown", doubt)

    def _delivered(self, tool: ToolInfo, made: object, detail: str) -> e.Delivered:
        event = self._event("delivered", detail)
        if self._effect.undoes or tool.result is None:
            return event
        try:
            fact = bodies.checked(tool, made)
        except Exception as error:  # what follows it cannot go on, and nothing may be undone
            return self._event("unknown", f"it was sent, and its result is not known: {error}")
        return event.model_copy(update=result_fields(tool, fact) if fact else {})

    def _event(self, status: Status, detail: str) -> e.Delivered:
        return e.Delivered(effect=self._effect.key, status=status, detail=clip(detail, 500))
