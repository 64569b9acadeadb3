import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from sqlalchemy import select

from stategate.cli import main
from stategate.journal.rows import holds
from stategate.storage.schema import journal, runs
from stategate.testing.bench import Bench
from tests.replay.samples import refund_chat
from tests.shop import open_ticket, refunding
from workflows.refund import refund

ROOT = Path(__file__).parents[3]


@pytest.fixture(autouse=True)
def in_the_project(monkeypatch):
    monkeypatch.chdir(ROOT)


def replay(*arguments, agent="refund"):
    return CliRunner().invoke(main, ["replay", "--agent", agent, *map(str, arguments)])


def saved(tmp_path, *rows):
    file = tmp_path / "chats.jsonl"
    file.write_text("\n".join(row if type(row) is str else json.dumps(row) for row in rows))
    return file


def test_it_reports_per_rule_and_names_a_broken_line(tmp_path):
    file = saved(tmp_path, refund_chat("1"), "{oops", refund_chat("780.00", id="big"))
    done = replay(file, "--json", "--decisions", tmp_path / "out")
    report = json.loads(done.stdout)
    assert done.exit_code == 1
    assert report["verdicts"] == {"allow": 7, "deny": 1, "ask": 0, "unknown": 0}
    first = report["rules"][0]
    assert (first["rule"], first["calls"], first["first"]["run"]) == ("needs_review", 1, "big")
    assert "line 2" in done.stderr
    assert len((tmp_path / "out").read_text().splitlines()) == 8


def test_a_clean_file_exits_0_and_its_text_stays_text(tmp_path):
    done = replay(saved(tmp_path, refund_chat("1", id="\x1b[2J")), agent="workflows.refund:refund")
    assert done.exit_code == 0
    assert "4 allow" in done.stdout
    assert "\\x1b[2J" in done.stdout


def test_a_log_without_calls_is_a_finding(tmp_path):
    done = replay(saved(tmp_path, [{"role": "assistant", "content": "Action: refund"}]))
    assert (done.exit_code, "nothing was judged" in done.stderr) == (1, True)


def test_a_result_that_does_not_fit_is_named(tmp_path):
    file = saved(tmp_path, refund_chat("1", order={"customer_id": "C-1"}))
    assert "chat, message 3: placed_on: Field required" in replay(file).stdout


def test_wrong_calls_are_refused(tmp_path):
    file = saved(tmp_path, refund_chat("1"))
    assert replay(file, "--decisions", file).exit_code == 2
    assert file.stat().st_size
    assert "no conversation" in replay(saved(tmp_path, "")).stderr
    assert "cannot read the database" in replay("--database", f"sqlite:///{tmp_path}/no").stderr


@pytest.fixture
def past(sqlite_url):
    """Three refunds, of which a supervisor changed and approved the last."""
    bench, runs = Bench(sqlite_url), []
    for number, amount in enumerate(("100.00", "400.00", "780.00"), 1):
        ticket = open_ticket(bench.database, number, customer=f"C-{number}")
        runs.append(bench.run(refund, ticket, refunding(amount)))
    runs[-1].revise(arguments={"amount": "700.00"}).approve()
    yield bench, [run.id for run in runs]
    bench.database.close()


def what_if(url, agent="refund"):
    report = json.loads(replay("--database", url, "--json", agent=agent).stdout)
    return {each["workflow_id"]: each for each in report["differences"]}


def changed_agent(tmp_path, monkeypatch, name, *edits):
    source = (ROOT / "statemachines" / "refund.py").read_text()
    for old, new in edits:
        assert old in source
        source = source.replace(old, new, 1)
    source += (
        "\nfrom stategate import Agent\n"
        "agent = Agent(name='refund', graph=RefundGraph, instructions='')\n"
    )
    (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    return f"{name}:agent"


def test_an_unchanged_graph_changes_no_run(past, sqlite_url):
    done = replay("--database", sqlite_url)
    assert (done.exit_code, done.stdout[:6]) == (0, "3 of 3")


def test_a_run_that_ended_before_anybody_was_asked_is_no_difference(sqlite_url):
    bench = Bench(sqlite_url)
    bench.run(refund, open_ticket(bench.database, 1), refunding("780.00"))
    before = select(journal.c.parent).where(holds("requested")).scalar_subquery()
    bench.execute(runs.update().values(head=before))
    assert replay("--database", sqlite_url).stdout.startswith("1 of 1")
    bench.database.close()


def test_a_lower_limit_names_the_runs_that_would_have_needed_review(
    past, sqlite_url, tmp_path, monkeypatch
):
    edit = ('REVIEW_LINE = Decimal("500.00")', 'REVIEW_LINE = Decimal("300.00")')
    agent = changed_agent(tmp_path, monkeypatch, "limit_300", edit)
    ((name, found),) = what_if(sqlite_url, agent).items()
    assert (name, found["was"], found["verdict"]) == (past[1][1], "allow", "ask")
    assert found["unknown_after"] > 0
    assert "1 would have needed review" in replay("--database", sqlite_url, agent=agent).stdout


def test_a_higher_limit_names_the_run_whose_call_would_be_denied(
    past, sqlite_url, tmp_path, monkeypatch
):
    edit = ('REVIEW_LINE = Decimal("500.00")', 'REVIEW_LINE = Decimal("900.00")')
    found = what_if(sqlite_url, changed_agent(tmp_path, monkeypatch, "limit_900", edit))
    assert [(each["was"], each["rule"]) for each in found.values()] == [("ask", "needs_review")]


def test_a_guard_on_a_fact_that_was_never_recorded_is_unknown(
    past, sqlite_url, tmp_path, monkeypatch
):
    guard = """
from stategate import Fetched
class Risk(Fact):
    score: int
class ReadRisk(Read[Risk]):
    customer_id: str
def is_safe(risk: Annotated[Risk, Fetched(ReadRisk)]) -> bool:
    return risk.score < 5
REFUNDABLE = (is_safe, """
    agent = changed_agent(tmp_path, monkeypatch, "risky", ("REFUNDABLE = (", guard))
    found = what_if(sqlite_url, agent)
    assert [each["verdict"] for each in found.values()] == ["unknown"] * 3
    assert found[past[1][0]]["reason"] == 'read_risk(customer_id="C-1") was never recorded'


def test_an_erased_entry_is_unknown(past, sqlite_url):
    bench, names = past
    erase = journal.update().where(journal.c.run_id == names[0], holds("performed"))
    bench.execute(erase.values(body=None, salt=None))
    assert what_if(sqlite_url)[names[0]]["rule"] == "erased"
