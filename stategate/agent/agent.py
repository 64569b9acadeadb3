"""An agent: a graph, its tools' bodies, and the limits within which a model drives it."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, ClassVar, TypeVar, get_type_hints, overload

from sqlalchemy import Connection, MetaData

from stategate.errors import DefinitionError
from stategate.gate.budgets import Budget
from stategate.graph.machine import Graph
from stategate.graph.rules import Rules
from stategate.graph.sources import place_of
from stategate.graph.states import Chat
from stategate.graph.tools import Fact, Tool, is_tool
from stategate.ledger import Ceiling, Invariant, is_handle
from stategate.models import Model
from stategate.storage.borrowers import TimeLimit

F = TypeVar("F", bound=Callable[..., Any])
TIMEOUT = timedelta(seconds=30)
CONVERSATION_TOKENS = 20_000_000
WHAT_BODIES_TAKE = "Db, Session, Connection, RunInfo or a Fact"


@dataclass(frozen=True)
class RunInfo:
    """What a body may ask to know of its run. `key` is an effect's idempotency key."""

    run_id: str
    workflow_id: str
    owner: str | None
    seed: int | None
    now: datetime
    key: str | None = None
    tenant: str | None = None


@dataclass(frozen=True)
class Body:
    """A function, and what its parameters ask for: the call, the database, the run or facts."""

    function: Callable[..., Any]
    tool: type[Tool]
    parameters: dict[str, type[Any]]
    local: bool
    per_second: float | None = None
    timeout: timedelta = TIMEOUT
    idempotent: bool = False  # of an undo
    subagent: "Agent | None" = None  # which the host runs in the function's place
    share: float = 1  # of what the run has left, for the subagent

    @property
    def limit(self) -> TimeLimit:
        return TimeLimit(self.function.__name__, self.timeout.total_seconds())

    @property
    def uses_db(self) -> bool:
        return any(map(is_handle, self.parameters.values()))

    @property
    def facts(self) -> list[str]:
        """The classes of those that it takes, by name."""
        kinds = list(self.parameters.values())[1:]
        return [each.__name__ for each in kinds if issubclass(each, Fact)]

    @property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.function)

    @property
    def place(self) -> str:
        if self.subagent:
            return f"the subagent {self.subagent.name}"
        return place_of(inspect.unwrap(self.function))


class Toolbox:
    """Decorators that collect functions. A function's first parameter's type names its tool."""

    def __init__(self, metadata: MetaData | None = None) -> None:
        self.metadata = metadata if metadata is not None else MetaData()
        self.bodies: dict[type[Tool], Body] = {}
        self.lookups: dict[type[Tool], Body] = {}
        self.undos: dict[type[Tool], Body] = {}
        self.compensations: dict[type[Tool], Body] = {}
        self.invariants: list[Invariant] = []
        self.begin: Callable[[Connection, RunInfo], object] | None = None
        # A worker enters these before it takes any work, and leaves them when it stops.
        self.lifespans: list[Callable[[], AbstractAsyncContextManager[None]]] = []

    @overload
    def body(self, function: F, /) -> F: ...
    @overload
    def body(
        self,
        /,
        *,
        local: bool | None = ...,
        per_second: float | None = ...,
        timeout: timedelta = ...,
    ) -> Callable[[F], F]: ...
    def body(
        self,
        function: F | None = None,
        /,
        *,
        local: bool | None = None,
        per_second: float | None = None,
        timeout: timedelta = TIMEOUT,
    ) -> F | Callable[[F], F]:
        """The body of a tool and of its subclasses.

        A `local` body runs as a local activity, which is cheaper but holds up signals: the default
        for one that uses the database. `per_second` limits its calls across all workers.
        """

        def collect(function: F) -> F:
            return _collect(self.bodies, function, local, per_second=per_second, timeout=timeout)

        return collect(function) if function else collect

    def subagent(self, tool: type[Tool], agent: "Agent", *, share: float = 0.5) -> None:
        """Have another agent do a read: the arguments are its input, its output is the result.

        It may spend this `share` of the tokens and the cost that the run has left.
        """
        if not 0 < share <= 1:
            raise DefinitionError(f"the share of {agent.name} has to be above 0 and at most 1")
        if tool in self.bodies:
            raise DefinitionError(f"{self.bodies[tool].place} does {tool.__name__} already")
        self.bodies[tool] = Body(_delegated, tool, {}, local=True, subagent=agent, share=share)

    def invariant(self, function: F) -> F:
        """`(db, changes) -> bool`, which has to hold inside every commit's transaction."""
        self.invariants.append(function)
        return function

    def on_begin(self, function: F) -> F:
        """`(connection, run)`, called first in every transaction in which a body runs."""
        if self.begin is not None:
            raise DefinitionError(f"{place_of(function)}: the toolbox has an on_begin hook already")
        self.begin = function
        return function

    def lookup(self, function: F) -> F:
        """Asks the other side whether an effect arrived: True or its result, False, or None."""
        return _collect(self.lookups, function)

    @overload
    def undo(self, function: F, /) -> F: ...
    @overload
    def undo(self, /, *, idempotent: bool = ..., timeout: timedelta = ...) -> Callable[[F], F]: ...
    def undo(
        self,
        function: F | None = None,
        /,
        *,
        idempotent: bool = False,
        timeout: timedelta = TIMEOUT,
    ) -> F | Callable[[F], F]:
        """The call to the outside that takes a delivered effect back, when a later one fails."""

        def collect(function: F) -> F:
            return _collect(self.undos, function, idempotent=idempotent, timeout=timeout)

        return collect(function) if function else collect

    def compensation(self, function: F) -> F:
        """Writes that are committed when an effect has failed, was skipped or has been undone."""
        return _collect(self.compensations, function)


