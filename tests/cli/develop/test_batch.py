import json
import re
from contextlib import closing
from pathlib import Path
from uuid import uuid4

import pytest
from click.testing import CliRunner

from stategate import Agent
from stategate.batch.page import to_html
from stategate.batch.sheets import Bar, Section, Sheet
from stategate.cli import main
from stategate.cli.develop.batch import command as batch_command
from stategate.cli.develop.batch import hosting as batch_hosting
from stategate.storage import Database, schema
from stategate.testing.bench import Bench
from stategate.testing.scripted import call, in_order
from tests.batch.parts import lines

ROOT = Path(__file__).parents[3]


@pytest.fixture(autouse=True)
def project(monkeypatch, sqlite_url, tmp_path, temporal):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("STATEGATE_DATABASE_URL", sqlite_url)
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal.address)
    monkeypatch.setattr(batch_hosting, "_STATE", tmp_path / "servers")


def batch(words, *more, exit_code=0):
    result = CliRunner().invoke(main, ["batch", *words.split(), *map(str, more)])
    assert result.exit_code == exit_code, (result.output, result.exception)
    return result


def reported(words, *more):
    printed = batch(words, *more, "--json").stdout
    return json.loads(printed[printed.index("{\n") :])


def test_the_same_seed_gives_the_same_numbers_with_or_without_a_server(monkeypatch, tmp_path):
    words, results = "run blackjack --count 6 --seed 1 --model scripted", tmp_path / "out.jsonl"
    first = reported(words, "--output", results)
    monkeypatch.delenv("TEMPORAL_ADDRESS")
    second = reported(words)

    assert first["passed"] + first["failed"] == first["units"] == 6
    assert 0 < first["passed"] < 6
    assert all(first[key] == second[key] for key in ("passed", "interval", "steps", "failures"))
    assert [line["unit"] for line in lines(results)] == [1, 2, 3, 4, 5, 6]
    assert sum(line["passed"] for line in lines(results)) == first["passed"]
    assert all(bool(line["output"]) == line["passed"] for line in lines(results))
    assert not any((tmp_path / "servers").iterdir())
    assert [each["units"] for each in reported("list")["batches"]] == [6, 6]
    same = reported("compare", first["batch"], second["batch"])
    assert (same["pairs"], same["p_value"], same["better"]) == (6, 1, None)


def test_a_file_with_a_bad_row_and_a_comparison(tmp_path, sqlite_url):
    source, page, one, other = tmp_path / "in.csv", tmp_path / "r.html", uuid4().hex, uuid4().hex
    source.write_text("Texts\n\nTEXT;Note\n" + "the end;\n" * 7 + "x" * 301 + ";long\n")
    ran = batch(f"run word_score_code --id {one} --require 0.9 --input", source, exit_code=1)
    assert "7 passed, 1 failed" in ran.stdout
    assert "line 11: text: String should have at most 300 characters" in ran.stdout
    assert "not used: note" in ran.stderr
    assert "87.5% is below 90.0%" in ran.stderr

    source.write_text("not JSON\n" * 8)
    batch(
        f"run word_score_code --id {other} --model scripted --input",
        source.rename(tmp_path / "in.jsonl"),
    )
    compared = batch(f"compare {other} {one} --html", page).stdout
    assert f"{one} is better by 87.5 points" in compared
    assert "p = 0.016" in compared
    assert page.read_text().count("<svg") == 2

    assert reported(f"resume {one} --failed")["passed"] == 7
    with closing(Database(sqlite_url)) as database:
        assert len(database.read(lambda c: c.execute(schema.runs.select()).all())) == 7


def test_a_worker_on_another_database_says_so(monkeypatch, tmp_path):
    def elsewhere(running, agent, plan, database):
        other = running.enter_context(closing(Database(f"sqlite:///{tmp_path}/other.db")))
        other.migrate()
        return batch_hosting.deploy_for(running, agent, plan, other)

    monkeypatch.setattr(batch_command, "deploy_for", elsewhere)
    refused = batch("run word_score_code --count 1", exit_code=1)
    assert "the worker's database has no batch" in refused.stderr


def test_a_batch_is_not_handed_to_the_workers_halfway(monkeypatch):
    name = uuid4().hex
    batch(f"run word_score_code --count 1 --id {name}")
    monkeypatch.setattr(batch_command, "see_through", lambda *_: pytest.fail("it would hang"))
    refused = batch(f"run word_score_code --count 1 --id {name} --workers", exit_code=1)
    assert "was started without --workers" in refused.stderr


@pytest.mark.parametrize(
    ("words", "exit_code", "cause"),
    [
        ("run blackjack", 2, "either --count or --input"),
        ("run blackjack --count 0", 2, "--count"),
        ("run blackjack --count 1 --ceiling nan", 2, "US dollars"),
        ("run blackjack --input README.md --output README.md", 2, "a file of their own"),
        ("run blackjack --count 1 --workers --model scripted", 2, "their own endpoints"),
        ("run poker --count 1", 1, "no agent 'poker'"),
        ("run blackjack --count 1 --set strategy=wild", 1, "'cautious'"),
        ("run blackjack --count 1 --model absent", 1, "STATEGATE_ENDPOINT_ABSENT_MODEL"),
        ("run blackjack --count 1 --model scripted --id ../up", 1, "cannot be a batch's id"),
        ("report", 1, "no batch yet"),
    ],
)
def test_a_wrong_call_names_its_cause(words, exit_code, cause):
    assert cause in batch(words, exit_code=exit_code).stderr


def test_text_stays_text_in_the_page():
    text = '"><script>alert(1)</script>'
    page = to_html(Sheet(text, [text], [Bar(text, 0.5)], [Section(text, [text], [text], [[text]])]))
    markup = re.sub(r'="[^"]*"', "", page)  # in a quoted attribute, < is only text
    assert "<script" not in markup
    assert markup.count("&lt;script&gt;") == 8


def test_the_manuals_pipeline_runs(tmp_path, monkeypatch):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/batches.md").read_text(), re.DOTALL)
    (tmp_path / "manuals_pipeline.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    (agent,) = (v for v in vars(__import__("manuals_pipeline")).values() if isinstance(v, Agent))
    given = {"text": "Ada met Grace."}
    mended = in_order(call("names", names=["Alan"]), call("names", names=["Ada", "Grace"]))
    assert Bench().run(agent, given, mended).result.output == {"names": ["Ada", "Grace"]}
    empty = Bench().run(agent, given, lambda turn: call("names", names=[])).result
    assert empty.outcome == "rejected"
    assert "nothing to check" in empty.reason
