"""Guards: plain functions whose parameter types say what they read."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from stategate.errors import DefinitionError
from stategate.graph.markers import marker
from stategate.graph.sources import constants_of, expression_of, names_in, place_of
from stategate.graph.tools import Fact, Read, Tool, info_of, is_tool

Predicate = Callable[..., bool]
P = TypeVar("P", bound=Predicate)
Now = Annotated[datetime, "the time of each check, the commit's too"]
ProposedAt = Annotated[datetime, "the time at which the call was proposed"]
Words = Annotated[tuple[str, ...], "what the user has said, oldest first"]


class Fetched:
    """The gate runs this read just before it decides, and gives the guard the result.

    The read's arguments come from the call's fields of the same name. `renamed` maps an argument
    to a field with another name: `Fetched(GetAccount, account_id="payee_id")`.
    """

    def __init__(self, read: type[Read[Any]], /, **renamed: str) -> None:
        self.read = read
        self.renamed = renamed


def correctable(guard: P) -> P:
    """Let the model try again when this guard says no, and tell it the guard's docstring."""
    guard.__dict__["correctable"] = True
    return guard


@dataclass(frozen=True)
class Parameter:
    name: str
    source: Literal["call", "fact", "fetched", "now", "proposed", "words"]
    type: Any
    optional: bool = False  # None stands in for a fact that is missing
    fetched: Fetched | None = None
    fields: tuple[str, ...] = ()  # those that the guard's own code names


@dataclass(frozen=True, eq=False)
class Guard:
    name: str
    function: Predicate
    parameters: tuple[Parameter, ...]
    correctable: bool
    says: str  # the docstring's first paragraph
    test: str  # the returned expression, if the body is nothing else
    constants: dict[str, str]
    opposes: tuple["Guard", ...] = ()  # if any, it holds where one of these says no


def opposite(guards: Sequence[Guard]) -> Guard:
    """One that breaks or lacks a fact has not said no, so its opposite does not hold either."""
    names = " & ".join(each.name for each in guards)
    return replace(
        guards[0],
        name=f"not ({names})" if guards[1:] else f"not {names}",
        parameters=tuple(parameter for each in guards for parameter in each.parameters),
        correctable=False,
        says="",
        opposes=tuple(guards),
    )


def guard_of(function: object, tool: type[Tool] | None) -> Guard:
    """Read a guard's signature, as it applies to calls of this tool."""
    if not inspect.isfunction(function) or function.__name__ == "<lambda>":
        raise DefinitionError(
            f"unknown guard {function!r}: pass a named function itself, as in when=within_limit"
        )
    name = function.__name__
    if inspect.iscoroutinefunction(function):
        raise DefinitionError(f"guard {name} is async: make it pure, and read with Fetched(...)")
    try:
        hints = get_type_hints(function, include_extras=True)
    except NameError as error:
        raise DefinitionError(f"guard {name}: {error}; define the type at module level") from None
    named = names_in(function)
    try:
        parameters = tuple(
            _parameter(each, hints.get(each), tool, named)
            for each in inspect.signature(function).parameters
        )
    except DefinitionError as error:
        raise DefinitionError(f"guard {name} ({place_of(function)}): {error}") from None
    return Guard(
        name=name,
        function=function,
        parameters=parameters,
        correctable=getattr(function, "correctable", False),
        says=" ".join((inspect.getdoc(function) or "").split("\n\n")[0].split()),
        test=expression_of(function),
        constants=constants_of(function),
    )


def _parameter(name: str, hint: Any, tool: type[Tool] | None, named: set[str]) -> Parameter:
    if hint == Now:
        return Parameter(name, "now", datetime)
    if hint == ProposedAt:
        return Parameter(name, "proposed", datetime)
    if hint == Words:
        return Parameter(name, "words", tuple)
    fetched = None
    if get_origin(hint) is Annotated:
        hint, fetched = get_args(hint)[0], marker(get_args(hint), Fetched)
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    classes = [each for each in options if each is not NoneType]
    if not all(isinstance(each, type) and issubclass(each, Fact) for each in classes):
        raise DefinitionError(f"annotate '{name}' with a tool, a Fact, Now or ProposedAt")
    optional = NoneType in options
    called = next((each for each in classes if tool and issubclass(tool, each)), None)
    kind = called or classes[0]
    fields = tuple(field for field in kind.model_fields if field in named)
    if fetched:
        _check_fetch(name, fetched, kind, tool)
        return Parameter(name, "fetched", kind, optional, fetched, fields)
    if not called and len(classes) > 1:
        raise DefinitionError(f"'{name}' is neither this transition's call nor one fact")
    return Parameter(name, "call" if called else "fact", kind, optional, None, fields)


def _check_fetch(name: str, fetched: Fetched, kind: type[Fact], tool: type[Tool] | None) -> None:
    if not is_tool(fetched.read) or info_of(fetched.read).kind != "read":
        raise DefinitionError(f"'{name}' can only be fetched by a Read")
    read = info_of(fetched.read)
    if read.result is not kind:
        raise DefinitionError(f"{read.name} does not return {kind.__name__}; change '{name}'")
    if unknown := [each for each in fetched.renamed if each not in read.free]:
        raise DefinitionError(f"{read.name} has no argument '{unknown[0]}' to fill")
    for argument in read.free:
        field = fetched.renamed.get(argument, argument)
        needed = argument in fetched.renamed or read.tool.model_fields[argument].is_required()
        if needed and (tool is None or field not in tool.model_fields):
            raise DefinitionError(
                f"{read.name} needs '{argument}', and the call has no field '{field}'; "
                f'name one, as in Fetched({read.tool.__name__}, {argument}="...")'
            )
