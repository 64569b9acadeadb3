"""`stategate init`: a new project, with one agent, its sample and its test."""

import json
import re
import shlex
from importlib import util
from pathlib import Path

import click

from stategate.cli.console import json_option, print_json, say
from stategate.errors import InputError
from stategate.installation import install_command, requirement

_TEMPLATE = Path(__file__).parents[2] / "_template"
_IGNORED = "__pycache__/\n.hypothesis/\n.pytest_cache/\n.stategate/\n.venv/\n"
_PYPROJECT = """\
[project]
name = {name}
version = "0.1.0"
requires-python = ">=3.11"
dependencies = [{stategate}]

[tool.pytest.ini_options]
testpaths = ["tests"]
pythonpath = ["."]
"""


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@json_option
def command(folder: Path, as_json: bool) -> None:
    """Make a project in DIR, which has to be new or empty."""
    files = _files(folder)
    try:
        _write(folder, files)
    except OSError as error:
        raise InputError(
            f"cannot make a project in {folder}: {error.strerror}. Choose another folder"
        ) from None
    testing = [] if util.find_spec("pytest") else [install_command("testing")]
    commands = [f"cd {shlex.quote(str(folder))}", "stategate demo", *testing, "pytest"]
    if as_json:
        print_json({"folder": str(folder.resolve()), "files": sorted(files), "commands": commands})
        return
    say(f"Made {folder}. All that its agent may do is in statemachines/expense.py. Next:")
    say("\n".join(f"  {line}" for line in commands))


def _files(folder: Path) -> dict[str, str]:
    name = "-".join(re.findall(r"[a-z0-9]+", folder.resolve().name.lower()))
    pyproject = _PYPROJECT.format(
        # No project can depend on its own name.
        name=json.dumps("agents" if name in ("", "stategate") else name),
        stategate=json.dumps(requirement("inbox", "proofs", "testing"), ensure_ascii=False),
    )
    copied = {
        path.relative_to(_TEMPLATE).as_posix(): path.read_text(encoding="utf-8")
        for path in _TEMPLATE.rglob("*")
        if path.suffix in (".py", ".md")  # an installer adds bytecode
    }
    return copied | {"pyproject.toml": pyproject, ".gitignore": _IGNORED}


def _write(folder: Path, files: dict[str, str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Choose a new or an empty folder")
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
