"""The words in which a user writes a graph: states, and the transitions between them."""

import inspect
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from decimal import Decimal
from itertools import count
from typing import Any, Literal

import statemachine

from stategate.graph.guards import Predicate
from stategate.graph.sources import place
from stategate.graph.tools import Fact, Tool

Guards = Predicate | Sequence[Predicate]
Tools = type[Tool] | Sequence[type[Tool]]


def _caller() -> str:
    frame = inspect.currentframe()
    while frame and frame.f_globals is globals():
        frame = frame.f_back
    return place(frame.f_code.co_filename, frame.f_lineno) if frame else "?"


@dataclass(frozen=True, eq=False)
class Review:
    """The Approval that a call goes to: always, or depending on whether all of some guards hold."""

    approval: "Approval"
    asks_if: tuple[Predicate, ...] = ()
    spares_if: tuple[Predicate, ...] = ()


@dataclass(frozen=True, eq=False)
class Transition:
    """As it was written. One from `allow` has no states yet."""

    source: "State | None"
    target: "State | None"
    calls: tuple[type[Tool], ...] = ()
    runs: type[Tool] | None = None
    then: tuple[type[Tool], ...] = ()
    when: tuple[Predicate, ...] = ()
    unless: tuple[tuple[Predicate, ...], ...] = ()  # of each group, not all may hold
    otherwise: bool = False
    review: Review | None = None
    last_when: tuple[Predicate, ...] = ()  # a review's own guards, which are asked after all others
    last_unless: tuple[Predicate, ...] = ()
    loop: bool = False
    final: bool = False
    name: str = ""
    place: str = field(default_factory=_caller)
    number: int = field(default_factory=count().__next__)  # they keep the order of writing


class Transitions(tuple[Transition, ...]):
    """Those that share a name, as in `A.to(C) | B.to(C)`."""

    def __or__(self, other: "Transitions") -> "Transitions":
        return Transitions((*self, *other))


class State(statemachine.State):
    """A state. Its transitions say which tools it offers, or which code steps leave it.

    `prompt` is told to the model here. `tries` is how many denied turns in this state end the run,
    in place of the run's strikes. A final state may name the run's `outcome`, and the fact that is
    its `output`.
    """

    def __init__(
        self,
        *,
        initial: bool = False,
        final: bool = False,
        prompt: str = "",
        tries: int | None = None,
        outcome: Literal["rejected"] | None = None,
        output: type[Fact] | None = None,
    ) -> None:
        super().__init__(initial=initial, final=final)
        self.prompt, self.tries, self.outcome, self.output = prompt, tries, outcome, output
        self.ends, self.place = final, _caller()
        self.written: list[Transition] = []  # to find one that was given no name

    def to(  # type: ignore[override]
        self,
        target: "State",
        *,
        call: Tools = (),
        run: type[Tool] | None = None,
        then: Tools = (),
        when: Guards = (),
        unless: Guards = (),
        otherwise: bool = False,
        review: "Approval | Review | None" = None,
        loop: bool = False,
    ) -> Transitions:
        """Go to `target` if all guards in `when` hold, but not if all in `unless` do.

        `call` is the tool that the model has to propose, or several reads in any order. Without
        it this is a code step, which may `run` a tool. The tools in `then` follow either, in order.
        With `otherwise`, it is taken only if no other transition for the same call is. `review`
        puts a person before the target, and `loop` declares a way back.
        """
        guards = _guards(when, unless, review)
        made = Transition(
            self, target, listed(call), run, listed(then), **guards, otherwise=otherwise, loop=loop
        )
        if not self.id:  # it has one once its class is made, which a subclass must not change
            self.written.append(made)
        return Transitions([made])

    def allows(self, *tools: type[Tool], when: Guards = ()) -> Transitions:
        """Offer tools that leave the run in this state. Each call costs a hop."""
        return Transitions(self.to(self, call=tool, when=when, loop=True)[0] for tool in tools)


def allow(
    *tools: type[Tool],
    then: Tools = (),
    when: Guards = (),
    unless: Guards = (),
    review: "Approval | Review | None" = None,
    final: bool = False,
) -> Transitions:
    """Offer tools in no order. Each write or effect is committed by itself.

    An Answer ends the run, and so does a call that is `final`.
    """
    guards = _guards(when, unless, review)
    return Transitions(
        Transition(None, None, (tool,), then=listed(then), **guards, final=final) for tool in tools
    )


def _guards(when: Guards, unless: Guards, review: "Approval | Review | None") -> dict[str, Any]:
    return {
        "when": listed(when),
        "unless": (listed(unless),) if unless else (),
        "review": Review(review) if isinstance(review, Approval) else review,
    }


class Chat(State):
    """A state in which the model may also answer in words, and then waits for `say`."""

    def __init__(
        self, *, initial: bool = False, prompt: str = "", idle: timedelta = timedelta(minutes=30)
    ) -> None:
        super().__init__(initial=initial, prompt=prompt)
        self.idle = idle


class Approval(State):
    """Waits for people. Its transitions are named `approve`, `reject`, `expire` and `revise`.

    It takes `approvers` different people, each with one of `roles` if any are given. After
    `escalate_after`, the roles in `escalate_to` may answer as well. `then` is where a yes leads,
    and spares writing the transitions.
    """

    def __init__(
        self,
        *,
        then: State | None = None,
        expires: timedelta = timedelta(days=3),
        approvers: int = 1,
        roles: Sequence[str] = (),
        remind_after: timedelta | None = None,
        escalate_after: timedelta | None = None,
        escalate_to: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.expires, self.approvers, self.roles = expires, approvers, listed(roles)
        self.remind_after, self.escalate_after = remind_after, escalate_after
        self.escalate_to, self.then = listed(escalate_to), then

    def when(self, guard: Guards, /, *more: Predicate) -> Review:
        """For `review=`: a person decides if all of these guards hold."""
        return Review(self, asks_if=(*listed(guard), *more))

    def unless(self, guard: Guards, /, *more: Predicate) -> Review:
        """For `review=`: a person decides, except if all of these guards hold."""
        return Review(self, spares_if=(*listed(guard), *more))


class Confirmation(Approval):
    """An approval by the run's own user. It is no review: limits count the change as unreviewed."""

    def __init__(
        self, *, then: State | None = None, expires: timedelta = timedelta(minutes=30)
    ) -> None:
        super().__init__(then=then, expires=expires)


@dataclass(frozen=True)
class Limit:
    """A bound, across runs, on the calls of a tool that were committed within a rolling window.

    It adds up the argument `sum`, or counts calls, for each value of the argument `per`. Past it,
    a change takes the `escalate` transition. A `hard` limit also counts and stops reviewed changes.
    """

    name: str
    tool: type[Tool]
    _: KW_ONLY
    at_most: Decimal | int
    window: timedelta
    per: str | None = None
    sum: str | None = None
    hard: bool = False


class Commit(State):
    """Entering it commits all that is staged. The machine gets here only with a receipt.

    If an effect fails and all is undone, the run takes the transition named `fail`, or ends.
    """

    def __init__(
        self, *, final: bool = False, limits: Sequence[Limit] = (), output: type[Fact] | None = None
    ) -> None:
        super().__init__(final=final, output=output)
        self.limits = listed(limits)


def listed(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple) else (value,)
