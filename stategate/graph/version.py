"""JSON for a user's code: the same in every process, and different when the code differs."""

import dataclasses
import inspect
import re
import sys
from ast import unparse
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from datetime import time
from functools import cached_property, partial
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from stategate.graph.sources import PLAIN, definition_of, names_in, scope_of


class Fingerprint:
    """Follows the user's functions, classes and constants. A library's count by name only."""

    def __init__(self, modules: Iterable[str]) -> None:
        self._packages = {name.partition(".")[0] for name in modules}
        self._seen: dict[int, object] = {}  # holds each object, so that no id is used again

    def of(self, value: Any) -> Any:
        if value is None or isinstance(value, (*PLAIN, bytes, range, time)):
            return repr(value)
        if isinstance(value, Mapping):
            return [
                [key, self.of(value[key])] if isinstance(key, str) else self.of([key, value[key]])
                for key in sorted(value, key=self._alone)
            ]
        if isinstance(value, set | frozenset):
            return sorted(map(self._alone, value))
        if isinstance(value, list | tuple):
            return [self.of(each) for each in value]
        if get_origin(value):
            return self.of([get_origin(value), *get_args(value)])
        name = str(getattr(value, "__name__", type(value).__name__))
        if id(value) in self._seen:
            return name
        if self._is_users(value):
            self._seen[id(value)] = value
        return [name, self.of(self._parts(value))]

    def _alone(self, value: Any) -> str:
        """Whatever order a set is walked in, each of its members gives the same text."""
        branch = copy(self)
        branch._seen = dict(self._seen)
        return str(branch.of(value))

    def _parts(self, value: Any) -> Any:
        if inspect.isclass(value):
            return self._class(value) if self._is_users(value) else None
        if inspect.isfunction(value) and self._is_users(value):
            return [*self._function(value), getattr(value, "__wrapped__", None)]
        match value:
            case FieldInfo():
                return [value.annotation, value.metadata, value.default]
            case re.Pattern():
                return [value.pattern, value.flags]
            case property():
                return value.fget
            case cached_property():
                return value.func
            case partial():
                return [value.func, value.args, value.keywords]
            case classmethod() | staticmethod():
                return value.__func__
        if dataclasses.is_dataclass(value):
            return [type(value), *(getattr(value, f.name, None) for f in dataclasses.fields(value))]
        if hasattr(value, "__wrapped__"):
            return value.__wrapped__
        return [type(value), getattr(value, "__dict__", None)] if self._is_users(value) else None

    def _function(self, function: Callable[..., Any]) -> list[Any]:
        code, definition, scope = function.__code__, definition_of(function), scope_of(function)
        named = sorted(names_in(function))
        for name, module in list(scope.items()):
            if inspect.ismodule(module) and self._is_users_module(module.__name__):
                scope[name] = {each: vars(module)[each] for each in named if each in vars(module)}
        text = unparse(definition) if definition else [code.co_code, code.co_consts, named]
        return [text, scope, function.__defaults__, function.__kwdefaults__]

    def _class(self, kind: type) -> list[Any]:
        members = [
            {name: each for name, each in vars(base).items() if not _is_machinery(name)}
            for base in kind.__mro__
            if self._is_users(base)
        ]
        return [members, kind.model_fields if issubclass(kind, BaseModel) else None]

    def _is_users(self, value: Any) -> bool:
        return self._is_users_module(str(getattr(value, "__module__", None) or "builtins"))

    def _is_users_module(self, name: str) -> bool:
        package = name.partition(".")[0]
        if package == "stategate":
            return False
        if package in self._packages:
            return True
        file = getattr(sys.modules.get(name), "__file__", None) or ""
        return package not in sys.stdlib_module_names and not re.search(
            r"(site|dist)-packages", file
        )


def _is_machinery(name: str) -> bool:
    """What Python, abc, enum and Pydantic put on a class: `__doc__`, `_member_map_`."""
    return name.startswith("_abc_") or (name.startswith("_") and name.endswith("_"))
