"""A function's statements. Each gives the ways in which control can leave it."""

import ast
from collections.abc import Sequence
from typing import Any

from stategate.proof import calls, loops, sequences, syntax
from stategate.proof.carried import Carried, grown
from stategate.proof.evaluation import Lost
from stategate.proof.expressions import UNTRACKED, Frame, kept
from stategate.proof.flows import Exit, Flows, branches, follow, onward
from stategate.proof.operators import ARITHMETIC, compare, equal
from stategate.proof.terms import (
    FALSE,
    TRUE,
    Const,
    Formula,
    GiveUp,
    Row,
    Value,
    all_of,
    any_of,
    cases,
    kind_of,
    merged,
    no,
)

_GROWS: dict[str, type] = {"append": list, "add": set, "extend": list, "update": set}


def returned(frame: Frame, statements: Sequence[ast.stmt]) -> Value:
    """What a function's body returns."""
    is_probing, frame.run.is_probing = frame.run.is_probing, False
    try:
        flows = block(frame, statements)
    finally:
        frame.run.is_probing = is_probing
    return merged((each.when, each.value) for each in flows.values())


def block(frame: Frame, statements: Sequence[ast.stmt]) -> Flows:
    flows = onward(frame)
    for each in statements:
        flows = follow(frame, flows, "next", lambda each=each: _statement(frame, each))  # type: ignore[misc]
    return flows


def _statement(frame: Frame, node: ast.stmt) -> Flows:
    run, frame.start = frame.run, frame.run.path
    frame.at(node)
    match _plainer(node):
        case ast.Return(value):
            return {"return": Exit(TRUE, {}, frame.value(value) if value else Const(None))}
        case ast.Raise():
            run.fail()
            return {}
        case ast.Break() | ast.Continue():
            return {
                "break" if isinstance(node, ast.Break) else "continue": Exit(TRUE, frame.variables)
            }
        case ast.If(test, body, otherwise):
            holds = frame.test(test)
            return branches(
                frame, holds, lambda: block(frame, body), lambda: block(frame, otherwise)
            )
        case ast.For(_, _, body, otherwise) as loop:
            return loops.loop(
                frame, loop, lambda: block(frame, body), lambda: block(frame, otherwise)
            )
        case ast.Match(subject, options):
            return _match(frame, kept(frame.value(subject)), options)
        case ast.Try(finalbody=[]) as attempt:
            return _try(frame, attempt)
        case ast.Assign([ast.Subscript(ast.Name(name), key)], value):
            given = kept(frame.value(value))
            _grow(frame, name, dict, Row(list, (Row(tuple, (frame.value(key), given)),)))
        case ast.Assign(targets, value):
            given = frame.value(value)
            for target in targets:
                frame.bind(target, given)
        case ast.AnnAssign(target, _, value):
            if value:
                frame.bind(target, frame.value(value))
        case ast.AugAssign(ast.Name(name) as target, op, value) if type(op) in ARITHMETIC:
            old = frame.value(ast.Name(name, lineno=node.lineno))
            if old.can_change and name not in syntax.owned(frame.node):
                raise GiveUp
            frame.bind(target, calls.arithmetic(run, ARITHMETIC[type(op)], old, frame.value(value)))
            if old.can_change and any(kind_of(e) is None for _, e in cases(frame.variables[name])):
                raise GiveUp  # in place, a list takes what `+` would refuse
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), method), [given], [])) if (
            method in _GROWS
        ):
            is_one = method in ("append", "add")
            more = (
                Row(list, (kept(frame.value(given)),))
                if is_one
                else sequences.forced(run, frame.source(given))
            )
            _grow(frame, name, _GROWS[method], more)
        case ast.Expr(value):
            frame.value(value)
        case ast.FunctionDef(name, decorator_list=[]) as inner:
            frame.variables = {**frame.variables, name: calls.Closure(inner, frame)}
        case ast.Pass():
            pass
        case _:
            raise GiveUp
    return onward(frame)


def _plainer(node: ast.stmt) -> ast.stmt:
    """`if x > best: best = x` keeps a maximum, and a loop can tell that from `max`."""
    match node:
        case ast.If(
            ast.Compare(a, [ast.Gt() | ast.Lt() as op], [ast.Name(name)]),
            [ast.Assign([ast.Name(same)], b) as assign],
            [],
        ) if name == same and ast.dump(a) == ast.dump(b):
            is_simple = all(isinstance(e, ast.Name | ast.Attribute | ast.Load) for e in ast.walk(a))
            which = ast.Constant(max if isinstance(op, ast.Gt) else min, lineno=node.lineno)  # type: ignore[arg-type]
            best = ast.Call(which, [ast.Name(name, lineno=node.lineno), a], [], lineno=node.lineno)
            return ast.Assign(assign.targets, best, lineno=node.lineno) if is_simple else node
    return node


