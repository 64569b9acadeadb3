"""Calls and attributes: the project's own code is followed, and the library's is looked up."""

import ast
import inspect
import itertools
import logging
import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from stategate.proof import library, names, purity, sealed, sequences, syntax
from stategate.proof.carried import Carried
from stategate.proof.evaluation import Evaluation
from stategate.proof.operators import calculate
from stategate.proof.symbols import Record
from stategate.proof.terms import (
    NUMBERS,
    OBJECT,
    Const,
    Formula,
    GiveUp,
    NotUnderstood,
    Pairs,
    Term,
    Value,
    cases,
    is_plain,
    kind_of,
)

if TYPE_CHECKING:
    from stategate.proof.expressions import Frame

_MOST_CALLS_DEEP = 12
_LAZY = ("zip", "map", "filter", "enumerate", "reversed", "iter", "finditer", "elements")
_EAGER = syntax.READERS - {*_LAZY, "pairwise"} | {
    "int",
    "abs",
    "round",
    "Decimal",
    "range",
    "defaultdict",
}
_LOGS = ("debug", "info", "warning", "error")


@dataclass(frozen=True, eq=False)
class Closure(Value):
    """A lambda or a function within a function. It sees the variables as they are when it runs."""

    node: syntax.Function
    frame: "Frame"

    def put(self, pairs: Pairs) -> Value:
        raise GiveUp

    @property
    def origin(self) -> Formula:
        arguments = self.node.args
        if self.frame.is_over or arguments.defaults or any(arguments.kw_defaults):
            return None
        if syntax.changes_what_it_is_given(self.node) or isinstance(self.node, ast.FunctionDef):
            return None
        label, used = purity.label(self.node, self.frame.home)
        own = [each.arg for each in ast.walk(arguments) if isinstance(each, ast.arg)]
        places = tuple(used.index(each) if each in used else None for each in own)
        seen = [n for n in used if n not in own and n in self.frame.variables]
        given = (sealed.boxed(self.frame.variables[each]) for each in seen)
        return sealed.applied((label, places, tuple(map(used.index, seen))), OBJECT, *given)


def attribute(frame: "Frame", owner: Any, name: str) -> Value:
    run, kind = frame.run, _class_with_code(owner)
    if isinstance(owner, Record) and name in owner.model.model_fields:
        return owner.field(name)
    found = inspect.getattr_static(kind, name, None) if kind else None
    if type(found) in (property, cached_property):
        getter = found.fget if isinstance(found, property) else vars(found)["func"]
        if isinstance(getter, FunctionType):
            return inline(frame, getter, [owner], {})
    if isinstance(owner, Record) and name.isupper():
        return names.constant(names.member(owner.model, name))
    if isinstance(owner, Record) and not hasattr(owner.model, name) and owner.is_closed:
        return run.fail(error=AttributeError)
    if _is_unsafe(name) or (isinstance(owner, Const) and names.is_code(owner.value)):
        return library.attribute(run, owner, name)
    return sealed.attempt(
        run, ("attribute", name), lambda v: library.attribute(run, v, name), owner
    )


def arithmetic(run: Evaluation, op: Any, left: Value, right: Value) -> Value:
    def one(a: Any, b: Any) -> Value:
        if isinstance(a, Carried) and op in (operator.add, operator.sub):
            return a.then(op, b)
        if isinstance(b, Carried) and op is operator.add and kind_of(a) in NUMBERS:
            return b.then(op, a)
        if op is operator.or_ and all(
            isinstance(getattr(e, "value", 0), re.RegexFlag) for e in (a, b)
        ):
            return Const(a.value | b.value)
        return calculate(run, op, a, b)

    is_special = any(isinstance(e, Carried) for v in (left, right) for _, e in cases(v))
    return (
        run.each(one, left, right)
        if is_special or op is operator.or_
        else calculate(run, op, left, right)
    )


