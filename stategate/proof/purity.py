"""Whether code gives the same on the same input, and a name for it that equal code shares."""

import ast
import builtins
import copy
import dis
import re
from collections.abc import Hashable
from enum import Enum
from functools import cache, cached_property
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from stategate.graph.markers import parts_of
from stategate.proof import names, syntax
from stategate.proof.terms import NotUnderstood, is_plain

_BUILTINS = [
    "abs",
    "all",
    "any",
    "bin",
    "bool",
    "bytes",
    "chr",
    "dict",
    "divmod",
    "enumerate",
    "filter",
    "float",
    "format",
    "frozenset",
    "hex",
    "int",
    "isinstance",
    "iter",
    "len",
    "list",
    "map",
    "max",
    "min",
    "next",
    "oct",
    "ord",
    "pow",
    "range",
    "repr",
    "reversed",
    "round",
    "set",
    "slice",
    "sorted",
    "str",
    "sum",
    "tuple",
    "zip",
]
_MODULES = [
    "math",
    "re",
    "decimal",
    "datetime",
    "itertools",
    "collections",
    "fractions",
    "unicodedata",
    "json",
    "fnmatch",
    "ipaddress",
    "urllib.parse",
    "calendar",
    "zoneinfo",
    "difflib",
    "textwrap",
    "uuid",
    "_struct",
    "base64",
    "hashlib",
    "_hashlib",
    "pathlib",
]
_SOME = {
    "statistics": ("mean", "fmean", "median", "median_low", "median_high", "stdev", "pstdev"),
    "_functools": ("reduce",),
    "_bisect": ("bisect_left", "bisect_right"),
    "operator": ("itemgetter", "attrgetter"),
    "_operator": ("add", "sub", "mul", "lt", "le", "gt", "ge", "eq", "ne"),
    "uuid": ("UUID",),
    "pathlib": ("PurePath", "PurePosixPath"),
    "json": ("loads", "dumps"),
    "calendar": ("isleap", "monthrange", "weekday"),
    "hashlib": (),
}
IMPURE = frozenset(
    ("now", "today", "utcnow", "getcontext", "setcontext", "localcontext", "Context")
)
_FRAMEWORK = (
    "builtins",
    "enum",
    "typing",
    "abc",
    "types",
    "collections",
    "pydantic",
    "pydantic_core",
    "stategate",
)
_UNRULY = (ast.Import, ast.ImportFrom, ast.With, ast.ClassDef, ast.AsyncFunctionDef)
_ENTERED: list[Any] = []  # what is being looked into, since code may refer to itself


def is_standard(value: Any) -> bool:
    """A function or a class of Python's own that depends on its arguments alone."""
    name = getattr(value, "__name__", "")
    owner = getattr(value, "__objclass__", None) or getattr(value, "__self__", None)
    if name in IMPURE or name.startswith("_") or not names.is_code(value):
        return False
    if isinstance(owner, type):
        return is_standard(owner) and name not in syntax.MUTATORS
    home = getattr(value, "__module__", None)
    if home == "builtins":
        is_error = isinstance(value, type) and issubclass(value, Exception)
        return (name in _BUILTINS or is_error) and getattr(builtins, name, None) is value
    return name in _SOME[home] if home in _SOME else home in _MODULES


def identity(value: Any) -> object:
    """The same only for constants that behave alike. None if it can change or is impure."""
    if isinstance(value, Enum):
        return (type(value), value.name) if is_plain(value) and is_tame(type(value)) else None
    if is_plain(value) or type(value) in (float, range, bytes, ZoneInfo):
        return type(value), repr(value)
    if type(value) is re.Pattern or is_standard(value):
        return type(value), value
    if isinstance(value, type):
        return value if is_tame(value) else None
    if isinstance(value, FunctionType):
        return _function(value)
    if type(value) in (dict, MappingProxyType):
        parts = list(value.items())
    elif type(value) in (list, tuple, set, frozenset):
        parts = list(value)
    elif (fields := names.fields_of(value)) is not None and _is_tame(type(value)):
        try:
            parts = [names.member(value, each) for each in fields]
        except NotUnderstood:
            return None
    else:
        return None
    found = tuple(map(identity, parts))
    return None if None in found else (type(value), found)


