"""The commands that need no Temporal."""

import hashlib
import json
import subprocess
import sys
import tomllib
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import pytest

from stategate.storage import Database
from stategate.storage.schema import runs
from tests.cli.commands import ROOT, STATEGATE, invoke


def waiting_row(n):
    since = datetime(2026, 1, 1, tzinfo=UTC) - timedelta(minutes=n)
    status = {"pending": {"request": f"r{n}", "summary": "pay\x1b[2J\nforged row"}}
    status |= {"effects": [], "freeze": None}
    names = {"id": f"{n}", "workflow_id": f"w{n}", "agent": "ab"[n % 2], "head": "", "state": "S"}
    wait = {"waits_for": "approve" if n else None, "waiting_since": since}
    return names | wait | {"status": json.dumps(status), "started_at": since}


def test_pending_pages_through_what_waits_oldest_first(database_url, monkeypatch):
    monkeypatch.setenv("STATEGATE_DATABASE_URL", database_url)
    database = Database(database_url)
    database.migrate()
    database.write(lambda c: c.execute(runs.insert(), [waiting_row(n) for n in range(6)]).close())
    database.close()

    def listed(*options):
        report = json.loads(invoke("pending", "--json", *options).stdout)
        return report["total"], [each["workflow_id"] for each in report["runs"]]

    assert listed("--limit", 2, "--offset", 1) == (5, ["w4", "w3"])
    assert listed("--agent", "a") == (2, ["w4", "w2"])
    assert invoke("pending").stdout.splitlines()[1].endswith(r"pay\x1b[2J forged row")


def test_pending_imports_nothing_heavy_and_makes_no_database(tmp_path):
    command = [sys.executable, "-X", "importtime", *STATEGATE[1:], "pending"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "sqlalchemy" in imported
    assert not imported & {"temporalio", "openai", "statemachine", "pydantic", "alembic"}
    assert "No worker has used this database" in done.stderr
    assert not list(tmp_path.iterdir())


def test_keygen_makes_a_private_file_once_and_keeps_only_the_tokens_hash(tmp_path):
    words = ("keygen", 'Zoë "Z"', "--role", "supervisor", "--folder", tmp_path)
    made = json.loads(invoke(*words, "--json").stdout)
    [key] = tmp_path.iterdir()
    assert key.stat().st_mode & 0o777 == 0o600
    entry = tomllib.loads(made["toml"])['zoë "z"']
    assert entry["roles"] == ["supervisor"]
    assert entry["token_sha256"] == hashlib.sha256(made["token"].encode()).hexdigest()
    before = key.read_bytes()
    assert "exists" in invoke(*words, code=1).stderr
    assert key.read_bytes() == before


@pytest.mark.parametrize("name", [" ", "a/b"])
def test_keygen_refuses_a_name_that_fits_no_file(name, tmp_path):
    invoke("keygen", name, "--folder", tmp_path, code=2)
    assert not list(tmp_path.iterdir())


def test_graph_draws_the_picture_in_the_docs(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert "AWAITING_HUMAN_APPROVAL" in invoke("graph", "refund").stdout
    assert "nodes" in json.loads(invoke("graph", "refund", "--json").stdout)
    drawn = invoke("graph", "refund", "--format", "svg").stdout
    words = sorted(ElementTree.fromstring(drawn).itertext())
    assert words == sorted(ElementTree.parse("docs/images/refund.svg").getroot().itertext())
    assert "no agent 'refnud'" in invoke("graph", "refnud", code=1).stderr
