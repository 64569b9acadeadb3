"""A case is one guarded write, a promise that it keeps, and a twin that it does not keep."""

import importlib
import json
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from types import new_class
from typing import Any, get_type_hints

from pydantic import BaseModel

from benchmarks.policies import trades
from stategate import Always, Commit, Fact, Graph, Read, State, Write

Rule = Callable[..., bool]


class Trade:
    """A write, the fact that its guards judge (the input, or else `read`), and a usual example."""

    def __init__(
        self, write: type[Write], fact: type[Fact], /, *, read: bool = False, **example: Any
    ) -> None:
        self.write, self.fact, self.read, self.example = write, fact, read, example
        self.cases: list[Case] = []

    def case(self, guards: list[Rule], true: Rule, twin: Rule, /, **witness: Any) -> None:
        """`witness` changes the example so that the guards hold and the twin does not."""
        self.cases.append(Case(self, guards, true, twin, self.example | witness))

    def holds(self, rule: Rule, values: dict[str, Any]) -> bool:
        """Runs the rule on the call and the fact that have these fields."""
        hints = get_type_hints(rule)
        return rule(**{n: _filled(kind, values) for n, kind in hints.items() if n != "return"})


@dataclass(frozen=True)
class Case:
    trade: Trade
    guards: list[Rule]
    true: Rule
    twin: Rule
    witness: dict[str, Any]

    def graph(self) -> type[Graph]:
        trade = self.trade
        start, done = State(initial=True), Commit(final=True)
        body: dict[str, Any] = {"START": start, "DONE": done}
        if trade.read:
            read: Any = Read
            look = new_class(f"Get{trade.fact.__name__}", (read[trade.fact],))
            body["READY"] = State()
            body["look"] = start.to(body["READY"], call=look)
        else:
            body["input"] = trade.fact
        body["act"] = body.get("READY", start).to(done, call=trade.write, when=self.guards)
        body["promises"] = (
            Always("true", trade.write, holds=self.true),
            Always("twin", trade.write, holds=self.twin),
        )
        return new_class("Policy", (Graph,), exec_body=lambda space: space.update(body))


def all_trades() -> dict[str, Trade]:
    names = [each.name for each in pkgutil.iter_modules(trades.__path__)]
    return {name: importlib.import_module(f"{trades.__name__}.{name}").trade for name in names}


def _filled(kind: type[BaseModel], values: dict[str, Any]) -> BaseModel:
    return kind.model_validate_json(json.dumps({name: values[name] for name in kind.model_fields}))
