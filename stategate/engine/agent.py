"""An agent: a graph, its tools' bodies, and the limits within which a model drives it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING

from stategate.engine.toolbox import Toolbox
from stategate.gate.budgets import Budget
from stategate.gate.machine import Graph
from stategate.ledger import Ceiling
from stategate.models import Model

if TYPE_CHECKING:
    from stategate.context.settings import Context
    from stategate.memory.remember import Remember


@dataclass(frozen=True, kw_only=True, eq=False)
class Agent:
    name: str  # the workflow type
    graph: type[Graph]
    instructions: str
    tools: Toolbox = field(default_factory=Toolbox)
    budget: Budget = field(default_factory=Budget)
    strikes: int = 3  # denied turns that end a run
    people: bool = True  # without people, a run ends where it would otherwise wait
    deadline: timedelta | None = None
    model: Model | str | None = None  # or an endpoint's name; by default, the default endpoint
    models: Mapping[str, Model | str] = field(default_factory=dict)  # exceptions, by state
    max_output_tokens: int = 1024
    ceiling: Ceiling | None = None  # on the model's cost, shared by all runs that name it
    express: bool = False  # run many steps in one local activity
    context: "Context | None" = None
    memory: "Remember | None" = None

    @cached_property
    def shaping(self) -> "Context | None":
        """An agent with memory has its window watched too."""
        if self.context or not self.memory:
            return self.context
        from stategate.context.settings import Context

        return Context()
