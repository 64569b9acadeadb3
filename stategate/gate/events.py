"""What can happen in a run. These are the journal's bodies, so they are a stored format.

A field may be added with a default, and so may a kind. None is ever renamed or removed.
"""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from stategate.attachments.attachment import Attachment
from stategate.gate.budgets import Budget, Outcome
from stategate.gate.changes import Change
from stategate.graph.tools import Kind
from stategate.jsondata import Json, Record

EffectStatus = Literal[
    "pending", "delivered", "failed", "unknown", "compensated", "skipped", "undone"
]
CompactionCause = Literal["full", "overflow", "asked", "state", "hops", "time", "circles"]


class Marked(Record):
    entities: tuple[str, ...] = ()  # as "order:O-1001"
    secrets: tuple[str, ...] = ()  # texts to mask wherever the run is shown


class Check(Record):
    """One guard's answer, with the values that it read."""

    rule: str
    passed: bool
    says: str = ""
    test: str = ""
    values: Json = Field(default_factory=dict)  # by their names in the guard's code
    facts: dict[str, str] = Field(default_factory=dict)  # parameter to the tool that supplied it
    error: str = ""  # why it could not answer, which counts as a no
    missing: bool | None = None  # the error is that a fact was not to be had
    negated: bool | None = None  # it passes if the guard says no
    was: Json | None = None  # where it passed before and fails now: the values that have changed

    @property
    def label(self) -> str:
        return f"not {self.rule}" if self.negated else self.rule

    @property
    def is_broken(self) -> bool:
        """The guard itself is at fault: it raised, or returned no bool."""
        return bool(self.error) and not self.missing


class Proposal(Record):
    """A call as the model wrote it."""

    id: str
    tool: str
    arguments: str
    extra: Json = Field(default_factory=dict)  # what the provider wants back unchanged


class Started(Marked):
    kind: Literal["started"] = "started"
    run_id: str
    workflow_id: str
    agent: str
    graph: str  # the version of the rules
    state: str
    fact: str  # the input's class
    input: Json
    limits: Budget
    strikes: int = 3
    people: bool = True
    deadline: datetime | None = None
    owner: str | None = None
    requester: str | None = None
    words: tuple[str, ...] = ()
    seed: int | None = None
    options: Json = Field(default_factory=dict)  # what a batch or a parent run chose for it
    preview: int | None = None  # the bytes of a result that the model is shown, if not the default
    deployed: datetime | None = None  # when the worker with this graph was started
    attachments: tuple[Attachment, ...] | None = None
    proposer: Literal["caller"] | None = None  # if no model of ours does
    untrusted: bool | None = None  # the agent lets callers choose the input


class Upgraded(Record):
    """From here on another version of the graph decides."""

    kind: Literal["upgraded"] = "upgraded"
    graph: str
    state: str | None = None  # what it calls the run's state, if not the same
    deployed: datetime | None = None


class WindowUse(Record):
    tokens: int
    window: int

    @property
    def level(self) -> Literal["ok", "warning", "critical"]:
        share = self.tokens / self.window
        return "ok" if share < 0.5 else "warning" if share < 0.8 else "critical"


class Proposed(Record):
    kind: Literal["proposed"] = "proposed"
    calls: tuple[Proposal, ...] = ()
    text: str = ""
    fault: str | None = None
    extra: Json = Field(default_factory=dict)
    offered: tuple[str, ...] = ()
    model: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    estimated: bool = False
    cost: Decimal = Decimal(0)
    seconds: float = 0
    frame: str | None = None  # a digest of the instructions and the state's prompt
    use: WindowUse | None = None
    key: str | None = None  # of a caller's call


class Offered(Record):
    """The run waits for its caller to propose one of these."""

    kind: Literal["offered"] = "offered"
    tools: tuple[str, ...]
    until: datetime


class Charged(Record):
    """The run's totals so far, failed attempts, summaries and subagents included."""

    kind: Literal["charged"] = "charged"
    tokens: int
    cost: Decimal


class Looked(Marked):
    """The gate read a fact for the decision at hand. The model is not shown it."""

    kind: Literal["looked"] = "looked"
    tool: str
    arguments: Json
    result: Json | None = None
    refusal: str = ""
    given: Json | None = None  # the facts that its body took, if it answers a `Reading`
    kept: bool | None = None  # the earlier result stands, and nothing was read
    for_body: bool | None = None  # a body takes it, and no guard asked


class Reading(Record):
    tool: str
    arguments: Json
    given: Json  # the facts that its body takes, by class


class Outdated(Marked):
    """Before the decisions on the way are made again, these have to be read from outside."""

    kind: Literal["outdated"] = "outdated"
    readings: tuple[Reading, ...]