def _grow(frame: Frame, name: str, kind: type, more: Value) -> None:
    if name not in syntax.owned(frame.node) or name not in frame.variables:
        raise GiveUp

    def one(old: Value) -> Value:
        if not isinstance(old, Carried):
            return grown(frame.run, old, kind, more)
        if not (isinstance(more, Row) and len(more.items) == 1 and more.is_fixed):
            raise GiveUp
        return old.then(kind, more.items[0])

    frame.variables = {**frame.variables, name: frame.run.each(one, frame.variables[name])}


def _match(frame: Frame, subject: Value, options: Sequence[ast.match_case]) -> Flows:
    if not options:
        return onward(frame)
    first, run = options[0], frame.run
    holds = _fits(frame, first.pattern, subject)
    if first.guard and holds is not FALSE:
        with run.under(holds):
            holds = all_of([holds, frame.test(first.guard)])

    def otherwise() -> Flows:
        captured = syntax.changed_in(first.pattern)  # a pattern that fails may have bound some
        frame.variables = frame.variables | dict.fromkeys(captured, UNTRACKED)
        return _match(frame, subject, options[1:])

    return branches(frame, holds, lambda: block(frame, first.body), otherwise)


def _fits(frame: Frame, pattern: ast.pattern, subject: Value) -> Formula:
    run = frame.run
    match pattern:
        case ast.MatchValue(value):
            return equal(run, subject, frame.value(value))
        case ast.MatchSingleton(value):
            return run.truth(compare(run, ast.Is(), subject, Const(value)))
        case ast.MatchOr(patterns) if not syntax.changed_in(pattern):
            found = FALSE
            for each in patterns:
                with run.under(no(found)):
                    found = any_of([found, _fits(frame, each, subject)])
            return found
        case ast.MatchAs(inner, name):
            holds = _fits(frame, inner, subject) if inner else TRUE
            frame.variables = frame.variables | ({name: subject} if name else {})
            return holds
        case ast.MatchSequence(patterns) if (
            isinstance(subject, Row) and subject.kind in (tuple, list) and subject.is_fixed
        ):
            if any(isinstance(each, ast.MatchStar) for each in patterns):
                raise GiveUp
            holds = TRUE if len(patterns) == len(subject.items) else FALSE
            for each, item in zip(patterns, subject.items, strict=False):
                with run.under(holds):
                    holds = all_of([holds, _fits(frame, each, item)])
            return holds
        case ast.MatchClass(kind, [], attributes, patterns):
            holds = run.truth(
                calls.invoke(frame, Const(isinstance), [subject, frame.value(kind)], {})
            )
            for name, each in zip(attributes, patterns, strict=True):
                before = len(run.errors)
                with run.under(holds):
                    part = run.each(lambda v, n=name: calls.attribute(frame, v, n), subject)
                    run.errors[before:] = [(when, Lost) for when, _ in run.errors[before:]]
                    holds = all_of([holds, _fits(frame, each, part)])
            return holds
    raise GiveUp


def _try(frame: Frame, node: ast.Try) -> Flows:
    run, before = frame.run, frame.variables
    caught = [_caught_by(frame, each) for each in node.handlers]
    if run.is_probing:
        raise GiveUp
    with run.apart() as errors:
        flows = block(frame, node.body)
    handled: list[list[Formula]] = [[] for _ in caught]
    raised = FALSE
    for when, error in errors:
        is_first, raised = all_of([no(raised), when]), any_of([raised, when])
        if error is None and Exception not in caught[0]:
            raise GiveUp
        place = next(
            (n for n, kinds in enumerate(caught) if issubclass(error or Exception, kinds)), None
        )
        if place is None:
            run.fail(is_first, error)
        else:
            handled[place].append(is_first)
    # What was assigned before the error stays, and only a last plain statement assigns nothing.
    is_plain = isinstance(node.body[-1], ast.Assign | ast.Return) and all(
        isinstance(each, ast.Name) for each in getattr(node.body[-1], "targets", ())
    )
    last: Any = node.body[-1]
    touched = syntax.changed_in(*node.body[:-1], *([last.value or last] if is_plain else [last]))

    def handle(number: int) -> Flows:
        if number == len(caught):
            return follow(frame, flows, "next", lambda: block(frame, node.orelse))
        handler = node.handlers[number]

        def run_it() -> Flows:
            frame.variables = before | dict.fromkeys([*touched, handler.name or ""], UNTRACKED)
            return block(frame, handler.body)

        return branches(frame, any_of(handled[number]), run_it, lambda: handle(number + 1))

    return handle(0)


def _caught_by(frame: Frame, handler: ast.ExceptHandler) -> tuple[type, ...]:
    given = frame.value(handler.type) if handler.type else Const(Exception)
    kinds = [getattr(each, "value", None) for each in getattr(given, "items", [given])]
    if not all(isinstance(each, type) and issubclass(each, Exception) for each in kinds):
        raise GiveUp
    return tuple(kinds)  # type: ignore[arg-type]
