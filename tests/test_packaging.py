"""What the wheel holds, and how Stategate names its own copy."""

import shlex
from pathlib import Path
from zipfile import ZipFile

import pytest
from hatchling.builders.wheel import WheelBuilder

from stategate import installation

ROOT = Path(__file__).parents[1]


def built(folder, version):
    [path] = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=[version])
    with ZipFile(path) as wheel:
        return {name for name in wheel.namelist() if ".dist-info/" not in name}


def files_in(*folders):
    found = (path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file())
    return {str(path.relative_to(ROOT)) for path in found if "__pycache__" not in path.parts}


def test_the_wheel_holds_the_package_and_the_project_as_data(tmp_path):
    names = built(tmp_path, "standard")
    project = {"worker.py", *files_in("statemachines", "activities", "workflows", "samples")}
    package = {*files_in("stategate"), "stategate_alembic.py"}
    assert names == package | {f"stategate/_project/{each}" for each in project}
    assert {"stategate/py.typed", "stategate/__init__.pyi"} <= names


def test_an_editable_install_holds_no_second_copy(tmp_path):
    assert [Path(name).suffix for name in built(tmp_path, "editable")] == [".pth"]


@pytest.mark.parametrize(
    ("origin", "ending"),
    [
        ({"url": "file:///a%20b/s.whl"}, ["stategate[mcp] @ file:///a%20b/s.whl"]),
        (
            {"url": "file:///s", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            ["stategate[mcp] @ git+file://localhost/s@abc"],
        ),
        ({"url": "file:///a%20b", "dir_info": {"editable": True}}, ["-e", "/a b[mcp]"]),
    ],
)
def test_an_extra_is_installed_from_where_stategate_came(monkeypatch, origin, ending):
    monkeypatch.setattr(installation, "_origin", lambda: origin)
    assert shlex.split(installation.install_command("mcp"))[-len(ending) :] == ending
