import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from stategate.cli import main

WORKER = """
from diffed_graph import Payout
from stategate import Agent

agents = [Agent(name="payout", graph=Payout, instructions="Pay.")]
"""
GRAPH = """
from stategate import Approval, Graph, Money, Write, allow
import diffed_policy

class Pay(Write):
    amount: Money

def is_small(call: Pay) -> bool:
    return call.amount <= diffed_policy.LINE

class Payout(Graph):
    pay = allow(Pay, review=Approval().unless(is_small), final=True)
"""
ROOT = Path(__file__).parents[3]
MODULES = ("worker", "diffed_graph", "diffed_policy")


def git(*arguments):
    who = [
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "commit.gpgsign=false",
    ]
    return subprocess.run(["git", *who, *arguments], check=True, capture_output=True).stdout


def commit():
    git("add", "--all", "..")
    git("commit", "--message", "Change")


def diff(*more, ref="HEAD", agent="payout"):
    return CliRunner().invoke(main, ["diff", agent, "--against", ref, *more])


@pytest.fixture
def project(tmp_path, monkeypatch):
    """In a subfolder of its repository, with its policy in a folder beside it."""
    folder, library = tmp_path / "my app", tmp_path / "library"
    folder.mkdir()
    library.mkdir()
    (folder / "worker.py").write_text(WORKER)
    (folder / "diffed_graph.py").write_text(GRAPH)
    (library / "diffed_policy.py").write_text("LINE = 500\n")
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(library)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.delitem(sys.modules, "worker", raising=False)
    git("init", str(tmp_path))
    commit()
    yield folder
    for name in MODULES:
        sys.modules.pop(name, None)


def set_line(project, line):
    (project.parent / "library/diffed_policy.py").write_text(f"LINE = {line}\n")


def test_an_equal_agent_prints_nothing(project):
    result = diff()
    assert (result.exit_code, result.output) == (0, "")


def test_a_loosening_in_another_module_exits_with_1_and_changes_nothing(project):
    set_line(project, 600)
    before = git("status", "--porcelain"), git("ls-files", "--stage")
    result = diff()
    assert result.exit_code == 1
    assert "Looser: pay is committed with no person" in result.stdout
    assert "pay(amount=500.01)" in result.stdout
    assert "In this run, the old version waits in PAY_REVIEW for a review" in result.stdout
    assert before == (git("status", "--porcelain"), git("ls-files", "--stage"))
    assert sys.modules["diffed_policy"].LINE == 600


def test_a_tightening_exits_with_0(project):
    set_line(project, 400)
    commit()
    result = diff("--json", ref="HEAD~1")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["ok"], report["loosenings"]) == (0, True, [])
    assert "pay(amount=400.01)" in report["tightenings"][0]["run"]


def test_a_module_that_a_guard_imports_itself_is_of_its_own_version(project):
    lazy = GRAPH.replace("import diffed_policy\n", "")
    lazy = lazy.replace("    return", "    import diffed_policy\n    return")
    (project / "diffed_graph.py").write_text(lazy)
    commit()
    assert diff().output == ""
    set_line(project, 600)
    del sys.modules["diffed_policy"]
    assert diff().exit_code == 1


def test_a_guard_that_reads_a_file_is_not_taken_for_the_same(project):
    (project / "line.txt").write_text("500")
    reading = GRAPH.replace("diffed_policy.LINE", "int(open('line.txt').read())")
    (project / "diffed_graph.py").write_text(reading)
    commit()
    assert diff().output == ""
    (project / "line.txt").write_text("600")
    result = diff()
    assert result.exit_code == 1
    assert "Cannot tell if looser" in result.stdout


def test_each_version_has_the_environment_that_it_loads(project, monkeypatch):
    def load_line(line):
        set_line(project, f"int(__import__('os').environ.setdefault('DIFFED_LINE', '{line}'))")

    monkeypatch.setenv("DIFFED_LINE", "")  # so that it is removed afterwards
    monkeypatch.delenv("DIFFED_LINE")
    load_line(500)
    commit()
    load_line(600)
    assert "Looser: pay is committed with no person" in diff().stdout


@pytest.mark.parametrize("ref", ["nowhere", "--output=x", ""])
def test_a_bad_ref_is_named(project, ref):
    result = diff(ref=ref)
    assert result.exit_code == 1
    assert f"git knows no commit {ref!r}" in result.stderr


def test_an_installed_copy_is_not_compared_with_itself(project, monkeypatch):
    (project / "diffed_graph.py").unlink()
    for folder in (project / "src", project / "site-packages"):
        (folder / "diffed_graph").mkdir(parents=True)
        (folder / "diffed_graph/__init__.py").write_text(GRAPH)
    commit()
    monkeypatch.syspath_prepend(project / "site-packages")
    result = diff()
    assert result.exit_code == 1
    assert "diffed_graph is imported from an installed copy" in result.stderr


def test_no_repository(project):
    (project.parent / ".git").rename(project.parent / "gone")
    assert "is in no git repository" in diff().stderr


def test_a_new_agent(project):
    (project / "worker.py").write_text(WORKER.replace('"payout"', '"other"'))
    result = diff(agent="other")
    assert result.exit_code == 1
    assert "other is new: at HEAD the project has payout" in result.stderr


def test_an_old_version_that_does_not_import(project):
    (project / "diffed_graph.py").write_text("import not_installed\n")
    commit()
    (project / "diffed_graph.py").write_text(GRAPH)
    result = diff()
    assert result.exit_code == 1
    assert "the project at HEAD does not load" in result.stderr
    assert "diffed_graph.py:1 raised ModuleNotFoundError" in result.stderr


def test_the_manual_shows_what_it_prints(project):
    set_line(project, 600)
    manual = (ROOT / "docs/diff.md").read_text(encoding="utf-8")
    assert f"--against origin/main\n{diff().stdout}```" in manual
