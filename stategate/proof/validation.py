"""How far a field's declaration can be trusted, given the code that runs when it is validated."""

import ast
import builtins
from datetime import datetime, time
from decimal import Decimal
from enum import Enum, IntEnum
from types import FunctionType, ModuleType
from typing import Any, get_origin
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, AwareDatetime, BaseModel, BeforeValidator, StringConstraints

from stategate.graph.markers import Money, parts_of
from stategate.proof import purity, syntax
from stategate.proof.terms import is_plain

READS_MONEY = next(each for each in parts_of(Money) if isinstance(each, BeforeValidator))
_OBJECTS = (BaseModel, list, set, dict, datetime, time, AwareDatetime)
_DATA_MODULES = ("datetime", "decimal", "json", "math", "re")
_BUILT_IN = (str, int, float, list, set, dict, Decimal, datetime)
_KEEP_TEXT = ("strip", "lstrip", "rstrip", "lower", "upper", "casefold", "title", "replace")
_SCHEMA = "__get_pydantic_core_schema__"
_HOOKS = ("__getattribute__", "__init__", "__new__", "model_post_init", _SCHEMA)
_LIBRARIES = ("pydantic", "builtins", "typing", "enum")
_HARMLESS = [
    "WithJsonSchema",
    "Examples",
    "SkipJsonSchema",
    "PlainSerializer",
    "WrapSerializer",
    "Strict",
    "AllowInfNan",
    "Discriminator",
    "Tag",
    "FailFast",
]


class Trust(IntEnum):
    NONE = 0  # the value may be anything
    TEXT = 1  # if a text is declared, it is one
    SCALARS = 2  # an object may have been changed, or handed in: Pydantic takes that as it is
    FULL = 3


def for_kind(trust: Trust, kind: Any) -> Trust:
    if trust is not Trust.SCALARS:
        return trust
    classes = (get_origin(each) or each for each in parts_of(kind))
    has_objects = any(isinstance(e, type) and issubclass(e, _OBJECTS) for e in classes)
    return Trust.NONE if has_objects else Trust.FULL


def has_hooks(kind: type) -> bool:
    """Code of its own, other than a validator, has a say in what a model or an enum takes."""
    hooks = ("_missing_", _SCHEMA) if issubclass(kind, Enum) else _HOOKS
    own = (e for e in kind.__mro__ if e.__module__.partition(".")[0] not in _LIBRARIES)
    return any(hook in vars(each) for each in own for hook in hooks)


def of_field(model: type[BaseModel], name: str) -> Trust:
    decorators = model.__pydantic_decorators__
    if decorators.validators or decorators.root_validators or has_hooks(model):
        return Trust.NONE
    found = [
        of_validator(each.func, each.info.mode)
        for each in decorators.field_validators.values()
        if {name, "*"} & set(each.info.fields)
    ]
    for whole in decorators.model_validators.values():
        trust = of_validator(whole.func, whole.info.mode)
        is_fixed = whole.info.mode == "before" or model.model_config.get("frozen")
        found.append(trust if trust >= (Trust.SCALARS if is_fixed else Trust.FULL) else Trust.NONE)
    info = model.model_fields.get(name)
    return for_kind(min(found, default=Trust.FULL), info.annotation if info else None)


def of_mark(mark: Any) -> Trust:
    if isinstance(mark, StringConstraints):
        return Trust.TEXT if changes_text(mark) else Trust.FULL
    if isinstance(mark, AfterValidator):
        return of_validator(mark.func, "after")
    if type(mark) is BeforeValidator:
        return Trust.FULL if mark is READS_MONEY else of_validator(mark.func, "before")
    is_pydantics = type(mark).__module__.startswith("pydantic.")
    if is_pydantics and type(mark).__name__ in _HARMLESS:
        return Trust.FULL
    return Trust.NONE if hasattr(mark, _SCHEMA) else Trust.FULL


def changes_text(mark: Any) -> bool:
    return any(getattr(mark, each, None) for each in ("strip_whitespace", "to_lower", "to_upper"))


