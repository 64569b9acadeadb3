"""What an agent remembers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from stategate.agent.agent import Agent, Settings
from stategate.errors import DefinitionError
from stategate.memory.items import Kind
from stategate.memory.web import WebSearch


@dataclass(frozen=True, kw_only=True)
class Remember(Settings):
    """Memory for the user that the input's `Owner` field names."""

    belongs_in: ClassVar[str] = "memory"

    kinds: Sequence[Kind] = tuple(Kind)  # those that are recalled; all are saved
    limit: int = 3  # of each kind, found by relevance
    inputs: Sequence[str] = ()  # input fields to keep as facts about the user, such as a goal
    web: WebSearch | None = None  # behind the tool SearchWeb

    def __post_init__(self) -> None:
        if isinstance(self.inputs, str) or isinstance(self.kinds, str):
            raise DefinitionError("Remember's inputs and kinds are lists: put them in brackets")
        if self.limit < 1 or not set(self.kinds) <= set(Kind):
            raise DefinitionError(
                f"Remember needs a limit of at least 1, and kinds from {', '.join(Kind)}"
            )


def memory_of(agent: Agent) -> Remember | None:
    return agent.memory if isinstance(agent.memory, Remember) else None