class Rechecking(Record):
    """Each decision since the last commit is made again, and each staged write runs again."""

    kind: Literal["rechecking"] = "rechecking"
    unguarded: bool | None = None  # those that had no guard too, since the graph has changed


class Allowed(Marked):
    kind: Literal["allowed"] = "allowed"
    by: Literal["model", "code", "person", "recheck"]
    state: str
    event: str
    moves: bool = False  # whether the transition follows
    lacks: tuple[str, ...] | None = None  # if not, the reads that it still waits for
    call: str | None = None  # the proposal's id
    tool: str | None = None  # None for a code step that only branches
    tool_kind: Kind | None = None
    arguments: Json = Field(default_factory=dict)
    fact: str | None = None  # the class of fact that the call makes known
    untrusted: bool = False
    bound: tuple[str, ...] | None = None  # an answer's arguments that the model is never shown
    takes: dict[str, tuple[str, str]] | None = None  # from an effect's result: its fact and field
    follows: bool | None = None  # it is one of the `then` of the call before
    checks: tuple[Check, ...] = ()
    grounds: dict[str, tuple[str, Json] | None] | None = None  # stored journals may hold it
    origins: dict[str, str] = Field(default_factory=dict)
    doubts: tuple[str, ...] = ()  # why a person has to see it
    value: Decimal = Decimal(0)
    hops: int = 0


class Denied(Marked):
    """`refused` is a tool's body saying no to a call that the gate had allowed."""

    kind: Literal["denied"] = "denied"
    by: Literal["model", "code", "person", "recheck"] = "model"
    state: str
    cause: Literal["not_offered", "no_call", "arguments", "origin", "guard", "refused"]
    rule: str
    reason: str
    call: str | None = None
    tool: str | None = None
    arguments: Json | None = None  # if they were valid
    checks: tuple[Check, ...] = ()
    strike: bool = False
    withdrawn_until: tuple[str, ...] | None = None  # a change in one of these facts, or a person
    hops: int = 0
    missing: bool | None = None  # a bound argument's fact was not to be had


class Performed(Marked):
    """The body of the read or write that was last allowed has run."""

    kind: Literal["performed"] = "performed"
    tool: str
    result: Json | None = None
    changes: tuple[Change, ...] = ()
    seconds: float = 0
    hidden: bool | None = None  # the model is not shown the result
    child: str | None = None  # the run of the subagent that gave it
    value: Decimal | None = None  # of the fields of a write's result that are marked `Value`
    took: tuple[str, ...] | None = None  # the facts that a read's body was given, by class
    attachments: tuple[Attachment, ...] | None = None


class Moved(Record):
    kind: Literal["moved"] = "moved"
    event: str
    source: str
    target: str


class Replied(Record):
    """The model's last words were its answer. The run waits for the user's."""

    kind: Literal["replied"] = "replied"
    until: datetime


class Heard(Record):
    kind: Literal["heard"] = "heard"
    text: str
    attachments: tuple[Attachment, ...] | None = None
    key: str | None = None  # the sender's, for this message


class Frozen(Record):
    kind: Literal["frozen"] = "frozen"
    id: str
    budget: str
    reason: str
    suggested: Decimal | None = None  # to add to that budget


class Doubted(Record):
    """What was about to commit goes to a person instead."""

    kind: Literal["doubted"] = "doubted"
    rule: str
    reason: str


class Requested(Record):
    kind: Literal["requested"] = "requested"
    id: str
    digest: str
    summary: str
    reasons: tuple[str, ...]
    expires_at: datetime
    approvers: int = 1
    roles: tuple[str, ...] = ()
    escalate_to: tuple[str, ...] = ()
    escalate_at: datetime | None = None
    remind_at: datetime | None = None
    confirmation: bool = False
    effects: tuple[Json, ...] | None = None  # as they are shown, if a generated key is in them
    sentence: str | None = None
    done_as: str | None = None

    @property
    def headline(self) -> str:
        return self.sentence or self.summary


class Answered(Record):
    """A person's accepted `approve`, `reject` or `revise`. An `edit` is a revise with arguments."""

    kind: Literal["answered"] = "answered"
    verdict: Literal["approve", "reject", "revise", "edit"]
    request: str
    by: str
    note: str = ""
    place: int | None = None  # of the edited call on the way; by default, the last
    signature: str | None = None
    verified: bool = False


class Settled(Record):
    """The request is closed, and its Approval is left by the transition of this name."""

    kind: Literal["settled"] = "settled"
    request: str
    event: Literal["approve", "reject", "revise", "expire"]
    reason: str = ""
    hops: int = 0


class Resumed(Record):
    kind: Literal["resumed"] = "resumed"
    by: str
    limits: Budget
    note: str = ""
    signature: str | None = None
    verified: bool = False


