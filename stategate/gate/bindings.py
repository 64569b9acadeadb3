"""Arguments that the gate fills in: from a fact, a staged call, or an effect's result to come."""

from functools import cache
from typing import Any, TypeVar

from pydantic import Field, create_model

from stategate.gate.events import Allowed
from stategate.gate.run import Run
from stategate.graph.markers import Bound
from stategate.graph.tools import Fact, Tool, ToolInfo, info_of, is_staged_tool
from stategate.jsondata import Json

F = TypeVar("F", bound=Fact)
Takes = dict[str, tuple[str, str]]  # arguments that wait for a result, each with its fact and field
_AWAITED = "__awaited__"


class Missing(Exception):
    """A fact that a decision depends on is not to be had."""


def takes_of(run: Run, info: ToolInfo) -> Takes:
    """The arguments that are bound to what a staged effect will return."""
    coming = {each.call.fact for each in run.staged if each.call.tool_kind == "effect"}
    bound = ((name, each.fact.__name__, each.field) for name, each in info.bound.items())
    takes = {name: (fact, field) for name, fact, field in bound if fact in coming}
    for fact, _ in takes.values() if info.kind != "effect" else ():
        raise Missing(f"{fact} is known only after the commit")
    return takes


def bound_arguments(run: Run, info: ToolInfo) -> Json:
    """Those that have a value now."""
    arguments, takes = {}, takes_of(run, info) if info.bound else {}
    for name, bound in info.bound.items():
        if name in takes:
            continue
        staged, known = staged_call(run, bound), run.facts.get(bound.fact.__name__)
        values = staged.arguments if staged else known.value if known else {}
        if bound.field not in values or (staged and bound.field in (staged.takes or ())):
            raise Missing(f"{bound.fact.__name__} is not known yet")
        arguments[name] = values[bound.field]
    return arguments


def staged_call(run: Run, bound: Bound) -> Allowed | None:
    """The last one of the tool to which an argument is bound."""
    if not is_staged_tool(bound.fact):
        return None
    name = info_of(bound.fact).name
    return next((each.call for each in reversed(run.staged) if each.call.tool == name), None)


def class_for(tool: type[Tool], takes: Takes | None) -> type[Tool]:
    """The tool, with a stand-in for each argument that has no value yet."""
    return _awaiting(tool, tuple(sorted(takes.items()))) if takes else tool


def awaited_in(call: Fact) -> tuple[str, ...]:
    return getattr(type(call), _AWAITED, ())


def without_awaited(call: F) -> F:
    """A guard that got at an argument without a value would be judging its stand-in."""
    for name in awaited_in(call):
        del call.__dict__[name]
    return call


def without_stand_ins(arguments: Json, takes: Takes | None) -> Json:
    return {name: each for name, each in arguments.items() if name not in (takes or ())}


@cache
def _awaiting(tool: type[Tool], takes: tuple[tuple[str, tuple[str, str]], ...]) -> type[Tool]:
    fields: dict[str, Any] = {
        name: (str, Field(f"(the result of an effect: {fact}.{field})", validate_default=False))
        for name, (fact, field) in takes
    }
    made = create_model(tool.__name__, __base__=tool, __doc__=tool.__doc__, **fields)
    setattr(made, _AWAITED, tuple(fields))
    return made
