"""Context as an extension."""

from collections.abc import Iterator

from stategate.agent.agent import Agent
from stategate.context import bodies, shaping
from stategate.context.settings import context_of
from stategate.context.tools import ExpandSummary, WriteScratchpad
from stategate.engine.extension import Extension
from stategate.engine.step import Done, Step
from stategate.errors import InputError
from stategate.gate import events as e
from stategate.gate.needs import Propose
from stategate.graph.rules import Rules
from stategate.graph.tools import Tool
from stategate.models.messages import Prompt, estimate_tokens


class ContextExtension(Extension):
    bodies = bodies.tools.bodies

    def faults(self, agent: Agent, rules: Rules) -> Iterator[str]:
        context = context_of(agent)
        for state in context.fresh_in if context else ():
            if state not in rules.nodes:
                yield f"fresh_in names {state!r}, which is not a state of {agent.graph.__name__}"
        for info in () if context else rules.infos:
            if issubclass(info.tool, ExpandSummary):
                yield f"{info.name} needs the agent to have context=Context()"

    def on_start(self, agent: Agent, started: e.Started) -> e.Started:
        context = context_of(agent)
        return started.model_copy(update={"preview": context.preview}) if context else started

    def on_words(self, step: Step, text: str) -> None:
        """The user's newest words are never summarised, so they have to fit beside the rest."""
        context = context_of(step.agent)
        if context and estimate_tokens(text) > context.window // 2:
            raise InputError(f"the message is over {context.window // 2:,} tokens long; shorten it")

    async def before_turn(self, step: Step, need: Propose) -> Propose | Done:
        context = context_of(step.agent)
        return await shaping.shape(step, context, need) if context else need

    async def on_overflow(self, step: Step, prompt: Prompt) -> Done | None:
        return await shaping.after_overflow(step, prompt)

    def after_call(self, step: Step, call: Tool) -> list[e.Event]:
        return [e.Jotted(text=call.text)] if isinstance(call, WriteScratchpad) else []
