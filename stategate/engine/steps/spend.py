"""One call to a model. Its worst case is reserved first, and its cost settled with the step."""

import asyncio
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from decimal import ROUND_UP, Decimal

from sqlalchemy import Connection

from stategate import ledger
from stategate.engine.protocol import Options
from stategate.engine.step import Booking, Done, Step
from stategate.engine.write import recorded, write_step
from stategate.gate import events as e
from stategate.gate.advance import freeze
from stategate.gate.needs import Propose
from stategate.models import Model, ModelError
from stategate.models.messages import Prompt, Reply
from stategate.models.model import LEAST_CAP, with_less_room
from stategate.models.providers import OnWords
from stategate.prompt.build import build_prompt
from stategate.storage.threads import in_thread


@dataclass(frozen=True)
class Asked:
    model: Model
    reply: Reply
    held: ledger.Reservation
    seconds: float

    def add_to(self, step: Step, event: e.Event) -> None:
        """Add what was made of the reply, and its cost."""
        booking = Booking(self.held, self.reply.usage.tokens, self.reply.cost)
        tokens, cost = self.held.totals(booking.tokens, booking.cost)
        step.add(event, e.Charged(tokens=tokens, cost=cost))
        step.bookings = [booking]


def prompt_for(step: Step, need: Propose) -> Prompt:
    return build_prompt(
        step.agent.instructions,
        step.view.transcript,
        step.rules.nodes[step.run.state].state.prompt,
        need,
        max_tokens=step.agent.max_output_tokens,
        seed=step.run.started.seed,
    )


async def call_model(step: Step, prompt: Prompt, on_words: OnWords | None = None) -> Asked | Done:
    """The reply; or the step's end, if it is recorded already or a budget or time is short."""
    deadline = step.run.started.deadline
    left = (deadline - step.deployment.clock()).total_seconds() if deadline else None
    try:
        async with asyncio.timeout(left) as timeout:
            return await _ask(step, prompt, on_words)
    except TimeoutError:
        if not (deadline and timeout.expired()):
            raise
    step.run.now = max(step.run.now, deadline)
    return await in_thread(write_step, step, charge)


async def _ask(step: Step, prompt: Prompt, on_words: OnWords | None) -> Asked | Done:
    model, ready = step.deployment.model_for(step.agent, step.run), step.before.ready
    held: ledger.Reservation | ledger.Shortfall | Done
    if ready and ready.prompt is prompt:
        held, step.bookings = ready.held, []
    elif step.bookings:  # an earlier reply is on disk before another is paid for
        return await in_thread(write_step, step)
    else:
        while isinstance(held := await _reserve(step, model, prompt), ledger.Shortfall):
            if prompt.max_tokens <= LEAST_CAP:
                return await _freeze(step, held.budget, *model.worst_case(prompt))
            prompt = with_less_room(prompt)
    if isinstance(held, Done):
        return held
    began = time.monotonic()
    reply = await _complete(step, model, prompt, held, on_words)
    step.read_clock()
    return Asked(model, reply, held, time.monotonic() - began)


def reserving(
    step: Step, model: Model, prompt: Prompt
) -> Callable[[Connection], ledger.Reservation | ledger.Shortfall]:
    run, options = step.run, Options.model_validate(step.run.started.options)
    ceilings = [x for x in (step.agent.ceiling, options.ceiling, *options.inherited) if x]
    tokens, cost = model.worst_case(prompt)
    return lambda connection: ledger.reserve(
        connection,
        run.id,
        tokens,
        cost,
        token_limit=run.budget.tokens,
        cost_limit=run.budget.cost,
        ceilings=ceilings,
        now=step.deployment.clock(),
    )


async def _reserve(
    step: Step, model: Model, prompt: Prompt
) -> ledger.Reservation | ledger.Shortfall | Done:
    reserve = reserving(step, model, prompt)

    def attempt(connection: Connection) -> ledger.Reservation | ledger.Shortfall | Done:
        return recorded(connection, step) or reserve(connection)

    while isinstance(found := await in_thread(step.database.write, attempt), ledger.Shortfall):
        if not (found.temporary and found.budget.startswith("ceiling:")):
            break
        await asyncio.sleep(random.uniform(0.1, 0.5))  # other calls will settle for less, or lapse
    return found


async def _freeze(step: Step, budget: str, tokens: int, cost: Decimal) -> Done:
    worst = f"{tokens:,} tokens" if budget == "tokens" else f"${cost:f}"
    reason = f"the next model call may take {worst}, which is more than is left of {budget}"
    # Enough for a few more calls.
    more: dict[str, Decimal | int] = {"tokens": -(-5 * tokens // 1000) * 1000}
    more["cost"] = (5 * cost).quantize(Decimal("0.01"), ROUND_UP)

    def work(connection: Connection, step: Step) -> None:
        charge(connection, step)
        step.add(freeze(step.run, budget, reason, more.get(budget)))

    return await in_thread(write_step, step, work)


def charge(connection: Connection, step: Step) -> None:
    """Bring the run's totals up to date with calls that gave no turn."""
    tokens, cost = ledger.spent(connection, step.run.id)
    step.add(e.Charged(tokens=tokens, cost=cost))


async def _complete(
    step: Step, model: Model, prompt: Prompt, held: ledger.Reservation, on_words: OnWords | None
) -> Reply:
    # A failed call counts in full if the model may have done the work, and else not at all.
    tokens, cost = held.tokens, held.cost
    try:
        return await model.complete(prompt, on_words)
    except (ModelError, asyncio.CancelledError) as error:
        if isinstance(error, ModelError) and not error.maybe_billed:
            tokens, cost = 0, Decimal(0)
        now = step.deployment.clock()
        await in_thread(
            step.database.write, lambda c: ledger.book_spend(c, held, tokens, cost, now)
        )
        raise
