"""What a function's global names stand for, where that can be relied on."""

import builtins
import dataclasses
import inspect
import re
import sys
import sysconfig
from enum import Enum
from functools import lru_cache
from math import inf
from types import FunctionType, MappingProxyType, MethodDescriptorType, ModuleType
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from stategate.proof import syntax
from stategate.proof.terms import OPAQUE, Const, NotUnderstood, Row, Value, is_plain

_INSTALLED = tuple(sysconfig.get_path(each) for each in ("stdlib", "purelib", "platlib"))
_LONGEST = 400  # of a range that is written out
_CHANGEABLE = (list, set, dict, MappingProxyType)


def global_of(function: FunctionType, name: str) -> Any:
    """The value of a name that is not the function's own."""
    code, scope, module = function.__code__, function.__globals__, syntax.module_of(function)
    if name in code.co_freevars:
        try:
            value = (function.__closure__ or ())[code.co_freevars.index(name)].cell_contents
        except ValueError:
            raise NotUnderstood from None
        if name in module.rebound or not stays(scope, name, value):
            raise NotUnderstood
        return value
    if name not in scope and name in vars(builtins) and name not in module.rebound:
        return vars(builtins)[name]
    if name in module.rebound:
        raise NotUnderstood
    return _named(scope, name, scope.get(name, OPAQUE))


def member(owner: Any, name: str) -> Any:
    """Of a module, a class or a frozen object."""
    if isinstance(owner, ModuleType):
        return _named(vars(owner), name, vars(owner).get(name, OPAQUE))
    if isinstance(owner, type) and issubclass(owner, Enum) and name in owner.__members__:
        return owner[name]
    if isinstance(owner, type):
        home = vars(sys.modules.get(owner.__module__, builtins))
        found = inspect.getattr_static(owner, name, OPAQUE)
        if _is_installed(home) and not name.startswith("_") and hasattr(owner, name):
            return getattr(owner, name)
        return _named(home, name, found.__func__ if isinstance(found, staticmethod) else found)
    if name not in (fields_of(owner) or ()) or _depth(value := getattr(owner, name)):
        raise NotUnderstood
    return value


def fields_of(value: Any) -> list[str] | None:
    """Of an object that cannot be changed."""
    kind = type(value)
    if "__getattribute__" in {
        name for each in kind.__mro__[:-1] if each is not tuple for name in vars(each)
    }:
        return None
    if isinstance(value, BaseModel) and kind.model_config.get("frozen"):
        return list(kind.model_fields)
    if dataclasses.is_dataclass(kind) and kind.__dataclass_params__.frozen:  # type: ignore[attr-defined]
        return [each.name for each in dataclasses.fields(kind)]
    return list(value._fields) if isinstance(value, tuple) and hasattr(kind, "_fields") else None  # type: ignore[attr-defined]


def constant(value: Any) -> Value:
    """Any other object may change at any time."""
    if type(value) in (dict, MappingProxyType):
        return Row(dict, tuple(map(constant, value.items())), is_distinct=True)
    if type(value) in (set, frozenset):
        return Row(type(value), tuple(map(constant, sorted(value, key=repr))), is_distinct=True)
    if type(value) in (tuple, list):
        return Row(type(value), tuple(map(constant, value)))
    if type(value) is range and len(value[: _LONGEST + 1]) <= _LONGEST:
        return Row(range, tuple(map(Const, value)))
    is_fixed = (
        type(value) in (re.Pattern, re.RegexFlag, ZoneInfo, range, bytes)
        or fields_of(value) is not None
    )
    is_endless = type(value) is float and abs(value) == inf
    return Const(value) if is_plain(value) or is_code(value) or is_fixed or is_endless else OPAQUE


def default(value: Any) -> Value:
    """A parameter's default is the same object in every call."""
    return OPAQUE if _depth(value) else constant(value)


def is_code(value: object) -> bool:
    if inspect.isbuiltin(value):  # but not a method of some object
        return isinstance(value.__self__, ModuleType | type | None)
    return isinstance(value, type | FunctionType | ModuleType | MethodDescriptorType)


def _named(scope: dict[str, Any], name: str, value: Any) -> Any:
    is_standard = scope.get("__name__") in ("math", "string")
    if value is OPAQUE or not (name.isupper() or is_code(value) or is_standard):
        raise NotUnderstood  # by its name it is a variable
    if not stays(scope, name, value):
        raise NotUnderstood
    return value


def stays(scope: dict[str, Any], name: str, value: Any) -> bool:
    """No loaded code of the project sets the name again, or changes what it holds."""
    if _is_installed(scope) and not _depth(value):
        return True
    loaded = [each for each in list(sys.modules.values()) if type(each) is ModuleType]
    project, answers = _project(frozenset(loaded))
    if (key := (id(scope), name, id(value))) not in answers:  # each keeps its ids in use
        answers[key] = _stays(project, scope, name, value), scope, value
    return bool(answers[key][0])


def _stays(project: list[dict[str, Any]], scope: dict[str, Any], name: str, value: Any) -> bool:
    home, depth = str(scope.get("__name__")).rpartition(".")[2], _depth(value)
    for other in {id(each): each for each in (scope, *project)}.values():
        held = (
            [
                n
                for n, each in other.items()
                if each is value or _holds(each, value) or _holds(value, each)
            ]
            if depth
            else []
        )
        is_near = (
            other is scope or held or name.isupper() or any(e is value for e in other.values())
        )
        source = syntax.source_of(other) if is_near or home in other else ""
        if (
            other is scope
            or held
            or (name in source and re.search(rf"\b{re.escape(home)}\b", source))
        ):
            module = syntax.parse(source)
            is_in_reach = (held or other is scope) and module.calls_later("globals", "exec")
            if name in module.rebound or is_in_reach:
                return False
            levels = {name: depth} | {each: _depth(other[each]) for each in held}
            if not all(syntax.is_only_read(module, each, n) for each, n in levels.items()):
                return False
    return True


@lru_cache(maxsize=2)  # a comparison goes back and forth between two versions
def _project(modules: frozenset[ModuleType]) -> tuple[list[dict[str, Any]], dict[Any, Any]]:
    """Its modules' globals, and a place for what is found out about them."""
    scopes = (vars(each) for each in modules if not each.__name__.startswith("stategate."))
    return [each for each in scopes if not _is_installed(each)], {}


def _is_installed(scope: dict[str, Any]) -> bool:
    return str(scope.get("__file__") or _INSTALLED[0]).startswith(_INSTALLED)


def _parts(value: Any) -> Any:
    if type(value) in (dict, MappingProxyType):
        return value.values()
    return value if type(value) in (list, tuple) else ()


def _holds(whole: Any, part: Any, levels: int = 3) -> bool:
    if type(part) not in _CHANGEABLE or levels == 0:
        return False
    return any(each is part or _holds(each, part, levels - 1) for each in _parts(whole))


def _depth(value: Any, levels: int = 8) -> int:
    """How many collections lie one inside the other, down to the last that can change."""
    inner = max((_depth(each, levels - 1) for each in _parts(value)), default=0) if levels else 0
    return inner + 1 if inner or type(value) in _CHANGEABLE else 0
