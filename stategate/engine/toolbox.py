"""How an agent's tools are done: their bodies, its tables and its invariants."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Self, TypeVar, get_type_hints, overload

from sqlalchemy import Connection, MetaData

from stategate.errors import DefinitionError
from stategate.gate.sources import place_of
from stategate.gate.tools import Fact, Tool, is_tool
from stategate.ledger import Invariant, is_handle
from stategate.storage import Database
from stategate.storage.borrowers import TimeLimit

if TYPE_CHECKING:
    from stategate.engine.agent import Agent
    from stategate.engine.step import Step

F = TypeVar("F", bound=Callable[..., Any])
TIMEOUT = timedelta(seconds=30)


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


class Service(ABC):
    """What a body may ask for, and is imported only by those who do."""

    @classmethod
    @abstractmethod
    def of(cls, step: "Step", call: Tool) -> Self: ...


_GIVEN = (Fact, RunInfo, Database, Service)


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
        return place_of(inspect.unwrap(self.function))


@dataclass(frozen=True)
class Subagent:
    agent: "Agent"
    share: float


class Toolbox:
    """Decorators that collect functions. A function's first parameter's type names its tool."""

    def __init__(self, metadata: MetaData | None = None) -> None:
        self.metadata = metadata if metadata is not None else MetaData()
        self.bodies: dict[type[Tool], Body] = {}
        self.lookups: dict[type[Tool], Body] = {}
        self.undos: dict[type[Tool], Body] = {}
        self.compensations: dict[type[Tool], Body] = {}
        self.subagents: dict[type[Tool], Subagent] = {}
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
        self.subagents[tool] = Subagent(agent, share)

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


def body_for(bodies: dict[type[Tool], Body], tool: type[Tool]) -> Body | None:
    classes: Iterable[Any] = tool.__mro__
    return next((bodies[each] for each in classes if each in bodies), None)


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
        if not (is_handle(kind) or (isinstance(kind, type) and issubclass(kind, _GIVEN))):
            raise DefinitionError(
                f"{where}: annotate '{name}' with Db, Session, Connection, RunInfo or a Fact"
            )
    if tool in bodies:
        raise DefinitionError(f"{where}: {bodies[tool].place} does {tool.__name__} already")
    uses_db = any(map(is_handle, parameters.values()))
    if uses_db and inspect.iscoroutinefunction(function):
        raise DefinitionError(f"{where} runs in a transaction, so it cannot be async: use def")
    bodies[tool] = Body(function, tool, parameters, uses_db if local is None else local, **options)
    return function
