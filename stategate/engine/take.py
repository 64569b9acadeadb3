"""Taking an order: load the run at its head, do the one thing that it needs, and record it."""

import time
from collections.abc import AsyncIterator
from typing import cast

from sqlalchemy import Connection

from stategate import journal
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
from stategate.engine.views import replayed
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


async def take(deployment: Deployment, order: Order) -> Progress:
    IS_SLOW.set("stalled" in order and order["stalled"]["kind"] in _HOLD_UPS)
    step, done = await _open(deployment, order)
    try:
        stalls.give_way(step)
        done = done or await _do(step)
    except Exception as error:
        if (shown := await stalls.announce(step, error)) is error:
            raise
        raise shown from None
    if done.view.run.id == order["run"]:  # and not the run that a start has repeated
        for each in EXTENSIONS:
            await each.after_step(step, done)
    return _progress(step, done)


async def drive(deployment: Deployment, order: Order) -> AsyncIterator[Progress]:
    """The loop within a process: step after step, until the run waits, ends or needs a subagent."""
    while True:
        yield (made := await take(deployment, order))
        kind = made["next"]["do"]
        if kind == "wait" or kind == "finish" or "child" in made["next"]:
            return
        order = {**order, "do": kind, "head": made["head"], "payload": {}}


async def sprint(deployment: Deployment, order: Order) -> Progress:
    """Express mode: many steps for one order. Run again, it finds each of them in the journal."""
    began, steps = time.monotonic(), drive(deployment, order)
    made = await anext(steps)
    try:
        while made["next"].get("express") and time.monotonic() - began <= SPRINT_SECONDS:
            latest = await anext(steps)
            made = latest | {"status": made["status"] | latest["status"]}
    except StopAsyncIteration:
        pass
    except Exception as error:
        order = {**order, "do": cast(StepKind, made["next"]["do"])}
        if not stalls.is_permanent(deployment, order, error):
            made["stalled"] = stalls.stall_of(deployment, order, error)
            made["pause"] = stalls.pause_after(deployment, order, error, 1)
            stalls.report(order, order["run"], 1, made["stalled"], error)
    return made


def _progress(step: Step, done: Done) -> Progress:
    run, known = done.view.run, step.before.status  # which the host has already
    after = plan(Step(step.deployment, step.order, done.view), done.need)
    changed = {k: v for k, v in done.view.status.items() if k not in known or known[k] != v}
    made: Progress = {"head": done.view.head.hash, "next": after, "status": changed}
    made["age"] = int((run.now - run.facts[run.started.fact].at).total_seconds())
    if refusals := [event.cause for event in done.events if isinstance(event, Ignored)]:
        made["refusal"] = refusals[0]
    if run.started.proposer:
        hear_caller.report(step, done, made)
    if after["do"] == "finish":
        made["result"] = result_of(run)
    elif not (isinstance(done.need, needs.Wait) and done.need.is_for_decision):
        step.deployment.views.keep(done.view)
    return made


async def _open(deployment: Deployment, order: Order) -> tuple[Step, Done | None]:
    if order["do"] == "start":
        step = await in_thread(start.first_step, deployment, order)
        return step, await in_thread(start.begin, step)
    cached = deployment.views.take(order["run"], order["head"])
    if cached and not cached.trails:
        return Step(deployment, order, cached), None

    def load(connection: Connection) -> tuple[Step, Done | None]:
        view = cached or replayed(journal.chain(connection, order["run"], order["head"]))
        step = Step(deployment, order, view)
        return step, recorded(connection, step)

    return await in_thread(deployment.database.read, load)


async def _do(step: Step) -> Done:
    if step.order["do"] == "perform" and delegate.has_reported(step):
        return await _take_report(step)
    kind, expiry = step.order["do"], stalls.expiry(step)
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
    return await in_thread(write_step, step)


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
