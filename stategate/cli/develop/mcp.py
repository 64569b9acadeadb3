"""`stategate mcp pin`: write down what an MCP server's tools are."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path

import click

from stategate.cli.console import FILE, json_option, print_json, say
from stategate.errors import InputError, SetupError
from stategate.mcp.connection import Address, Connection, Unreachable
from stategate.mcp.pinfile import Pin, differences, read_pins, write_pins
from stategate.runtime.logs import configure_logging

SECONDS = 120  # a first start may have to download the server

_OPTIONS = (
    click.argument("program", nargs=-1),
    click.option("--url", help="The address of a server on Streamable HTTP."),
    click.option("--header", "headers", multiple=True, metavar="'NAME: VALUE'", help="For --url."),
    click.option(
        "--env", "variables", multiple=True, metavar="NAME", help="Pass it on to PROGRAM."
    ),
    click.option("--tool", "names", multiple=True, metavar="NAME", help="Pin only these tools."),
)


def server_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@click.group("mcp")
def command() -> None:
    """Pin the tools of an MCP server."""


@command.command()
@click.argument("file", type=FILE)
@server_options
@click.option("--check", is_flag=True, help="Write nothing. Exit with 1 if a pinned tool differs.")
@json_option
def pin(
    file: Path,
    program: tuple[str, ...],
    url: str | None,
    headers: tuple[str, ...],
    variables: tuple[str, ...],
    names: tuple[str, ...],
    check: bool,
    as_json: bool,
) -> None:
    """Write the server's tools to FILE, and show what changed. Put -- before PROGRAM."""
    address = address_of(program, url, headers, variables)
    earlier = read_pins(file) if check or file.exists() else {}
    listed = tools_at(address, names)
    changed = differences(earlier, listed)
    chosen = earlier if check else {name: listed[name] for name in names or listed}
    if not check:
        write_pins(file, chosen)
    if as_json:
        print_json({"file": file, "tools": sorted(chosen), "differences": changed})
    else:
        for line in changed:
            say(line)
        verb = "Compared with" if check else "Pinned in"
        say(f"{verb} {file}: {', '.join(sorted(chosen)) or 'no tools'}")
    if check and changed:
        raise SystemExit(1)


def tools_at(address: Address, names: tuple[str, ...]) -> dict[str, Pin]:
    """All that it lists, among which `names` have to be."""
    configure_logging("WARNING")
    listed = asyncio.run(_listed(address))
    if unknown := [name for name in names if name not in listed]:
        raise InputError(f"{address} has no tool {unknown[0]!r}; it has {', '.join(listed)}")
    return listed


def address_of(
    program: tuple[str, ...], url: str | None, headers: tuple[str, ...], variables: tuple[str, ...]
) -> Address:
    if not all(":" in each for each in headers):
        raise click.UsageError("write a header as 'NAME: VALUE'")
    if not all(name in os.environ for name in variables):
        raise click.UsageError("--env takes the name of a variable that is set")
    pairs = (each.split(":", 1) for each in headers)
    env = {name: os.environ[name] for name in variables}
    try:
        return Address(program, env, url, {name.strip(): value.strip() for name, value in pairs})
    except SetupError as error:
        raise click.UsageError(str(error)) from None


async def _listed(address: Address) -> dict[str, Pin]:
    connection = Connection(address, SECONDS)
    try:
        return (await connection.listing())[1]
    except Unreachable as error:
        raise SetupError(f"{error}. Check its command or its URL") from None
    finally:
        await connection.close()
