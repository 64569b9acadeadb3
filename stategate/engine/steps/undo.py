"""Taking back a commit whose effect was not delivered: what can be undone, and its writes."""

from sqlalchemy import Connection

from stategate import ledger
from stategate.agent.agent import Body, body_for
from stategate.engine import bodies
from stategate.engine.resets import committed, compensation_digest, lock_run
from stategate.engine.stalls import is_overdue
from stategate.engine.step import Done, Step
from stategate.engine.steps.deliver import facts_for
from stategate.engine.workspace import opened
from stategate.engine.write import write_step
from stategate.errors import Refusal
from stategate.gate import events as e
from stategate.gate.effects import effects_of, undo_key
from stategate.gate.needs import Compensate, Unwind
from stategate.gate.run import Outgoing
from stategate.graph.tools import Tool
from stategate.ledger import outbox
from stategate.storage.errors import is_transient
from stategate.storage.lent import Lent
from stategate.text import clip


def unwind(step: Step, need: Unwind) -> Done:
    return write_step(step, lambda connection, step: _begin(connection, step, need.effect))


def compensate(step: Step, need: Compensate) -> Done:
    effect, contention = need.effect, ledger.Contention()
    try:
        return write_step(step, lambda c, s: _write(c, s, effect, contention))
    except Exception as error:
        is_final = isinstance(error, Refusal | ledger.Violation | ledger.Unaccountable)
        is_stopped = step.order.get("payload", {}).get("stop") or is_overdue(step)
        if not (is_final or (is_stopped and not is_transient(error))):
            raise
        detail = "; ".join(filter(None, (effect.detail, f"its compensation failed: {error}")))
        step.add(e.Delivered(effect=effect.key, status=effect.status, detail=clip(detail, 500)))
        return write_step(step)


def _begin(connection: Connection, step: Step, cause: Outgoing) -> None:
    run, tools, effects = step.run, step.agent.tools, effects_of(step.run, cause.commit)
    # While it may have arrived, taking back what it rests on could do the harm.
    undoable = [] if cause.status == "unknown" else effects
    undos = [x for x in undoable if x.status == "delivered" and _body(step, tools.undos, x)]
    due = [x for x in undoable if not x.compensation and _body(step, tools.compensations, x)]
    for each in effects:
        if each.status == "pending":
            outbox.mark(connection, each.key, "skipped", "", run.now)
    for each in undos:
        outbox.enqueue(connection, undo_key(each.key), run.id, each.tool, each.arguments, run.now)
    step.add(
        e.Unwinding(
            cause=cause.key,
            undos=tuple(each.key for each in undos),
            compensations=tuple(each.key for each in due),
        )
    )


def _body(step: Step, among: dict[type[Tool], Body], effect: Outgoing) -> Body | None:
    info = step.rules.tools.get(effect.tool)
    return body_for(among, info.tool) if info else None


def _write(connection: Lent, step: Step, effect: Outgoing, contention: ledger.Contention) -> None:
    run, purpose = step.run, compensation_digest(effect.key)
    ordinal = effect.commit + 1
    lock_run(connection, run.id)
    # After a reset, another fork may have made this commit, perhaps among others.
    while (
        receipt := ledger.find_receipt(connection, run.id, ordinal)
    ) and receipt.digest != purpose:
        ordinal += 1
    if receipt is None:
        body = _body(step, step.agent.tools.compensations, effect)
        if body is None:
            raise Refusal("the agent no longer has one")
        tool, facts = bodies.tool_named(step, effect.tool), facts_for(step, effect)
        call = bodies.typed_call(tool, effect.arguments, effect.takes)
        with opened(step, connection, contention, commits=True) as workspace:
            _, made = workspace.transaction.write(
                lambda handles: bodies.call_inside(
                    step, body, call, handles, facts, key=effect.key
                ),
                f"{effect.key}:compensation",
                body.limit,
                is_last=True,
            )
            ledger.check_invariants(workspace.transaction, step.agent.tools.invariants, made)
            workspace.transaction.confirm()
        changes = tuple(each.written() for each in made)
        receipt = ledger.Receipt(run.id, ordinal, purpose, changes, (), (), run.now)
        ledger.write_receipt(connection, receipt)
    step.add(committed(receipt, compensates=effect.key))
