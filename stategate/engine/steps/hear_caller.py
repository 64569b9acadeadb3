"""A caller's proposal. It is written down as a model's would be, unless it was made before."""

from dataclasses import replace
from functools import partial

from stategate import journal, ledger
from stategate.agent.sealing import unseal
from stategate.engine import callers
from stategate.engine.protocol import Progress
from stategate.engine.status import sensitive_in
from stategate.engine.step import Done, Step
from stategate.engine.write import write_step
from stategate.errors import InputError
from stategate.gate import events as e
from stategate.gate.advance import end
from stategate.gate.decide import offered
from stategate.gate.needs import Finish, Wait
from stategate.gate.rulings import Ruling, out_of_turn
from stategate.gate.run import Run
from stategate.gate.signals import Propose, read_proposal
from stategate.jsondata import digest
from stategate.storage.threads import in_thread
from stategate.text import clip

MOST_OUT_OF_TURN = 100  # they cost no hop, so nothing else bounds the journal


async def hear(step: Step) -> Done:
    if not isinstance(step.advance(), Wait | Finish):  # a deploy has made work that comes first
        return await in_thread(write_step, step)
    if await _lacks_a_commit(step):  # what it would tell its caller could be false
        step.add(end(step.run, "rejected", "the run was reset after a commit", "receipt"))
        return await in_thread(write_step, step)
    run, ruling, refusal = step.run, None, None
    try:
        proposal = _proposal(step)
        if proposal.key in run.keys:
            ruling = await _first_ruling(step, proposal)
        elif not (ruling := callers.repeated(run, proposal)):
            step.add(*_heard(step, proposal))
    except InputError as error:
        # In the journal, it could be taken for the answer to the next call after a crash.
        refusal = clip(str(error), 600)
    return replace(await in_thread(write_step, step), repeated=ruling, refusal=refusal)


async def _lacks_a_commit(step: Step) -> bool:
    run = step.run
    if step.execution == run.id or run.ended or run.sending:
        return False
    find = partial(ledger.find_receipt, run_id=run.id, ordinal=run.commits + 1)
    return await in_thread(step.database.read, find) is not None


def report(step: Step, done: Done, made: Progress) -> None:
    """Add to a step's progress what the run's caller is to be told."""
    before, run = step.before.run, done.view.run
    if run.call and run.call.stands and run.call is not before.call:
        # A hash could give a sensitive argument away.
        call = run.call.tool if sensitive_in(step.rules) else run.call.fingerprint
        made["standing"] = callers.for_history(run.call.now, run) | {"call": call}
    if step.order["do"] != "answer":
        return
    heard = next((x for x in done.events if isinstance(x, e.Proposed | e.Ignored) and x.key), None)
    if heard and not _is_of_this_order(step, heard, run):
        made["again"] = True
        made.pop("refusal", None)
    elif done.refusal:
        made["refusal"] = done.refusal
    elif ruling := out_of_turn(heard, run.state) if isinstance(heard, e.Ignored) else done.repeated:
        made["ruling"] = callers.for_history(ruling, run)
        made.pop("refusal", None)
    elif step.order["payload"]["signal"] == Propose.name and not heard:
        made["again"] = True
        made.pop("refusal", None)


def _is_of_this_order(step: Step, heard: e.Proposed | e.Ignored, run: Run) -> bool:
    """A worker may die after it has written a proposal, and before Temporal has kept that."""
    if step.order["payload"]["signal"] != Propose.name:
        return False
    try:
        proposal = _proposal(step)
    except InputError:
        return False
    is_same = isinstance(heard, e.Ignored) or (run.call and callers.is_same(run.call, proposal))
    return heard.key == _key(step, proposal) and bool(is_same)


def _proposal(step: Step) -> Propose:
    proposal = read_proposal(step.order["payload"]["body"])
    if proposal.sealed:
        return read_proposal(unseal(step.deployment.seal_secret, proposal.sealed))
    return proposal


def _key(step: Step, proposal: Propose) -> str:
    return proposal.key or digest([step.run.id, step.before.head.hash])[:16]


def _heard(step: Step, proposal: Propose) -> list[e.Event]:
    run, key = step.run, _key(step, proposal)
    if not run.offer:
        cause = "the run has ended" if run.ended else "an earlier call waits for a person"
        if run.out_of_turn >= MOST_OUT_OF_TURN:
            raise InputError(f"{cause}, and {MOST_OUT_OF_TURN} calls came meanwhile: await it")
        return [e.Ignored(signal=Propose.name, cause=f"{cause}, so nothing is offered", key=key)]
    call = e.Proposal(
        id=f"call_{run.turns + 1}_1", tool=proposal.tool, arguments=proposal.arguments
    )
    tools = tuple(each.name for each in offered(step.rules, run))
    return [e.Proposed(calls=(call,), offered=tools, key=key)]


async def _first_ruling(step: Step, proposal: Propose) -> Ruling | None:
    call, head = step.run.call, step.before.head.hash
    if not (call and call.now.key == proposal.key):
        call, _ = await in_thread(
            step.database.read,
            lambda c: callers.followed(journal.chain(c, step.run.id, head), proposal.key),
        )
    return callers.first_ruling(call, proposal) if call else None
