"""The one seam between the core and what extends it: context, memory and telemetry.

An extension can shape a prompt, supply bodies and listen. It has no say in what the gate allows.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from stategate.agent.agent import Agent, Body, body_for
from stategate.engine.deployment import Deployment
from stategate.engine.protocol import Order
from stategate.engine.step import Done, Step
from stategate.gate import events as e
from stategate.gate.needs import Propose
from stategate.gate.run import Run
from stategate.graph.rules import Rules
from stategate.graph.tools import Tool
from stategate.models.messages import Prompt


class Extension:
    """It hears of every agent's runs, and sees from the agent's settings whether to act."""

    bodies: ClassVar[Mapping[type[Tool], Body]] = {}  # of the tools that come with it
    gives: ClassVar[Mapping[type, Callable[[Step, Tool], Any]]] = {}  # to bodies, by their types

    def faults(self, agent: Agent, rules: Rules) -> Iterable[str]:
        return ()

    def on_deploy(self, deployment: Deployment) -> None:
        """An error stops the worker."""

    def on_start(self, agent: Agent, started: e.Started) -> e.Started:
        return started

    def on_words(self, step: Step, text: str) -> None:
        """An `InputError` refuses what the user has said."""

    async def before_turn(self, step: Step, need: Propose) -> Propose | Done:
        """What to offer the model, of what the gate offers; or the step, if it has written it."""
        return need

    async def on_overflow(self, step: Step, prompt: Prompt) -> Done | None:
        """The step, if it has made room after the model found the prompt too long."""
        return None

    def after_call(self, step: Step, call: Tool) -> Iterable[e.Event]:
        return ()

    async def after_step(self, step: Step, done: Done) -> None:
        """Called again if the step is repeated."""

    def on_written(self, run: Run, events: Sequence[e.Event]) -> None:
        """Called once, by the attempt that wrote them."""

    def on_failure(self, order: Order, error: Exception) -> None:
        pass


EXTENSIONS: list[Extension] = []  # `stategate.deploying` fills it


def shipped_bodies() -> dict[type[Tool], Body]:
    return {tool: body for each in EXTENSIONS for tool, body in each.bodies.items()}


def body_of(agent: Agent, tool: type[Tool]) -> Body | None:
    return body_for(agent.tools.bodies, tool) or body_for(shipped_bodies(), tool)
