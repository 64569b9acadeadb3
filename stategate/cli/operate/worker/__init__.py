"""`stategate worker`: the project's agents, in a process for each core."""

import asyncio
import sys

import click

from stategate.cli.operate.worker.cores import usable_cores
from stategate.cli.operate.worker.supervisor import Supervisor
from stategate.runtime.logs import configure_logging


@click.command("worker")
@click.option(
    "--processes",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="By default, one for each core that it may use.",
)
def command(processes: int | None) -> None:
    """Run the agents of worker.py until told to stop.

    SIGTERM or Ctrl-C lets the work under way finish. A second one stops it at once.
    """
    configure_logging()
    child = [sys.executable, "-m", f"{__name__}.child"]
    sys.exit(asyncio.run(Supervisor(child).run(processes or usable_cores())))
