"""What an `Agent` and its toolbox allow beside the graph."""

from collections.abc import Iterator
from typing import Any

from stategate.agent.agent import budget_of
from stategate.gate.budgets import Budget
from stategate.proof.comparison.suspicions import Suspicion
from stategate.proof.comparison.versions import Pair


def laxer_settings(pair: Pair) -> Iterator[Suspicion]:
    wide, narrow = pair.wide.agent, pair.narrow.agent
    budgets = budget_of(wide, pair.wide.rules), budget_of(narrow, pair.narrow.rules)
    limits = {f"budget.{n}": [getattr(each, n) for each in budgets] for n in Budget.model_fields}
    for name in ("strikes", "deadline", "people", "callers_open_runs"):
        limits[name] = [getattr(wide, name), getattr(narrow, name)]
    for name, (mine, theirs) in limits.items():
        if _exceeds(mine, theirs):
            yield Suspicion(pair.change(name, mine, theirs), True)
    own, other = wide.ceiling, narrow.ceiling
    if other and not (
        own
        and own.name == other.name
        and own.at_most <= other.at_most
        and not _exceeds(other.window, own.window)
    ):
        told = (e and f"{e.name}, {e.at_most} in {e.window or 'all'}" for e in (own, other))
        yield Suspicion(pair.change("ceiling", *told), True)
    if wide.memory and not narrow.memory:
        yield Suspicion(pair.change("memory", "on", "off"), True)
    elif wide.memory and pair.wide.like.value(wide.memory) != pair.narrow.like.value(narrow.memory):
        yield Suspicion("the settings of the memory differ")
    yield from _kept(pair, "the invariant", wide.tools.invariants, narrow.tools.invariants)
    hooks = ([each.tools.begin] if each.tools.begin else [] for each in (wide, narrow))
    yield from _kept(pair, "the on_begin hook", *hooks)


def _exceeds(mine: Any, theirs: Any) -> bool:
    """None sets no limit."""
    return theirs is not None and (mine is None or mine > theirs)


def _kept(pair: Pair, kind: str, wide: list[Any], narrow: list[Any]) -> Iterator[Suspicion]:
    codes = {pair.wide.like.guard(each) for each in wide}
    for each in narrow:
        if pair.narrow.like.guard(each) not in codes:
            if any(own.__name__ == each.__name__ for own in wide):
                yield Suspicion(f"the code of {kind} {each.__name__} differs")
            else:
                yield Suspicion(f"{pair.name(pair.wide)} lacks {kind} {each.__name__}", True)
