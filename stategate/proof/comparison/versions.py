"""The two versions of an agent, and which of their facts are the same thing."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property

from stategate.agent.agent import Agent
from stategate.graph.faults import rules_of
from stategate.graph.rules import Rules, fact_of
from stategate.graph.tools import Fact, ToolInfo
from stategate.proof.comparison.likeness import Likeness


@dataclass(frozen=True, eq=False)
class Version:
    agent: Agent
    active: Callable[[], AbstractContextManager[object]] = nullcontext  # `import` finds its modules
    files: str = ""  # the same in both versions only if all their files are

    @cached_property
    def rules(self) -> Rules:
        with self.active():
            return rules_of(self.agent.graph)

    @cached_property
    def like(self) -> Likeness:
        return Likeness(self.active, self.files)


@dataclass(frozen=True, eq=False)
class Pair:
    """One direction of a comparison. It asks what `wide` allows and `narrow` does not."""

    wide: Version
    narrow: Version
    is_wide_new: bool

    def name(self, version: Version) -> str:
        return f"the {'new' if (version is self.wide) == self.is_wide_new else 'old'} version"

    def change(self, subject: str, wide: object, narrow: object) -> str:
        old, new = (narrow, wide) if self.is_wide_new else (wide, narrow)
        return f"{subject}: was {'none' if old is None else old}, " + (
            f"is now {'none' if new is None else new}"
        )

    @cached_property
    def tools(self) -> list[tuple[ToolInfo, ToolInfo]]:
        """Those that both have, the wide one first. A tool is what its name is to a model."""
        theirs = self.narrow.rules.tools
        return [(each, theirs[n]) for n, each in self.wide.rules.tools.items() if n in theirs]

    def facts(self) -> Iterator[tuple[type[Fact], type[Fact]]]:
        """A fact is what gives it, so its class may have another name."""
        yield self.wide.rules.input, self.narrow.rules.input
        for wide, narrow in (map(fact_of, each) for each in self.tools):
            if wide and narrow:
                yield wide, narrow

    def fact_name(self, version: Version, fact: type) -> str:
        """As the wide version has it."""
        name = fact.__name__
        return name if version is self.wide else self._names.get(name, f"{name} alone")

    @cached_property
    def _names(self) -> dict[str, str]:
        return {narrow.__name__: wide.__name__ for wide, narrow in self.facts()}
