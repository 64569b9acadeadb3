"""What the gate cannot do itself."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from stategate.gate.events import Allowed, Ended
from stategate.gate.run import Outgoing
from stategate.graph.states import Limit
from stategate.graph.tools import ToolInfo
from stategate.jsondata import Json


@dataclass(frozen=True)
class Propose:
    """Ask the model. It is told of these tools and no others."""

    offered: tuple[ToolInfo, ...]
    must_call: bool
    window: int | None = None  # in tokens, where the size of the prompt is watched


@dataclass(frozen=True)
class Look:
    """Run a read that a guard depends on."""

    tool: ToolInfo
    arguments: Json
    given: Json | None = None  # the facts that its body takes, if not the run's own


@dataclass(frozen=True)
class Perform:
    """Run a read, or stage a write."""

    call: Allowed


@dataclass(frozen=True)
class Ask:
    """Try the commit, roll it back, and put what it did to people."""


@dataclass(frozen=True)
class Commit:
    """Commit what is staged."""

    limits: tuple[Limit, ...]


@dataclass(frozen=True)
class Deliver:
    effect: Outgoing


@dataclass(frozen=True)
class Unwind:
    """Find out what can be undone of the commit of this effect, which was not delivered."""

    effect: Outgoing


@dataclass(frozen=True)
class Compensate:
    effect: Outgoing


@dataclass(frozen=True)
class Wait:
    """For a signal about `subject`, which is the id of a request, a freeze or an effect."""

    signal: Literal["approve", "resume", "reconcile", "say", "propose"]
    subject: str = ""
    until: datetime | None = None

    @property
    def is_for_decision(self) -> bool:
        return self.signal not in ("say", "propose")


@dataclass(frozen=True)
class Finish:
    ended: Ended


Need = Propose | Look | Perform | Ask | Commit | Deliver | Unwind | Compensate | Wait | Finish
