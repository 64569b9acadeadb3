"""`stategate doctor`, against servers that the tests start and ports that they hold shut."""

import asyncio
import json
import re
import socket
import time
import uuid
from contextlib import closing
from dataclasses import replace

import pytest
from click.testing import CliRunner

from stategate import Database, Toolbox, connect
from stategate.cli import main
from stategate.cli.operate import doctor
from stategate.deploying import deploy
from stategate.runtime.worker import agent_worker
from stategate.storage import schema
from stategate.testing import ScriptedModel, call, http_error, in_order, raw_call, raw_reply
from tests.cli.commands import invoke
from workflows.payment import payment
from workflows.refund import refund


@pytest.fixture
def shut():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(autouse=True)
def agents(monkeypatch, tmp_path, shut):
    listed = {"refund": refund}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(doctor, "load_agents", lambda: listed)
    monkeypatch.setenv("TEMPORAL_ADDRESS", shut)
    monkeypatch.setenv("STATEGATE_TASK_QUEUE", f"doctor-{uuid.uuid4()}")
    return listed


def examine():
    done = CliRunner().invoke(main, ["doctor", "--json"], catch_exceptions=False)
    report = json.loads(done.stdout)
    assert done.exit_code == (0 if report["ok"] else 1)
    return {each["name"]: f"{each['status']}: {each['message']}" for each in report["checks"]}


def able(turn):
    return "It is in Oslo." if turn.results else call(turn.tools[0], parcel="P-17")


def use_model(monkeypatch, url):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    monkeypatch.setenv("STATEGATE_MODEL", "scripted")


def execute(url, statement):
    with closing(Database(url)) as database:
        database.write(lambda connection: connection.exec_driver_sql(statement).close())


async def test_a_sound_setting_passes(temporal, sqlite_url, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal.address)
    monkeypatch.setenv("STATEGATE_DATABASE_URL", sqlite_url)
    assert (await asyncio.to_thread(examine))["worker"].startswith("failed: no worker polls")
    with ScriptedModel(able) as model, closing(Database(sqlite_url)) as database:
        use_model(monkeypatch, model.base_url)
        database.migrate(refund.tools.metadata)
        async with agent_worker(await connect(), deploy([refund], database)):
            deadline = time.monotonic() + 60
            while (found := await asyncio.to_thread(examine))["worker"].startswith("failed"):
                assert time.monotonic() < deadline, found
    assert all(each.startswith("ok") for each in found.values()), found
    assert "up to date" in found["database"]


def test_with_nothing_set_up_it_names_the_fixes_and_creates_nothing(tmp_path):
    shown = invoke("doctor", code=1).stdout
    for words in (
        "stategate dev",
        "until the temporal check",
        "migrate --create",
        "STATEGATE_MODEL",
    ):
        assert words in shown
    assert list(tmp_path.iterdir()) == []


def test_an_unknown_namespace(temporal, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal.address)
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "misspelt")
    assert "Check TEMPORAL_NAMESPACE" in examine()["temporal"]


def test_a_faulty_agent(agents):
    agents["refund"] = replace(refund, tools=Toolbox())
    found = examine()
    assert "has no body" in found["agents"]
    assert found["model"].startswith("skipped")


@pytest.mark.parametrize(
    ("move", "words"),
    [
        (http_error(401), "Check the API key"),
        (raw_reply("<html>"), "does not answer in the chat API"),
    ],
)
def test_the_model_is_asked_once(monkeypatch, move, words):
    with ScriptedModel(lambda turn: move) as model:
        use_model(monkeypatch, model.base_url)
        assert words in examine()["model"]
        assert len(model.requests) == 1


def refusal(words):
    return http_error(400, {"error": {"message": words}})


@pytest.mark.parametrize(
    ("moves", "fix"),
    [
        (["It is in Oslo."], "--jinja"),
        ([raw_call("find_parcel", '{"parcel": ')], "broken call"),
        ([call("find_parcel<|channel|>")], "not offered"),
        ([refusal("Function tools are not supported here. Use /v1/responses.")], "to `responses`"),
        ([call("find_parcel"), refusal("A signature is missing.")], "second of two turns"),
        ([call("find_parcel"), " "], "said nothing"),
    ],
)
def test_a_model_that_cannot_take_two_turns_with_tools_fails(monkeypatch, moves, fix):
    with ScriptedModel(in_order(*moves)) as model:
        use_model(monkeypatch, model.base_url)
        assert re.match(f"failed: .*{fix}", examine()["model"])


def test_servers_that_are_down(monkeypatch, shut):
    use_model(monkeypatch, f"http://{shut}/v1")
    monkeypatch.setenv("STATEGATE_DATABASE_URL", f"postgresql://me:hunter2@{shut}/shop")
    found = examine()
    assert "could not be reached" in found["model"]
    assert found["database"].startswith("failed: cannot use the database")
    assert "hunter2" not in str(found)


def test_the_database_is_examined_and_left_alone(database_url, monkeypatch):
    monkeypatch.setenv("STATEGATE_DATABASE_URL", database_url)
    execute(database_url, "CREATE TABLE customers (id text, name text)")
    assert "customers lacks balance_cents" in examine()["database"]
    execute(database_url, "DROP TABLE customers")
    assert "has no table customers" in examine()["database"]
    with closing(Database(database_url)) as database:
        assert database.read(lambda c: c.dialect.get_table_names(c)) == []
        database.migrate()
    execute(database_url, f"UPDATE {schema.VERSION_TABLE} SET version_num = '9999'")
    assert "Upgrade Stategate" in examine()["database"]


@pytest.mark.parametrize(("path", "words"), [("notes", "not a database"), ("notes/x", "no folder")])
def test_a_path_that_cannot_be_a_database(tmp_path, monkeypatch, path, words):
    (tmp_path / "notes").write_text("Remember the milk.")
    monkeypatch.setenv("STATEGATE_DATABASE_URL", f"sqlite:///{path}")
    assert words in examine()["database"]
    assert (tmp_path / "notes").read_text() == "Remember the milk."


def test_a_request_that_too_few_could_approve(agents, tmp_path, monkeypatch):
    agents["payment"] = payment
    monkeypatch.setenv("STATEGATE_APPROVERS", "approvers.toml")
    assert examine()["approvers"].startswith("failed: cannot read STATEGATE_APPROVERS")
    (tmp_path / "approvers.toml").write_text("[dana]")
    assert "takes 2 approval(s)" in examine()["approvers"]
    (tmp_path / "approvers.toml").write_text("[dana]\n[eli]")
    assert examine()["approvers"] == "ok: 2 can answer, unsigned"
