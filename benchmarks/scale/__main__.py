"""Measures Stategate at scale. With no PART, it runs them all."""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

import click

from benchmarks.peers.report import markdown
from benchmarks.scale import commits, conversation, counts, parked, throughput
from benchmarks.scale.rig import Rig, Row, command_ms, start_rig
from stategate.cli.console import json_option, print_json
from stategate.errors import StategateError
from stategate.runtime.logs import configure_logging


async def start_up(rig: Rig, runs: int = 11) -> list[Row]:
    return [{"Command": "stategate --help", "ms": command_ms(rig, runs, "--help")[0]}]


PARTS: dict[str, Callable[..., Awaitable[list[Row]]]] = {
    "help": start_up,
    "counts": counts.measure,
    **commits.PARTS,
    "slow-model": throughput.slow_model,
    "workers": throughput.workers,
    "conversation": conversation.measure,
    "parked": parked.measure,
}


async def measure(part: str, runs: int | None) -> list[Row]:
    with tempfile.TemporaryDirectory(prefix="stategate-scale-") as folder:
        async with start_rig(Path(folder)) as rig:
            return await (PARTS[part](rig, runs) if runs else PARTS[part](rig))


def table(rows: list[Row]) -> str:
    cells = ([v if isinstance(v, str) else f"{v:,}" for v in row.values()] for row in rows)
    return markdown([list(rows[0]), *cells])


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--runs", type=click.IntRange(min=1), help="Instead of each part's own number.")
@json_option
def main(parts: tuple[str, ...], runs: int | None, as_json: bool) -> None:
    configure_logging("WARNING")
    report = {}
    for part in dict.fromkeys(parts or PARTS):
        try:
            report[part] = asyncio.run(measure(part, runs))
        except StategateError as error:
            raise click.ClickException(f"{part}: {error}") from None
        if not as_json:
            click.echo(f"{part}\n\n{table(report[part])}\n")
    if as_json:
        print_json(report)


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.scale")
