"""Digests that are equal only for code and values that behave alike, whatever they are named.

A graph's version will not do: it changes with a name, and takes a library's object for its type.
"""

import builtins
import dis
import inspect
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cached_property
from hashlib import sha256
from importlib import import_module
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from sqlalchemy import Column, Table

from stategate.graph.markers import models_in, parts_of
from stategate.graph.tools import Effect
from stategate.proof import names

_PLAIN = (type(None), bool, int, float, str, bytes, Decimal, date, time, timedelta, range)
_LIBRARIES = (sysconfig.get_path("stdlib"), Path(__file__).parents[2])
# Code that names one of these may depend on any file of the project.
_REACHING = {
    *("open", "Path", "files", "globals", "eval", "exec", "environ", "getenv"),
    *("import_module", "__import__", "modules"),
}
_DATA_FILE = re.compile(r".*\w\.(csv|tsv|txt|json|ya?ml|toml|ini|cfg|xlsx|xml|db|sqlite3?|parquet)")
_SETTINGS = {*Effect.__class_vars__, "model_config"}
_MAKE_UP = (*sorted(_SETTINGS), "__pydantic_fields__", "__pydantic_config__", "__required_keys__")
_GLOBALS = ("LOAD_GLOBAL", "LOAD_NAME")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")


class Likeness:
    def __init__(self, active: Callable[[], AbstractContextManager[object]], files: str) -> None:
        self._active, self._files = active, files
        self._open: list[int] = []
        self._kept: dict[tuple[str, int], tuple[object, str]] = {}

    def value(self, value: object) -> str:
        return self._digest("value", value, self._of)

    def guard(self, function: Callable[..., Any]) -> str:
        """Its parameters count by their places."""
        return self._digest("guard", function, lambda each: self._function(each, is_guard=True))

    def behaviour(self, kind: type) -> str:
        """The methods, properties and class constants of a class, and of those in its fields."""
        return self._digest("behaviour", kind, self._behaviour)

    def _digest(self, role: str, value: Any, describe: Callable[[Any], Any]) -> str:
        if (role, id(value)) not in self._kept:
            with self._active():
                try:
                    text = ascii(describe(value))
                except Exception:  # objects of any library are taken apart here
                    text = ascii([self._files or id(self), getattr(value, "__qualname__", "")])
            self._kept[role, id(value)] = value, sha256(text.encode()).hexdigest()
        return self._kept[role, id(value)][1]

    def _of(self, value: Any) -> Any:
        if type(value) in _PLAIN:
            is_file = type(value) is str and _DATA_FILE.fullmatch(value)
            return [value, self._files] if is_file else repr(value)
        if id(value) in self._open:
            return ["again", self._open[::-1].index(id(value))]
        self._open.append(id(value))
        try:
            return self._parts(value)
        finally:
            self._open.pop()

    def _parts(self, value: Any) -> Any:
        kind = type(value)
        if kind in (list, tuple, dict):
            return [kind.__name__, *map(self._of, value.items() if kind is dict else value)]
        if kind in (set, frozenset):
            return [kind.__name__, *sorted(ascii(self._of(each)) for each in value)]
        if get_origin(value):
            return self._of([get_origin(value), *get_args(value)])
        match value:
            case FunctionType():
                return self._function(value)
            case type():
                return self._class(value)
            case ModuleType():
                return self._module(value)
            case Enum():
                own = [kind.__name__, value.name, self._of(value.value)]
                return [*own, self._members(kind), self._bases(kind)]
            case MethodType():
                return self._of([value.__func__, value.__self__])
            case property():
                return ["property", self._of(value.fget)]
            case cached_property():
                return ["property", self._of(value.func)]
            case classmethod() | staticmethod():
                return [kind.__name__, self._of(value.__func__)]
            case FieldInfo():
                return self._of(
                    [value.annotation, value.metadata, value.default, value.default_factory]
                )
            case re.Pattern():
                return [value.pattern, value.flags]
            case Table() | Column():
                return str(value)
            case PurePath():  # each version is in a folder of its own
                return [value.name, self._files]
            case BaseModel():
                return self._of([kind, dict(value), value.__pydantic_private__])
        if hasattr(kind, "cache_info"):
            return self._of(value.__wrapped__)
        if kind.__name__ in ("mappingproxy", "_tuplegetter"):
            return self._of(dict(value)) if kind.__name__ == "mappingproxy" else repr(value)
        reduced = value.__reduce_ex__(4)
        if isinstance(reduced, str):
            meant = [getattr(value, name, None) for name in ("__supertype__", "__value__")]
            return [getattr(value, "__module__", ""), reduced, self._of(meant)]
        return self._of([list(each) if isinstance(each, Iterator) else each for each in reduced])

    def _function(self, function: Any, *, is_guard: bool = False) -> Any:
        code = function.__code__
        cells = [each.cell_contents for each in function.__closure__ or ()]
        if not _is_users_file(code.co_filename):
            return [code.co_filename, code.co_qualname, self._of(cells)]
        own = {name: each for name, each in vars(function).items() if name != "correctable"}
        given = [cells, function.__defaults__, function.__kwdefaults__, own]
        return [self._code(code, function.__globals__, is_guard), self._of(given)]

    def _code(self, code: CodeType, scope: dict[str, Any], is_guard: bool = False) -> Any:
        """Its instructions, with the values of its globals in place of their names."""
        bytecode = dis.Bytecode(code)
        steps = [each for each in bytecode if each.opname not in ("NOP", "EXTENDED_ARG")]
        entries = bytecode.exception_entries  # type: ignore[attr-defined]
        targets = {each.argval for each in steps if each.opcode in dis.hasjrel}
        kept: list[tuple[int, str, Any]] = []
        reaches = False
        for number, step in enumerate(steps):
            name = step.opname
            argument: Any = step.arg
            if name in _GLOBALS:
                name, argument = "value", (vars(builtins) | scope).get(step.argval, step.argval)
            elif step.opcode in dis.hasconst:
                name, argument = "value", code.co_consts[step.arg or 0]
                name = name if step.opname == "LOAD_CONST" else step.opname
            elif name == "IMPORT_NAME":
                dots = "." * steps[number - 2].argval
                module = import_module(dots + step.argval, scope.get("__package__"))
                wanted = steps[number - 1].argval or ()
                argument = [getattr(module, each) for each in wanted] or module
            elif step.opcode in dis.hasname or step.opcode in dis.hasjrel:
                argument = step.argval
            follows = name in _ATTRIBUTES and step.offset not in targets and kept[-1][1] == "value"
            is_librarys = follows and isinstance(kept[-1][2], ModuleType)
            reaches |= (is_librarys or step.opname in _GLOBALS) and step.argval in _REACHING
            reaches |= name in _ATTRIBUTES and step.argval in _SETTINGS
            reaches |= step.opname in _GLOBALS and _is_set_elsewhere(scope, step.argval)
            if follows and _is_constant_in(kept[-1][2], step.argval):
                home = kept[-1][2] if is_librarys else sys.modules.get(kept[-1][2].__module__)
                value = getattr(kept[-1][2], step.argval)
                reaches |= not names.stays(vars(home or builtins), step.argval, value)
                kept[-1] = (*kept[-1][:2], getattr(kept[-1][2], step.argval))
            else:
                kept.append((step.offset, name, argument))

        def place(offset: int) -> int:
            return sum(each[0] < offset for each in kept)

        def shown(name: str, argument: Any) -> Any:
            if isinstance(argument, CodeType):
                return self._code(argument, scope)
            return place(argument) if dis.opmap.get(name) in dis.hasjrel else self._of(argument)

        counts = code.co_argcount, code.co_kwonlyargcount, code.co_posonlyargcount
        takes = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
        return [
            reaches and self._files,
            [counts, takes, () if is_guard else code.co_varnames[: sum(counts[:2])]],
            [[name, shown(name, argument)] for _, name, argument in kept],
            [[*map(place, (each.start, each.end, each.target)), each.depth] for each in entries],
        ]

    def _module(self, module: ModuleType) -> Any:
        if not _is_users_module(module):
            return module.__name__
        return self._of({k: v for k, v in vars(module).items() if not k.startswith("__")})

    def _class(self, kind: type) -> Any:
        if not _is_users_class(kind):
            return [kind.__module__, kind.__qualname__]
        made = [getattr(kind, name, None) for name in _MAKE_UP]
        if issubclass(kind, BaseModel):
            made += [[each.func, each.info] for each in _validators(kind).values()]
        elif issubclass(kind, Enum):
            made += [(each.name, each.value) for each in kind]
        else:  # Pydantic validates a dataclass, a TypedDict or a NamedTuple by these
            made += [get_type_hints(kind, include_extras=True)]
        return [kind.__name__, self._bases(kind), self._members(kind), self._of(made)]

    def _bases(self, kind: type) -> list[str]:
        return [each.__name__ for each in kind.__mro__[1:]]

    def _members(self, kind: type) -> Any:
        found: dict[str, Any] = {}
        for base in filter(_is_users_class, reversed(kind.__mro__)):
            found |= {name: each for name, each in vars(base).items() if _matters(base, name, each)}
        for name, each in getattr(kind, "__private_attributes__", {}).items():
            found[name] = [each.default, each.default_factory]
        for name, each in kind.__members__.items() if issubclass(kind, Enum) else ():
            own = {k: v for k, v in vars(each).items() if not (k[0] == k[-1] == "_")}
            found |= {name: own} if own else {}
        return self._of(dict(sorted(found.items())))

    def _behaviour(self, kind: type) -> Any:
        models = models_in(kind) if issubclass(kind, BaseModel) else ()
        fields = (field for each in models for field in each.model_fields.values())
        parts = (part for field in fields for part in parts_of(field.annotation))
        inner = {each for each in parts if isinstance(each, type) and not get_origin(each)}
        nested = ([each.__name__, self._members(each)] for each in inner)
        return [self._members(kind), sorted(ascii(each) for each in nested if each[1] != ["dict"])]


