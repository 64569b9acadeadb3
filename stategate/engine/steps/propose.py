"""Asking the model for its turn. Its calls are only written down."""

from dataclasses import replace

from sqlalchemy import Connection

from stategate.engine import files
from stategate.engine.extension import EXTENSIONS
from stategate.engine.step import Done, Step
from stategate.engine.steps.spend import Asked, call_model, prompt_for, reserving
from stategate.engine.views import Ready
from stategate.engine.words import listener
from stategate.engine.write import Then
from stategate.gate import events as e
from stategate.gate.needs import Propose
from stategate.ledger import Reservation
from stategate.models import ModelError
from stategate.models.messages import Prompt, prompt_tokens
from stategate.prompt.build import frame_of
from stategate.prompt.files import filled, wanted_in


async def propose(step: Step, need: Propose) -> Done | None:
    """The step, if it had to be written. Otherwise the reply has been added to it."""
    if (ready := step.before.ready) and not step.events:
        return await _ask(step, replace(need, window=ready.window), ready.prompt)
    shaped = await _shaped(step, need)
    return shaped if isinstance(shaped, Done) else await _ask(step, shaped)


async def make_ready(step: Step, need: Propose) -> Then | Done | None:
    """What reserves the next model call in this step's transaction, and so saves it its own."""
    if isinstance(shaped := await _shaped(step, need), Done):
        return shaped
    prompt = prompt_for(step, shaped)
    if wanted_in(prompt.messages):  # its files may be stored only with this step
        return None
    reserve = reserving(step, step.deployment.model_for(step.agent, step.run), prompt)

    def then(connection: Connection) -> Ready | None:
        held = reserve(connection)
        return Ready(prompt, shaped.window, held) if isinstance(held, Reservation) else None

    return then


async def _shaped(step: Step, need: Propose) -> Propose | Done:
    for each in EXTENSIONS:
        shaped = await each.before_turn(step, need)
        if isinstance(shaped, Done):
            return shaped
        need = shaped
    return need


async def _ask(step: Step, need: Propose, prompt: Prompt | None = None) -> Done | None:
    prompt = prompt or prompt_for(step, need)
    if wanted := wanted_in(prompt.messages):
        contents = await files.contents_of(step, wanted)
        if missing := tuple(each.id for each in wanted if each.id not in contents):
            step.add(e.Withheld(cause="missing", ids=missing))
            return await _ask(step, need)
        prompt = filled(prompt, contents)
    try:
        asked = await call_model(step, prompt, listener(step))
    except ModelError as error:
        for each in EXTENSIONS if error.overflow else ():
            if done := await each.on_overflow(step, prompt):
                return done
        if not (wanted and files.may_be_to_blame(error)):
            raise
        # This is written only with a reply, so a request that fails either way loses no file.
        step.add(e.Withheld(cause="refused", ids=tuple(each.id for each in wanted)))
        return await _ask(step, need)
    if isinstance(asked, Done):
        return asked
    use = e.WindowUse(tokens=prompt_tokens(prompt), window=need.window) if need.window else None
    asked.add_to(step, _proposed(step, prompt, asked, use))
    return None


def _proposed(step: Step, prompt: Prompt, asked: Asked, use: e.WindowUse | None) -> e.Proposed:
    # Providers' ids may be empty or repeated, so the run makes its own.
    reply, turn = asked.reply, step.run.turns + 1
    calls = tuple(
        e.Proposal(
            id=f"call_{turn}_{n}", tool=call.name, arguments=call.arguments, extra=call.extra
        )
        for n, call in enumerate(reply.calls, 1)
    )
    return e.Proposed(
        calls=calls,
        text=reply.text,
        fault=reply.fault,
        extra=reply.extra,
        offered=tuple(tool.name for tool in prompt.tools),
        model=asked.model.name,
        input_tokens=reply.usage.input_tokens,
        output_tokens=reply.usage.output_tokens,
        cached_tokens=reply.usage.cached_tokens,
        cache_write_tokens=reply.usage.cache_write_tokens,
        estimated=reply.usage.estimated,
        cost=reply.cost,
        seconds=round(asked.seconds, 4),
        frame=frame_of(step.agent.instructions, step.rules.nodes[step.run.state].state.prompt),
        use=use,
    )
