"""One call to a model. Its worst case is reserved first, and its cost settled with the step."""

import asyncio
import random
import time
from dataclasses import dataclass
from decimal import ROUND_UP, Decimal

from sqlalchemy import Connection

from stategate import ledger
from stategate.engine.protocol import Options
from stategate.engine.step import Done, Step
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

    async def write(self, step: Step, event: e.Event) -> Done:
        """Write the step, with what was made of the reply."""
        tokens, cost = self.reply.usage.tokens, self.reply.cost

        def book(connection: Connection) -> tuple[int, Decimal]:
            return ledger.book_spend(connection, self.held, tokens, cost, step.run.now)

        def work(connection: Connection, step: Step) -> None:
            tokens, cost = book(connection)
            step.add(event, e.Charged(tokens=tokens, cost=cost))

        done = await in_thread(write_step, step, work)
        if not any(event is each for each in done.events):  # a twin won, but this was paid for too
            await in_thread(step.database.write, book)
        return done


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
    model = step.deployment.model_for(step.agent, step.run)
    while isinstance(held := await _reserve(step, *model.worst_case(prompt)), ledger.Shortfall):
        if prompt.max_tokens <= LEAST_CAP:
            return await _freeze(step, held.budget, *model.worst_case(prompt))
        prompt = with_less_room(prompt)
    if isinstance(held, Done):
        return held
    began = time.monotonic()
    reply = await _complete(step, model, prompt, held, on_words)
    step.read_clock()
    return Asked(model, reply, held, time.monotonic() - began)


async def _reserve(
    step: Step, tokens: int, cost: Decimal
) -> ledger.Reservation | ledger.Shortfall | Done:
    run, options = step.run, Options.model_validate(step.run.started.options)
    ceilings = (step.agent.ceiling, options.ceiling, *options.inherited)

    def attempt(connection: Connection) -> ledger.Reservation | ledger.Shortfall | Done:
        return recorded(connection, step) or ledger.reserve(
            connection,
            run.id,
            tokens,
            cost,
            token_limit=run.budget.tokens,
            cost_limit=run.budget.cost,
            ceilings=[each for each in ceilings if each],
            now=step.deployment.clock(),
        )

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
