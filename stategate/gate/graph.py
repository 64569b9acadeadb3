"""The words in which a user writes a graph. It is a python-statemachine `StateMachine`."""

import inspect
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any, ClassVar, Literal

import statemachine
from statemachine.transition import Transition
from statemachine.transition_list import TransitionList

from stategate.gate.guards import Predicate
from stategate.gate.sources import place
from stategate.gate.tools import Fact, Tool

Guards = Predicate | Sequence[Predicate]


class Declared(Transition):
    """A transition, with what the gate asks before it lets the machine take it."""

    calls: tuple[type[Tool], ...]
    runs: type[Tool] | None
    then: tuple[type[Tool], ...]
    guards: tuple[Predicate, ...]
    loop: bool
    place: str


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

    def to(  # type: ignore[override]
        self,
        target: "State",
        *,
        call: type[Tool] | Sequence[type[Tool]] = (),
        run: type[Tool] | None = None,
        then: type[Tool] | Sequence[type[Tool]] = (),
        when: Guards = (),
        loop: bool = False,
    ) -> TransitionList:
        """Go to `target` if all guards in `when` hold.

        `call` is the tool that the model has to propose, or several reads in any order. Without
        it this is a code step, which may `run` a tool. The tools in `then` follow either, in order.
        `loop` declares a way back.
        """
        transition = Declared(self, target)
        transition.calls, transition.guards = listed(call), listed(when)
        transition.runs, transition.loop, transition.place = run, loop, _caller()
        transition.then = listed(then)
        if isinstance(self, Commit):
            self._final = (
                False  # python-statemachine lets nothing leave a final state, and `fail` may
            )
        self.transitions.add_transitions(transition)
        return TransitionList([transition])

    def allows(self, *tools: type[Tool], when: Guards = ()) -> TransitionList:
        """Offer tools that leave the run in this state. Each call costs a hop."""
        stays = [self.to(self, call=tool, when=when, loop=True) for tool in tools]
        return TransitionList([stay[0] for stay in stays])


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
    `escalate_after`, the roles in `escalate_to` may answer as well.
    """

    def __init__(
        self,
        *,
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
        self.escalate_to = listed(escalate_to)


class Confirmation(Approval):
    """An approval by the run's own user. It is no review: limits count the change as unreviewed."""

    def __init__(self, *, expires: timedelta = timedelta(minutes=30)) -> None:
        super().__init__(expires=expires)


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


class Graph(statemachine.StateMachine):
    """All that an agent may do: its input, states, transitions and promises."""

    input: ClassVar[type[Fact]] = Fact
    promises: ClassVar[Sequence[Any]] = ()

    # Spelt out, since the other setting of each fails open.
    allow_event_without_transition = False
    catch_errors_as_events = False
    enable_self_transition_entries = False
    atomic_configuration_update = True

    # `faults` reports these together with all others, each with its place.
    validate_disconnected_states = False
    validate_trap_states = False
    validate_final_reachability = False


def listed(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def _caller() -> str:
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename == __file__:
        frame = frame.f_back
    return place(frame.f_code.co_filename, frame.f_lineno) if frame else "?"
