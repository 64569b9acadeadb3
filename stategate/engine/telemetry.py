"""Reporting what a step has written. Only the attempt that wrote it does so, and replay never."""

from collections.abc import Sequence

import structlog

from stategate import otel
from stategate.engine.protocol import Order, Stall
from stategate.errors import StategateError, UnknownAgent
from stategate.gate import events as e
from stategate.gate.changes import Json
from stategate.gate.masking import masked
from stategate.gate.run import Run
from stategate.gate.wording import denial_in_words

log = structlog.get_logger("stategate")


def report(run: Run, events: Sequence[e.Event]) -> None:
    for event in events:
        if (fields := _fields(event)) is not None:
            names = {"workflow": run.started.workflow_id, "agent": run.started.agent}
            log.info(event.kind, **names, **({"state": run.state} | masked(fields, run.secrets)))
    if otel.may_be_on():
        try:
            from stategate.otel import reporting

            reporting.report(run, events)
        except Exception as error:  # the step is written, and has to count as done
            log.warning("telemetry failed", error=type(error).__name__)


def report_failure(
    order: Order, workflow: str, attempt: int, stall: Stall, error: Exception
) -> None:
    log.warning(
        "step failed",
        workflow=workflow,
        step=order["do"],
        attempt=attempt,
        error=stall["cause"],
        exc_info=None if isinstance(error, StategateError) else error,
    )
    if otel.may_be_on():
        from stategate.otel.reporting import current_meters

        if meters := current_meters():
            agent = "" if isinstance(error, UnknownAgent) else order["agent"]
            meters.count_failure(agent, order["do"], type(error).__name__)


def _fields(event: e.Event) -> Json | None:
    match event:
        case e.Started():
            return {"state": event.state}
        case e.Allowed(tool=str(tool)) if event.by != "recheck":
            return {"state": event.state, "tool": tool, "by": event.by}
        case e.Denied():
            reason = denial_in_words(event)
            return {"state": event.state, "tool": event.tool, "rule": event.rule, "reason": reason}
        case e.Requested():
            return {"request": event.id}
        case e.Answered():
            return event.model_dump(include={"verdict", "request", "by", "verified"})
        case e.Committed():
            return {"ordinal": event.ordinal, "changes": len(event.changes)}
        case e.Frozen() | e.Doubted() | e.Drifted() | e.Ignored() | e.Upgraded() | e.Noticed():
            return event.model_dump(exclude={"kind"})
        case e.Delivered():
            return {"effect": event.effect, "status": event.status}
        case e.Unwound() | e.Abandoned():
            return {"reason": event.reason}
        case e.Ended():
            return {"outcome": event.outcome, "reason": event.reason}
    return None
