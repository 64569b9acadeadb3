"""The commit: guards, writes, invariants, limits, receipt, outbox and journal, at once."""

from collections.abc import Iterable
from decimal import Decimal

from sqlalchemy import Connection

from stategate import ledger
from stategate.engine.rechecking import from_the_start
from stategate.engine.resets import committed, is_overtaken, own_up
from stategate.engine.step import Done, Step
from stategate.engine.workspace import opened
from stategate.engine.write import write_step
from stategate.gate import events as e
from stategate.gate import needs, refusals
from stategate.gate.advance import end
from stategate.graph.states import Limit
from stategate.ledger import outbox
from stategate.storage.lent import Lent


class _Stopped(Exception):
    """Rolls the transaction back. `step` has the decisions that were made in it."""

    def __init__(self, step: Step, *events: e.Event) -> None:
        step.add(*events)
        self.step = step


def commit(step: Step, need: needs.Commit) -> Done:
    contention = ledger.Contention()
    try:
        return write_step(step, lambda c, s: _commit(c, s, need.limits, contention))
    except _Stopped as stopped:
        step.adopt(stopped.step)
    except ledger.Violation as broken:
        step.add(refusals.violated(step.run, broken.rule, broken.reason))
    return write_step(step)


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
        outbox.enqueue(connection, each["key"], run.id, each["tool"], each["arguments"], run.now)
    step.add(committed(receipt, request=request))


def _do_again(connection: Lent, step: Step, contention: ledger.Contention) -> None:
    with opened(step, connection, contention, commits=True) as workspace:
        step.adopt(from_the_start(step, workspace))
        if not isinstance(step.advance(), needs.Commit):
            raise _Stopped(step)
        try:
            workspace.check_invariants()
        except ledger.Violation as broken:
            raise _Stopped(step, refusals.violated(step.run, broken.rule, broken.reason)) from None
        workspace.transaction.confirm()


def _count(connection: Connection, step: Step, limits: Iterable[Limit]) -> None:
    rules, run = step.rules, step.run
    counted = {
        limit: [
            ledger.Tally(limit.name, key, amount, Decimal(limit.at_most), limit.window)
            for key, amount in refusals.counted_by(limit, rules, run)
        ]
        for limit in refusals.limits_on(run, limits)
    }
    ledger.take_turn(connection, [tally for tallies in counted.values() for tally in tallies])
    for limit, tallies in counted.items():
        if over := ledger.exceeded(connection, tallies, run.now):
            raise _Stopped(step, refusals.over(limit, rules, run, over[0].key, over[1]))
        ledger.count(connection, tallies, run.id, run.now)