def label(node: syntax.Function, home: FunctionType) -> tuple[Hashable, list[str]]:
    """Of a body in `home`, with its variables in the order in which the label numbers them."""
    outside = _globals_in(home.__code__) | set(home.__code__.co_freevars)
    body = copy.deepcopy(ast.Module(syntax.body_of(node), []))
    nodes = list(ast.walk(body))
    kept = {each.arg for each in nodes if isinstance(each, ast.arg)}
    kept |= {getattr(each, field, None) for each in nodes for field in ("name", "rest")}  # type: ignore[misc]
    owners = {e.value: e for e in nodes if isinstance(e, ast.Attribute)}
    variables: dict[str, str] = {}
    constants = []
    for each in nodes:
        if isinstance(each, _UNRULY):
            raise NotUnderstood
        if isinstance(each, ast.Attribute):
            is_private = each.attr.startswith(("__", "model_", "parse_file"))
            if is_private or each.attr in IMPURE or not isinstance(each.ctx, ast.Load):
                raise NotUnderstood
        elif isinstance(each, ast.Name) and each.id in outside:
            value, at = names.global_of(home, each.id), each
            while at in owners and isinstance(value, ModuleType | FunctionType | type):
                at = owners[at]  # type: ignore[assignment]
                value = names.member(value, vars(at)["attr"])
            constants.append(identity(value))
        elif isinstance(each, ast.Name):
            each.id = variables.setdefault(
                each.id, each.id if each.id in kept else f"#{len(variables)}"
            )
    if None in constants:
        raise NotUnderstood
    return (ast.dump(body), tuple(constants)), list(variables)


def _function(function: FunctionType) -> object:
    if function in _ENTERED:
        return function
    node = syntax.definition(function)
    if node is None or syntax.changes_what_it_is_given(node) or _own_state(function):
        return None
    _ENTERED.append(function)
    try:
        body, variables = label(node, function)
    except NotUnderstood:
        return None
    finally:
        _ENTERED.pop()
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).items())
    if (fixed := identity(defaults)) is None:
        return None
    return body, tuple(variables), ast.dump(node.args), fixed


def _own_state(function: FunctionType) -> bool:
    return any(not is_plain(each) and not names.is_code(each) for each in vars(function).values())


@cache
def is_tame(kind: type) -> bool:
    """Whatever is done with an object of this class, all the code that runs is pure."""
    return _is_tame(kind)


def _is_tame(kind: Any) -> bool:
    if kind in _ENTERED or is_standard(kind) or _is_framework(kind):
        return True
    is_record = issubclass(kind, BaseModel | Enum | tuple) or hasattr(kind, "__dataclass_fields__")
    decorators: dict[str, Any] = {}
    if issubclass(kind, BaseModel):
        own = kind.__pydantic_decorators__
        decorators = {**own.field_validators, **own.model_validators}
        if kind.__private_attributes__:
            return False
    _ENTERED.append(kind)
    try:
        fields = getattr(kind, "model_fields", {}).values()
        parts = (part for each in fields for part in parts_of(each.annotation))
        members = (
            (name, each)
            for base in kind.__mro__
            if not _is_framework(base)
            for name, each in vars(base).items()
            if name not in decorators
        )
        are_parts_tame = all(_is_tame(each) for each in parts if isinstance(each, type))
        return is_record and are_parts_tame and all(_is_pure_member(kind, *e) for e in members)
    finally:
        _ENTERED.pop()


def _is_pure_member(kind: type, name: str, member: Any) -> bool:
    if isinstance(member, property | cached_property | staticmethod | classmethod):
        member = next(
            getattr(member, n) for n in ("fget", "func", "__func__") if hasattr(member, n)
        )
    if isinstance(member, FunctionType):
        is_made = name.startswith("__") and member.__code__.co_filename == "<string>"
        is_made = is_made or (name == "__repr__" and hasattr(member, "__wrapped__"))
        return is_made or _is_framework(member) or identity(member) is not None
    if name.startswith(("__", "_abc_")) or name == "model_config" or isinstance(member, kind):
        return True
    if issubclass(kind, Enum | tuple) and (
        name.startswith("_") or name in getattr(kind, "_fields", ())
    ):
        return True
    if name in ("ttl", "read_once", "untrusted", "hidden", "reads_as", "done_as", "idempotent"):
        return True
    try:
        return (
            identity(
                member
                if name in getattr(kind, "__dataclass_fields__", ())
                else names.member(kind, name)
            )
            is not None
        )
    except NotUnderstood:
        return False


def _is_framework(code: Any) -> bool:
    home = str(code.__module__).partition(".")[0]
    return home in _FRAMEWORK


def _globals_in(code: CodeType) -> set[str]:
    found = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    return found.union(*(_globals_in(e) for e in code.co_consts if isinstance(e, CodeType)))
