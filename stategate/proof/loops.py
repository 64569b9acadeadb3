"""`for`. Over a list of any length, the body is run twice at an index that could be any.

The first run is a probe, which finds out what a pass does to each variable. From that follows what
they hold at any index. The second run starts from there, and finds where the loop is left.
"""

import ast
from collections.abc import Callable
from dataclasses import replace

from stategate.proof import carried, sequences, syntax
from stategate.proof.carried import Carried
from stategate.proof.expressions import UNTRACKED, Frame, Variables
from stategate.proof.flows import Exit, Flows, branches, follow, onward, together
from stategate.proof.terms import (
    FALSE,
    TRUE,
    Chain,
    Choice,
    Const,
    Formula,
    GiveUp,
    Items,
    NotUnderstood,
    Row,
    Term,
    Value,
    any_of,
    cases,
    kind_of,
    no,
    put,
)

Pass = Callable[[Value], Flows]


def loop(
    frame: Frame, node: ast.For, body: Callable[[], Flows], otherwise: Callable[[], Flows]
) -> Flows:
    items, changed = frame.source(node.iter), syntax.changed_in(node.target, *node.body)
    read = {each.id for each in ast.walk(node.iter) if isinstance(each, ast.Name)}
    is_lazy = any(isinstance(each, Chain) and each.expand for _, each in cases(items))
    grows = {n for n in changed if changed[n] or is_lazy or n in syntax.owned(frame.node)}
    if read & grows & set(frame.variables):
        raise GiveUp

    def once(item: Value) -> Flows:
        frame.bind(node.target, item)
        return follow(frame, body(), "continue", lambda: onward(frame))

    own = list(syntax.changed_in(node.target))
    flows = _Loop(frame, node, [name for name in changed if name not in own], own).over(items, once)
    left = {"left" if way == "break" else way: each for way, each in flows.items()}
    return follow(frame, follow(frame, left, "next", otherwise), "left", lambda: onward(frame))


class _Loop:
    def __init__(self, frame: Frame, node: ast.For, changed: list[str], own: list[str]) -> None:
        self.frame, self.run, self.node, self.changed, self.own = (
            frame,
            frame.run,
            node,
            changed,
            own,
        )

    def over(self, items: Value, once: Pass) -> Flows:
        frame = self.frame
        match items := sequences.spelled(self.run, items):
            case Choice(((when, first), *rest)):
                others = Choice(tuple(rest))
                return branches(
                    frame,
                    when if rest else TRUE,
                    lambda: self.over(first, once),
                    lambda: self.over(others, once),
                )
            case Choice():
                return {}
            case Row() | Items() if sequences.is_unordered(items):
                return self._in_any_order(sequences.as_kind(items, list), once)
            case Row():
                flows = onward(frame)
                for when, item in items.entries:

                    def step(when: Formula = when, item: Value = item) -> Flows:
                        return branches(frame, when, lambda: once(item), lambda: onward(frame))

                    flows = follow(frame, flows, "next", step)
                return flows
            case Items():
                return self._any_length(items, once)
            case Chain():
                expand = items.expand or (lambda part: part)
                return self.over(items.parts, lambda part: self.over(expand(part), once))
        raise GiveUp

    def _in_any_order(self, items: Value, once: Pass) -> Flows:
        """Only where the order cannot matter: it looks for something, or it adds up."""
        before = self.frame.variables
        with self.run.apart() as errors:
            flows = self.over(items, once)
        nodes = [each for statement in self.node.body for each in ast.walk(statement)]
        sums = [
            e.target for e in nodes if isinstance(e, ast.AugAssign) and isinstance(e.op, ast.Add)
        ]
        others = {e.id for e in nodes if isinstance(e, ast.Name) and e not in sums}
        passed_on = [name for name in self.changed if name in before]
        is_adding = all(
            name not in others and _is_whole(each.variables.get(name))
            for name in passed_on
            for each in flows.values()
        )
        exit_ = flows.get("return")
        if (
            "break" in flows
            or not is_adding
            or (exit_ and (passed_on or not isinstance(exit_.value, Const)))
        ):
            raise GiveUp
        ends = sequences.in_any_order(self.run, errors, exit_.when if exit_ else FALSE)
        lost = dict.fromkeys(
            [n for n in (*self.changed, *self.own) if n not in passed_on], UNTRACKED
        )
        done = {"next": Exit(TRUE, flows["next"].variables | lost)} if "next" in flows else {}
        return together(
            [(ends, {"return": replace(exit_, when=TRUE)} if exit_ else {}), (no(ends), done)]
        )

    def _any_length(self, items: Items, once: Pass) -> Flows:
        run, frame, before = self.run, self.frame, self.frame.variables
        changes, probe = self._probed(items, once)

        def variables_after(count: Formula) -> Variables:
            found = before | dict.fromkeys([*self.changed, *self.own], UNTRACKED)
            for name, change in changes.items():
                try:
                    found[name] = carried.after(
                        run, name, before[name], change, probe, items.has(probe), count
                    )
                except NotUnderstood:
                    found[name] = UNTRACKED
                    if any(isinstance(e, Carried) and e.changes for _, e in cases(change)):
                        raise GiveUp from None
            return found

        with run.at_any_index() as (index, errors):
            with run.apart():  # the pass that caused an error has raised it
                frame.variables = variables_after(index)
            flows = once(items.at(index))
        exits = {way: each for way, each in flows.items() if way != "next"}
        stops = any_of(each.when for each in exits.values())
        if run.is_probing:
            exits.pop("return", None)
        place = sequences.stop(run, items, index, stops, errors)
        pairs, is_left = [(index, place)], place >= 0 if exits else FALSE
        found: Flows = {
            way: Exit(
                put(e.when, pairs),
                {n: v if v is before.get(n) else v.put(pairs) for n, v in e.variables.items()},
                e.value.put(pairs),
            )
            for way, e in exits.items()
        }
        with run.apart():
            done = {"next": Exit(TRUE, variables_after(items.length))}
        return together([(is_left, found), (no(is_left), done)])

    def _probed(self, items: Items, once: Pass) -> tuple[Variables, Formula]:
        run, frame, before = self.run, self.frame, self.frame.variables
        passed_on = [n for n in self.changed if before.get(n, UNTRACKED) is not UNTRACKED]
        if not passed_on:
            return {}, None
        state = len(run.unclear), run.is_open, run.is_probing, run.dirty
        run.is_probing = True
        try:
            with run.at_any_index() as (index, _):
                frame.variables = (
                    before
                    | dict.fromkeys(self.changed, UNTRACKED)
                    | {n: Carried(n) for n in passed_on}
                )
                flows = once(items.at(index))
                run.dirty = state[3]
        finally:
            del run.unclear[state[0] :]
            run.is_open, run.is_probing, run.dirty = state[1:]
        going = flows.get("next")
        return {n: going.variables[n] if going else Carried(n) for n in passed_on}, index


def _is_whole(value: Value | None) -> bool:
    return value is not None and all(
        isinstance(e, Const | Term) and kind_of(e) is int for _, e in cases(value)
    )
