"""A graph's class: a python-statemachine `StateMachine`, built from what was written in it."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import statemachine
from statemachine.factory import StateMachineMetaclass
from statemachine.transition import Transition as Move
from statemachine.transition_list import TransitionList

from stategate.errors import DefinitionError
from stategate.graph.shorthand import Expansion
from stategate.graph.states import State, Transition, Transitions
from stategate.graph.tools import Fact


class _Builder(StateMachineMetaclass):
    """Each class gets states of its own, so that a subclass never changes its parent."""

    def __init__(cls, name: str, bases: tuple[type], attrs: dict[str, Any]) -> None:
        cls._written = dict(attrs)
        written = {
            key: value
            for base in reversed(cls.__mro__)
            for key, value in vars(base).get("_written", {}).items()
        }
        states, transitions = dict(_states(name, written)), list(_transitions(written))
        whole = Expansion(states, transitions, partial(declares, cls))
        _require_names(attrs)
        cls._transitions = whole.transitions
        built = _machine(whole)
        for key, value in built.items():
            setattr(cls, key, value)
        super().__init__(name, bases, attrs | built)

    def add_inherited(cls, bases: object) -> None:
        """They are among what was written."""


def _states(graph: str, written: dict[str, Any]) -> Iterator[tuple[str, State]]:
    for name, value in written.items():
        if isinstance(value, State):
            if value.id not in ("", name):  # to rename it would change the graph that it is from
                raise DefinitionError(f"{graph}.{name} is {value.id} already: make a new state")
            value._set_id(name)
            yield name, value
        elif isinstance(value, statemachine.State | statemachine.Event | TransitionList):
            raise DefinitionError(f"{graph}.{name}: use stategate.State, and its .to(...)")


def _transitions(written: dict[str, Any]) -> Iterator[Transition]:
    for name, value in written.items():
        if isinstance(value, Transitions):
            yield from (replace(each, name=name) for each in value)
        elif isinstance(value, tuple) and value and isinstance(value[0], Transitions):
            raise DefinitionError(f"{value[0][0].place}: join transitions with |, not with a comma")


def _require_names(own: dict[str, Any]) -> None:
    named = [each for value in own.values() if isinstance(value, Transitions) for each in value]
    for state in (each for each in own.values() if isinstance(each, State)):
        for each in state.written:
            if named.count(each) != 1:
                raise DefinitionError(
                    f"{each.place}: give this transition one name, as pay = A.to(B)"
                )
        state.written = []


def _machine(whole: Expansion) -> dict[str, Any]:
    # python-statemachine lets nothing leave a final state, and `fail` may.
    left = {whole.name_of(each.source) for each in whole.transitions}
    built: dict[str, Any] = {name: copy(state) for name, state in whole.states.items()}
    for name, state in built.items():
        is_final = state.ends and name not in left
        statemachine.State.__init__(state, initial=state.initial, final=is_final)
    for each in whole.transitions:
        source, target = built[whole.name_of(each.source)], built[whole.name_of(each.target)]
        move = Move(source, target)
        source.transitions.add_transitions(move)
        built.setdefault(each.name, TransitionList()).add_transitions(move)
    return built


def declares(graph: type, state: State) -> bool:
    """Another graph may have a state of the same name."""
    classes = (vars(each) for each in graph.__mro__)
    return any(x.get(state.id) is state for c in classes for x in (c, c.get("_written", {})))


class Graph(statemachine.StateMachine, metaclass=_Builder):
    """All that an agent may do: its input, states, transitions and promises."""

    input: ClassVar[type[Fact]] = Fact
    promises: ClassVar[Sequence[Any]] = ()
    _transitions: ClassVar[list[Transition]]  # in their long form

    # Spelt out, since the other setting of each fails open.
    allow_event_without_transition = False
    catch_errors_as_events = False
    enable_self_transition_entries = False
    atomic_configuration_update = True

    # `faults` reports these together with all others, each with its place.
    validate_disconnected_states = False
    validate_trap_states = False
    validate_final_reachability = False
