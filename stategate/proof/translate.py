"""A guard's own source, as formulas. What is not understood may give anything, or raise."""

import ast
import inspect
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from stategate.graph.sources import place
from stategate.proof import library, names
from stategate.proof.operators import ARITHMETIC, are_plain, calculate, compare, folded, signed
from stategate.proof.symbols import Record
from stategate.proof.terms import (
    FALSE,
    OPAQUE,
    Const,
    Evaluation,
    Formula,
    NotUnderstood,
    Row,
    Term,
    Unknown,
    Value,
    all_of,
    any_of,
    cases,
    choice,
    is_bool,
    no,
    term,
)

_MOST_CALLS_DEEP = 12
_MOST_STATEMENTS = 2000
_ROWS: dict[type, type] = {ast.Tuple: tuple, ast.List: list, ast.Set: set}


@dataclass(frozen=True)
class Outcome:
    """If a guard says neither yes nor no, it raised or returned something else."""

    yes: Formula
    no: Formula
    unclear: tuple[str, ...]
    is_open: bool


def translate(function: Any, arguments: dict[str, Value]) -> Outcome:
    run = _Translation()
    run.code = lambda: _describe(function, function.__code__.co_firstlineno, function.__name__)
    result = run.each(lambda: run.inline(function, [], arguments))
    answered, agrees = [], []
    for when, value in cases(result):
        if isinstance(value, Unknown):
            answer = Term(bool, run.either()) if value.truth is None else Const(value.truth)
            value, when = answer, all_of([when, run.either()])
            run.unclear = run.unclear or [run.code]
        if is_bool(value):
            answered.append(when)
            agrees.append(all_of([when, term(value).formula]))
    is_clean, yes = all_of([no(any_of(run.raises)), any_of(answered)]), any_of(agrees)
    answers = all_of([is_clean, yes]), all_of([is_clean, no(yes)])
    return Outcome(*answers, tuple(each() for each in run.unclear[:1]), run.is_open)


def _describe(function: FunctionType, line: int, code: str) -> str:
    return f"{place(function.__code__.co_filename, line)}: {code.splitlines()[0]}"


class _Translation(Evaluation):
    def __init__(self) -> None:
        super().__init__()
        self.calls = 0
        self.statements = 0

    def inline(self, function: FunctionType, values: list[Value], named: dict[str, Value]) -> Value:
        node = names.definition(function)
        if node is None or node.args.vararg or node.args.kwarg or self.calls >= _MOST_CALLS_DEEP:
            raise NotUnderstood
        try:
            given = inspect.signature(function, follow_wrapped=False).bind(*values, **named)
        except TypeError:
            raise NotUnderstood from None
        given.apply_defaults()
        variables = {
            name: _kept(each) if isinstance(each, Value) else names.constant(each)
            for name, each in given.arguments.items()
        }
        self.calls += 1
        try:
            return _Frame(self, function, variables).block(node.body)
        finally:
            self.calls -= 1


def _kept(value: Value) -> Value:
    """Once a list or a set has a name, code that is not understood could change it."""

    def is_mutable(each: Value) -> bool:
        if isinstance(each, Row):
            return each.kind in (list, set) or any(_kept(item) is not item for item in each.items)
        return False

    return OPAQUE if any(is_mutable(each) for _, each in cases(value)) else value


