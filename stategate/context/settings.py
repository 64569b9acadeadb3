"""How an agent's context is kept small."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import ClassVar, Literal

from stategate.agent.agent import Agent, Settings
from stategate.errors import DefinitionError
from stategate.prompt.results import PREVIEW

SMALLEST_WINDOW = 1000


@dataclass(frozen=True, kw_only=True)
class Context(Settings):
    """`window` is the prompt size, in tokens, at which the model still works well."""

    belongs_in: ClassVar[str] = "context"

    window: int = 16_000
    summaries: Literal["extractive", "model"] = "extractive"
    passages: int = 0  # retrieved from the knowledge base
    loadout: int | None = None  # the most tools to send at once
    fresh_in: Sequence[str] = ()  # states whose entry resets the context
    fresh_after_hops: int | None = None
    fresh_after: timedelta | None = None
    circles: int | None = 3  # equal calls with equal replies that reset the context

    def __post_init__(self) -> None:
        least = {"window": SMALLEST_WINDOW, "passages": 0, "loadout": 1}
        for name, lowest in (least | {"fresh_after_hops": 1, "circles": 2}).items():
            if (value := getattr(self, name)) is not None and value < lowest:
                raise DefinitionError(f"a Context's {name} has to be at least {lowest}")
        if self.summaries not in ("extractive", "model"):
            raise DefinitionError('a Context\'s summaries are "extractive" or "model"')
        if isinstance(self.fresh_in, str):
            raise DefinitionError(f"fresh_in lists states: write [{self.fresh_in!r}]")

    @property
    def preview(self) -> int:
        """The bytes of one result that are shown: about an eighth of the window at most."""
        return min(PREVIEW, self.window * 3 // 8)


def context_of(agent: Agent) -> Context | None:
    """An agent with memory has its window watched too."""
    if isinstance(agent.context, Context):
        return agent.context
    return Context() if agent.memory else None