class Settings:
    """What an agent tells an extension, such as a `Context` or a `Remember`."""

    belongs_in: ClassVar[str]  # the agent's field


@dataclass(frozen=True, kw_only=True, eq=False)
class Agent:
    name: str  # the workflow type
    graph: type[Graph]
    instructions: str
    tools: Toolbox = field(default_factory=Toolbox)
    budget: Budget = field(default_factory=Budget)
    strikes: int = 3  # denied turns that end a run
    people: bool = True  # without people, a run ends where it would otherwise wait
    deadline: timedelta | None = None
    model: Model | str | None = None  # or an endpoint's name; by default, the default endpoint
    models: Mapping[str, Model | str] = field(default_factory=dict)  # exceptions, by state
    max_output_tokens: int = 8192
    ceiling: Ceiling | None = None  # on the model's cost, shared by all runs that name it
    express: bool = False  # run many steps in one local activity
    callers_open_runs: bool = False  # an outside agent may choose the input, so that is untrusted
    context: Settings | None = None
    memory: Settings | None = None


def budget_of(agent: Agent, rules: Rules) -> Budget:
    """Each turn reads all that came before it, so a conversation has more tokens by default."""
    is_chat = any(isinstance(node.state, Chat) for node in rules.nodes.values())
    if is_chat and "tokens" not in agent.budget.model_fields_set:
        return agent.budget.model_copy(update={"tokens": CONVERSATION_TOKENS})
    return agent.budget


def body_for(bodies: Mapping[type[Tool], Body], tool: type[Tool]) -> Body | None:
    return next((bodies[each] for each in tool.__mro__ if each in bodies), None)


def _delegated() -> None:
    raise DefinitionError("a subagent is run by the host, and cannot be called")


def _collect(
    bodies: dict[type[Tool], Body], function: F, local: bool | None = None, **options: Any
) -> F:
    hints = get_type_hints(function)
    parameters: dict[str, Any] = {
        name: hints.get(name) for name in inspect.signature(function).parameters
    }
    where = f"{place_of(inspect.unwrap(function))}: {function.__name__}"
    tool: Any = next(iter(parameters.values()), None)
    if not is_tool(tool):
        raise DefinitionError(f"{where}: annotate its first parameter with the tool's class")
    for name, kind in parameters.items():
        if not isinstance(kind, type) or kind.__module__ == "builtins":
            raise DefinitionError(f"{where}: annotate '{name}' with {WHAT_BODIES_TAKE}")
    if tool in bodies:
        raise DefinitionError(f"{where}: {bodies[tool].place} does {tool.__name__} already")
    uses_db = any(map(is_handle, parameters.values()))
    if uses_db and inspect.iscoroutinefunction(function):
        raise DefinitionError(f"{where} runs in a transaction, so it cannot be async: use def")
    bodies[tool] = Body(function, tool, parameters, uses_db if local is None else local, **options)
    return function
