"""A column's values: which are allowed, and how they go to JSON.

A value of the wrong type is a fault of the code (`DefinitionError`). One of the right type that
does not fit may have come from the model, and is a `Refusal`.
"""

import decimal
import enum
import json
import math
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from sqlalchemy import ClauseElement, Column, types

from stategate.errors import DefinitionError, Refusal
from stategate.text import UNSTORABLE

EXACT = decimal.Context(prec=1000)  # the default context would round sums at 28 digits
_MAX_DIGITS = 100


def to_json(value: Any) -> Any:
    match value:
        case enum.Enum():
            return value.name
        case datetime() if value.tzinfo:
            return value.astimezone(UTC).isoformat()
        case date() | time():
            return value.isoformat()
        case Decimal():
            return format(value, "f")
        case bytes() | memoryview():
            return value.hex()
        case float() if not math.isfinite(value):
            return str(value)
        case list() | tuple():
            return [to_json(each) for each in value]
        case dict():
            return {str(name): to_json(each) for name, each in value.items()}
        case None | str() | int() | float():
            return value
    return str(value)


def checked(column: Column[Any], value: Any) -> Any:
    """The value as the column will hold it, or an error that says why it cannot."""
    if value is None or isinstance(value, ClauseElement):
        return value
    match kind := stored_type(column):
        case types.Boolean():
            return _typed(column, value, bool)
        case types.Integer():
            if not -(2**63) <= _typed(column, value, int) < 2**63:
                raise Refusal(f"{column} cannot hold a number this large")
            return value
        case types.Float():
            if not abs(_typed(column, value, float, int)) <= sys.float_info.max:
                raise Refusal(f"{column} takes only finite numbers")
            if float(value) != value:
                raise Refusal(f"{column} cannot hold this many digits")
            return float(value)
        case types.Numeric():
            return _decimal(column, kind, Decimal(_typed(column, value, Decimal, int)))
        case types.Enum():
            return _choice(column, kind, value)
        case types.String():
            if kind.length and len(_typed(column, value, str)) > kind.length:
                raise Refusal(f"{column} takes at most {kind.length} characters")
            return _text(column, _typed(column, value, str))
        case types.DateTime():
            return _moment(column, kind, _typed(column, value, datetime))
        case types.Time():
            if _typed(column, value, time).tzinfo and not kind.timezone:  # it would be dropped
                raise Refusal(f"{column} takes a time without an offset from UTC")
            return value
        case types.Date() | types.LargeBinary():
            return _typed(column, value, kind.python_type)
        case types.Uuid():
            return _uuid(column, kind, _typed(column, value, UUID, str))
        case types.JSON():
            return _document(column, value)
        case types.ARRAY() if isinstance(value, str):  # the driver would take it letter by letter
            raise DefinitionError(f"{column} takes list, not str")
    return value  # the database judges the rest


def is_exact_number(column: Column[Any]) -> bool:
    kind = stored_type(column)
    return isinstance(kind, types.Integer | types.Numeric) and not isinstance(kind, types.Float)


def stored_type(column: Column[Any]) -> types.TypeEngine[Any]:
    kind = column.type
    if isinstance(kind, types.Interval):  # which only SQLite keeps as a date
        return kind
    kind = kind.impl_instance if isinstance(kind, types.TypeDecorator) else kind
    return getattr(kind, "data_type", kind)  # a DOMAIN's


def _typed(column: Column[Any], value: Any, *allowed: type) -> Any:
    if isinstance(value, str) and str in allowed:
        return str.__str__(value)  # also the value of a StrEnum
    if type(value) in allowed:  # exactly: a bool is no int, and a datetime is no date
        return value
    wanted = " or ".join(kind.__name__ for kind in allowed)
    raise DefinitionError(f"{column} takes {wanted}, not {type(value).__name__}")


def _decimal(column: Column[Any], kind: types.Numeric[Any], value: Decimal) -> Decimal:
    digits = kind.precision - (kind.scale or 0) if kind.precision else _MAX_DIGITS
    if not value.is_finite() or (value and value.adjusted() >= digits):
        raise Refusal(f"{column} cannot hold a number this large")
    places = kind.scale or (0 if kind.precision else None)
    fitted = value.quantize(
        Decimal(1).scaleb(-(_MAX_DIGITS if places is None else places)), context=EXACT
    )
    if fitted != value:
        raise Refusal(f"{column} cannot hold this many decimal places")
    return value if places is None else fitted


def _choice(column: Column[Any], kind: types.Enum, value: Any) -> str:
    if kind.enum_class and isinstance(value, kind.enum_class) and not kind.values_callable:
        value = value.name
    elif isinstance(value, enum.Enum):
        value = value.value
    if value not in kind.enums:
        raise Refusal(f"{column} takes one of: {', '.join(kind.enums)}")
    return str(value)


def _text(column: Column[Any], value: str) -> str:
    if UNSTORABLE.search(value):
        raise Refusal(f"{column} cannot hold a NUL character or a lone surrogate")
    return value


def _moment(column: Column[Any], kind: types.DateTime, value: datetime) -> datetime:
    if kind.timezone != (value.utcoffset() is not None):
        needs = "with" if kind.timezone else "without"
        raise Refusal(f"{column} takes a date and time {needs} an offset from UTC")
    try:
        return value.astimezone(UTC) if kind.timezone else value
    except OverflowError:
        raise Refusal(f"{column} cannot hold a time this early or late") from None


def _uuid(column: Column[Any], kind: types.Uuid[Any], value: UUID | str) -> UUID | str:
    try:
        parsed = UUID(str(value))
    except ValueError:
        raise Refusal(f"{column} takes a UUID") from None
    return parsed if kind.as_uuid else str(parsed)


def _document(column: Column[Any], value: Any) -> Any:
    try:
        text = json.dumps(value, allow_nan=False, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise DefinitionError(f"{column} takes plain JSON: {error}") from None
    _text(column, text.replace("\\\\", "").replace("\\u0000", "\0"))
    return json.loads(text)
