"""Taking an order: load the run at its head, do the one thing that it needs, and record it."""

import time

from sqlalchemy import Connection

from stategate import journal
from stategate.engine import (
    abandoned,
    answers,
    asking,
    commits,
    effects,
    notices,
    proposals,
    rechecking,
    stalls,
    subagents,
    tools,
    undoing,
)
from stategate.engine.deployment import Deployment
from stategate.engine.planning import TASKS
from stategate.engine.protocol import Order, Progress
from stategate.engine.recording import Done, progress, record, recorded
from stategate.engine.spending import charge
from stategate.engine.starting import first_step
from stategate.engine.step import Step
from stategate.engine.telemetry import report_failure
from stategate.engine.threads import IS_SLOW, in_body_thread, in_thread
from stategate.engine.views import replayed
from stategate.gate import needs
from stategate.gate.advance import end
from stategate.gate.events import Abandoned, Ended
from stategate.gate.parsing import clip
from stategate.storage.errors import Locked, TimedOut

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
    if step.agent.memory and done.view.run.id == order["run"]:
        await _remember(step, done)
    if done.next["do"] not in ("wait", "finish"):
        deployment.views.keep(done.view)
    return progress(done, step.before.status)


async def sprint(deployment: Deployment, order: Order) -> Progress:
    """Express mode: many steps for one order. Run again, it finds each of them in the journal."""
    began, made = time.monotonic(), None
    while True:
        try:
            latest = await take(deployment, order)
        except Exception as error:
            if made is None:
                raise
            if not stalls.is_permanent(deployment, order, error):
                made["stalled"] = stalls.stall_of(deployment, order, error)
                made["pause"] = stalls.pause_after(deployment, order, error, 1)
                report_failure(order, order["run"], 1, made["stalled"], error)
            return made
        if made:
            latest["status"] = made["status"] | latest["status"]
        made, after = latest, latest["next"]
        if after["do"] == "wait" or after["do"] == "finish" or not after.get("express"):
            return made
        if time.monotonic() - began > SPRINT_SECONDS:
            return made
        order = {**order, "do": after["do"], "head": made["head"], "payload": {}}


async def _open(deployment: Deployment, order: Order) -> tuple[Step, Done | None]:
    if order["do"] == "start":
        step = first_step(deployment, order)
        return step, await in_thread(abandoned.begin, step)
    cached = deployment.views.take(order["run"], order["head"])
    if cached and not cached.trails:
        return Step(deployment, order, cached), None

    def load(connection: Connection) -> tuple[Step, Done | None]:
        view = cached or replayed(journal.chain(connection, order["run"], order["head"]))
        step = Step(deployment, order, view)
        return step, recorded(connection, step)

    return await in_thread(deployment.database.read, load)


async def _do(step: Step) -> Done:
    if step.order["do"] == "perform" and subagents.has_reported(step):
        return await _take_report(step)
    task, expiry = step.order["do"], stalls.expiry(step)
    if expiry and task in ("propose", "look", "perform", "ask", "commit"):
        return await in_thread(record, step, lambda c, s: _end(c, s, expiry))
    need = step.settle()
    if task == "end" and isinstance(need, needs.Wait) and need.signal == "reconcile":
        step.add(Abandoned(reason=step.order["payload"]["reason"]))
        need = step.settle()
    if task == "answer":
        return await answers.answer(step)
    if task == "end" and not isinstance(need, _OWED):
        payload = step.order["payload"]
        ended = end(step.run, payload["outcome"], clip(payload["reason"], 1000))
        return await in_thread(record, step, lambda c, s: _end(c, s, ended))
    if task == "notify" and isinstance(need, needs.Wait):
        if kind := notices.due_notice(step, need):
            wait = need
            step.add(await in_body_thread(lambda: notices.notify(step, wait, kind)))
    elif task == TASKS.get(type(need)):  # unless time or an upgrade has changed what is needed
        match need:
            case needs.Propose():
                return await proposals.propose(step, need)
            case needs.Look() | needs.Perform() if step.run.recheck and not step.run.wanted:
                await in_thread(rechecking.restage, step)
            case needs.Look():
                await tools.look(step, need)
            case needs.Perform() if not _delegated(step):
                await tools.perform(step, need)
            case needs.Ask():
                return await in_thread(asking.ask, step)
            case needs.Transact():
                return await in_thread(commits.commit, step, need)
            case needs.Deliver():
                return await effects.deliver(step, need)
            case needs.Unwind():
                return await in_thread(undoing.unwind, step, need)
            case needs.Compensate():
                return await in_thread(undoing.compensate, step, need)
    return await in_thread(record, step)


def _delegated(step: Step) -> bool:
    call = step.run.running
    return bool(call and subagents.subagent_of(step, call.tool))


async def _take_report(step: Step) -> Done:
    """The subagent is paid for first, as its answer may end the run."""
    answered = step.fork()
    if step.run.running and _delegated(step):
        await tools.perform(answered, needs.Perform(step.run.running))

    def work(connection: Connection, step: Step) -> None:
        subagents.charge(connection, step)
        step.add(*(event for event, _ in answered.events))

    return await in_thread(record, step, work)


async def _remember(step: Step, done: Done) -> None:
    from stategate.engine.remembering import remember

    await in_body_thread(lambda: remember(step, done))


def _end(connection: Connection, step: Step, ended: Ended) -> None:
    if _delegated(step):
        subagents.charge(connection, step)
    charge(connection, step)
    step.add(ended)
