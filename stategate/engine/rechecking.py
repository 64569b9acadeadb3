"""Doing a run's work again in one transaction: its guards, on facts as they are, and its writes."""

from collections.abc import Sequence

from stategate import ledger
from stategate.engine import bodies
from stategate.engine.rereading import Rereader
from stategate.engine.stalls import Masked, in_words
from stategate.engine.step import Step
from stategate.engine.workspace import NoLongerPossible, Workspace, rehearse
from stategate.errors import Refusal
from stategate.gate import events as e
from stategate.gate import needs
from stategate.gate.changes import Change
from stategate.gate.refusals import denial_by
from stategate.gate.run import Passed
from stategate.graph.markers import marks
from stategate.masking import masked
from stategate.storage.errors import is_transient

Trial = Sequence[tuple[Change, ...]]  # what each write did before, in the same transaction


def recheck(step: Step, workspace: Workspace, *, is_whole: bool, trial: Trial = ()) -> Step:
    """The step once the gate has gone through `run.recheck`, or with what it has to read first."""
    mine = step.fork()
    reader = Rereader(mine, workspace)
    try:
        workspace.redo(mine.run.staged)  # those that passed before a freeze
        while (need := mine.advance()) and mine.run.recheck:
            passed = mine.run.way[mine.run.recheck[0]]
            if isinstance(need, needs.Look):
                mine.add(reader.look(passed, need.tool, need.arguments))
            elif isinstance(need, needs.Perform):
                mine.add(
                    _performed(mine, workspace, reader, passed, is_whole=is_whole, trial=trial)
                )
            else:
                break
    except NoLongerPossible as refused:
        mine.add(refused.denial)
    except Exception as error:
        if is_transient(error) or mine.run.secrets == step.run.secrets:
            raise
        # What was read here is rolled back, and with it the run's knowledge of what to mask.
        raise Masked(masked(in_words(error), mine.run.secrets)) from None
    return mine if reader.outdated is None else _with(step, reader.outdated)


def from_the_start(step: Step, workspace: Workspace, trial: Trial = ()) -> Step:
    """Every decision since the last commit."""
    mine = recheck(
        _with(step, e.Rechecking(unguarded=step.run.is_upgraded or None)),
        workspace,
        is_whole=True,
        trial=trial,
    )
    last = mine.events[-1][0]
    return _with(step, last) if isinstance(last, e.Outdated) else mine


def restage(step: Step) -> None:
    """The graph has changed, so what is staged has to pass the new one."""
    is_whole = step.run.request is not None
    step.adopt(rehearse(step, lambda workspace: recheck(step, workspace, is_whole=is_whole)))


def _performed(
    step: Step,
    workspace: Workspace,
    reader: Rereader,
    passed: Passed,
    *,
    is_whole: bool,
    trial: Trial,
) -> e.Performed | e.Denied:
    run, done = step.run, len(workspace.changes)
    call = run.running or passed.call
    tool = bodies.tool_named(step, str(call.tool))
    is_last = is_whole and not any(run.way[n].call.tool_kind == "write" for n in run.recheck[1:])
    try:
        facts = reader.facts_for(passed, bodies.body_for_call(step, tool))
        before = trial[done] if trial[done:] else ()
        made = workspace.write(
            passed, call.arguments, facts, len(run.staged), is_last=is_last, trial=before
        )
    except (Refusal, ledger.Unaccountable) as refusal:
        return denial_by(call, refusal, "recheck")
    result, hidden = bodies.recorded(made.fact), tool.tool.hidden or None
    return e.Performed(
        tool=tool.name,
        result=result,
        changes=made.changes,
        hidden=hidden,
        value=tool.value_in(made.fact),
        **marks(made.fact),
    )


def _with(step: Step, event: e.Event) -> Step:
    mine = step.fork()
    mine.add(event)
    return mine
