"""The one way in for JSON from outside: bounded, unambiguous and storable, or refused."""

import hashlib
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, NoReturn, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from stategate.errors import InputError
from stategate.text import UNSTORABLE, clip

MAX_INPUT_BYTES = 256 * 1024
MAX_ARGUMENT_BYTES = 64 * 1024
MAX_SIGNAL_BYTES = 64 * 1024
MAX_PROPOSAL_BYTES = 256 * 1024  # room for arguments that are escaped and sealed
MAX_RESULT_BYTES = 16 * 1024 * 1024
MAX_CHANGE_SET_BYTES = 256 * 1024
MAX_DEPTH = 32

Json = dict[str, Any]
T = TypeVar("T", bound=BaseModel)
D = TypeVar("D")
Digits = dict[float, str]


class Record(BaseModel):
    """A stored value: immutable, and closed to unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")


def altered(value: D, **changes: Any) -> D:
    """A copy of a dataclass with many fields, at a tenth of what `dataclasses.replace` costs."""
    made = object.__new__(type(value))
    vars(made).update(vars(value), **changes)
    return made


def load_object(text: str | bytes, limit: int) -> tuple[Json, Digits]:
    """A JSON object, and the digits with which each of its fractions was written."""
    size = len(text if isinstance(text, bytes) else text.encode(errors="replace"))
    if size > limit:
        raise InputError(f"it has {size:,} bytes, and the limit is {limit:,}")
    digits: Digits = {}

    def fraction(written: str) -> float:
        number = float(written)
        if not math.isfinite(number):
            _refuse_number(written)
        digits[number] = max(written, digits.get(number, ""), key=len)
        return number

    try:
        value = json.loads(
            text, object_pairs_hook=_unique, parse_float=fraction, parse_constant=_refuse_number
        )
    except RecursionError:
        raise InputError(f"it is nested more than {MAX_DEPTH} deep") from None
    except ValueError:
        raise InputError("it is not valid JSON") from None
    if not isinstance(value, dict):
        raise InputError("it is not a JSON object")
    require_storable(value)
    return value, digits


def load_exact(text: str | bytes, limit: int) -> Json:
    """An object that can be written again without a change to any of its numbers."""
    fields, digits = load_object(text, limit)
    for number, written in digits.items():
        if Decimal(repr(number)) != Decimal(written):
            raise InputError(f"{clip(written, 60)} would lose digits. Write it as a string")
    return fields


def load_arguments(text: str) -> tuple[Json, Digits]:
    """A call's arguments. Some servers send nothing at all for a tool that takes none."""
    return load_object(text.strip() or "{}", MAX_ARGUMENT_BYTES)


def as_written(value: Any, digits: Digits) -> str:
    """A part of what `load_object` gave, as JSON whose fractions have all their digits."""
    if isinstance(value, dict):
        pairs = (f"{canonical(k)}:{as_written(each, digits)}" for k, each in value.items())
        return f"{{{','.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{','.join(as_written(each, digits) for each in value)}]"
    return digits[value] if isinstance(value, float) else canonical(value)


def require_storable(value: object, depth: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"it is nested more than {MAX_DEPTH} deep")
    if isinstance(value, str):
        if UNSTORABLE.search(value):
            raise InputError("it holds a NUL or a broken Unicode character")
    elif isinstance(value, dict | list):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            require_storable(item, depth + 1)


def validate(model: type[T], fields: Json, digits: Digits | None = None) -> T:
    """Validate strictly: nothing is coerced, and a field that the model lacks is refused."""
    with refusing():
        return model.model_validate_json(
            json.dumps(fields),
            strict=True,
            extra="forbid",
            context={"digits": digits or {}},
            by_name=True,
        )


@contextmanager
def refusing() -> Iterator[None]:
    """Whatever goes wrong in a validation is an `InputError`."""
    try:
        yield
    except ValidationError as error:
        raise InputError(describe(error)) from None
    except Exception as error:  # a user's validator may raise anything
        raise InputError(f"a validator raised {type(error).__name__}") from error


def describe(error: ValidationError) -> str:
    """The fields and their rules, without the offending values."""
    problems = [
        f"{clip('.'.join(map(str, each['loc'])), 60)}: {each['msg']}".removeprefix(": ")
        for each in error.errors(include_url=False, include_input=False)[:5]
    ]
    return clip("; ".join(problems).replace("Value error, ", ""), 600)


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def size_of(value: Any) -> int:
    """The bytes that it takes in a Temporal payload, which escapes all but ASCII."""
    return len(json.dumps(value))


def digest(value: Any) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def _unique(pairs: list[tuple[str, Any]]) -> Json:
    found: Json = {}
    for key, value in pairs:
        if key in found:
            raise InputError(f"the key {clip(key, 60)!r} appears twice")
        found[key] = value
    return found


def _refuse_number(_: str) -> NoReturn:
    raise InputError("it holds a number that is not finite")
