"""A run's state: all that deciding may depend on. It needs no graph to be read."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, TypeVar

from stategate.gate.budgets import Budget, Spent
from stategate.gate.changes import Change
from stategate.gate.events import (
    Allowed,
    Denied,
    EffectStatus,
    Ended,
    Frozen,
    Looked,
    Noticed,
    Offered,
    Proposal,
    Proposed,
    Reading,
    Requested,
    Settled,
    Started,
    Unwound,
)
from stategate.gate.rulings import Followed
from stategate.graph.tools import Fact
from stategate.graph.values import own_copy, restored
from stategate.jsondata import Json, digest

F = TypeVar("F", bound=Fact)


@dataclass(frozen=True)
class Known:
    """A fact as it was recorded."""

    value: Json
    at: datetime
    source: Allowed | None = None  # None for the input
    proposal: Allowed | None = None  # the source as it was first allowed
    waits: int = 0  # the run's, by then
    beside: dict[str, "Known"] = field(default_factory=dict, repr=False)  # what its body took
    from_caller: bool = False  # an input that the proposer may have chosen
    _typed: dict[type[Fact], Any] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    def typed(self, kind: type[F]) -> F:
        if kind not in self._typed:
            self._typed[kind] = restored(kind, self.value)
        fact: F = self._typed[kind]
        return own_copy(fact)

    def has_expired(self, kind: type[Fact], now: datetime) -> bool:
        return kind.ttl is not None and now - self.at > kind.ttl

    def can_be_read_again(self, kind: type[Fact]) -> bool:
        return self.source is not None and self.source.tool_kind == "read" and not kind.read_once


@dataclass(frozen=True)
class Passed:
    """A call that the gate allowed on the way to the next commit, and what the run knew then."""

    call: Allowed  # as it was last allowed
    first: Allowed
    facts: dict[str, Known]
    looked: tuple[Looked, ...]
    words: tuple[str, ...]
    at: datetime
    waits: int
    changes: tuple[Change, ...] = ()
    results: tuple[Json, ...] = ()  # of a write: the first, and the latest
    worked_out: Decimal = Decimal(0)  # the `Value` in its result
    target: str | None = None  # the state to which it led

    @property
    def is_staged(self) -> bool:
        return self.call.tool_kind in ("write", "effect")


Way = tuple[Passed, ...]


@dataclass(frozen=True)
class Made:
    """A write or an effect of this commit, with what the write returned."""

    commit: int
    call: Allowed
    result: Json | None


@dataclass(frozen=True)
class Outgoing:
    """A committed effect."""

    key: str
    tool: str
    arguments: Json
    commit: int
    takes: Json = field(default_factory=dict)  # as in `Allowed`, until it is sent
    undoes: str | None = None  # the key of the effect that this call takes back
    status: EffectStatus = "pending"
    detail: str = ""
    fact: str | None = None
    result: Json | None = None
    compensation: Literal["due", "done", "failed"] | None = None


@dataclass(frozen=True)
class Sending:
    """A commit whose effects are not through yet."""

    commit: int
    has_writes: bool
    cause: str = ""  # the effect for which it is being undone


@dataclass(frozen=True)
class Request:
    asked: Requested
    shown: Way = ()  # what was staged
    approvers: tuple[str, ...] = ()

    @property
    def changes(self) -> tuple[Change, ...]:
        """As a person is shown them."""
        return tuple(change.shown() for each in self.shown for change in each.changes)

    @property
    def effects(self) -> tuple[Json, ...]:
        return self.asked.effects or _effects(self.shown)


@dataclass
class Run:
    """Never changed in place: `fold.after` returns a copy. Secrets, keys and `made` pile up."""

    started: Started
    now: datetime
    graph: str
    state: str
    budget: Budget
    facts: dict[str, Known]
    spent: Spent = field(default_factory=Spent)
    path: tuple[str, ...] = ()
    words: tuple[str, ...] = ()  # what the user said
    message_keys: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    chosen_secrets: frozenset[str] = frozenset()  # those that first came in a call's arguments
    deployed: datetime | None = None  # when the worker that brought its graph was started

    # The turn at hand.
    turn: Proposed | None = None  # until its calls, or its lack of any, are dealt with
    queue: tuple[Proposal, ...] = ()
    turns: int = 0
    struck: bool = False
    strikes: int = 0  # since the user last spoke
    tries: int = 0  # denied turns in this state
    denials: tuple[Denied, ...] = ()
    withdrawn: dict[str, tuple[str, ...]] = field(default_factory=dict)
    visited: frozenset[str] = frozenset()  # the reads that have run in this state

    # Where a caller proposes.
    offer: Offered | None = None  # while it is the caller's turn
    call: Followed | None = None  # its latest
    last_change: Followed | None = None  # the latest write or effect, unless that was dropped
    keys: frozenset[str] = frozenset()
    out_of_turn: int = 0  # calls since its last turn

    # The call at hand.
    looked: tuple[Looked, ...] = ()
    passing: Passed | None = None  # until its body has run
    paused: Passed | None = None  # a read that waits until the writes are staged again
    moving: str | None = None  # the transition that comes next
    last: Allowed | None = None
    proposed_at: datetime | None = None  # of the last call, even if a person has edited it
    fatal: Denied | None = None  # a denial that no model can mend

    # What waits for the commit.
    way: Way = ()
    recheck: tuple[int, ...] = ()  # the places on the way that have yet to pass the gate again
    wanted: tuple[Reading, ...] = ()  # what has to be read from outside before they can
    readings: tuple[Looked, ...] = ()  # and what has been
    read_at: datetime | None = None
    doubts: tuple[str, ...] = ()
    drifts: int = 0
    drift: str = ""  # why the last approval did not cover the commit
    output: Json | None = None

    # People.
    request: Request | None = None
    requests: int = 0
    last_asked: Requested | None = None
    approved: Request | None = None
    settled: Settled | None = None  # until the model has its next turn
    frozen: Frozen | None = None
    freezes: int = 0
    listening_until: datetime | None = None
    lacked_a_file: bool = False  # the model had to do without an attachment
    reply: str = ""  # the model's last answer in words
    noticed: tuple[str, ...] = ()
    unnoticed: tuple[Noticed, ...] = ()  # the failed attempts of this wait
    waits: int = 0  # how often it has waited for a person

    # What is done.
    commits: int = 0
    compensations: int = 0  # of those
    has_receipt: bool = False  # the machine has yet to enter the state for the last commit
    made: tuple[Made, ...] = ()  # but for those that were undone
    committed_value: Decimal = Decimal(0)
    changes: tuple[Change, ...] = ()
    effects: tuple[Outgoing, ...] = ()
    sending: tuple[Sending, ...] = ()
    unwound: tuple[Unwound, ...] = ()
    failure: Unwound | None = None  # until the run has taken `fail`
    abandoned: str = ""
    ended: Ended | None = None

    @property
    def id(self) -> str:
        return self.started.run_id

    @property
    def is_upgraded(self) -> bool:
        return self.graph != self.started.graph

    @property
    def running(self) -> Allowed | None:
        return self.passing.call if self.passing else None

    @property
    def staged(self) -> Way:
        way = self.way[: self.recheck[0]] if self.recheck else self.way
        return tuple(each for each in way if each.is_staged)

    @property
    def staged_changes(self) -> tuple[Change, ...]:
        return tuple(change for each in self.staged for change in each.changes)

    @property
    def staged_effects(self) -> tuple[Json, ...]:
        return _effects(self.staged)

    @property
    def value(self) -> Decimal:
        """What the run would have moved, if all that is staged were committed."""
        values = (max(each.call.value, each.worked_out) for each in self.staged)
        return sum(values, self.committed_value)

    @property
    def digest(self) -> str:
        """Of all that a commit would do, or of the output where nothing is staged."""
        changes = [change.essence() for change in self.staged_changes]
        return digest([changes, self.staged_effects] if self.staged else self.output)

    @property
    def reviewed(self) -> bool:
        return self.approved is not None and not self.approved.asked.confirmation


def _effects(staged: Way) -> tuple[Json, ...]:
    calls = (each.call for each in staged if each.call.tool_kind == "effect")
    return tuple(
        {"tool": call.tool, "arguments": call.arguments}
        | ({"takes": {name: list(each) for name, each in call.takes.items()}} if call.takes else {})
        for call in calls
    )
