"""`demo` and `dev` as their users run them, and the check that follows the demo in CI."""

import json
import os
import pty
import re
import runpy
import shutil
import signal
import sqlite3
import subprocess
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace

import pytest

from activities.refund import metadata, tickets
from samples.refund import sample
from stategate import SetupError
from stategate.cli.develop.dev import seed_once
from stategate.cli.develop.stack import start_model
from stategate.local import LocalModel
from stategate.local.process import is_listening
from stategate.storage import Database
from tests.cli.commands import ROOT, STATEGATE
from tests.shop import open_ticket, rows
from workflows.refund import refund

pytestmark = pytest.mark.timeout(900)  # whole programs, on a machine that may be busy

faults = runpy.run_path(str(ROOT / ".ci/check_demo.py"))["faults"]


@pytest.fixture(scope="module")
def toured(tmp_path_factory):
    """The scripted tour, from outside any project."""
    folder = tmp_path_factory.mktemp("demo")
    command = [*STATEGATE, "demo", "--model", "scripted", "--keep", "kept", "--json"]
    env = os.environ | {"STATEGATE_DATABASE_URL": "sqlite:///configured.db"}
    report = subprocess.check_output(command, cwd=folder, env=env, stdin=subprocess.DEVNULL)
    assert os.listdir(folder) == ["kept"]
    return json.loads(report), folder / "kept/demo.db"


@pytest.fixture
def project(tmp_path):
    """A project with the refund agent, and only its large refund for a scene."""
    for package in ("statemachines", "activities", "workflows", "samples"):
        shutil.copytree(ROOT / package, tmp_path / package)
    (tmp_path / "worker.py").write_text("from workflows.refund import refund\nagents = [refund]\n")
    with (tmp_path / "samples/refund.py").open("a") as file:
        file.write("sample.scenes[:] = sample.scenes[1:2]\n")
    return tmp_path


def test_the_scripted_tour_shows_each_kind_of_ending(toured):
    report, _ = toured
    outcomes = [run["outcome"] for run in report["runs"]]
    assert outcomes == ["committed", "committed", "completed", "committed", "cancelled"]
    _, large, injected, jump, loop = (
        "\n".join(f"{line['label']} {line['text']}" for line in run["lines"])
        for run in report["runs"]
    )
    assert "answered approve by supervisor" in large
    assert "amount 4000.00 is over left 25.00" in injected
    assert "not offered in ANALYZING" in jump
    assert "frozen all 8 hops" in loop
    refunded = [row["refunded_cents"] for row in report["tables"]["Tickets"]]
    assert refunded == [4_250, 78_000, None, 6_000, None]


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        ("SELECT 1", None),
        ("DELETE FROM ledger_entries WHERE amount_cents = -4250", "not a credit and a debit"),
        ("INSERT INTO ledger_entries VALUES ('e', 'none', 'refunds', 1)", "has no refund"),
        ("UPDATE orders SET total_cents = 1 WHERE id = 'O-1001'", "overpaid"),
        ("UPDATE customers SET balance_cents = 1 WHERE id = 'C-1003'", "balance"),
        ("UPDATE tickets SET status = 'closed' WHERE id = 'T-1003'", "exactly one refund"),
        ("UPDATE stategate_receipts SET approvers = '[]'", "no approver"),
    ],
)
def test_the_check_in_ci_finds_each_kind_of_damage(toured, damage, fault):
    report, path = toured
    with closing(sqlite3.connect(path)) as database:  # closed without a commit
        database.execute(damage)
        scripted, *found = faults(report, database)
    assert "scripted" in scripted
    assert [fault in each for each in found] == ([True] if fault else [])


def test_on_a_terminal_the_user_is_the_supervisor(project):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen([*STATEGATE, "demo", "--model=scripted"], cwd=project, **streams) as demo:
        os.close(theirs)
        os.write(ours, b"no\n\n")
        shown = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while more := os.read(ours, 4096):
                shown += more
        os.close(ours)
    assert demo.returncode == 0, shown
    for words in (b"Supervisor  you", b"Approve this request?", b"rejected by", b"Ledger: empty"):
        assert words in shown


@contextmanager
def dev(project):
    """Gives a function that runs the Temporal CLI against it."""
    command = [*STATEGATE, "dev", "--model=scripted", "--port=0", "--ui-port=0", "--json"]
    with subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE) as process:
        try:
            places = json.loads(process.stdout.readline())
            assert "/sign-in?token=" in places["inbox"]
            env = os.environ | {"TEMPORAL_ADDRESS": places["temporal"]}
            yield lambda *words: subprocess.check_output(
                [*STATEGATE, "temporal", "workflow", *words, "-w", "refund-T-1002"], env=env
            )
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert not is_listening(int(places["temporal"].rpartition(":")[2]))


def test_a_run_that_waits_in_dev_outlives_a_restart(project):
    with dev(project) as temporal:
        temporal("start", "-t", "stategate", "--type", "refund", "-i", '{"ticket_id": "T-1002"}')
        status = b""
        while not re.search(b'"doing":"(wait|finish)"', status):
            status = temporal("query", "--name", "status")
        assert b'"state":"AWAITING_HUMAN_APPROVAL"' in status
    with dev(project) as temporal:
        temporal("signal", "--name", "approve", "--input", '{"by": "dana"}')
        assert b'"outcome":"committed"' in temporal("result")


def test_samples_never_join_real_data(sqlite_url):
    with closing(Database(sqlite_url)) as database:
        open_ticket(database)
        seed_once(database, {refund: sample})
        assert len(rows(database, tickets)) == 1


def test_samples_are_seeded_once(sqlite_url):
    with closing(Database(sqlite_url)) as database:
        database.migrate(metadata)
        seeded = []
        for _ in range(2):
            seed_once(database, {refund: replace(sample, seed=seeded.append)})
        assert seeded == [database]


def test_the_model_is_the_configured_one_else_the_local_else_the_scripted(monkeypatch, capsys):
    def unavailable(self):
        raise SetupError("no network")

    monkeypatch.setattr(LocalModel, "start", unavailable)
    monkeypatch.setenv("OPENAI_API_KEY", "meant-for-something-else")
    with ExitStack() as running:
        assert start_model(running, None, {refund: sample}).kind == "scripted"
        assert "no network\nGoing on with the scripted model" in capsys.readouterr().err
        with pytest.raises(SetupError, match="no network"):
            start_model(running, "local", {refund: sample})
        monkeypatch.setenv("STATEGATE_MODEL", "some-model")
        chosen = start_model(running, None, {refund: sample})
    assert chosen.model.name == "some-model"
    assert chosen.briefed([refund], {refund: sample}) == [refund]
    [hinted] = replace(chosen, kind="local").briefed([refund], {refund: sample})
    assert hinted.instructions.endswith(sample.hint)
