"""A person's signal: checked, heard by the gate, and recorded whether it is taken or refused."""

from datetime import datetime

from sqlalchemy import Connection

from stategate import journal, ledger
from stategate.agent.sealing import unseal
from stategate.engine import rechecking
from stategate.engine.extension import EXTENSIONS
from stategate.engine.stalls import in_words
from stategate.engine.step import Done, Step
from stategate.engine.steps import ask, deliver, perform
from stategate.engine.workspace import NoLongerPossible
from stategate.engine.write import write_step
from stategate.errors import InputError
from stategate.gate import events as e
from stategate.gate import signals as s
from stategate.gate.advance import over_value
from stategate.gate.audience import Person
from stategate.gate.edits import Edit
from stategate.gate.needs import Look, Perform, Wait
from stategate.gate.people import hear
from stategate.gate.wording import denial_plainly
from stategate.masking import masked
from stategate.storage.attachments import require_uploaded
from stategate.storage.errors import is_transient
from stategate.storage.threads import in_thread
from stategate.text import clip


async def answer(step: Step) -> Done:
    name, by = step.order["payload"]["signal"], ""
    try:
        signal = s.read_signal(name, step.order["payload"]["body"])
        if sealed := getattr(signal, "sealed", None):
            signal = s.read_signal(name, unseal(step.deployment.seal_secret, sealed))
        by = getattr(signal, "by", "")
        if isinstance(signal, s.Say):
            for each in EXTENSIONS:
                each.on_words(step, signal.text)
            if files := signal.attachments:
                workflow = step.run.started.workflow_id
                await in_thread(step.database.read, lambda c: require_uploaded(c, workflow, files))
        if step.order["payload"].get("held") and s.is_unaddressed(signal):
            await _require_sent_since_asked(step, name)
        if isinstance(signal, s.Revise) and signal.arguments:
            await _catch_up(step)
        events = hear(step.rules, step.run, signal, _sender(step, signal))
        if isinstance(signal, s.Revise) and signal.arguments:
            await _edit(step, signal, events)
        elif isinstance(settled := events[0], e.Delivered):
            return await in_thread(
                write_step, step, lambda c, s: deliver.write_outcome(c, s, settled)
            )
        else:
            step.add(*events)
    except InputError as error:
        cause = masked(clip(str(error), 600), step.run.secrets)
        step.add(e.Ignored(signal=name, cause=cause, by=by))
    return await in_thread(write_step, step)


async def _require_sent_since_asked(step: Step, name: str) -> None:
    """An answer that names nothing must not count for what was asked after it was sent."""
    sent = datetime.fromisoformat(step.order["sent"])

    def is_early(connection: Connection) -> bool:
        entries = list(journal.chain(connection, step.run.id, step.before.head.hash))
        return any(isinstance(x.event, e.Requested | e.Frozen) and x.at > sent for x in entries)

    if await in_thread(step.database.read, is_early):
        raise InputError(f"the run was not waiting for {name} when it was sent")


def _sender(step: Step, signal: s.Signal) -> Person:
    run, need = step.run, step.advance()
    if isinstance(signal, s.Say):
        return Person("")
    subject = need.subject if isinstance(need, Wait) else ""
    if isinstance(signal, s.Verdict) and signal.request:
        subject = signal.request  # so that a stale request is refused as stale, not as forged
    is_user = isinstance(signal, s.Verdict) and bool(run.request and run.request.asked.confirmation)
    return step.deployment.approvers.sender(signal, run.id, subject, is_user=is_user)


async def _catch_up(step: Step) -> None:
    """After a deploy, what is staged has to pass the new graph before it can be edited."""
    while isinstance(need := step.advance(), Look | Perform) and step.run.request:
        if isinstance(need, Look) and step.run.wanted:
            await perform.look(step, need)
        else:
            await in_thread(rechecking.restage, step)


async def _edit(step: Step, signal: s.Revise, opening: list[e.Event]) -> None:
    trial = step.fork()
    try:
        step.adopt(await _edited(step, trial, signal, opening))
    except Exception as error:
        # This step is retried for ever, so a body that fails would hold up every later signal.
        if is_transient(error):
            raise
        is_ours = isinstance(error, InputError)
        cause = str(error) if is_ours else f"the edit cannot be checked: {in_words(error)}"
        raise InputError(masked(cause, trial.run.secrets)) from None


async def _edited(step: Step, trial: Step, signal: s.Revise, opening: list[e.Event]) -> Step:
    """The step with the edit staged. A refused edit raises, and leaves the old request standing."""
    place = getattr(opening[0], "place", 0)
    edit = Edit.of(step.rules, step.run, place, signal.arguments or {}, signal.digits)
    trial.add(*opening)
    while not edit.is_done:
        verdict = edit.decide(step.rules, trial.run)
        if isinstance(verdict, Look):
            await perform.look(trial, verdict)
            _require_sound(trial)
            continue
        if isinstance(verdict, e.Denied):
            raise _refusal(verdict)
        if reason := over_value(trial.run, verdict):
            raise InputError(f"the edit is refused: {reason}")
        trial.add(verdict)
        if trial.run.running:
            await perform.perform(trial, Perform(trial.run.running))
        _require_sound(trial)
        edit = edit.after(step.rules, verdict)
    try:
        await in_thread(ask.check_edit, trial)
    except ledger.Violation as broken:
        raise InputError(f"the edit is refused: {broken.reason}") from None
    except NoLongerPossible as refused:
        raise _refusal(refused.denial) from None
    return trial


def _require_sound(trial: Step) -> None:
    if isinstance(last := trial.events[-1][0], e.Denied):
        raise _refusal(last)


def _refusal(denial: e.Denied) -> InputError:
    cause = f"the edit is refused: {denial_plainly(denial)}"
    return InputError(masked(cause, denial.secrets))
