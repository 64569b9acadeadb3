import importlib
import pkgutil

import pytest

import statemachines
from benchmarks.airline.graph import AirlineGraph
from stategate.graph.rules import Rules
from stategate.proof import check
from tests.proof.graphs import graphs_in

MODULES = pkgutil.walk_packages(statemachines.__path__, "statemachines.")
GRAPHS = [graph for each in MODULES for graph in graphs_in(importlib.import_module(each.name))]


def test_the_graphs_are_found():
    assert "RefundGraph" in [graph.__name__ for graph in GRAPHS]


@pytest.mark.parametrize("graph", [*GRAPHS, AirlineGraph], ids=lambda graph: graph.__name__)
def test_every_promise_is_proved(graph):
    report = check(graph)
    changes = any(each.kind in ("write", "effect") for each in Rules(graph).infos)
    assert report.promises or not changes, "a graph that changes anything makes promises"
    assert [each for each in report.promises if each.status != "proved"] == []
    assert report.faults == ()
