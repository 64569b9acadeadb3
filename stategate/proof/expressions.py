"""A function's expressions, as values."""

import ast
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any

import z3  # type: ignore[import-untyped]

from stategate.graph.sources import place
from stategate.proof import calls, containers, names, sealed, sequences, syntax, texts
from stategate.proof.evaluation import Evaluation
from stategate.proof.operators import ARITHMETIC, calculate, compare, signed
from stategate.proof.terms import (
    FALSE,
    OPAQUE,
    TRUE,
    Chain,
    Const,
    Formula,
    GiveUp,
    NotUnderstood,
    Row,
    Sealed,
    Term,
    Unknown,
    Value,
    all_of,
    cases,
    kind_of,
    merged,
    no,
)

Variables = dict[str, Value]
UNSET, UNTRACKED = Const(object()), Const(object())  # what a variable may hold besides a value
_ROWS: dict[type, type] = {ast.Tuple: tuple, ast.List: list, ast.Set: set}
_SIGNS: dict[type, Any] = {ast.USub: operator.neg, ast.UAdd: operator.pos}
_MADE: dict[type, type] = {ast.ListComp: list, ast.SetComp: set, ast.DictComp: dict}


def describe(function: FunctionType, line: int, code: str) -> str:
    return f"{place(function.__code__.co_filename, line)}: {code.splitlines()[0]}"


