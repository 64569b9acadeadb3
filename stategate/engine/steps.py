"""Taking an order: load the run at its head, do the one thing that it needs, and record it."""

import time
from asyncio import sleep

from sqlalchemy import Connection

from stategate import journal
from stategate.engine import (
    answers,
    asking,
    commits,
    effects,
    notices,
    proposals,
    rechecking,
    subagents,
    tools,
)
from stategate.engine.deployment import Deployment
from stategate.engine.planning import TASKS
from stategate.engine.protocol import Order, Progress
from stategate.engine.recording import Done, progress, record, recorded
from stategate.engine.spending import charge
from stategate.engine.starting import first_step
from stategate.engine.step import Step
from stategate.engine.telemetry import log
from stategate.engine.threads import in_body_thread, in_thread
from stategate.engine.views import replayed
from stategate.errors import StategateError
from stategate.gate import needs
from stategate.gate.advance import end
from stategate.gate.masking import masked
from stategate.gate.parsing import clip
from stategate.models import ModelError

SPRINT_SECONDS = 2.0  # after which a sprint starts no further step, so that Temporal hears of it
LONGEST_PAUSE = 60.0


async def take(deployment: Deployment, order: Order) -> Progress:
    step, done = await _open(deployment, order)
    try:
        done = done or await _do(step)
    except Exception as error:
        if isinstance(error, StategateError) or not step.run.secrets:
            raise
        # The message goes into logs and the history.
        raise RuntimeError(masked(f"{type(error).__name__}: {error}", step.run.secrets)) from None
    if step.agent.memory:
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
            # The host orders this step by itself, under the retry rules of its kind.
            log.debug("sprint stopped", step=order["do"], error=type(error).__name__)
            if isinstance(error, ModelError) and error.retry_after:  # the host will not hear of it
                await sleep(min(error.retry_after, LONGEST_PAUSE))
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
        return first_step(deployment, order), None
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
    task, need = step.order["do"], step.settle()
    if task == "answer":
        return await answers.answer(step)
    if task == "end" and not isinstance(need, needs.Deliver | needs.Compensate | needs.Finish):
        return await in_thread(record, step, _end)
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
            case needs.Compensate():
                return await in_thread(effects.compensate, step, need)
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


def _end(connection: Connection, step: Step) -> None:
    payload = step.order["payload"]
    if _delegated(step):
        subagents.charge(connection, step)
    charge(connection, step)
    step.add(end(step.run, payload["outcome"], clip(payload["reason"], 1000)))
