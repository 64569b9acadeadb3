"""Logging what a step has written. Only the attempt that wrote it does so, and replay never."""

from collections.abc import Sequence

import structlog

from stategate.gate import events as e
from stategate.gate.run import Run
from stategate.gate.wording import denial_in_words
from stategate.jsondata import Json
from stategate.masking import masked

log = structlog.get_logger("stategate")


def log_events(run: Run, events: Sequence[e.Event]) -> None:
    for event in events:
        if (fields := _fields(event)) is not None:
            names = {"workflow": run.started.workflow_id, "agent": run.started.agent}
            log.info(event.kind, **names, **({"state": run.state} | masked(fields, run.secrets)))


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
