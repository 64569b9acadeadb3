"""`stategate init`, and loading a project's worker.py."""

import json
import subprocess
import sys
import tomllib

import pytest

from stategate.installation import requirement
from tests.cli.commands import invoke


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A current folder whose worker.py is imported afresh."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "worker", None)  # so that it is put back afterwards
    del sys.modules["worker"]
    yield tmp_path
    sys.modules.setdefault("worker", None)


def test_a_new_project_passes_its_own_tests(tmp_path):
    invoke("init", tmp_path / "new" / "mine")
    done = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=tmp_path / "new/mine", capture_output=True, text=True
    )
    assert "4 passed" in done.stdout, done.stdout + done.stderr
    assert done.returncode == 0


@pytest.mark.parametrize(
    ("folder", "name"), [('My "shop" {2}', "my-shop-2"), ("店", "agents"), ("Stategate", "agents")]
)
def test_a_project_depends_on_this_copy(tmp_path, folder, name):
    made = json.loads(invoke("init", tmp_path / folder, "--json").stdout)
    declared = tomllib.loads((tmp_path / folder / "pyproject.toml").read_text())["project"]
    assert declared["name"] == name
    assert declared["dependencies"] == [requirement("inbox", "proofs", "testing")]
    assert {"worker.py", "samples/expense.py", ".gitignore"} <= set(made["files"])


@pytest.mark.parametrize(
    ("target", "cause"),
    [(".", "is not empty"), ("worker.py", "File exists"), ("worker.py/x", "Not a directory")],
)
def test_nothing_is_overwritten(tmp_path, target, cause):
    (tmp_path / "worker.py").write_text("mine")
    assert cause in invoke("init", tmp_path / target, code=1).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("\nimport no_such_module", "worker.py:2 raised ModuleNotFoundError: No module named"),
        ("import json\njson.loads('')", "worker.py:2 raised JSONDecodeError"),
        ("agents = [", "SyntaxError: '[' was never closed (worker.py, line 1)"),
        ("print('hello')\nraise SystemExit(0)", "worker.py:2 raised SystemExit"),
        ("agents = [1]", "has to list its agents"),
        (
            "import dataclasses\nfrom workflows.refund import refund\n"
            "agents = [refund, dataclasses.replace(refund)]",
            "two agents in worker.py are named 'refund'",
        ),
    ],
)
def test_a_faulty_worker_is_explained(project, source, cause):
    (project / "worker.py").write_text(source)
    done = invoke("graph", "refund", code=1)
    assert cause in done.stderr
    assert done.stdout == ""
