"""What can be told about a user's function without running it."""

import ast
import inspect
import os
import textwrap
from collections.abc import Callable
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache
from types import CodeType
from typing import Any

PLAIN = (bool, int, float, str, Decimal, date, timedelta, Enum)


def place(file: str, line: int) -> str:
    return f"{file.removeprefix(os.getcwd() + os.sep)}:{line}"


def place_of(function: Callable[..., Any]) -> str:
    return place(function.__code__.co_filename, function.__code__.co_firstlineno)


def names_in(function: Callable[..., Any]) -> set[str]:
    """Every global and attribute that the function's code names."""
    codes = [function.__code__]
    for code in codes:
        codes.extend(each for each in code.co_consts if isinstance(each, CodeType))
    return {name for code in codes for name in code.co_names}


def scope_of(function: Callable[..., Any]) -> dict[str, Any]:
    """The globals and closed-over variables that the function uses."""
    scope = function.__globals__
    used = {name: scope[name] for name in sorted(names_in(function)) if name in scope}
    return used | dict(inspect.getclosurevars(function).nonlocals)


def constants_of(function: Callable[..., Any]) -> dict[str, str]:
    return {k: str(v) for k, v in scope_of(function).items() if isinstance(v, PLAIN)}


@cache
def definition_of(function: Callable[..., Any]) -> ast.FunctionDef | None:
    try:
        node = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, SyntaxError, TypeError):
        return None
    return node if isinstance(node, ast.FunctionDef) else None


def expression_of(function: Callable[..., Any]) -> str:
    definition = definition_of(function)
    if definition is None:
        return ""
    match definition.body[1:] if ast.get_docstring(definition) else definition.body:
        case [ast.Return(value=ast.expr() as value)]:
            return ast.unparse(value)
    return ""