def call(frame: "Frame", node: ast.Call) -> Value:
    run, name = frame.run, getattr(node.func, "attr", None)
    keywords = [each.arg for each in node.keywords if each.arg]
    is_spread = any(isinstance(each, ast.Starred) for each in node.args)
    if is_spread or len(keywords) < len(node.keywords) or name in syntax.MUTATORS:
        raise GiveUp
    head = node.func.value if isinstance(node.func, ast.Attribute) else node.func
    is_log = name in _LOGS and isinstance(
        frame.home.__globals__.get(getattr(head, "id", "")), logging.Logger
    )
    target = (
        Const(print) if is_log and vars(head)["id"] not in frame.variables else frame.value(head)
    )
    given = [frame.value(each) for each in (*node.args, *(each.value for each in node.keywords))]
    values, named = (
        given[: len(node.args)],
        dict(zip(keywords, given[len(node.args) :], strict=True)),
    )

    def one(each: Value) -> Value:
        frame.at(node)
        if isinstance(each, Const) and each.value is print and "file" not in named:
            for value in given:  # printing runs its code
                run.each(lambda v: _printed(run, v), value)
            return Const(None)
        return (
            _method(frame, each, name, values, named)
            if name
            else invoke(frame, each, values, named)
        )

    return run.each(one, target)


def invoke(
    frame: "Frame", target: Value, values: Sequence[Value], named: Mapping[str, Value]
) -> Value:
    run = frame.run
    function: Any = getattr(target, "value", None)
    if isinstance(target, Closure):
        return _enter_closure(target, values, named)
    if function in (min, max) and len(values) == 2 and not named and isinstance(values[0], Carried):
        return values[0].then(function, values[1])
    if function in (sorted, min, max, sum, set, list, tuple) and len(values) == 1:
        values = [sequences.forced(run, values[0])]  # so that a generator is sealed like a list
    if purity.is_standard(function):
        if isinstance(owner := getattr(function, "__objclass__", None), type) and values:
            is_own = all(kind_of(each) is owner for _, each in cases(values[0]))
            if is_own:
                return run.each(
                    lambda v: _method(frame, v, function.__name__, values[1:], named), values[0]
                )
        is_lazy = function.__name__ in _LAZY or getattr(function, "__module__", "") == "itertools"
        return _attempt(
            frame, function, lambda c: library.function(c, function), values, named, is_lazy
        )
    if isinstance(function, FunctionType):
        return inline(frame, function, values, named)
    if isinstance(function, type) and purity.is_tame(function) and issubclass(function, Enum):
        return _attempt(frame, function, _refuse, values, named, False)
    return run.opaque(*values, *named.values(), *([] if isinstance(target, Const) else [target]))


def inline(
    frame: "Frame",
    function: FunctionType,
    values: Sequence[Value],
    named: Mapping[str, Value],
    *,
    is_guard: bool = False,
) -> Value:
    """A guard has its own copy of what it is given, and so may change it."""
    from stategate.proof.expressions import kept

    run, node = frame.run, syntax.definition(function)
    try:
        given = inspect.signature(function, follow_wrapped=False).bind(*values, **named)
    except TypeError:
        node = None
    if node is None or node.args.vararg or node.args.kwarg or "__signature__" in vars(function):
        return run.opaque(*values, *named.values())
    given.apply_defaults()
    variables = {
        name: kept(each) if isinstance(each, Value) else names.default(each)
        for name, each in given.arguments.items()
    }
    before = len(run.errors), len(run.unclear), run.dirty, run.is_open, run.steps
    try:
        return _run(replace(frame, home=function, node=node, variables=variables, is_over=False))
    except GiveUp:
        del run.errors[before[0] :], run.unclear[before[1] :]
        run.dirty, run.is_open, run.steps = before[2:]
    is_harmless = is_guard or not syntax.changes_what_it_is_given(node)
    is_harmless = is_harmless or not any(each.can_change for each in variables.values())
    try:
        label, used = purity.label(node, function)
        if not is_harmless:
            raise GiveUp
        places = tuple(n for n, each in enumerate(used) if each in variables)
        for each in variables.values():
            run.read(each)
        return sealed.seal(
            run, (label, places), *(variables[used[n]] for n in places), is_lazy=_may_be_lazy(node)
        )
    except NotUnderstood:
        return run.opaque(*variables.values())


