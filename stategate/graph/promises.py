"""What a graph promises, and whether one run has kept it. `stategate.proof` covers all runs.

A tool class stands for its subclasses too, so `Write` means every write.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from stategate.graph.guards import Guard, guard_of
from stategate.graph.states import Commit, Guards, State, Tools, listed
from stategate.graph.tools import Tool, ToolInfo

Milestone = type[Tool] | State | type[Commit]


@dataclass(frozen=True, eq=False)
class Promise:
    name: str


@dataclass(frozen=True, eq=False)
class Never(Promise):
    """None of `what` happens until all of `before` have, or ever, if `before` is left out.

    A tool happens when the gate allows a call, and counts for `before` once its body has run. A
    state happens when it is entered. `Commit`, the class, stands for any commit.
    """

    what: Milestone | Sequence[Milestone]
    _: KW_ONLY
    before: Milestone | Sequence[Milestone] = ()


@dataclass(frozen=True, eq=False)
class NeverOffered(Promise):
    """The model is not told of these tools in these states."""

    tools: Tools
    _: KW_ONLY
    during: State | Sequence[State]


@dataclass(frozen=True, eq=False)
class Always(Promise):
    """Each committed call satisfies all of `holds`, which are written like guards.

    They hold when the call is proposed, and at the commit on each fact as the gate last read it.
    """

    tools: Tools
    _: KW_ONLY
    holds: Guards


@dataclass(frozen=True, eq=False)
class Reviewed(Promise):
    """A call commits only with an approval, or if all of `unless` hold. A Confirmation is none."""

    tools: Tools
    _: KW_ONLY
    unless: Guards = ()


@dataclass(frozen=True, eq=False)
class Confirmed(Reviewed):
    """Like `Reviewed`, but the yes of the run's own user, in a Confirmation, is enough."""


@dataclass(frozen=True, eq=False)
class AtMost(Promise):
    """One run commits no more than this many calls of these tools, taken together."""

    calls: int
    tools: Tools


def covers(milestones: Milestone | Sequence[Milestone], happening: ToolInfo | str | None) -> bool:
    """Whether a call, the entry into a state of this name, or a commit (None) is one of these."""
    if isinstance(happening, ToolInfo):
        return any(
            isinstance(m, type) and issubclass(happening.tool, m) for m in listed(milestones)
        )
    if happening is None:
        return Commit in listed(milestones)
    return any(isinstance(m, State) and m.id == happening for m in listed(milestones))


def conditions(promise: Always | Reviewed, tool: ToolInfo) -> list[Guard]:
    predicates = promise.holds if isinstance(promise, Always) else promise.unless
    return [guard_of(each, tool.tool) for each in listed(predicates)]