def _validators(model: type[BaseModel]) -> dict[str, Any]:
    decorators = model.__pydantic_decorators__
    return {**decorators.field_validators, **decorators.model_validators}


def _matters(owner: type, name: str, member: object) -> bool:
    """Not what Python, enum or Pydantic put on a class, nor what is compared by itself."""
    if issubclass(owner, BaseModel) and name in {*_SETTINGS, *_validators(owner)}:
        return False
    if name.startswith("_abc_") or (name.startswith("_") and name.endswith("_")):
        code = getattr(getattr(member, "__func__", member), "__code__", None)
        return bool(code and _is_users_file(code.co_filename) and "annotate" not in name)
    is_slot = inspect.ismemberdescriptor(member)
    return not (is_slot or (issubclass(owner, Enum) and name in owner.__members__))


def _is_set_elsewhere(scope: dict[str, Any], name: str) -> bool:
    """Then its value now says little, and the code that sets it may be in any file."""
    return name in scope and not names.stays(scope, name, scope[name])


def _is_constant_in(owner: object, name: str) -> bool:
    if isinstance(owner, ModuleType):
        return _is_users_module(owner) and name in vars(owner)
    is_users = isinstance(owner, type) and _is_users_class(owner)
    return is_users and isinstance(getattr(owner, name, object()), (*_PLAIN, Enum))


def _is_users_file(file: str) -> bool:
    if file.startswith("<frozen") or re.search(r"(site|dist)-packages", file):
        return False
    return not any(Path(file).is_relative_to(each) for each in _LIBRARIES)


def _is_users_module(module: ModuleType) -> bool:
    places = [getattr(module, "__file__", None), *vars(module).get("__path__", ())]
    return any(_is_users_file(each) for each in places if each)


def _is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return module is None or _is_users_module(module)