def _may_be_lazy(node: syntax.Function) -> bool:
    """Whether what it returns could be an iterator."""
    returned = [
        e.value for s in syntax.body_of(node) for e in ast.walk(s) if isinstance(e, ast.Return)
    ]
    if all(
        isinstance(each, ast.Constant | ast.Compare | ast.BinOp | ast.UnaryOp) for each in returned
    ):
        return False
    lazy = [e for e in ast.walk(node) if isinstance(e, ast.GeneratorExp | ast.Call)]
    used = {
        e
        for c in lazy
        if isinstance(c, ast.Call) and getattr(c.func, "id", "") in _EAGER
        for e in c.args
    }
    used |= {each.iter for each in ast.walk(node) if isinstance(each, ast.For | ast.comprehension)}
    called = [getattr(e, "func", None) for e in lazy if e not in used]
    return any(
        getattr(e, "id", None) not in _EAGER
        and getattr(e, "attr", "iter") in (*_LAZY, *dir(itertools))
        for e in called
    )


def _run(frame: "Frame") -> Value:
    run = frame.run
    if run.depth >= _MOST_CALLS_DEEP:
        raise GiveUp
    run.depth += 1
    try:
        return frame.block(frame, syntax.body_of(frame.node))
    finally:
        run.depth, frame.is_over = run.depth - 1, True


def _enter_closure(closure: Closure, values: Sequence[Value], named: Mapping[str, Value]) -> Value:
    from stategate.proof.expressions import UNSET, kept

    arguments = closure.node.args
    own = [each.arg for each in arguments.args]
    given = dict(zip(own, values, strict=False)) | dict(named)
    is_plain_call = len(own) == len(values) + len(named) and set(given) == set(own)
    if closure.frame.is_over or not is_plain_call or arguments.kwonlyargs or arguments.posonlyargs:
        raise GiveUp
    if arguments.vararg or arguments.kwarg or syntax.changes_what_it_is_given(closure.node):
        raise GiveUp
    local = dict.fromkeys(syntax.bound_in(closure.node), UNSET)
    variables = {**closure.frame.variables, **local, **{n: kept(v) for n, v in given.items()}}
    return _run(replace(closure.frame, node=closure.node, variables=variables))


def _method(
    frame: "Frame", owner: Any, name: str, values: Sequence[Value], named: Mapping[str, Value]
) -> Value:
    if isinstance(owner, Const) and isinstance(owner.value, ModuleType | type):
        try:
            return invoke(frame, names.constant(names.member(owner.value, name)), values, named)
        except NotUnderstood:
            return frame.run.opaque(*values, *named.values())
    kind = _class_with_code(owner)
    found = inspect.getattr_static(kind, name, None) if kind else None
    own = [] if isinstance(found, staticmethod) else [owner]
    own = [Const(kind)] if isinstance(found, classmethod) and isinstance(owner, Const) else own
    is_unbound = isinstance(found, staticmethod) or (own and own[0] is not owner)
    found = getattr(found, "__func__", None) if is_unbound else found
    if isinstance(found, FunctionType):
        return inline(frame, found, [*own, *values], named)
    if _is_unsafe(name):
        return frame.run.opaque(owner, *values, *named.values())

    def operation(given: library.Call) -> Value:
        return library.method(replace(given, values=given.values[1:]), given.values[0], name)

    return _attempt(frame, ("method", name), operation, [owner, *values], named, name in _LAZY)


def _attempt(
    frame: "Frame",
    label: Any,
    operation: Any,
    values: Sequence[Value],
    named: Mapping[str, Value],
    is_lazy: bool,
) -> Value:
    def apply(function: Value, *arguments: Value) -> Value:
        return frame.run.each(lambda each: invoke(frame, each, arguments, {}), function)

    def one(*given: Value) -> Value:
        options = dict(zip(named, given[len(values) :], strict=True))
        result: Value = operation(
            library.Call(frame.run, list(given[: len(values)]), options, apply)
        )
        return result

    return sealed.attempt(
        frame.run, (label, *named), one, *values, *named.values(), is_lazy=is_lazy
    )


def _printed(run: Evaluation, value: Value) -> Value:
    if not isinstance(value, Term):
        sealed.boxed(value)
    return value


def _refuse(_: library.Call) -> Value:
    raise NotUnderstood


def _is_unsafe(name: str) -> bool:
    return name in purity.IMPURE | syntax.MUTATORS or name.startswith(("_", "model_", "parse_file"))


def _class_with_code(value: Value) -> type | None:
    """The class of an object whose properties and methods may be the project's own."""
    if isinstance(value, Record):
        return value.model
    if not isinstance(value, Const):
        return None
    is_member = isinstance(value.value, Enum) and is_plain(value.value)
    return type(value.value) if is_member or names.fields_of(value.value) is not None else None
