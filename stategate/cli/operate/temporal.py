"""`stategate temporal`: the Temporal CLI, for those who lack it on their PATH."""

import os

import click

from stategate.errors import SetupError
from stategate.local import temporal_cli


@click.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(arguments: tuple[str, ...]) -> None:
    """Run the Temporal CLI. It is fetched once if it is not on PATH."""
    program = temporal_cli()
    try:
        os.execv(program, [str(program), *arguments])
    except OSError as error:
        raise SetupError(f"cannot run {program}: {error.strerror}") from None
