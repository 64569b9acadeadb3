"""What could not be ruled out, with what is known of a run that would show it."""

from dataclasses import dataclass
from datetime import timedelta

from stategate.proof.comparison.legs import Leg


@dataclass(frozen=True)
class Stride:
    """A leg of the wide version, and those of the narrow one that are to go along, or not to."""

    leg: Leg
    others: tuple[Leg, ...] = ()
    is_alone: bool = False


Trail = tuple[Stride, ...]


@dataclass(frozen=True)
class Approvers:
    """Who answers in this state, and how late."""

    state: str
    role: str | None = None
    delay: timedelta = timedelta(0)


@dataclass(frozen=True)
class Suspicion:
    what: str
    is_certain: bool = False  # it is declared so, and needs no run
    trail: Trail | None = None  # from the start
    tool: str | None = None  # or the first call of this tool; "" for the input
    field: str | None = None  # of that call, or else of what it gives, to be varied
    is_result: bool = False
    approvers: Approvers | None = None
    unclear: tuple[str, ...] = ()  # the code that was not understood
