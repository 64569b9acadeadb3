"""Field types, and the markers that tell the gate what a field is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from decimal import Decimal
from enum import Enum
from functools import cache
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    Secret,
    SecretBytes,
    SecretStr,
    StringConstraints,
    ValidationInfo,
    WithJsonSchema,
)
from pydantic.fields import FieldInfo
from typing_extensions import is_typeddict

from stategate.attachments.attachment import Attachment
from stategate.text import clip

M = TypeVar("M")
_LONGEST_ENTITY = 600  # characters; PostgreSQL indexes at most about 2,700 bytes
_SECRETS = (Secret, SecretStr, SecretBytes)


class Mark(Enum):
    """The markers that take no options."""

    TRUSTED = "trusted"
    UNTRUSTED = "untrusted"
    USER_WORDS = "user_words"
    SENSITIVE = "sensitive"
    VALUE = "value"
    OWNER = "owner"
    REQUESTER = "requester"
    TENANT = "tenant"


Trusted = Mark.TRUSTED  # text that no outsider could have written
Untrusted = Mark.UNTRUSTED  # a number, date or id that an outsider chose
UserWords = Mark.USER_WORDS  # an input field that the user typed
Sensitive = Mark.SENSITIVE  # masked in logs, the Web UI and exports
Value = Mark.VALUE  # an argument, or a write's result, that counts against the value budget
Owner = Mark.OWNER  # the input field that names the run's user
Requester = Mark.REQUESTER  # the input field that names who may not approve the run
Tenant = Mark.TENANT  # the input field that names whose rows the run may see


@dataclass(frozen=True)
class Entity:
    """The field holds the id of a thing, so that `why --entity kind:id` finds the run."""

    kind: str


@dataclass(frozen=True)
class Bound:
    """The gate fills this argument in from a fact, the input or a staged call, not the model."""

    fact: type[BaseModel]
    field: str


@dataclass(frozen=True, init=False)
class Origin:
    """The argument has to be, whole, in one of the sources: `UserWords`, a fact, or `Trusted`."""

    sources: tuple[Mark | type[BaseModel], ...]
    otherwise: Literal["deny", "ask"]

    def __init__(
        self, *sources: Mark | type[BaseModel], otherwise: Literal["deny", "ask"] = "deny"
    ) -> None:
        object.__setattr__(self, "sources", sources)
        object.__setattr__(self, "otherwise", otherwise)


@dataclass(frozen=True)
class Confidence:
    """The model's own estimate. A low one sends the call to a person; a high one does nothing."""

    ask_below: float


_DIGITS = r"[0-9]{1,12}(\.[0-9]{1,2})?"
_AMOUNT = re.compile(f"-?{_DIGITS}")
_CENT = Decimal("0.01")


def _amount(value: object, info: ValidationInfo) -> Decimal:
    if isinstance(value, float):
        # Pydantic sees a JSON number as a float; the parser kept the digits that were written.
        value = (info.context or {}).get("digits", {}).get(value)
    elif isinstance(value, Decimal) and value.is_finite():
        value = format(value.normalize(), "f")
    elif isinstance(value, int) and not isinstance(value, bool):
        value = str(value)
    if not isinstance(value, str) or not _AMOUNT.fullmatch(value):
        raise ValueError('must be a decimal with at most two places, such as "42.50"')
    return Decimal(value).quantize(_CENT) + 0  # adding zero turns -0.00 into 0.00


SignedMoney = Annotated[
    Decimal,
    Field(decimal_places=2, gt=-(10**12), lt=10**12),
    BeforeValidator(_amount),
    WithJsonSchema({"type": "string", "pattern": f"^-?{_DIGITS}$"}),
]
Money = Annotated[
    Decimal,
    Field(decimal_places=2, ge=0, lt=10**12),
    BeforeValidator(_amount),
    WithJsonSchema({"type": "string", "pattern": f"^{_DIGITS}$"}),
]
Id = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.@+-]{0,99}$"), Trusted]


def parts_of(annotation: Any) -> Iterator[Any]:
    """An annotation and everything nested in it, down to but not into models."""
    yield annotation
    kind = get_origin(annotation) or annotation
    if isinstance(kind, type) and issubclass(kind, _SECRETS):
        yield Sensitive
    if isinstance(annotation, FieldInfo):
        yield from annotation.metadata
    elif get_origin(annotation) is not Literal:
        for argument in get_args(annotation):
            yield from parts_of(argument)


@cache
def markers_of(model: type[BaseModel]) -> dict[str, tuple[Any, ...]]:
    """Per field, its markers and types, also those inside a list, an optional or an alias.

    Of what is in a dataclass, a `TypedDict` or a `NamedTuple`, it has only the classes.
    """
    found = {}
    for name, field in model.model_fields.items():
        parts = [*field.metadata, *_unaliased(field.annotation)]
        for part in parts:
            inner = (each for members in members_of(part).values() for each in members)
            parts += [each for each in inner if _is_record(each) and each not in parts]
        found[name] = tuple(parts)
    return found


