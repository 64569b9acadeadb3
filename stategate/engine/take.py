"""Taking an order: load the run at its head, do the one thing that it needs, and record it."""

import time
from collections.abc import AsyncIterator
from typing import cast

from sqlalchemy import Connection

from stategate.engine import rechecking, stalls
from stategate.engine.deployment import Deployment
from stategate.engine.extension import EXTENSIONS
from stategate.engine.plan import STEP_KINDS, plan
from stategate.engine.protocol import Order, Progress, StepKind
from stategate.engine.status import result_of
from stategate.engine.step import Done, Step
from stategate.engine.steps import (
    answer,
    ask,
    commit,
    delegate,
    deliver,
    hear_caller,
    notify,
    perform,
    propose,
    start,
    undo,
)
from stategate.engine.steps.spend import charge
from stategate.engine.views import caught_up
from stategate.engine.write import recorded, write_step
from stategate.gate import needs
from stategate.gate.advance import end
from stategate.gate.events import Abandoned, Ended, Ignored
from stategate.gate.signals import Propose
from stategate.storage.errors import Locked, TimedOut
from stategate.storage.threads import IS_SLOW, in_body_thread, in_thread
from stategate.text import clip

SPRINT_SECONDS = 2.0  # after which a sprint starts no further step, so that Temporal hears of it
_HOLD_UPS = (Locked.__name__, TimedOut.__name__)
_OWED = (needs.Deliver, needs.Unwind, needs.Compensate, needs.Finish)


async def take(deployment: Deployment, order: Order, until: float = 0) -> Progress:
    """Before the moment `until`, the step also takes in the local work that follows it."""
    IS_SLOW.set("stalled" in order and order["stalled"]["kind"] in _HOLD_UPS)
    step, done = await _open(deployment, order)
    failure = None
    try:
        stalls.give_way(step)
        if not (done := done or await _meet(step, order["do"])):
            done, failure = await _write_with_what_follows(step, until)
    except Exception as error:
        if (shown := await stalls.announce(step, error)) is error:
            raise
        raise shown from None
    if done.view.run.id == order["run"]:  # and not the run that a start has repeated
        for each in EXTENSIONS:
            await each.after_step(step, done)
    made = _progress(step, done)
    if failure and made["next"]["do"] not in ("wait", "finish"):
        failed = Step(deployment, _following(order, made), done.view)
        _note_stall(deployment, failed.order, made, await stalls.announce(failed, failure))
    return made


async def drive(deployment: Deployment, order: Order, until: float = 0) -> AsyncIterator[Progress]:
    """The loop within a process: step after step, until the run waits, ends or needs a subagent."""
    while True:
        yield (made := await take(deployment, order, until))
        if made["next"]["do"] in ("wait", "finish") or "child" in made["next"]:
            return
        order = _following(order, made)


async def sprint(deployment: Deployment, order: Order) -> Progress:
    """Express mode: many steps for one order. Run again, it finds each of them in the journal."""
    until = time.monotonic() + SPRINT_SECONDS
    steps = drive(deployment, order, until)
    made = await anext(steps)
    try:
        while made["next"].get("express") and "stalled" not in made:
            if time.monotonic() > until and not deployment.views.is_ready(order["run"]):
                break
            latest = await anext(steps)
            made = latest | {"status": made["status"] | latest["status"]}
    except StopAsyncIteration:
        pass
    except Exception as error:
        _note_stall(deployment, _following(order, made), made, error)
    return made


def _following(order: Order, made: Progress) -> Order:
    return {**order, "do": cast(StepKind, made["next"]["do"]), "head": made["head"], "payload": {}}


def _note_stall(deployment: Deployment, order: Order, made: Progress, error: Exception) -> None:
    if not stalls.is_permanent(deployment, order, error):
        made["stalled"] = stalls.stall_of(deployment, order, error)
        made["pause"] = stalls.pause_after(deployment, order, error, 1)
        stalls.report(order, order["run"], 1, made["stalled"], error)


async def _write_with_what_follows(step: Step, until: float) -> tuple[Done, Exception | None]:
    """One transaction for a turn, its local tools, and the commit or the next turn's reservation.

    If any of that fails, what came before is written alone, and the failure is returned with it.
    """
    then, failure, done = None, None, None
    try:
        while not (done or then) and time.monotonic() < until and (need := _at_hand(step)):
            if not isinstance(need, needs.Propose):
                done = await _meet(step, STEP_KINDS[type(need)])
            elif isinstance(made := await propose.make_ready(step, need), Done):
                done = made
            elif not (then := made):
                break
    except Exception as error:
        failure = error
    return done or await in_thread(write_step, step, None, then), failure


