"""Putting what is staged to people. Nobody is asked to approve what could not commit."""

from stategate import ledger
from stategate.engine.rechecking import from_the_start
from stategate.engine.step import Done, Step
from stategate.engine.workspace import Workspace, rehearse
from stategate.engine.write import write_step
from stategate.gate import needs, people, refusals
from stategate.gate.changes import Change


def ask(step: Step) -> Done:
    if step.run.staged:
        step.adopt(rehearse(step, lambda workspace: _tried(step, workspace)))
    if isinstance(step.advance(), needs.Ask):
        step.add(people.request(step.rules, step.run))
    return write_step(step)


def check_edit(step: Step) -> None:
    """Raises `NoLongerPossible` or `Violation`, where `ask` would end the run."""

    def check(workspace: Workspace) -> None:
        workspace.redo(step.run.staged, is_whole=True)
        workspace.check_invariants()

    if step.run.staged:
        rehearse(step, check)


def _tried(step: Step, workspace: Workspace) -> Step:
    def trial() -> list[tuple[Change, ...]]:
        first = Workspace(step, workspace.transaction)
        from_the_start(
            step, first
        )  # on the same facts, or one that had changed would look generated
        return first.changes

    mine = from_the_start(step, workspace, workspace.transaction.trial(trial))
    try:
        if isinstance(mine.advance(), needs.Ask):
            workspace.check_invariants()
    except ledger.Violation as broken:
        mine.add(refusals.violated(mine.run, broken.rule, broken.reason))
    return mine