def members_of(part: Any) -> dict[str, list[Any]]:
    """The markers and types of each member of a record that is no Pydantic model."""
    kind = get_origin(part) or part
    if not _is_record(kind) or issubclass(kind, BaseModel):
        return {}
    try:
        hints = get_type_hints(kind, localns={kind.__name__: kind}, include_extras=True)
    except NameError:  # a name that only a function's scope has
        hints = kind.__annotations__
    return {name: _unaliased(hint) for name, hint in hints.items()}


def _is_record(kind: Any) -> bool:
    kind = get_origin(kind) or kind
    return isinstance(kind, type) and (
        issubclass(kind, BaseModel)
        or is_dataclass(kind)
        or is_typeddict(kind)
        or hasattr(kind, "_fields")
    )


def _unaliased(annotation: Any) -> list[Any]:
    parts, opened = list(parts_of(annotation)), []
    for part in parts:
        named = get_origin(part) or part
        meant = getattr(named, "__value__", None) or getattr(named, "__supertype__", None)
        if meant and named not in opened:
            opened.append(named)
            parts += parts_of(meant)
    return parts


def marker(markers: tuple[Any, ...], kind: type[M]) -> M | None:
    return next((each for each in markers if isinstance(each, kind)), None)


def fields_marked(model: type[BaseModel], mark: Mark) -> list[str]:
    return [name for name, markers in markers_of(model).items() if mark in markers]


@cache
def models_in(model: type[BaseModel]) -> tuple[type[BaseModel], ...]:
    """The model, then every model nested in it."""
    found = [model]
    for outer in found:
        for markers in markers_of(outer).values():
            for part in markers:
                is_class = isinstance(part, type) and get_origin(part) is None
                if is_class and issubclass(part, BaseModel) and part not in found:
                    found.append(part)
    return tuple(found)


@cache
def attachment_fields(model: type[BaseModel]) -> tuple[str, ...]:
    """Those that are an `Attachment`, or hold one."""
    holders = [each for each in models_in(model) if Attachment in models_in(each)]
    return tuple(
        name for name, markers in markers_of(model).items() if any(x in markers for x in holders)
    )


@cache
def sensitive_fields(model: type[BaseModel]) -> tuple[str, ...]:
    """Those that are `Sensitive`, or hold something that is."""
    secret = {each for each in models_in(model)[1:] if fields_marked(each, Sensitive)}
    holders = [each for each in models_in(model)[1:] if secret.intersection(models_in(each))]
    return tuple(
        name
        for name, markers in markers_of(model).items()
        if Sensitive in markers or any(each in markers for each in holders)
    )


def leaves(
    value: object, path: str = "", markers: tuple[Any, ...] = (), *, keys: bool = False
) -> Iterator[tuple[str, object, tuple[Any, ...]]]:
    """Each scalar in a value, with its dotted field path and the markers that cover it."""
    if isinstance(value, BaseModel):
        markers += (Untrusted,) if isinstance(value, Attachment) else ()
        # Distrust and secrecy cover all that is inside; trust is given field by field.
        inherited = tuple(mark for mark in (Untrusted, Sensitive) if mark in markers)
        for name, own in markers_of(type(value)).items():
            inner = f"{path}.{name}".lstrip(".")
            yield from leaves(getattr(value, name), inner, own + inherited, keys=keys)
    elif isinstance(value, dict | list | tuple | set | frozenset):
        items = (*(value if keys else ()), *value.values()) if isinstance(value, dict) else value
        for item in items:
            yield from leaves(item, path, markers, keys=keys)
    elif is_dataclass(value):
        yield from leaves(
            [getattr(value, x.name, None) for x in fields(value)], path, markers, keys=keys
        )
    elif isinstance(value, _SECRETS):
        held = value.get_secret_value()
        held = held.decode(errors="replace") if isinstance(held, bytes) else held
        yield from leaves(held, path, (*markers, Sensitive), keys=keys)
    elif value is not None:
        yield path, value, markers


@cache
def _is_marked(model: type[BaseModel]) -> bool:
    return any(
        Sensitive in markers or marker(markers, Entity)
        for nested in models_in(model)
        for markers in markers_of(nested).values()
    )


def marks(value: BaseModel | None) -> dict[str, Any]:
    """The entities that a value names and the sensitive texts that it holds, for an event."""
    entities: dict[str, None] = {}
    secrets: dict[str, None] = {}
    if value is not None and _is_marked(type(value)):
        for _, leaf, markers in leaves(value):
            if Sensitive in markers:
                secrets[str(leaf)] = None
            elif entity := marker(markers, Entity):
                entities[clip(f"{entity.kind}:{leaf}", _LONGEST_ENTITY)] = None
    return {"entities": tuple(entities), "secrets": tuple(secrets)}
