"""The commit: guards, writes, invariants, limits, receipt, outbox and journal, at once."""

from collections.abc import Iterable
from decimal import Decimal

from sqlalchemy import Connection

from stategate import ledger
from stategate.engine.receipts import committed, is_overtaken, own_up
from stategate.engine.rechecking import from_the_start
from stategate.engine.recording import Done, record
from stategate.engine.step import Step
from stategate.engine.workspace import opened
from stategate.gate import events as e
from stategate.gate.advance import end, escalate
from stategate.gate.graph import Limit
from stategate.gate.needs import Transact
from stategate.storage.lent import Lent


class _Stopped(Exception):
    """Rolls the transaction back. `step` has the decisions that were made in it."""

    def __init__(self, step: Step, *events: e.Event) -> None:
        step.add(*events)
        self.step = step


def commit(step: Step, need: Transact) -> Done:
    contention = ledger.Contention()
    try:
        return record(step, lambda c, s: _commit(c, s, need.limits, contention), alone=True)
    except _Stopped as stopped:
        step.adopt(stopped.step)
    except ledger.Broken as broken:
        step.add(ended_by(step, broken))
    return record(step)


def _commit(
    connection: Lent, step: Step, limits: tuple[Limit, ...], contention: ledger.Contention
) -> None:
    run, ordinal, digest = step.run, step.run.commits + 1, step.run.digest
    request = run.approved.asked.id if run.approved else None
    has_ended = is_overtaken(connection, step)  # and a twin of this attempt waits here
    if earlier := ledger.find_receipt(connection, run.id, ordinal):
        if earlier.digest == digest:
            step.add(committed(earlier, request=request, repeated=True))
        else:
            own_up(step, earlier)
        return
    if has_ended:
        step.add(end(run, "rejected", "the run was reset, and has ended since", "reset"))
        return
    _do_again(connection, step, contention)
    _count(connection, step, limits)
    run = step.run
    effects = tuple(
        {"key": f"{run.id}:{ordinal}:{n}", **each} for n, each in enumerate(run.staged_effects, 1)
    )
    approvers = run.approved.approvers if run.approved else ()
    changes = tuple(each.written() for each in run.staged_changes)
    receipt = ledger.Receipt(run.id, ordinal, digest, changes, effects, approvers, run.now)
    ledger.write_receipt(connection, receipt)
    for each in effects:
        ledger.enqueue(connection, each["key"], run.id, each["tool"], each["arguments"], run.now)
    step.add(committed(receipt, request=request))


def _do_again(connection: Lent, step: Step, contention: ledger.Contention) -> None:
    with opened(step, connection, contention, commits=True) as workspace:
        step.adopt(from_the_start(step, workspace))
        if not isinstance(step.settle(), Transact):
            raise _Stopped(step)
        try:
            workspace.check_invariants()
        except ledger.Broken as broken:
            raise _Stopped(step, ended_by(step, broken)) from None
        workspace.transaction.confirm()


def _count(connection: Connection, step: Step, limits: Iterable[Limit]) -> None:
    run = step.run
    # Hard limits first: no person should be asked for what one of them would stop anyway.
    ordered = sorted(limits, key=lambda limit: not limit.hard)
    counted = [(each, _tallies(step, each)) for each in ordered if each.hard or not run.reviewed]
    ledger.take_turn(connection, [tally for _, tallies in counted for tally in tallies])
    for limit, tallies in counted:
        if over := ledger.exceeded(connection, tallies, run.now):
            whose = f" for {limit.per} {over[0].key}" if limit.per else ""
            reason = f"{limit.name}{whose} would be {over[1]}, which is over {limit.at_most}"
            if limit.hard:
                raise _Stopped(step, end(run, "rejected", reason, limit.name))
            raise _Stopped(step, escalate(step.rules, run, limit.name, reason))
        ledger.count(connection, tallies, run.id, run.now)


def _tallies(step: Step, limit: Limit) -> list[ledger.Tally]:
    calls = (each.call for each in step.run.staged)
    return [
        ledger.Tally(
            limit.name,
            str(call.arguments[limit.per]) if limit.per else "",
            abs(Decimal(str(call.arguments[limit.sum] or 0))) if limit.sum else Decimal(1),
            Decimal(limit.at_most),
            limit.window,
        )
        for call in calls
        if issubclass(step.rules.tools[str(call.tool)].tool, limit.tool)
    ]


def ended_by(step: Step, broken: ledger.Broken) -> e.Ended:
    reason = f"nothing was written, because {broken.rule} would not hold: {broken.reason}"
    return end(step.run, "rejected", reason, broken.rule)
