"""What is known at one point of a path through a graph."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from stategate.graph.rules import Edge
from stategate.proof.decisions import Decision
from stategate.proof.solver import Claim, Claims
from stategate.proof.symbols import Record, Scope

Move = Literal[
    "approve", "reject", "expire", "revise", "edit", "escalate", "recheck", "commit", "fail"
]


@dataclass(frozen=True)
class PathMove:
    """A decision of the gate, and the result of the tool that it lets run."""

    decision: Decision
    result: Record | None
    readable: frozenset[str] = frozenset()  # the facts that it had from reads

    @property
    def is_staged(self) -> bool:
        tool = self.decision.edge.tool
        return tool is not None and tool.kind in ("write", "effect")


@dataclass(frozen=True)
class Suspect:
    """The one staged call that a path follows, to see whether it commits against the promise."""

    edge: Edge
    call: Record
    is_bad: bool  # if not, the commit's check may yet make it so
    is_sure: Claim  # no doubt of the model's sends it to a person
    is_last: bool = True


@dataclass(frozen=True)
class World:
    state: str
    mark: Hashable
    claims: Claims
    facts: Mapping[str, Record]
    visited: frozenset[str] = frozenset()
    is_staged: bool = False
    was_staged: bool = False  # before the last call
    overwritten: frozenset[str] = frozenset()  # the facts that the last call may have changed
    suspect: Suspect | None = None
    editable: Edge | None = None  # the last call, while an Approval waits
    length: int = 0  # in calls and answers

    # Kept only on an exact path.
    steps: tuple[PathMove | Move, ...] = ()
    way: tuple[PathMove, ...] = ()
    made: tuple[PathMove, ...] = ()  # what is committed and was not undone
    readable: frozenset[str] = frozenset()
    clock: Scope | None = None  # of the last decision whose time matters
    waited: timedelta = timedelta(0)  # since then, at the least

    @property
    def staged(self) -> list[Decision]:
        return [each.decision for each in self.way if each.is_staged]

    @property
    def key(self) -> Hashable:
        """All that the way on depends on, but for the claims."""
        staged = self.is_staged, bool(self.editable and self.was_staged), self.overwritten
        return self.state, self.mark, self.visited, staged, self.suspect, self.editable
