"""Guards: plain functions whose parameter types say what they read."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from stategate.errors import DefinitionError
from stategate.graph.fetching import Fetched, Path, paths_of
from stategate.graph.markers import marker
from stategate.graph.sources import constants_of, expression_of, names_in, place_of
from stategate.graph.tools import Fact, Tool, ToolInfo

Predicate = Callable[..., bool]
P = TypeVar("P", bound=Predicate)
F = TypeVar("F", bound=Fact)
Now = Annotated[datetime, "the time of each check, the commit's too"]
ProposedAt = Annotated[datetime, "the time at which the call was proposed"]
Words = Annotated[tuple[str, ...], "what the user has said, oldest first"]
_EARLIER = "what the run has committed and staged before this call, oldest first"
Earlier = Annotated[tuple[F, ...], _EARLIER]


def correctable(guard: P) -> P:
    """Let the model try again when this guard says no, and tell it the guard's docstring."""
    guard.__dict__["correctable"] = True
    return guard


@dataclass(frozen=True)
class Parameter:
    name: str
    source: Literal["call", "fact", "fetched", "now", "proposed", "words", "earlier"]
    type: Any
    optional: bool = False  # None stands in for a fact that is missing
    fetched: Fetched | None = None
    fields: tuple[str, ...] = ()  # those that the guard's own code names
    paths: dict[str, Path] = field(default_factory=dict, compare=False)  # to a read's arguments
    is_list: bool = False  # of fetched facts

    def given_by(self, tool: ToolInfo) -> type[Fact] | None:
        """What a staged call of this tool adds to an `Earlier`: itself, or a write's result."""
        if tool.kind in ("write", "effect") and issubclass(tool.tool, self.type):
            return tool.tool
        is_result = tool.kind == "write" and tool.result and issubclass(tool.result, self.type)
        return tool.result if is_result else None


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
    named, parameters = names_in(function), list[Parameter]()
    try:
        for each in inspect.signature(function).parameters:
            parameters.append(_parameter(each, hints.get(each), tool, named, parameters))
    except DefinitionError as error:
        raise DefinitionError(f"guard {name} ({place_of(function)}): {error}") from None
    return Guard(
        name=name,
        function=function,
        parameters=tuple(parameters),
        correctable=getattr(function, "correctable", False),
        says=" ".join((inspect.getdoc(function) or "").split("\n\n")[0].split()),
        test=expression_of(function),
        constants=constants_of(function),
    )


def _parameter(
    name: str, hint: Any, tool: type[Tool] | None, named: set[str], before: Sequence[Parameter]
) -> Parameter:
    if hint == Now:
        return Parameter(name, "now", datetime)
    if hint == ProposedAt:
        return Parameter(name, "proposed", datetime)
    if hint == Words:
        return Parameter(name, "words", tuple)
    hint, *marks = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    fetched = marker(tuple(marks), Fetched)
    is_list = bool(fetched or _EARLIER in marks) and get_origin(hint) in (tuple, list)
    hint = get_args(hint)[0] if is_list else hint
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    classes = [each for each in options if each is not NoneType]
    if not all(isinstance(each, type) and issubclass(each, Fact) for each in classes):
        raise DefinitionError(f"annotate '{name}' with a tool, a Fact, Earlier, Now or ProposedAt")
    optional = NoneType in options
    called = next((each for each in classes if tool and issubclass(tool, each)), None)
    kind = called or classes[0]
    fields = tuple(each for each in kind.model_fields if each in named)
    if _EARLIER in marks:
        return Parameter(name, "earlier", tuple(classes), fields=fields)
    if fetched:
        if optional and is_list:
            raise DefinitionError(
                f"a read that is refused denies the call: take None from '{name}'"
            )
        roots = {
            each.name: (None if each.source == "call" else each.type, each.is_list)
            for each in before
            if each.source in ("call", "fact", "fetched")
        }
        paths = paths_of(name, fetched, kind, tool, roots, is_list=is_list)
        return Parameter(name, "fetched", kind, optional, fetched, fields, paths, is_list)
    if not called and len(classes) > 1:
        raise DefinitionError(f"'{name}' is neither this transition's call nor one fact")
    return Parameter(name, "call" if called else "fact", kind, optional, None, fields)