@dataclass(eq=False)
class Frame:
    """One call of a function. `home` has the globals, also for a lambda within it."""

    run: Evaluation
    home: FunctionType
    node: syntax.Function
    variables: Variables
    block: Callable[["Frame", Sequence[ast.stmt]], Value]  # what a body returns
    is_over: bool = False
    start: Formula = field(default_factory=lambda: TRUE)  # the path at the statement at hand

    def at(self, node: Any) -> None:
        self.run.code = lambda: describe(self.home, node.lineno, ast.unparse(node))

    def value(self, node: ast.expr) -> Value:
        try:
            self.at(node)
            return self._value(node)
        except NotUnderstood:
            self.at(node)
            if isinstance(node, ast.Name | ast.Constant):
                return self.run.opaque()
            raise GiveUp from None

    def test(self, node: ast.expr) -> Formula:
        if isinstance(node, ast.BoolOp):  # the truth is all that matters, so no cases are needed
            is_and, found = isinstance(node.op, ast.And), []
            going = TRUE
            for each in node.values:
                if going is FALSE:
                    break
                with self.run.under(going):
                    holds = self.test(each)
                found.append(holds if is_and else no(holds))
                going = all_of(found)
            return going if is_and else no(going)
        value = self.value(node)
        self.at(node)
        return self.run.truth(value)

    def bind(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                self.variables = {**self.variables, name: kept(value)}
            case ast.Tuple(targets) | ast.List(targets):
                for each, part in zip(targets, self._unpacked(targets, value), strict=True):
                    self.bind(each.value if isinstance(each, ast.Starred) else each, part)
            case _:
                raise GiveUp

    def branch(
        self, test: Formula, then: Callable[[], Value], otherwise: Callable[[], Value]
    ) -> Value:
        results = []
        for when, branch in ((test, then), (no(test), otherwise)):
            if when is not FALSE:
                with self.run.under(when):
                    results.append((when, branch()))
        return merged(results)

    def attempt(self, node: Any, label: Any, operation: Any, *operands: ast.expr | None) -> Value:
        values = [self.value(each) if each else Const(None) for each in operands]
        self.at(node)
        return sealed.attempt(self.run, label, lambda *v: operation(self.run, *v), *values)

    def _variable(self, name: str) -> Value:
        if name not in self.variables:
            code = self.home.__code__
            if name in code.co_varnames + code.co_cellvars:
                raise GiveUp
            if (value := names.constant(names.global_of(self.home, name))) is OPAQUE:
                raise NotUnderstood
            return value
        options = cases(self.variables[name])
        if any(each is UNTRACKED for _, each in options):
            raise GiveUp
        if not any(each is UNSET for _, each in options):
            return self.variables[name]
        return self.run.each(
            lambda v: self.run.fail(error=UnboundLocalError) if v is UNSET else v,
            self.variables[name],
        )

    def _value(self, node: ast.expr) -> Value:
        run = self.run
        match node:
            case ast.Constant(literal):
                return names.constant(literal)
            case ast.Name(name):
                return self._variable(name)
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                return self._made(node, _ROWS[type(node)], self._listed(items))
            case ast.Dict(keys, values) if None not in keys:
                pairs = (
                    Row(tuple, (self.value(k), kept(self.value(v))))
                    for k, v in zip(keys, values, strict=True)
                    if k
                )
                return self._made(node, dict, Row(list, tuple(pairs)))
            case ast.Attribute(owner, name):
                value = self.value(owner)
                self.at(node)
                return run.each(lambda each: calls.attribute(self, each, name), value)
            case ast.Subscript(owner, ast.Slice(low, high, step)):
                return self.attempt(node, slice, containers.sliced, owner, low, high, step)
            case ast.Subscript(owner, key):
                return self.attempt(node, operator.getitem, containers.subscript, owner, key)
            case ast.UnaryOp(ast.Not(), operand):
                return Term(bool, no(self.test(operand)))
            case ast.UnaryOp(op, operand) if type(op) in _SIGNS:
                sign = _SIGNS[type(op)]
                return self.attempt(node, sign, lambda run, v: signed(run, sign, v), operand)
            case ast.BinOp(left, op, right) if type(op) in ARITHMETIC:
                a, b = self.value(left), self.value(right)
                self.at(node)
                return calls.arithmetic(run, ARITHMETIC[type(op)], a, b)
            case ast.BoolOp(op, operands):
                return self._logic(isinstance(op, ast.And), operands)
            case ast.IfExp(test, then, otherwise):
                return self.branch(
                    self.test(test), lambda: self.value(then), lambda: self.value(otherwise)
                )
            case ast.Compare(left, ops, rights):
                return self._chain(node, self.value(left), list(zip(ops, rights, strict=True)))
            case ast.Call():
                return calls.call(self, node)
            case ast.Lambda():
                return calls.Closure(node, self)
            case ast.NamedExpr(ast.Name(name) as target, given):
                value, when = self.value(given), TRUE if run.path is self.start else run.path
                old = self.variables.get(name, UNSET)
                self.bind(target, merged([(when, value), (no(when), old)]))
                return value
            case ast.JoinedStr(parts):
                text: Value = self.value(parts[0]) if parts else Const("")
                for each in parts[1:]:
                    text = calculate(run, operator.add, text, self.value(each))
                return text
            case ast.FormattedValue(given, conversion, form):
                return self.attempt(
                    node,
                    (format, conversion),
                    lambda run, v, f: texts.formatted(run, v, f, conversion),
                    given,
                    form,
                )
            case ast.GeneratorExp() | ast.ListComp() | ast.SetComp() | ast.DictComp():
                return self._comprehension(node)
        raise NotUnderstood

    def _listed(self, items: Sequence[ast.expr]) -> Value:
        if not any(isinstance(each, ast.Starred) for each in items):
            return Row(list, tuple(kept(self.value(each)) for each in items))
        parts = (
            sequences.forced(self.run, containers.iterated(self.run, self.value(each.value)))
            if isinstance(each, ast.Starred)
            else self._listed([each])
            for each in items
        )
        return sequences.joined(list, Row(list, tuple(parts)))

    def _made(self, node: ast.expr, kind: type, items: Value) -> Value:
        def make(each: Any) -> Value:
            if kind is dict:
                return containers.as_dict(self.run, each)
            if kind is set:
                return containers.as_set(self.run, each, set)
            return sequences.as_kind(each, sequences.kind_from(kind, each))

        self.at(node)
        return sealed.attempt(self.run, kind, make, items)

    def _unpacked(self, targets: Sequence[ast.expr], value: Value) -> list[Value]:
        run, count = self.run, len(targets)
        star = next((n for n, each in enumerate(targets) if isinstance(each, ast.Starred)), None)

        def parts(each: Value) -> Value:
            try:
                items = containers.iterated(run, each)
                if (
                    star is None
                    and isinstance(items, Row)
                    and items.is_fixed
                    and not sequences.is_unordered(items)
                ):
                    return items if len(items.items) == count else run.fail(error=ValueError)
                dense = sequences.packed(run, items)
            except NotUnderstood:
                raise GiveUp from None
            run.fail(
                dense.length != count if star is None else dense.length < count - 1, ValueError
            )
            places = [n if star is None or n < star else n - count for n in range(count)]
            found = [dense.at(z3.IntVal(n) if n >= 0 else dense.length + n) for n in places]
            if star is not None:
                rest = Const(star), Const(star + 1 - count or None), Const(None)
                found[star] = containers.sliced(run, replace(dense, kind=list), *rest)
            return Row(tuple, tuple(found))

        rows = run.each(parts, value)
        return [containers.part(run, rows, n) for n in range(count)]

    def _comprehension(self, node: Any) -> Value:
        run = self.run
        element = (
            ast.Tuple([node.key, node.value], lineno=node.lineno)
            if isinstance(node, ast.DictComp)
            else node.elt
        )

        def made(outer: Variables, clauses: list[ast.comprehension], source: Value) -> Value:
            def expand(item: Value) -> Value:
                inner = replace(self, variables=outer, start=run.path, is_over=False)
                inner.bind(clauses[0].target, item)
                tests = clauses[0].ifs
                keeps = inner.test(ast.BoolOp(ast.And(), tests)) if tests else TRUE
                result: Value = Row(list, ())
                with run.under(keeps):
                    if keeps is not FALSE and clauses[1:]:
                        more = made(inner.variables, clauses[1:], inner.source(clauses[1].iter))
                        result = Chain(Iterator, sequences.row(list, [(keeps, more)]), lambda x: x)
                    elif keeps is not FALSE:
                        result = sequences.row(list, [(keeps, kept(inner.value(element)))])
                inner.is_over = True
                return result

            return Chain(Iterator, source, expand)

        items = made(self.variables, node.generators, self.source(node.generators[0].iter))
        leaked = (each.target.id for each in ast.walk(node) if isinstance(each, ast.NamedExpr))
        for name in leaked:
            if name in self.variables and self.variables[name] is not UNTRACKED:
                raise GiveUp  # each pass would see what the last one left
            self.variables = {**self.variables, name: UNTRACKED}
        if isinstance(node, ast.GeneratorExp):
            return items
        return self._made(node, _MADE[type(node)], sequences.forced(run, items))

    def source(self, node: ast.expr) -> Value:
        try:
            return containers.iterated(self.run, self.value(node))
        except NotUnderstood:
            raise GiveUp from None

    def _logic(self, is_and: bool, operands: Sequence[ast.expr]) -> Value:
        first = self.value(operands[0])
        if len(operands) == 1:
            return first
        return self._short_circuit(first, is_and, lambda: self._logic(is_and, operands[1:]))

    def _short_circuit(self, first: Value, is_and: bool, rest: Callable[[], Value]) -> Value:
        holds = self.run.truth(first)

        def stopped(value: Value) -> Value:
            if isinstance(value, Unknown | Sealed):
                return replace(value, truth=not is_and)
            return value

        return self.branch(
            holds if is_and else no(holds), rest, lambda: self.run.each(stopped, first)
        )

    def _chain(self, node: ast.expr, left: Value, links: list[tuple[ast.cmpop, ast.expr]]) -> Value:
        (op, operand), *rest = links
        right = self.value(operand)
        self.at(node)
        result = compare(self.run, op, left, right)
        if not rest:
            return result
        return self._short_circuit(result, True, lambda: self._chain(node, right, rest))


def kept(value: Value) -> Value:
    """An iterator that has a name or a place could be read twice."""
    if any(
        kind_of(each) is Iterator or getattr(each, "is_lazy", False) for _, each in cases(value)
    ):
        raise GiveUp
    return value