@dataclass(frozen=True)
class _Frame:
    run: _Translation
    function: FunctionType
    variables: dict[str, Value]

    def block(self, statements: Sequence[ast.stmt]) -> Value:
        """What the function returns, if these are all the statements that it has left."""
        if not statements:
            return Const(None)
        run, (first, *rest) = self.run, statements
        run.statements += 1
        match first if run.statements < _MOST_STATEMENTS else None:
            case ast.Return(value):
                return self.value(value) if value else Const(None)
            case ast.Raise():
                return run.fail()
            case ast.Pass() | ast.Expr(ast.Constant()):
                return self.block(rest)
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value) if (
                value
            ):
                return self._with(name, self.value(value)).block(rest)
            case ast.If(test, body, otherwise):
                return self._branch(
                    run.truth(self.value(test)),
                    lambda: self.block([*body, *rest]),
                    lambda: self.block([*otherwise, *rest]),
                )
        self._at(first)
        return run.opaque()

    def value(self, node: ast.expr) -> Value:
        try:
            self._at(node)
            return self._value(node)
        except NotUnderstood:
            self._at(node)
            return self.run.opaque()

    def _at(self, node: ast.expr | ast.stmt) -> None:
        self.run.code = lambda: _describe(self.function, node.lineno, ast.unparse(node))

    def _with(self, name: str, value: Value) -> "_Frame":
        return _Frame(self.run, self.function, {**self.variables, name: _kept(value)})

    def _branch(self, test: Formula, then: Any, otherwise: Any) -> Value:
        results = []
        for when, branch in ((test, then), (no(test), otherwise)):
            if when is not FALSE:
                with self.run.under(when):
                    results.append((when, branch()))
        return choice(results)

    def _apply(self, node: ast.expr, operation: Any, *operands: ast.expr) -> Value:
        values = [self.value(each) for each in operands]
        self._at(node)
        return self.run.each(operation, *values)

    def _value(self, node: ast.expr) -> Value:
        run = self.run
        match node:
            case ast.Constant(value):
                return names.constant(value)
            case ast.Name(name):
                return self.variables.get(name) or names.look_up(self.function, name)
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                if not any(isinstance(each, ast.Starred) for each in items):
                    return Row(_ROWS[type(node)], tuple(map(self.value, items)))
            case ast.Attribute(owner, name):
                return self._apply(node, lambda each: self._attribute(each, name), owner)
            case ast.UnaryOp(ast.Not(), operand):
                return Term(bool, no(run.truth(self.value(operand))))
            case ast.UnaryOp(ast.USub(), operand):
                return self._apply(node, self._negative, operand)
            case ast.BinOp(left, op, right) if type(op) in ARITHMETIC:
                sign = ARITHMETIC[type(op)]
                return self._apply(node, lambda a, b: calculate(run, sign, a, b), left, right)
            case ast.BoolOp(op, operands):
                return self._logic(isinstance(op, ast.And), operands)
            case ast.IfExp(test, then, otherwise):
                holds = run.truth(self.value(test))
                return self._branch(holds, lambda: self.value(then), lambda: self.value(otherwise))
            case ast.Compare(left, ops, rights):
                return self._chain(node, self.value(left), list(zip(ops, rights, strict=True)))
            case ast.Call():
                return self._call(node)
        raise NotUnderstood

    def _negative(self, value: Any) -> Value:
        if are_plain(value):
            return folded(self.run, operator.neg, value.value)
        return signed(self.run, operator.neg, value)

    def _logic(self, is_and: bool, operands: Sequence[ast.expr]) -> Value:
        first = self.value(operands[0])
        if len(operands) == 1:
            return first
        return self._short_circuit(first, is_and, lambda: self._logic(is_and, operands[1:]))

    def _short_circuit(self, first: Value, is_and: bool, rest: Any) -> Value:
        def one(value: Value) -> Value:
            holds = self.run.truth(value)
            stop = Unknown(truth=not is_and) if isinstance(value, Unknown) else value
            return self._branch(holds if is_and else no(holds), rest, lambda: stop)

        return self.run.each(one, first)

    def _chain(self, node: ast.expr, left: Value, links: list[tuple[ast.cmpop, ast.expr]]) -> Value:
        (op, operand), *rest = links
        right = self.value(operand)
        self._at(node)
        result = compare(self.run, op, left, right)
        if not rest:
            return result
        return self._short_circuit(result, True, lambda: self._chain(node, right, rest))

    def _attribute(self, owner: Value, name: str) -> Value:
        if not isinstance(owner, Record):
            return library.attribute(self.run, owner, name)
        if name in owner.model.model_fields:
            return owner.field(name)
        found = inspect.getattr_static(owner.model, name, None)
        if type(found) is property and isinstance(found.fget, FunctionType):
            return self.run.inline(found.fget, [owner], {})
        raise NotUnderstood

    def _call(self, node: ast.Call) -> Value:
        if any(isinstance(each, ast.Starred) for each in node.args):
            raise NotUnderstood
        if len(node.args) == 1 and isinstance(node.args[0], ast.GeneratorExp) and not node.keywords:
            return self._quantified(self.value(node.func), node.args[0])
        keywords = [each.arg for each in node.keywords if each.arg]
        if len(keywords) < len(node.keywords):
            raise NotUnderstood
        name = node.func.attr if isinstance(node.func, ast.Attribute) else None
        head = node.func.value if isinstance(node.func, ast.Attribute) else node.func

        def call(target: Value, *given: Value) -> Value:
            count = len(node.args)
            named = dict(zip(keywords, given[count:], strict=True))
            return self._invoke(target, name, list(given[:count]), named)

        return self._apply(node, call, head, *node.args, *(each.value for each in node.keywords))

    def _invoke(
        self, target: Value, name: str | None, values: list[Value], named: dict[str, Value]
    ) -> Value:
        if name and isinstance(target, Record):
            target, values = (
                Const(inspect.getattr_static(target.model, name, None)),
                [target, *values],
            )
        elif name and isinstance(target, Const) and isinstance(target.value, ModuleType):
            target = names.in_module(target.value, name)
        elif name and not named:
            return library.method(self.run, target, name, values)
        elif name:
            raise NotUnderstood
        if not isinstance(target, Const):
            raise NotUnderstood
        if isinstance(target.value, FunctionType):
            return self.run.inline(target.value, values, named)
        return library.builtin(self.run, target.value, values, named)

    def _quantified(self, function: Value, node: ast.GeneratorExp) -> Value:
        """`any(... for x in xs if ...)`, and `all` likewise."""
        match function, node.generators:
            case Const(which), [ast.comprehension(ast.Name(name), source, tests, 0)] if (
                which is any or which is all
            ):
                pass
            case _:
                raise NotUnderstood
        wanted = node.elt if which is any else ast.UnaryOp(ast.Not(), node.elt, lineno=node.lineno)
        body = ast.BoolOp(ast.And(), [*tests, wanted], lineno=node.lineno)

        def over(items: Value) -> Value:
            found = self.run.exists(
                items, lambda x: self.run.truth(self._with(name, x).value(body))
            )
            return Term(bool, found if which is any else no(found))

        return self._apply(node, over, source)
