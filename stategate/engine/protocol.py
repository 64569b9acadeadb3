"""What passes between a host and the engine. It stands in Temporal's histories: only add to it."""

from decimal import Decimal
from typing import Any, Literal, NotRequired, TypedDict

from pydantic import Field

from stategate.gate.budgets import Budget
from stategate.jsondata import Json, Record
from stategate.ledger import Ceiling

StepKind = Literal[
    "start", "propose", "look", "perform", "ask", "commit", "deliver", "compensate", "notify",
    "answer", "tick", "end",
]  # fmt: skip


class Stall(TypedDict):
    cause: str
    since: str
    kind: str  # while it stays the same, the host need not hear of another failure


class Order(TypedDict):
    do: StepKind
    agent: str
    run: str  # the first execution's id, which outlives reset and continue-as-new
    head: NotRequired[str]
    execution: NotRequired[str]  # if it is not the first
    at: NotRequired[str]  # the host's time, where a timer or a signal caused the order
    sent: NotRequired[str]  # when the signal reached Temporal
    stalled: NotRequired[Stall]  # if an earlier attempt has failed
    quiet: NotRequired[bool]  # the cause has changed so often that the host hears no more of it
    payload: NotRequired[Json]


class Child(TypedDict):
    """A subagent's run. The next order carries `child_run`, and `child` or `child_error`."""

    agent: str
    input: Json
    options: Json


class Next(TypedDict):
    do: StepKind | Literal["wait", "finish"]
    summary: NotRequired[str]
    local: NotRequired[bool]
    express: NotRequired[bool]
    queue: NotRequired[str]  # the suffix of a task queue with a rate limit
    seconds: NotRequired[float]  # for one attempt
    until: NotRequired[str]  # when a wait is over, or a model's time is up
    child: NotRequired[Child]  # to be run first


class Progress(TypedDict):
    head: str
    next: Next
    status: dict[str, Any]  # only the keys that changed
    refusal: NotRequired[str]  # of the signal that an `answer` carried
    result: NotRequired[Json]
    stalled: NotRequired[Stall]  # a sprint has tried the next step already
    pause: NotRequired[float]  # seconds until it may be tried again
    age: NotRequired[int]  # of the run, in whole seconds
    standing: NotRequired[Json]  # the ruling on the caller's latest call, whenever that changes
    ruling: NotRequired[Json]  # on the proposal that an `answer` carried, if that made no new call
    holds: NotRequired[bool]  # a sprint may list a request before the host hears of it
    again: NotRequired[bool]  # the journal had another step here, so the signal is yet to be heard


class Options(Record):
    """What its starter chooses for one run. It can only tighten a limit."""

    seed: int | None = None
    proposer: Literal["caller"] | None = None
    model: str | None = None  # an endpoint's name
    models: dict[str, str] = Field(default_factory=dict)  # by state
    budget: Budget | None = None
    ceiling: Ceiling | None = None
    inherited: tuple[Ceiling, ...] = ()  # the ceilings of the agents above a subagent
    caller: tuple[str, str] | None = None  # a run and its head, whose call has the unmasked input
    people: bool = True
    patient: bool = False  # it waits out any outage, as the run above it does

    def limits(self, own: Budget) -> Budget:
        def lower(name: str) -> int | Decimal | None:
            limits = (getattr(budget, name) for budget in (own, self.budget) if budget)
            return min((each for each in limits if each is not None), default=None)

        return Budget.model_validate({name: lower(name) for name in Budget.model_fields})
