"""How the workflow schedules a step. Every timeout and retry rule is here."""

from datetime import datetime, timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError, CancelledError, FailureError

from stategate.engine.protocol import Next, Order, Progress, Stall

HEARTBEAT = timedelta(seconds=15)  # how soon a killed worker's activity is taken over
PATIENCE = timedelta(seconds=45)  # of a client, which may have to wait for such a takeover
BOARD = "stategate.words"  # the type and the id of the activity that holds streamed words

# The workflow hears of a first failure, to show its cause. Later ones add nothing to the history.
_ONCE = RetryPolicy(maximum_attempts=1)
_FOR_EVER = RetryPolicy(maximum_interval=timedelta(seconds=15))
_DATABASE_SECONDS = 90  # on top of a body's or a model's own timeout
_CEILING_SECONDS = 660  # a crashed run's reservation may have to lapse first


def activity_name(kind: str) -> str:
    return f"stategate.{kind}"


def schedule(order: Order, how: Next) -> workflow.ActivityHandle[Progress]:
    kind, is_stalled = order["do"], "stalled" in order
    seconds = how.get("seconds", 0) + _DATABASE_SECONDS
    if kind == "propose" or how.get("express"):
        seconds += _CEILING_SECONDS
    left = None
    if kind == "propose" and "until" in how:
        left = datetime.fromisoformat(how["until"]) - workflow.now()
    if (how.get("express") or how.get("local")) and not is_stalled:
        return workflow.start_local_activity(
            activity_name("express" if how.get("express") else kind),
            order,
            summary=how.get("summary"),
            start_to_close_timeout=timedelta(seconds=seconds),
            retry_policy=_ONCE,
        )
    # Past its deadline a run calls no model, so it need not wait for its turn at one.
    is_queued = "queue" in how and (left is None or left > timedelta(0))
    return workflow.start_activity(
        activity_name(kind),
        order,
        summary=how.get("summary"),
        task_queue=f"{workflow.info().task_queue}.{how['queue']}" if is_queued else None,
        start_to_close_timeout=timedelta(seconds=seconds),
        schedule_to_start_timeout=left if is_queued else None,
        heartbeat_timeout=HEARTBEAT,
        retry_policy=_FOR_EVER if is_stalled else _ONCE,
    )


def open_board() -> None:
    """Nothing awaits, cancels or completes it. It is dropped with the workflow, unrecorded."""
    workflow.start_activity(
        BOARD,
        activity_id=BOARD,
        summary="the model's words as they come; open as long as the run",
        start_to_close_timeout=timedelta(days=3650),
        retry_policy=_FOR_EVER,
    )


def stall_in(error: BaseException, order: Order) -> tuple[Stall, float] | None:
    """Why a step is to be tried again, and after how many seconds. None if it never is."""
    cause = error.__cause__ or error
    if isinstance(cause, ApplicationError) and cause.details:
        return cause.details[0]["stalled"], cause.details[0]["pause"]
    is_final = isinstance(cause, ApplicationError) and cause.non_retryable
    if is_final or not isinstance(cause, FailureError):
        return None
    why = "its worker stopped" if isinstance(cause, CancelledError) else cause.message
    since = order["stalled"]["since"] if "stalled" in order else workflow.now().isoformat()
    return {"cause": f"a step was interrupted: {why}", "since": since, "kind": "Interrupted"}, 0
