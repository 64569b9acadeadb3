import json

import pytest
from click.testing import CliRunner

from stategate.cli import main

POLICY = "# Refunds\n\nThe café refunds within 90 days.\n"


@pytest.fixture
def run(monkeypatch, sqlite_url, tmp_path):
    monkeypatch.setenv("STATEGATE_DATABASE_URL", sqlite_url)
    monkeypatch.setenv("STATEGATE_EMBEDDINGS", "none")
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(main, f"memory {line}", catch_exceptions=False)


def items(result):
    return json.loads(result.stdout)["items"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_add_search_show_and_forget(run, tmp_path, encoding):
    (tmp_path / "a.md").write_text(POLICY, encoding, newline="\r\n")
    assert run("add a.md --user ann").exit_code == 0
    [found] = items(run("search refund --user ann --json"))
    assert found["text"] == "Refunds\nThe café refunds within 90 days."
    assert (found["source"], found["trusted"]) == (str((tmp_path / "a.md").resolve()), False)
    assert items(run("show --user ann --json")) == [found]
    assert items(run("search refund --user bob --json")) == []
    assert json.loads(run("forget --user ann --journal --json").stdout)["items"] == 1
    assert items(run("show --user ann --history --json")) == []


def test_shared_text_reaches_everyone_and_stays_text(run, tmp_path):
    (tmp_path / "a.txt").write_text("refund \x1b[2J [red]now")
    run("add a.txt --shared --trusted")
    assert "refund \\x1b[2J [red]now" in run("search refund --user bob").stdout


@pytest.mark.parametrize("content", [b"", b"%PDF-1.7", b"ELF\0\0\0"])
def test_one_bad_file_is_named_and_nothing_is_added(run, tmp_path, content):
    (tmp_path / "good.md").write_text("fine")
    (tmp_path / "bad.md").write_bytes(content)
    result = run("add good.md bad.md --user ann")
    assert (result.exit_code, "bad.md" in result.stderr) == (1, True)
    assert items(run("show --user ann --json")) == []


def test_wrong_calls_are_refused(run):
    assert [run(line).exit_code for line in ("forget", "forget --user a --shared")] == [2, 2]
    assert run("forget --user ''").exit_code == 1
    assert "STATEGATE_EMBEDDINGS" in run("reembed").stderr
