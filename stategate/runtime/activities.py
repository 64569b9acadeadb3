"""The engine's steps as Temporal activities, and its errors as Temporal's retry data."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from datetime import UTC, timedelta
from typing import Any, cast, get_args
from weakref import WeakValueDictionary

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from stategate.engine import stalls
from stategate.engine.deployment import Deployment
from stategate.engine.protocol import Order, Progress, StepKind
from stategate.engine.take import sprint, take
from stategate.jsondata import Json
from stategate.runtime.drafts import posting_words
from stategate.runtime.scheduling import HEARTBEAT, activity_name

Taker = Callable[[Deployment, Order], Awaitable[Progress]]

# Cut short, these would leave it unknown what was done. Their bodies' timeouts bound them.
_SEEN_THROUGH = ("commit", "deliver", "compensate", "express")


def activities_of(
    deployment: Deployment, is_indexed: Callable[[], bool]
) -> list[Callable[..., Any]]:
    """One activity type per kind of step, so that a history reads as what happened."""

    turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def sprint_in_turn(deployment: Deployment, order: Order) -> Progress:
        """Temporal repeats a sprint that is reported late. Two at once would pay twice."""
        async with turns.setdefault(order.get("execution", order["run"]), asyncio.Lock()):
            return await sprint(deployment, order)

    def define(name: str, taker: Taker) -> Callable[..., Any]:
        @activity.defn(name=activity_name(name))
        async def step(order: Json) -> Json:
            work = _take(taker, deployment, cast(Order, order))
            made = dict(await (_seen_through(work) if name in _SEEN_THROUGH else work))
            # In a result, replay sees the same answer on every worker.
            return made | {"indexed": True} if order["do"] == "start" and is_indexed() else made

        return step

    return [*(define(kind, take) for kind in get_args(StepKind)), define("express", sprint_in_turn)]


async def _seen_through(work: Awaitable[Progress]) -> Progress:
    task = asyncio.ensure_future(work)
    while not task.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([task])
    return task.result()


async def _take(taker: Taker, deployment: Deployment, order: Order) -> Progress:
    pulse = None if activity.info().is_local else asyncio.create_task(_heartbeat())
    try:
        if place := order.get("payload", {}).get("place"):
            order["sent"] = await _time_of_signal(*place) or order["sent"]
        async with posting_words() if pulse and order["do"] == "propose" else nullcontext():
            return await taker(deployment, order)
    except Exception as error:
        raise _failure(deployment, order, error) from None
    finally:
        if pulse:
            pulse.cancel()


async def _time_of_signal(execution: str, number: int) -> str | None:
    """A workflow knows only when a worker handed it a signal, which may be much later."""
    handle = activity.client().get_workflow_handle(
        str(activity.info().workflow_id), run_id=execution
    )
    async for event in handle.fetch_history_events():
        number -= event.HasField("workflow_execution_signaled_event_attributes")
        if not number:
            return event.event_time.ToDatetime(UTC).isoformat()
    return None


async def _heartbeat() -> None:
    while True:
        await asyncio.sleep(HEARTBEAT.total_seconds() / 5)
        activity.heartbeat()


def _failure(deployment: Deployment, order: Order, error: Exception) -> ApplicationError:
    """Temporal repeats a stalled step by itself. The workflow hears only of a new kind of cause."""
    info, stall = activity.info(), stalls.stall_of(deployment, order, error)
    stalls.report(order, str(info.workflow_id), info.attempt, stall, error)
    is_known = "stalled" in order and (
        order["stalled"]["kind"] == stall["kind"] or "quiet" in order
    )
    pause = stalls.pause_after(deployment, order, error, info.attempt + ("stalled" in order))
    is_permanent = stalls.is_permanent(deployment, order, error)
    return ApplicationError(
        stall["cause"],
        *(() if is_permanent else ({"stalled": stall, "pause": pause},)),
        type=type(error).__name__,
        non_retryable=is_permanent or not is_known,
        next_retry_delay=timedelta(seconds=pause),
        category=ApplicationErrorCategory.BENIGN,  # logged above, so the SDK need not
    )
