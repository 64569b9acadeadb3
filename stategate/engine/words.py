"""A reply's words on their way to the host, before the turn is whole. Nothing here is recorded."""

from contextvars import ContextVar

from stategate.agent.agent import Agent
from stategate.engine.step import Step
from stategate.graph.faults import rules_of
from stategate.graph.markers import sensitive_fields
from stategate.graph.states import Chat
from stategate.masking import Mask
from stategate.models.providers import OnWords

LONGEST_REPLY = 16_000  # characters that a run shows


class Words:
    """They are masked when they are read, which is far less often than they grow."""

    def __init__(self) -> None:
        self._text, self._mask = "", Mask(())

    def listen(self, secrets: tuple[str, ...]) -> OnWords:
        self._mask = Mask(secrets)

        def hear(text: str) -> None:
            self._text = text

        return hear

    def read(self) -> str:
        return self._mask.so_far(self._text[: LONGEST_REPLY - 1])


WORDS: ContextVar[Words | None] = ContextVar("words", default=None)  # set by a host that shows them


def streams(agent: Agent) -> bool:
    """A turn's words come before its calls, which may make any of those words a secret."""
    rules = rules_of(agent.graph)
    talks = any(isinstance(node.state, Chat) for node in rules.nodes.values())
    return talks and not (agent.express or any(sensitive_fields(x.tool) for x in rules.infos))


def listener(step: Step) -> OnWords | None:
    words, state = WORDS.get(), step.rules.nodes[step.run.state].state
    is_streamed = isinstance(state, Chat) and streams(step.agent)
    return words.listen(step.run.secrets) if words and is_streamed else None
