"""A step that fails is tried again for as long as time or an operator may mend it."""

import json
import random
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import Connection, select

from stategate.engine.deployment import Deployment
from stategate.engine.extension import EXTENSIONS
from stategate.engine.protocol import Options, Order, Stall
from stategate.engine.status import status_of
from stategate.engine.step import Step
from stategate.engine.telemetry import log
from stategate.errors import InputError, StategateError, TryLater, UnknownAgent
from stategate.gate import events as e
from stategate.gate.advance import end
from stategate.journal.listing import listing
from stategate.masking import masked
from stategate.models import ModelError
from stategate.storage import DatabaseUnavailable
from stategate.storage.errors import Locked
from stategate.storage.schema import runs
from stategate.storage.threads import in_thread
from stategate.text import clip

STALLED = "stalled"  # in the place of the signal that a run waits for
_FIRST_PAUSE = 0.25


class Superseded(TryLater):
    """A newer worker has had this run."""


class Masked(StategateError):
    """Stands for an error of users' code, whose text may have held a secret."""


def in_words(error: Exception) -> str:
    if isinstance(error, StategateError):
        return str(error)
    return f"{type(error).__name__}: {getattr(error, 'orig', error)}".removesuffix(": ")


def is_permanent(deployment: Deployment, order: Order, error: Exception) -> bool:
    if isinstance(error, UnknownAgent):  # a name that no deploy brings was misspelt
        is_new = order["do"] == "start"
        return is_new and stalled_for(deployment, order) >= deployment.timing.patience
    if isinstance(error, ModelError):
        return error.overflow
    return order["do"] == "start" and isinstance(error, InputError)


def stall_of(deployment: Deployment, order: Order, error: Exception) -> Stall:
    since = order["stalled"]["since"] if "stalled" in order else deployment.clock().isoformat()
    needs_operator = isinstance(error, ModelError) and error.permanent
    kind = type(error).__name__ + ("!" if needs_operator else "")
    return {"cause": clip(in_words(error), 1000), "since": since, "kind": kind}


def pause_after(deployment: Deployment, order: Order, error: Exception, attempt: int) -> float:
    """Seconds until the next attempt: no sooner than the other side asks, nor past the deadline."""
    longest = deployment.timing.backoff
    if isinstance(error, Superseded | UnknownAgent):  # the next worker that polls may do
        longest = min(longest, 1)
    pause = min(longest, _FIRST_PAUSE * 2 ** min(attempt - 1, 20)) * random.uniform(0.75, 1)
    pause = max(pause, getattr(error, "retry_after", None) or 0)
    until: datetime | None = getattr(error, "gives_up_at", None)
    left = (until - deployment.clock()).total_seconds() if until else 0
    return min(pause, left + 0.01) if left > 0 else pause


def stalled_for(deployment: Deployment, order: Order) -> float:
    if "stalled" not in order:
        return 0
    since = datetime.fromisoformat(order["stalled"]["since"])
    return (deployment.clock() - since).total_seconds()


def gives_up_at(step: Step) -> datetime | None:
    """A caller waits for a run without people, so that one has a limit even with no deadline."""
    started, deployment = step.run.started, step.deployment
    if started.deadline or started.people or Options.model_validate(started.options).patient:
        return started.deadline
    left = deployment.timing.patience - stalled_for(deployment, step.order)
    return deployment.clock() + timedelta(seconds=left)


def is_overdue(step: Step) -> bool:
    until = gives_up_at(step) if "stalled" in step.order else step.run.started.deadline
    return until is not None and until <= step.deployment.clock()


def expiry(step: Step) -> e.Ended | None:
    """The end of a run that has been stalled for as long as it may be."""
    if "stalled" not in step.order or step.run.approved or not is_overdue(step):
        return None
    rule = "deadline" if step.run.started.deadline else STALLED
    reason = f"it waited in vain in {step.run.state}: {step.order['stalled']['cause']}"
    return end(step.run, "expired", reason, rule)


def give_way(step: Step) -> None:
    """Old and new workers overlap in a deploy, and the old graph may have no place for this run."""
    run, deployment = step.run, step.deployment
    is_older = run.deployed is not None and deployment.started_at < run.deployed
    if run.graph != step.rules.version and is_older:
        is_same_stall = step.order.get("stalled", {"kind": ""})["kind"] == Superseded.__name__
        waited = stalled_for(deployment, step.order) if is_same_stall else 0
        if waited < deployment.timing.overlap:
            raise Superseded("it waits for a worker with its graph: an older one is still polling")


async def announce(step: Step, error: Exception) -> Exception:
    """List the run with its cause. Returns the error as the host may show it."""
    run, secrets = step.before.run, step.run.secrets
    if secrets and not isinstance(error, StategateError):
        error = Masked(masked(in_words(error), secrets))
    elif secrets:
        error.args = (masked(str(error), secrets),)
    error.__dict__["gives_up_at"] = gives_up_at(step)
    stall = stall_of(step.deployment, step.order, error)
    status = status_of(step.before, step.deployment) | {STALLED: shown(stall)}

    def write(connection: Connection) -> None:
        here = (runs.c.id == run.id, runs.c.head == step.before.head.hash, runs.c.outcome.is_(None))
        row = connection.execute(select(runs.c.waits_for).where(*here)).first()
        listed = {"waits_for": STALLED, "waiting_since": datetime.fromisoformat(stall["since"])}
        listed |= listing(step.rules, replace(run, request=None)) | {
            "expires_at": run.started.deadline
        }
        values = {"status": json.dumps(status)} | ({} if row and row.waits_for else listed)
        connection.execute(runs.update().where(*here), values)

    is_unreachable = isinstance(error, DatabaseUnavailable) and not isinstance(error, Locked)
    if not (is_unreachable or is_permanent(step.deployment, step.order, error)):
        with suppress(DatabaseUnavailable):
            await in_thread(step.database.write, write)
    return error


def shown(stall: Stall) -> dict[str, str]:
    return {"cause": stall["cause"], "since": stall["since"]}


def report(order: Order, workflow: str, attempt: int, stall: Stall, error: Exception) -> None:
    trace = None if isinstance(error, StategateError) else error
    fields = {"workflow": workflow, "step": order["do"], "attempt": attempt}
    log.warning("step failed", **fields, error=stall["cause"], exc_info=trace)
    for each in EXTENSIONS:
        each.on_failure(order, error)
