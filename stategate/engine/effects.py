"""Delivering committed effects. The outbox counts attempts, so none is tried twice by accident."""

from sqlalchemy import Connection

from stategate import ledger
from stategate.engine import bodies
from stategate.engine.receipts import committed, lock_run
from stategate.engine.recording import Done, record
from stategate.engine.step import Step
from stategate.engine.telemetry import log
from stategate.engine.threads import in_thread
from stategate.engine.toolbox import Body, body_for
from stategate.engine.workspace import opened
from stategate.errors import Refusal
from stategate.gate import events as e
from stategate.gate.needs import Compensate, Deliver
from stategate.gate.parsing import clip, digest
from stategate.gate.run import Outgoing
from stategate.gate.tools import Tool
from stategate.ledger.outbox import Status
from stategate.storage.errors import is_transient
from stategate.storage.lent import Lent

ATTEMPTS = 6  # of an idempotent effect, before its outcome counts as unknown


async def deliver(step: Step, need: Deliver) -> Done:
    effect = need.effect
    claim = await in_thread(step.database.write, lambda c: ledger.claim(c, effect.key))
    status, detail = claim.status, claim.detail
    if status == "pending":
        status, detail = await _attempt(step, effect, claim.attempts_before)
    step.read_clock()
    event = e.Delivered(effect=effect.key, status=status, detail=clip(detail, 500))
    return await in_thread(record, step, lambda c, s: settle(c, s, event))


def settle(connection: Connection, step: Step, event: e.Delivered) -> None:
    """Put an outcome in the outbox and the journal. One that the outbox has as final stands."""
    status: Status = "failed" if event.status == "compensated" else event.status
    stands = ledger.settle(connection, event.effect, status, event.detail, step.run.now)
    effect = next(each for each in step.run.effects if each.key == event.effect)
    undo = stands.status == "failed" and _compensation(step, effect) is not None
    update = {"status": stands.status, "detail": stands.detail, "compensate": undo}
    step.add(event.model_copy(update=update))


def compensate(step: Step, need: Compensate) -> Done:
    contention = ledger.Contention()
    try:
        return record(step, lambda c, s: _undo(c, s, need.effect, contention), alone=True)
    except Exception as error:
        if is_transient(error):
            raise
        detail = clip(f"{need.effect.detail}; its compensation failed too: {error}", 500)
        step.add(e.Delivered(effect=need.effect.key, status="failed", detail=detail))
        return record(step)


async def _attempt(step: Step, effect: Outgoing, attempts_before: int) -> tuple[Status, str]:
    try:
        signature = bodies.signature_named(step, effect.tool)
        call = bodies.typed_call(signature, effect.arguments)
    except (Refusal, ValueError):
        return "unknown", "the graph has changed, and this effect no longer fits it"
    is_idempotent = getattr(call, "idempotent", False)
    doubt = "an earlier attempt never reported back"
    if not attempts_before or (is_idempotent and attempts_before < ATTEMPTS):
        try:
            await bodies.call_outside(step, bodies.body_of(step, signature), call, effect.key)
        except Refusal as refusal:
            return "failed", str(refusal)
        except Exception as error:
            if is_idempotent and attempts_before + 1 < ATTEMPTS:
                raise  # the host tries again, with the same key
            doubt = f"{type(error).__name__}: {error}".removesuffix(": ")
        else:
            return "delivered", ""
    return await _look_up(step, effect, call, doubt)


async def _look_up(step: Step, effect: Outgoing, call: Tool, doubt: str) -> tuple[Status, str]:
    lookup = body_for(step.agent.tools.lookups, type(call))
    try:
        answer = await bodies.call_outside(step, lookup, call, effect.key) if lookup else None
    except Exception as error:
        log.warning("lookup failed", effect=effect.key, error=type(error).__name__)
        answer = None
    if not isinstance(answer, bool):
        return "unknown", doubt
    return "delivered" if answer else "failed", f"{doubt}; settled by its lookup"


def _compensation(step: Step, effect: Outgoing) -> Body | None:
    signature = step.rules.tools.get(effect.tool)
    return body_for(step.agent.tools.compensations, signature.tool) if signature else None


def _undo(connection: Lent, step: Step, effect: Outgoing, contention: ledger.Contention) -> None:
    run, purpose = step.run, digest(["compensation", effect.key])
    ordinal = run.commits + 1
    lock_run(connection, run.id)
    # After a reset, another fork may have made this commit, perhaps among others.
    while (
        receipt := ledger.find_receipt(connection, run.id, ordinal)
    ) and receipt.digest != purpose:
        ordinal += 1
    if receipt is None:
        body = _compensation(step, effect)
        if body is None:
            raise Refusal("the agent no longer has one")
        call = bodies.typed_call(bodies.signature_named(step, effect.tool), effect.arguments)
        with opened(step, connection, contention, commits=True) as workspace:
            _, made = workspace.transaction.write(
                lambda handles: bodies.call_inside(
                    step, body, call, handles, run.facts, key=effect.key
                ),
                f"{effect.key}:compensation",
                is_last=True,
            )
            ledger.check_invariants(workspace.transaction, step.agent.tools.invariants, made)
            workspace.transaction.confirm()
        changes = tuple(each.written() for each in made)
        receipt = ledger.Receipt(run.id, ordinal, purpose, changes, (), (), run.now)
        ledger.write_receipt(connection, receipt)
    step.add(committed(receipt, compensates=effect.key))
