"""Calls and facts to and from JSON. The journal has them under their fields' own names."""

import json
from datetime import date, datetime
from decimal import Decimal
from typing import TypeVar

from pydantic import BaseModel

from stategate.errors import InputError
from stategate.graph.coreschema import reader, writer
from stategate.graph.markers import leaves
from stategate.jsondata import Digits, Json, refusing, require_storable

M = TypeVar("M", bound=BaseModel)
_FIXED = frozenset({str, int, float, bool, Decimal, date, datetime, type(None)})
_MAX_EXPONENT = 1000  # beyond it, arithmetic overflows or fills the memory


class Unstable(InputError):
    """The call cannot be written down so that it reads back the same."""


def call_from(
    tool: type[M], fields: Json, digits: Digits | None = None, *, aliases: bool = False
) -> M:
    """Strictly: nothing is coerced, and no unknown field is taken. People use no `aliases`."""
    with refusing():
        call: M = reader(tool, defaults=True).validate_json(
            json.dumps(fields),
            strict=True,
            extra="forbid",
            context={"digits": digits or {}},
            by_alias=aliases,
            by_name=True,
        )
    for path, leaf, _ in leaves(call):
        if isinstance(leaf, Decimal) and abs(leaf.adjusted()) > _MAX_EXPONENT:
            raise InputError(f"{path}: has too many digits")
    return call


def call_json(call: BaseModel, without: tuple[str, ...] = ()) -> Json:
    """The body gets its arguments back from this, so it has to give what the guards saw.

    A class's serializers count only if they lose nothing. `without` have stand-ins.
    """
    for serializers in (True, False):
        arguments = written(call, serializers=serializers)
        given = {name: each for name, each in arguments.items() if name not in without}
        if not (fault := _misread(call, given)):
            require_storable(arguments)
            return arguments
    raise Unstable(f"the arguments do not read back as they were ({fault})")


def _misread(call: BaseModel, arguments: Json) -> str | None:
    try:
        with refusing():
            copies = call_from(type(call), arguments), restored(type(call), arguments)
    except InputError as error:
        return str(error)
    for copy in (each for each in copies if each != call):
        changed = [name for name, value in call if getattr(copy, name) != value]
        return f"{', '.join(changed) or 'a private attribute'} changes"
    return None


def written(call: BaseModel, *, serializers: bool = True) -> Json:
    arguments: Json = writer(type(call), serializers=serializers).to_python(
        call, mode="json", by_alias=False, round_trip=True, warnings=False
    )
    return arguments


def own_copy(fact: M) -> M:
    """For users' code: whatever it does to this, no other code sees."""
    is_flat = all(type(each) in _FIXED for each in vars(fact).values())
    return fact.model_copy(deep=not is_flat or bool(fact.__pydantic_private__ or fact.model_extra))


def fact_json(fact: BaseModel) -> Json:
    return fact.model_dump(mode="json", by_alias=False, round_trip=True)


def restored(kind: type[M], value: Json) -> M:
    """From the journal. The class may have changed since, so this is not strict."""
    made: M = reader(kind, defaults=False).validate_json(json.dumps(value), by_name=True)
    return made
