"""`Fetched`: where the arguments of a read that the gate makes come from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_origin

from pydantic import BaseModel

from stategate.errors import DefinitionError
from stategate.graph.markers import markers_of
from stategate.graph.tools import Fact, Read, Tool, info_of, is_tool

MAX_READS = 100  # for one list
_LISTS = (list, tuple, set, frozenset)


class Fetched:
    """The gate runs this read just before it decides, and gives the guard the result.

    The read's arguments come from the call's fields of the same name. `renamed` maps an argument to
    another field, or to one of an earlier parameter of the guard, as `"order.customer_id"`.
    """

    def __init__(self, read: type[Read[Any]], /, **renamed: str) -> None:
        self.read = read
        self.renamed = renamed


@dataclass(frozen=True)
class Path:
    parameter: str | None  # of the guard; None for the call
    fields: tuple[str, ...]


def paths_of(
    name: str,
    fetched: Fetched,
    kind: type[Fact],
    tool: type[Tool] | None,
    before: Mapping[str, tuple[type[BaseModel] | None, bool]],
    *,
    is_list: bool,
) -> dict[str, Path]:
    """By argument. `before` has each earlier parameter's fact, None for the call, and if a list."""
    if not is_tool(fetched.read) or info_of(fetched.read).kind != "read":
        raise DefinitionError(f"'{name}' can only be fetched by a Read")
    read, paths, has_list = info_of(fetched.read), {}, False
    if read.result is not kind:
        raise DefinitionError(f"{read.name} does not return {kind.__name__}; change '{name}'")
    if unknown := [each for each in fetched.renamed if each not in read.free]:
        raise DefinitionError(f"{read.name} has no argument '{unknown[0]}' to fill")
    for argument in read.free:
        first, *rest = fetched.renamed.get(argument, argument).split(".")
        fact, is_many = before.get(first, (None, False)) if rest else (None, False)
        fields = tuple(rest if rest and first in before else [first, *rest])
        if (crosses := _crosses_a_list(fact or tool, fields)) is not None:
            paths[argument] = Path(first if fact else None, fields)
            has_list |= crosses or is_many
        elif argument in fetched.renamed or read.tool.model_fields[argument].is_required():
            whose = f"neither the call nor an earlier parameter has '{'.'.join([first, *rest])}'"
            raise DefinitionError(
                f"{read.name} needs '{argument}', and "
                + (whose if rest else f"the call has no field '{first}'")
                + f'; name one, as in Fetched({read.tool.__name__}, {argument}="...")'
            )
    if is_list and not has_list:
        raise DefinitionError(
            f"'{name}' is a list, so an argument of {read.name} has to follow one"
        )
    return paths


def values_at(value: Any, fields: tuple[str, ...]) -> Any:
    """In JSON. Past a list, it is the list of what each item has there."""
    if not fields or value is None:
        return value
    if not isinstance(value, list):
        return values_at(value.get(fields[0]), fields[1:])
    found = [values_at(each, fields) for each in value]
    return [x for each in found for x in (each if isinstance(each, list) else [each])]


def _crosses_a_list(model: type[BaseModel] | None, fields: tuple[str, ...]) -> bool | None:
    """None if there is no such field."""
    if model is None or fields[0] not in model.model_fields:
        return None
    parts = markers_of(model)[fields[0]]
    is_list = any(get_origin(each) in _LISTS for each in parts)
    if not fields[1:]:
        return is_list
    classes = (each for each in parts if isinstance(each, type) and get_origin(each) is None)
    inner = [_crosses_a_list(each, fields[1:]) for each in classes if issubclass(each, BaseModel)]
    return None if all(each is None for each in inner) else is_list or any(inner)
