"""How commands report. Text from users and models is printed as text, never as markup or codes."""

import asyncio
import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import click

from stategate.errors import InputError
from stategate.text import inert

FILE = click.Path(dir_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

json_option = click.option("--json", "as_json", is_flag=True, help="Report as JSON.")


def one_line(text: object) -> str:
    return " ".join(inert(text).split())


def say(text: object = "", **style: Any) -> None:
    """Print a line. `style` goes to `click.secho`."""
    click.secho(inert(text), **style)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, default=str))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns, which stay quick at any length and can be piped."""
    cells = [list(header), *(["" if c is None else one_line(c) for c in row] for row in rows)]
    widths = [max(len(row[n]) for row in cells) for n in range(len(header))]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    click.echo("\n".join([click.style(lines[0], bold=True), *lines[1:]]))


def is_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def notify(text: object) -> None:
    say(text, err=True)


async def ask(question: str) -> str | None:
    """The line that was typed, or None at the end of the input. A worker goes on meanwhile."""
    say(f"{question} ", nl=False, err=True, bold=True)
    if sys.stdin.isatty():
        loop, is_typed = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(sys.stdin, is_typed.set)
        try:
            await is_typed.wait()
        finally:
            loop.remove_reader(sys.stdin)
    line = sys.stdin.readline()
    if not (line and sys.stdin.isatty()):
        notify("")
    return line.strip() if line else None


def is_yes(answer: str | None) -> bool:
    return (answer or "").lower() in ("y", "yes")


def opened(path: Path, mode: str) -> IO[Any]:
    """A file that an option names. Use it in a `with` block."""
    try:
        return path.open(mode, encoding=None if "b" in mode else "utf-8")
    except OSError as error:
        raise InputError(f"cannot open {path}: {error.strerror}") from None
