"""Taking back a commit whose effect was not delivered: what can be undone, and its writes."""

from sqlalchemy import Connection

from stategate import ledger
from stategate.engine import bodies
from stategate.engine.effects import facts_for
from stategate.engine.receipts import committed, lock_run
from stategate.engine.recording import Done, record
from stategate.engine.stalls import is_overdue
from stategate.engine.step import Step
from stategate.engine.toolbox import Body, body_for
from stategate.engine.workspace import opened
from stategate.errors import Refusal
from stategate.gate import events as e
from stategate.gate.effects import effects_of, undo_key
from stategate.gate.needs import Compensate, Unwind
from stategate.gate.parsing import clip, digest
from stategate.gate.run import Outgoing
from stategate.gate.tools import Tool
from stategate.storage.errors import is_transient
from stategate.storage.lent import Lent


def unwind(step: Step, need: Unwind) -> Done:
    return record(step, lambda connection, step: _begin(connection, step, need.effect))


def compensate(step: Step, need: Compensate) -> Done:
    effect, contention = need.effect, ledger.Contention()
    try:
        return record(step, lambda c, s: _write(c, s, effect, contention), alone=True)
    except Exception as error:
        is_final = isinstance(error, Refusal | ledger.Broken | ledger.Unaccountable)
        is_stopped = step.order.get("payload", {}).get("stop") or is_overdue(step)
        if not (is_final or (is_stopped and not is_transient(error))):
            raise
        detail = "; ".join(filter(None, (effect.detail, f"its compensation failed: {error}")))
        step.add(e.Delivered(effect=effect.key, status=effect.status, detail=clip(detail, 500)))
        return record(step)


def _begin(connection: Connection, step: Step, cause: Outgoing) -> None:
    run, tools, effects = step.run, step.agent.tools, effects_of(step.run, cause.commit)
    # While it may have arrived, taking back what it rests on could do the harm.
    undoable = [] if cause.status == "unknown" else effects
    undos = [x for x in undoable if x.status == "delivered" and _body(step, tools.undos, x)]
    due = [x for x in undoable if not x.compensation and _body(step, tools.compensations, x)]
    for each in effects:
        if each.status == "pending":
            ledger.settle(connection, each.key, "skipped", "", run.now)
    for each in undos:
        ledger.enqueue(connection, undo_key(each.key), run.id, each.tool, each.arguments, run.now)
    step.add(
        e.Unwinding(
            cause=cause.key,
            undos=tuple(each.key for each in undos),
            compensations=tuple(each.key for each in due),
        )
    )


def _body(step: Step, among: dict[type[Tool], Body], effect: Outgoing) -> Body | None:
    signature = step.rules.tools.get(effect.tool)
    return body_for(among, signature.tool) if signature else None


def _write(connection: Lent, step: Step, effect: Outgoing, contention: ledger.Contention) -> None:
    run, purpose = step.run, digest(["compensation", effect.key])
    ordinal = run.commits + 1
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
        tool, facts = bodies.signature_named(step, effect.tool), facts_for(step, effect)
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