def of_validator(function: Any, mode: str) -> Trust:
    """One that only raises or hands back what it was given changes nothing."""
    plain = getattr(function, "__func__", function)
    if getattr(plain, "__module__", None) == "stategate.mcp.tools":  # they drop nulls, or refuse
        return Trust.FULL
    if mode == "before":
        return Trust.FULL if _makes_only_data(plain) else Trust.SCALARS
    if (
        mode == "after"
        and getattr(plain, "__objclass__", None) is str
        and plain.__name__ in _KEEP_TEXT
    ):
        return Trust.TEXT
    node = syntax.definition(plain) if isinstance(plain, FunctionType) and mode == "after" else None
    given = node.args.args[int(plain is not function) :] if node else []
    if not (node and given) or syntax.changes_what_it_is_given(node):
        return Trust.NONE
    name, body = given[0].arg, syntax.body_of(node)
    nodes = [each for statement in body for each in ast.walk(statement)]
    if not isinstance(body[-1], ast.Return | ast.Raise) or any(_may_alter(each) for each in nodes):
        return Trust.NONE
    values = [each.value for each in nodes if isinstance(each, ast.Return)]
    sets = [
        e for e in nodes if isinstance(e, ast.Assign) and getattr(e.targets[0], "id", "") == name
    ]
    if syntax.bound_in(node).count(name) > len(sets):
        return Trust.NONE
    found = [_of_result(each, name) for each in (*values, *(e.value for e in sets))]
    last = {e for each in nodes if isinstance(each, ast.Raise) for e in ast.walk(each)}
    calls = (each for each in nodes if isinstance(each, ast.Call) and each not in last)
    is_kept = all(_changes_nothing(each, plain) for each in calls)
    return min([*found, Trust.FULL if is_kept else Trust.SCALARS])


def _makes_only_data(function: Any, depth: int = 3) -> bool:
    """It has no class of the project at hand, nor a zone whose offset changes with the season."""
    node = syntax.definition(function) if isinstance(function, FunctionType) else None
    if node is None or depth == 0 or function.__closure__ or function.__defaults__:
        return False
    nodes = [each for statement in syntax.body_of(node) for each in ast.walk(statement)]
    lists_fields = {
        e.value for e in nodes if isinstance(e, ast.Attribute) and e.attr == "model_fields"
    }
    used = {each.id for each in nodes if isinstance(each, ast.Name) and each not in lists_fields}
    if "cls" in used or any(isinstance(each, ast.Import | ast.ImportFrom) for each in nodes):
        return False
    return all(
        is_plain(each)
        or (purity.is_standard(each) and each is not ZoneInfo)
        or (isinstance(each, ModuleType) and each.__name__ in _DATA_MODULES)
        or _makes_only_data(each, depth - 1)
        for name, each in function.__globals__.items()
        if name in used
    )


def _changes_nothing(call: ast.Call, home: FunctionType) -> bool:
    known = vars(builtins) | home.__globals__
    match call.func:
        case ast.Name(name) if name in known:
            return purity.identity(known[name]) is not None
        case ast.Attribute(ast.Name(owner), name) if owner in known:
            found = known[owner], getattr(known[owner], name, home)
            is_pure = any(each is not home and purity.identity(each) for each in found)
            return is_pure or not (call.args or call.keywords)
        case ast.Attribute(_, name):
            return any(hasattr(each, name) for each in _BUILT_IN)
    return False


def _may_alter(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(_, attribute, context):
            return attribute.startswith("__") or not isinstance(context, ast.Load)
        case ast.Name("setattr" | "vars"):
            return True
    return False


def _of_result(node: ast.expr | None, name: str) -> Trust:
    match node:
        case ast.Name(own) if own == name:
            return Trust.FULL
        case ast.Call(ast.Attribute(owner, method)) if method in _KEEP_TEXT:
            return min(_of_result(owner, name), Trust.TEXT)
    return Trust.NONE
