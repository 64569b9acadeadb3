"""How long `stategate check` takes, on the shipped graphs and on a generated one."""

import argparse
import importlib
import json
import pkgutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import statemachines
from benchmarks.airline.graph import AirlineGraph
from stategate import Graph
from stategate.cli.console import print_table
from stategate.proof import check

_HEAD = """
from typing import Annotated
from pydantic import Field
from stategate import *

class Start(Fact): account: Id
class Pay(Write):
    amount: Annotated[Money, Field(gt=0), Value]
    account: Annotated[Id, Bound(Start, "account")]
class Balance(Fact): left: SignedMoney
class ReadBalance(Read[Balance]): pass

def covered(call: Pay, balance: Balance): return call.amount <= balance.left
def small(call: Pay): return call.amount <= 500
def large(call: Pay): return call.amount > {line}
def not_large(call: Pay): return call.amount <= {line}
"""
_STAGE = """
class Score{n}(Fact): score: Annotated[int, Field(ge=0, le=100)]
class Read{n}(Read[Score{n}]): pass
def low{n}(fact: Score{n}): return fact.score < {cut}
def high{n}(fact: Score{n}): return fact.score >= {cut}
"""
_STAGE_MOVES = """
    read{n} = S{n}.to(T{n}, call=Read{n})
    on{n} = T{n}.to(S{next}, when=low{n})
    aside{n} = T{n}.to(U{n}, when=high{n})
    look{n} = U{n}.to(S{next}, call=ReadBalance)
    pay{n} = U{n}.to(DONE, call=Pay, when=[covered, not_large])
    ask{n} = U{n}.to(ASK, call=Pay, when=[covered, large])
    back{n} = U{n}.to(S{back}, call=Read{n}, loop=True)"""
_TAIL = """
    stop = S{last}.to(END)
    approve = ASK.to(DONE)
    reject = ASK.to(END)
    expire = ASK.to(EXPIRED)
    revise = ASK.to(S0, loop=True)
    promises = (
        Never("balance_first", Commit, before=ReadBalance),
        Reviewed("large_needs_a_person", Pay, unless=small),
        Always("covered", Pay, holds=covered),
        AtMost("once", 1, Pay),
        NeverOffered("not_at_first", Pay, during=S0),
    )
"""


def generated(states: int, line: int = 500) -> str:
    """Stages of three states, each with a fact and guards of its own, a branch and a way back."""
    stages = range((states - 5) // 3)
    names = [name for n in stages for name in (f"T{n}", f"U{n}", f"S{n + 1}")]
    return "".join(
        [
            _HEAD.format(line=line),
            *(_STAGE.format(n=n, cut=1 + n % 99) for n in stages),
            "class Generated(Graph):\n    input = Start\n    S0 = State(initial=True)\n",
            *(f"    {name} = State()\n" for name in names),
            "    ASK, DONE = Approval(), Commit(final=True)\n",
            "    END, EXPIRED = State(final=True), State(final=True)",
            *(_STAGE_MOVES.format(n=n, next=n + 1, back=n // 2) for n in stages),
            _TAIL.format(last=len(stages)),
        ]
    )


def graphs_in(module: str) -> list[type[Graph]]:
    found = vars(importlib.import_module(module)).values()
    own = (each for each in found if isinstance(each, type) and each.__module__ == module)
    return [each for each in own if issubclass(each, Graph)]


def measure(name: str, graph: type[Graph]) -> dict[str, Any]:
    wall, cpu = time.perf_counter(), time.process_time()
    report = check(graph)
    statuses = [each.status for each in report.promises]
    return {
        "graph": name,
        "states": len(graph.states),
        **{status: statuses.count(status) for status in ("proved", "refuted", "unknown")},
        "faults": len(report.faults),
        "seconds": round(time.perf_counter() - wall, 2),
        "cpu_seconds": round(time.process_time() - cpu, 2),
    }


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.proofs", description=__doc__)
    parser.add_argument("--states", type=int, default=200, help="of the generated graph")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    options = parser.parse_args(arguments)
    if options.states < 11:
        parser.error("--states must be at least 11")
    modules = pkgutil.walk_packages(statemachines.__path__, "statemachines.")
    rows = [measure(graph.__name__, graph) for each in modules for graph in graphs_in(each.name)]
    rows.append(measure("AirlineGraph", AirlineGraph))
    with tempfile.TemporaryDirectory() as folder:
        sys.path.append(folder)
        for name, line in (("generated", 500), ("generated_with_a_mistake", 501)):
            Path(folder, f"{name}.py").write_text(generated(options.states, line))
            importlib.invalidate_caches()
            rows.append(measure(name, graphs_in(name)[0]))
    if options.json:
        print(json.dumps(rows, indent=2))
    else:
        print_table(list(rows[0]), [list(row.values()) for row in rows])


if __name__ == "__main__":
    main()
