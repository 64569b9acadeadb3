import csv
import json
from datetime import timedelta
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from stategate.cli import main
from stategate.testing.bench import Bench
from tests.audit.office import refund_run, sql

NOTE = "<script>\x1b[2J[red]"


def stategate(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stderr if code and not result.stdout else result.stdout


@pytest.fixture
def bench(sqlite_url, monkeypatch):
    monkeypatch.setenv("STATEGATE_DATABASE_URL", sqlite_url)
    made = Bench(sqlite_url)
    made.now -= timedelta(days=2)
    return made


def test_why_tells_and_draws(bench):
    run = refund_run(bench, 1).reject("dana", NOTE)
    told = stategate("why", run.id)
    assert "amount 780.00 is over 500.00" in told
    assert "\x1b" not in told
    for asked in ([run.id], ["--entity", "order:O-1"]):
        assert "Rejected by dana" in stategate("why", *asked)
        graph = json.loads(stategate("why", *asked, "--json"))["graph"]
        assert "entity:order:O-1" in {edge["target"] for edge in graph["edges"]}
        assert "<script" not in stategate("why", *asked, "--format", "mermaid")
        drawing = ElementTree.fromstring(stategate("why", *asked, "--format", "svg"))
        assert "<script>" in "".join(drawing.itertext())
    assert "no run" in stategate("why", "nothing\0", code=1)
    assert "no run" in stategate("why", "--entity", "order:O-2", code=1)
    assert "either" in stategate("why", code=2)


def test_verify_replaces_a_checkpoint_only_when_all_is_sound(bench, tmp_path):
    run, file = refund_run(bench, 1, "20.00"), tmp_path / "kept" / "heads.jsonl"
    assert "cannot write" in stategate("verify", "--write-checkpoint", file, code=1)
    file.parent.mkdir()
    assert "sound" in stategate("verify", "--write-checkpoint", file)
    both = ("--checkpoint", file, "--write-checkpoint", file)
    assert json.loads(stategate("verify", *both, "--json"))["compared"] == 1
    before = file.read_text()
    sql(bench, "UPDATE stategate_journal SET body = CAST(x'ff' AS TEXT) WHERE seq = 2")
    assert f"(run {run.id}): entry 2 was changed" in stategate("verify", *both, code=1)
    assert (file.read_text(), [*file.parent.iterdir()]) == (before, [file])
    assert "cannot read the database" in stategate("why", run.id, code=1)
    assert "evidence" in stategate("prune", "--before", "2999-01-01", code=1)


@pytest.mark.parametrize("words", [("export", "--output"), ("verify", "--write-checkpoint")])
def test_the_journal_is_not_written_over(bench, words):
    refund_run(bench, 1, "20.00")
    assert "is a database" in stategate(*words, bench.database.engine.url.database, code=1)
    assert "sound (runs 1," in stategate("verify")


def test_export_and_prune(bench, tmp_path, monkeypatch):
    run, other = refund_run(bench, 1, "20.00"), refund_run(bench, 2)
    lines = stategate("export", run.id).splitlines()
    assert [json.loads(line)["kind"] for line in lines] == [event.kind for event in run.events]
    assert stategate("export", "--since", "2999-01-01") == ""
    stategate("export", "-o", tmp_path / "all.csv")
    with (tmp_path / "all.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["run_id"] for row in csv.DictReader(file)} == {run.id, other.id}
    monkeypatch.chdir(Path(__file__).parents[3])
    done = json.loads(stategate("prune", "--before", "2999-01-01", "--tallies", "--json"))
    assert (done["runs"], done["entries"], done["tallies"]) == (1, len(lines), 1)
    assert "pruned runs 1" in stategate("verify")


@pytest.mark.parametrize("content", [None, b"", b"not a database" * 20])
def test_no_journal_is_not_a_sound_one(sqlite_url, tmp_path, monkeypatch, content):
    monkeypatch.setenv("STATEGATE_DATABASE_URL", sqlite_url)
    if content is not None:
        (tmp_path / "test.db").write_bytes(content)
    assert "Check" in stategate("verify", code=1)
    assert (tmp_path / "test.db").exists() == (content is not None)