def _at_hand(step: Step) -> needs.Need | None:
    """The next need, if meeting it asks nothing of the outside that a crash could not repeat."""
    step.read_clock()
    ahead = step.fork()
    after = plan(ahead, need := ahead.advance())
    is_local = after["do"] in ("look", "perform") and after.get("local")
    if not (after.get("express") and (is_local or after["do"] in ("commit", "propose"))):
        return None
    step.adopt(ahead)
    return need


def _progress(step: Step, done: Done) -> Progress:
    run, known = done.view.run, step.before.status  # which the host has already
    after = plan(Step(step.deployment, step.order, done.view), done.need)
    changed = {k: v for k, v in done.view.status.items() if k not in known or known[k] != v}
    made: Progress = {"head": done.view.head.hash, "next": after, "status": changed}
    made["age"] = int((run.now - run.facts[run.started.fact].at).total_seconds())
    if refusals := [event.cause for event in done.events if isinstance(event, Ignored)]:
        made["refusal"] = refusals[0]
    if step.agent.express and run.started.people:
        made["holds"] = True
    if run.started.proposer:
        hear_caller.report(step, done, made)
    if after["do"] == "finish":
        made["result"] = result_of(run)
    elif not isinstance(done.need, needs.Wait):
        step.deployment.views.keep(done.view)
    elif not done.need.is_for_decision or (run.request and run.request.asked.confirmation):
        step.deployment.views.keep(done.view, is_idle=True)
    return made


async def _open(deployment: Deployment, order: Order) -> tuple[Step, Done | None]:
    if order["do"] == "start":
        return await in_thread(start.start, deployment, order)
    cached = deployment.views.take(order["run"])
    if cached and cached.head.hash == order["head"] and not cached.trails:
        return Step(deployment, order, cached), None

    def load(connection: Connection) -> tuple[Step, Done | None]:
        view = caught_up(connection, order["run"], order["head"], cached)
        step = Step(deployment, order, view)
        return step, recorded(connection, step)

    return await in_thread(deployment.database.read, load)


async def _meet(step: Step, kind: StepKind) -> Done | None:
    """The step, if it had to be written. Otherwise what was done has been added to it."""
    if kind == "perform" and delegate.has_reported(step):
        return await _take_report(step)
    expiry = stalls.expiry(step)
    if expiry and kind in ("propose", "look", "perform", "ask", "commit"):
        return await in_thread(write_step, step, lambda c, s: _end(c, s, expiry))
    need = step.advance()
    if kind == "end" and isinstance(need, needs.Wait) and need.signal == "reconcile":
        step.add(Abandoned(reason=step.order["payload"]["reason"]))
        need = step.advance()
    if kind == "answer":
        is_call = step.order["payload"]["signal"] == Propose.name and step.run.started.proposer
        return await (hear_caller.hear if is_call else answer.answer)(step)
    if kind == "end" and not isinstance(need, _OWED):
        payload = step.order["payload"]
        ended = end(step.run, payload["outcome"], clip(payload["reason"], 1000))
        return await in_thread(write_step, step, lambda c, s: _end(c, s, ended))
    if kind == "notify" and isinstance(need, needs.Wait):
        if notice := notify.due_notice(step, need):
            wait = need
            step.add(await in_body_thread(lambda: notify.notify(step, wait, notice)))
    elif kind == STEP_KINDS.get(type(need)):  # unless time or an upgrade has changed what is needed
        match need:
            case needs.Propose():
                return await propose.propose(step, need)
            case needs.Look() | needs.Perform() if step.run.recheck and not step.run.wanted:
                await in_thread(rechecking.restage, step)
            case needs.Look():
                await perform.look(step, need)
            case needs.Perform() if not delegate.is_under_way(step):
                await perform.perform(step, need)
            case needs.Ask():
                return await in_thread(ask.ask, step)
            case needs.Commit():
                return await in_thread(commit.commit, step, need)
            case needs.Deliver():
                return await deliver.deliver(step, need)
            case needs.Unwind():
                return await in_thread(undo.unwind, step, need)
            case needs.Compensate():
                return await in_thread(undo.compensate, step, need)
    return None


async def _take_report(step: Step) -> Done:
    """The subagent is paid for first, as its answer may end the run."""
    answered = step.fork()
    if step.run.running and delegate.is_under_way(step):
        await perform.perform(answered, needs.Perform(step.run.running))

    def work(connection: Connection, step: Step) -> None:
        delegate.charge(connection, step)
        step.add(*(event for event, _ in answered.events))

    return await in_thread(write_step, step, work)


def _end(connection: Connection, step: Step, ended: Ended) -> None:
    if delegate.is_under_way(step):
        delegate.charge(connection, step)
    charge(connection, step)
    step.add(ended)
