"""`stategate attach`, and attaching files to an input or a message."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path

import click

from stategate.attachments.attachment import Attachment, carried_by
from stategate.cli.console import FILE
from stategate.errors import InputError
from stategate.jsondata import Json
from stategate.runtime.uploads import upload

attach_option = click.option(
    "--attach",
    "files",
    multiple=True,
    metavar="FIELD=FILE",
    help="Put an image or a PDF in a field of the input. FIELD[]=FILE adds it to a list.",
)


@click.command()
@click.argument("file", type=FILE)
def command(file: Path) -> None:
    """Store an image or a PDF, and print the JSON that stands for it in an input or a `say`."""
    click.echo(json.dumps(upload(_opened(file), None)))


def _opened(path: str | Path) -> Attachment:
    try:
        return Attachment.from_path(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def with_files(fields: Json, files: Sequence[str]) -> Json:
    fields = dict(fields)
    for each in files:
        target, _, path = each.partition("=")
        name = target.removesuffix("[]")
        if not (name and path):
            raise click.UsageError(f"--attach takes FIELD=FILE, as photo=mug.jpg, not {each!r}")
        if name in fields and not (name != target and isinstance(fields[name], list)):
            raise click.UsageError(f"{name} is given twice. For a list, write {name}[]=FILE")
        file = _opened(path)
        fields[name] = file if name == target else [*fields.get(name, ()), file]
    return fields


def add_typed(held: list[Attachment], typed: str) -> None:
    """A path as it is typed, or as a terminal quotes a file that is dropped on it."""
    try:
        paths = [typed] if Path(typed).is_file() else shlex.split(typed)
    except (ValueError, OSError):
        paths = [typed]
    if not paths:
        raise InputError("name the file, as in: /attach mug.jpg")
    held[:] = carried_by([*held, *map(_opened, paths)])
