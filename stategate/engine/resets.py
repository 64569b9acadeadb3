"""A reset rewinds a run but no SQL. These see to it that the run owns up to what was committed."""

from collections.abc import Iterator

from sqlalchemy import Connection, bindparam, select

from stategate import journal, ledger
from stategate.engine.step import Step
from stategate.gate import events as e
from stategate.gate.wording import change_in_words
from stategate.jsondata import digest
from stategate.storage.schema import runs

_LOCK = select(runs.c.outcome).where(runs.c.id == bindparam("run")).with_for_update(key_share=True)


def committed(receipt: ledger.Receipt, **more: object) -> e.Committed:
    names = ("ordinal", "digest", "changes", "effects", "approvers")
    return e.Committed.model_validate({name: getattr(receipt, name) for name in names} | more)


def own_up(step: Step, receipt: ledger.Receipt) -> None:
    """Take a commit that this fork did not make as done, deliver its effects, and end the run."""
    what = "; ".join(map(change_in_words, receipt.changes[:5])) or "effects only"
    reason = f"the run was reset after its commit {receipt.ordinal}, which stands ({what})"
    step.add(
        committed(receipt, repeated=True),
        e.Denied(
            by="recheck", state=step.run.state, cause="refused", rule="receipt", reason=reason
        ),
    )


def lock_run(connection: Connection, run_id: str) -> str | None:
    """Wait for a commit of the run that is in flight, and keep others out. Returns its outcome."""
    outcome: str | None = connection.scalar(_LOCK, {"run": run_id})
    return outcome


def is_overtaken(connection: Connection, step: Step) -> bool:
    """Whether another execution has ended the run since this one's last step.

    A reset does not stop an activity that is under way.
    """
    run, head = step.run, step.before.head
    if lock_run(connection, run.id) is None:
        return False
    return journal.execution_at(connection, run.id, head) == step.execution


def adopt_earlier_commits(connection: Connection, ending: Step) -> Step:
    """The step as it is, or one that first owns up to what another fork has committed."""
    run = ending.run
    if ending.execution == run.id or not ending.events:
        return ending
    lock_run(connection, run.id)
    unknown = [each for each in _own_commits(connection, run.id) if each.ordinal > run.commits]
    if not unknown:
        return ending
    step = Step(ending.deployment, ending.order, ending.before)
    step.add(*(event for event, _ in ending.events if not isinstance(event, e.Ended)))
    for receipt in unknown:
        own_up(step, receipt)
    return step


def compensation_digest(effect: str) -> str:
    return digest(["compensation", effect])


def _own_commits(connection: Connection, run_id: str) -> Iterator[ledger.Receipt]:
    """All but compensations, which a fork finds when it comes to their effects."""
    compensations: set[str] = set()
    ordinal = 1
    while receipt := ledger.find_receipt(connection, run_id, ordinal):
        compensations |= {compensation_digest(each["key"]) for each in receipt.effects}
        if receipt.digest not in compensations:
            yield receipt
        ordinal += 1
