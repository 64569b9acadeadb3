"""Checks JSON against an SDK's TypedDicts. Unlike Pydantic, it reads only the types it meets."""

import types
import typing
from collections.abc import Iterable, Mapping
from functools import cache
from typing import get_args, get_origin

from pydantic import BaseModel
from typing_extensions import get_type_hints, is_typeddict

from tests.models.stand_ins.base import Refused, require


@cache
def _fields(kind):
    return get_type_hints(kind, include_extras=True)


def conform(value, kind, at="body"):
    origin, args = get_origin(kind), get_args(kind)
    if kind in (object, typing.Any):
        return
    if hasattr(kind, "__value__"):
        conform(value, kind.__value__, at)
    elif origin in (typing.Required, typing.NotRequired, typing.Annotated):
        conform(value, args[0], at)
    elif origin in (typing.Union, types.UnionType):
        _conform_to_one(value, args, at)
    elif origin is typing.Literal:
        require(value in args, f"{at}: not one of {args}")
    elif is_typeddict(kind):
        require(isinstance(value, dict), f"{at}: not an object")
        for name, item in value.items():
            require(name in _fields(kind), f"{at}.{name}: unknown field")
            conform(item, _fields(kind)[name], f"{at}.{name}")
        for name, field in _fields(kind).items():
            require(name in value or get_origin(field) is not typing.Required, f"{at}: no {name}")
    elif origin and issubclass(origin, Mapping):
        require(isinstance(value, dict), f"{at}: not an object")
        for name, item in value.items():
            conform(item, args[1], f"{at}.{name}")
    elif origin and (issubclass(origin, Iterable) or "Sequence" in origin.__name__):
        require(isinstance(value, list), f"{at}: not a list")
        for index, item in enumerate(value):
            conform(item, args[0], f"{at}.{index}")
    else:
        plain = (int, float) if kind is float else origin or kind
        is_reply_type = isinstance(plain, type) and issubclass(plain, BaseModel)
        require(not is_reply_type and isinstance(value, plain), f"{at}: not {kind}")


def _conform_to_one(value, kinds, at):
    complaints = []
    for kind in kinds:
        try:
            return conform(value, kind, at)
        except Refused as refusal:
            complaints.append(str(refusal))
    raise Refused(max(complaints, key=lambda each: each.partition(":")[0].count(".")))
