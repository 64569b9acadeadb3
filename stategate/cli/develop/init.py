"""`stategate init`: a new project, with one agent, its sample and its test, or an MCP gate."""

import json
import re
import shlex
import shutil
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import util
from pathlib import Path
from typing import Any

import click

from stategate.cli.console import json_option, one_line, print_json, say
from stategate.cli.develop.gated import GRAPH, gated_project
from stategate.cli.develop.mcp import address_of, server_options, tools_at
from stategate.errors import InputError
from stategate.installation import install_command, requirement
from stategate.text import clip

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
@click.option("--from-mcp", is_flag=True, help="Make a gate for the server at --url, or PROGRAM.")
@server_options
@json_option
def command(folder: Path, from_mcp: bool, as_json: bool, **server: Any) -> None:
    """Make a project in DIR, which has to be new or empty. Put -- before PROGRAM."""
    if from_mcp:
        _make_gate(folder, as_json, **server)
        return
    if any(server.values()):
        raise click.UsageError("give one DIR. An MCP server needs --from-mcp")
    files = _template() | _common(folder, "inbox", "proofs", "testing")
    _write(folder, files)
    testing = [] if util.find_spec("pytest") else [install_command("testing")]
    commands = [f"cd {shlex.quote(str(folder))}", "stategate demo", *testing, "pytest"]
    if as_json:
        print_json({"folder": str(folder.resolve()), "files": sorted(files), "commands": commands})
        return
    say(f"Made {folder}. All that its agent may do is in statemachines/expense.py. Next:")
    say("\n".join(f"  {line}" for line in commands))


def _make_gate(
    folder: Path,
    as_json: bool,
    program: tuple[str, ...],
    url: str | None,
    names: tuple[str, ...],
    **access: Any,
) -> None:
    if len(program) == 1 and not url and program[0].startswith(("http://", "https://")):
        url, program = program[0], ()
    elif len(program) == 1 and not shutil.which(program[0]):  # a command line in quotes
        with suppress(ValueError):
            program = tuple(shlex.split(program[0]))
    address = address_of(program, url, **access)
    with _making(folder):
        _require_empty(folder)
    listed = tools_at(address, names)
    agent = re.sub(r"^[^a-z]+", "", _name_of(folder))[:64] or "gate"
    made = gated_project(agent, address, {name: listed[name] for name in names or listed})
    files = made.files | _common(folder, "proofs", "serve")
    _write(folder, files)
    commands = [
        f"cd {shlex.quote(str(folder))}",
        *([] if util.find_spec("jinja2") else [install_command("serve")]),
        *(f"export {name}=...  # {meaning}" for name, meaning in made.variables.items()),
        "stategate dev",
    ]
    start = {
        "command": str(Path(sysconfig.get_path("scripts"), "stategate")),
        "args": ["serve", "--stdio", agent, "--project", str(folder.resolve())],
    }
    client = {"mcpServers": {agent: start}}
    if as_json:
        report = {"folder": str(folder.resolve()), "files": sorted(files), "commands": commands}
        print_json(report | {"agent": agent, "client": client, "left_out": made.left_out})
        return
    for name, why in made.left_out.items():
        say(one_line(f"Left out {clip(name, 80)!a}: {why}"), err=True)
    say(f"Made {folder}. Every tool needs a person, until {GRAPH} says otherwise.")
    say("worker.py says where the server is. Next:")
    say("\n".join(f"  {line}" for line in commands))
    say("That prints a link to the inbox, where you approve calls.")
    say("In your client's configuration, put this in the server's place:")
    print_json(client)


def _name_of(folder: Path) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", folder.resolve().name.lower()))


def _common(folder: Path, *extras: str) -> dict[str, str]:
    name = _name_of(folder)
    pyproject = _PYPROJECT.format(
        # No project can depend on its own name.
        name=json.dumps("agents" if name in ("", "stategate") else name),
        stategate=json.dumps(requirement(*extras), ensure_ascii=False),
    )
    return {"pyproject.toml": pyproject, ".gitignore": _IGNORED}


def _template() -> dict[str, str]:
    return {
        path.relative_to(_TEMPLATE).as_posix(): path.read_text(encoding="utf-8")
        for path in _TEMPLATE.rglob("*")
        if path.suffix in (".py", ".md")  # an installer adds bytecode
    }


def _write(folder: Path, files: dict[str, str]) -> None:
    with _making(folder):
        folder.mkdir(parents=True, exist_ok=True)
        _require_empty(folder)
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")


def _require_empty(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Choose a new or an empty folder")


@contextmanager
def _making(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot make a project in {folder}: {error.strerror}. Choose another folder"
        ) from None
