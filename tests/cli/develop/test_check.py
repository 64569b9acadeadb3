import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from benchmarks.proofs import generated
from stategate import Budget
from stategate.cli import main
from stategate.cli.develop import check as check_command
from stategate.proof import check
from tests.proof.graphs import graphs_in, load

ROOT = Path(__file__).parents[3]


@pytest.fixture
def example(tmp_path):
    """The manual's example, which asserts its own results."""
    manual = (ROOT / "docs/proofs.md").read_text(encoding="utf-8")
    (source,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    return load(tmp_path, source).Payout


def test_a_refuted_promise_shows_its_run_and_exits_with_1(example, monkeypatch):
    agent = SimpleNamespace(name="payout", graph=example, budget=Budget(), people=True)
    monkeypatch.setattr(check_command, "load_agents", lambda: {"payout": agent})
    result = CliRunner().invoke(main, ["check"])
    assert result.exit_code == 1
    assert "pay(amount=500.01)" in result.stdout
    assert "1 hop and a value of 600.00" in result.stdout
    result = CliRunner().invoke(main, ["check", "--json"])
    assert result.exit_code == 1
    assert [each["status"] for each in json.loads(result.stdout)["promises"]] == [
        "refuted",
        "proved",
    ]


def test_a_shipped_agent_is_checked_by_its_name(monkeypatch):
    monkeypatch.chdir(ROOT)
    result = CliRunner().invoke(main, ["check", "refund", "--json"])
    assert result.exit_code == 0
    promises = json.loads(result.stdout)["promises"]
    assert {(each["agent"], each["status"]) for each in promises} == {("refund", "proved")}
    assert "no agent 'refnud'" in CliRunner().invoke(main, ["check", "refnud"]).output


def test_the_benchmarks_graph_is_sound(tmp_path):
    (graph,) = graphs_in(load(tmp_path, generated(11)))
    assert len(graph.states) == 11
    assert check(graph).ok
