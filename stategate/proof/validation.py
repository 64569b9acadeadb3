"""How far a field's declaration can be trusted, given the code that runs when it is validated."""

import ast
from enum import IntEnum
from types import FunctionType
from typing import Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, StringConstraints

from stategate.proof import syntax

_KEEP_TEXT = ("strip", "lstrip", "rstrip", "lower", "upper", "casefold", "title", "replace")
_HOOKS = ("__getattribute__", "__init__", "__new__", "__get_pydantic_core_schema__")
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
    FULL = 2


def of_field(model: type[BaseModel], name: str) -> Trust:
    decorators = model.__pydantic_decorators__
    own = [
        each
        for each in model.__mro__
        if not each.__module__.startswith(("pydantic.", "builtins", "typing"))
    ]
    if (
        decorators.validators
        or decorators.root_validators
        or model.model_post_init is not BaseModel.model_post_init
        or any(hook in vars(each) for each in own for hook in _HOOKS)
    ):
        return Trust.NONE
    found = [
        _of_validator(each.func, each.info.mode)
        for each in decorators.field_validators.values()
        if {name, "*"} & set(each.info.fields)
    ]
    whole = [_of_validator(e.func, e.info.mode) for e in decorators.model_validators.values()]
    return min(
        [*found, *(Trust.FULL if each is Trust.FULL else Trust.NONE for each in whole), Trust.FULL]
    )


def of_mark(mark: Any) -> Trust:
    if isinstance(mark, StringConstraints):
        return Trust.TEXT if changes_text(mark) else Trust.FULL
    if isinstance(mark, AfterValidator):
        return _of_validator(mark.func, "after")
    is_pydantics = type(mark).__module__.startswith("pydantic.")
    if type(mark) is BeforeValidator or (is_pydantics and type(mark).__name__ in _HARMLESS):
        return Trust.FULL
    return Trust.NONE if hasattr(mark, "__get_pydantic_core_schema__") else Trust.FULL


def changes_text(mark: Any) -> bool:
    return any(getattr(mark, each, None) for each in ("strip_whitespace", "to_lower", "to_upper"))


def _of_validator(function: Any, mode: str) -> Trust:
    """One that only raises or hands back what it was given changes nothing."""
    if mode == "before":
        return Trust.FULL
    plain = getattr(function, "__func__", function)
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
    return min(
        (_of_result(each, name) for each in (*values, *(e.value for e in sets))), default=Trust.FULL
    )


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