class Acted(Record):
    """A person has stopped a frozen run, or has been shown its sensitive values."""

    kind: Literal["acted"] = "acted"
    did: Literal["stop", "reveal"]
    by: str
    note: str = ""
    signature: str | None = None
    verified: bool = False


class Ignored(Record):
    kind: Literal["ignored"] = "ignored"
    signal: str
    cause: str
    by: str = ""
    key: str | None = None  # of a caller's call


class Noticed(Record):
    kind: Literal["noticed"] = "noticed"
    key: str
    error: str = ""
    retry_at: datetime | None = None  # if it failed


class Drifted(Record):
    """The commit would have differed from what was approved. Nothing was written."""

    kind: Literal["drifted"] = "drifted"
    reason: str
    restaged: bool | None = None  # what is staged is the new change set already


class Committed(Record):
    kind: Literal["committed"] = "committed"
    ordinal: int
    digest: str
    changes: tuple[Change, ...]
    effects: tuple[Json, ...] = ()  # each with `key`, `tool`, `arguments` and perhaps `takes`
    approvers: tuple[str, ...] = ()
    request: str | None = None
    compensates: str | None = None  # the key of the failed effect that this undoes
    repeated: bool = False  # the receipt was there already, as after a reset


class Delivered(Marked):
    kind: Literal["delivered"] = "delivered"
    effect: str
    status: EffectStatus
    detail: str = ""
    by: str | None = None  # the person who reconciled it
    signature: str | None = None
    verified: bool = False
    compensate: bool = False  # stored journals may hold it, in place of an `Unwinding`
    fact: str | None = None
    result: Json | None = None
    untrusted: bool | None = None
    hidden: bool | None = None
    refused: bool | None = None  # the detail is its body's refusal, which a caller may be told


class Unwinding(Record):
    """An effect was not delivered. The later ones are skipped, and these are to be undone."""

    kind: Literal["unwinding"] = "unwinding"
    cause: str  # its key
    undos: tuple[str, ...] = ()  # by a call to the outside
    compensations: tuple[str, ...] = ()  # by writes


class Unwound(Record):
    kind: Literal["unwound"] = "unwound"
    commit: int
    whole: bool  # nothing of that commit is left
    reason: str


class Abandoned(Record):
    """The run's workflow is gone. What it committed is seen through, and nothing else is done."""

    kind: Literal["abandoned"] = "abandoned"
    reason: str


class Ended(Record):
    kind: Literal["ended"] = "ended"
    outcome: Outcome
    reason: str
    rule: str = ""
    output: Json | None = None


class Closed(Record):
    """A person has dealt with what an incomplete run left."""

    kind: Literal["closed"] = "closed"
    by: str
    note: str = ""


class Passage(Record):
    kind: str  # of memory
    source: str
    on: str
    text: str
    trusted: bool
    tool: str | None = None  # it is shown only while this tool is offered


class Recalled(Record):
    """From here on the model is shown these memories and passages."""

    kind: Literal["recalled"] = "recalled"
    passages: tuple[Passage, ...]


class Pruned(Record):
    """The results at these places in the journal are no longer shown."""

    kind: Literal["pruned"] = "pruned"
    cause: Literal["superseded", "stale", "room"]
    results: tuple[int, ...]


class Withheld(Record):
    """The model is no longer sent these attachments, unless they are attached again."""

    kind: Literal["withheld"] = "withheld"
    cause: Literal["missing", "refused", "room"]
    ids: tuple[str, ...]


class Compacted(Record):
    """A summary takes the place of the context's first items. The named facts stay in view."""

    kind: Literal["compacted"] = "compacted"
    cause: CompactionCause
    items: int
    summary: str
    original: str  # what expanding the summary gives
    facts: tuple[str, ...] = ()
    model: str | None = None  # that wrote the summary
    tokens: int | None = None  # of the prompt that overflowed


class Jotted(Record):
    """The model's scratchpad now reads so."""

    kind: Literal["jotted"] = "jotted"
    text: str


Event = (
    Started
    | Upgraded
    | Proposed
    | Offered
    | Charged
    | Looked
    | Outdated
    | Rechecking
    | Allowed
    | Denied
    | Performed
    | Moved
    | Replied
    | Heard
    | Frozen
    | Doubted
    | Requested
    | Answered
    | Settled
    | Resumed
    | Acted
    | Ignored
    | Noticed
    | Drifted
    | Committed
    | Delivered
    | Unwinding
    | Unwound
    | Abandoned
    | Ended
    | Closed
    | Recalled
    | Pruned
    | Withheld
    | Compacted
    | Jotted
)
EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="kind")])
