from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import pytest
from click.testing import CliRunner

from benchmarks.scale import commits, conversation, counts, parked, throughput
from benchmarks.scale.__main__ import main, table
from benchmarks.scale.agents import REFUNDS
from benchmarks.scale.rig import Rig
from stategate import Budget, connect
from stategate.errors import StategateError
from tests.shop import open_ticket, refunding


@pytest.fixture
async def rig(temporal, sqlite_url):
    return Rig(temporal.address, await connect(temporal.address), sqlite_url, f"queue-{uuid4()}")


async def test_a_small_refund_keeps_a_small_history(rig):
    regular, express = await counts.measure(rig, runs=3)
    assert regular["Activities"] == 4  # three model turns, and the commit
    assert regular["Events"] <= 42
    assert regular["History bytes"] <= 14_000
    assert express["Activities"] == 0
    assert express["Journal entries"] == regular["Journal entries"] > 0


async def test_a_run_that_does_not_commit_gives_no_figures(rig, monkeypatch):
    monkeypatch.setitem(
        REFUNDS, "regular", replace(REFUNDS["express"], name="r", budget=Budget(hops=1))
    )
    with pytest.raises(StategateError, match="no figures"):
        await counts.measure(rig, runs=1)


async def test_parked_runs_are_listed_and_approved(rig):
    rows = await parked.measure(rig, runs=1)
    assert [row["Parked"] for row in rows] == [1, 1]
    assert rows[0]["Worker's peak MB"] > 0


async def test_the_slow_model_is_called_in_both_modes(rig, monkeypatch):
    monkeypatch.setattr(throughput, "MODEL_SECONDS", 0.01)
    rows = await throughput.slow_model(rig, runs=1)
    assert [(row["Mode"], row["Ideal runs/s"]) for row in rows] == [
        ("regular", 25),
        ("express", 25),
    ]
    assert all(row["Most calls open"] >= 1 for row in rows)


async def test_a_conversation_is_measured_early_and_late(rig):
    rows = await conversation.measure(rig, runs=10)
    assert [row["Workers in turn"] for row in rows] == [1, 2]
    assert rows[0]["Message 1, CPU ms"] > 0 < rows[0]["Message 10, CPU ms"]


async def test_the_manuals_express_agent_pays_a_refund(world, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "express.md").read_text(encoding="utf-8")
    manual = {}
    exec(page.partition("```python")[2].partition("```")[0], manual)
    monkeypatch.setenv("STATEGATE_TASK_QUEUE", world.queue)
    ticket = open_ticket(world.database, uuid4().hex)["ticket_id"]
    async with world.worker([manual["express_refund"]], refunding("42.50")):
        assert (await manual["settle"](world.client, ticket)).outcome == "committed"


async def test_a_commit_is_measured_on_both_databases(rig, monkeypatch):
    monkeypatch.setattr(commits, "FEW", 10)
    monkeypatch.setattr(commits, "MANY", 100)
    rows = await commits.limit(rig, runs=2)
    assert [row["Database"] for row in rows] == ["SQLite", "PostgreSQL"]
    assert all(row["Ratio"] > 0 for row in rows)


def test_the_report_is_markdown():
    assert table([{"Mode": "express", "Runs": 10_000}]).splitlines() == [
        "| Mode    | Runs   |",
        "| ------- | ------ |",
        "| express | 10,000 |",
    ]


@pytest.mark.parametrize("arguments", ["nothing", "parked --runs 0"])
def test_a_wrong_call_exits_with_2(arguments):
    assert CliRunner().invoke(main, arguments).exit_code == 2
