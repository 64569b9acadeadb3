"""`stategate inbox`: serve the approval page."""

import asyncio
import signal
from contextlib import closing
from pathlib import Path

import click

from stategate.agent.approvers import Approvers
from stategate.cli.console import json_option, print_json, say
from stategate.cli.project import load_agents
from stategate.inbox import INBOX_PORT, Access, Desk, serve_inbox
from stategate.inbox.access import LOOPBACK_NAMES
from stategate.runtime.connection import connect
from stategate.runtime.logs import configure_logging
from stategate.storage import Database


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=INBOX_PORT, show_default=True)
@click.option("--url", help="The address in people's browsers, as https://inbox.example.com.")
@click.option("--web-ui", metavar="URL", help="The Temporal Web UI, to link each run to.")
@click.option(
    "--keys",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of approvers' private keys (*.key), for signed approvals.",
)
@click.option("--identity-header", metavar="NAME", help="The header in which a proxy names people.")
@click.option(
    "--trust-proxy",
    metavar="ADDRESS",
    multiple=True,
    help="The IP address or network from which that header is believed.",
)
@json_option
def command(
    host: str,
    port: int,
    url: str | None,
    web_ui: str | None,
    keys: Path | None,
    identity_header: str | None,
    trust_proxy: tuple[str, ...],
    as_json: bool,
) -> None:
    """Serve the approval page to the people in STATEGATE_APPROVERS."""
    if host not in LOOPBACK_NAMES and not url:
        raise click.UsageError("beyond loopback, give --url: the address that people will open")
    configure_logging()
    approvers = Approvers.from_env()
    access = Access(approvers, url=url, header=identity_header, proxies=trust_proxy)
    agents = load_agents().values()

    async def serve(database: Database) -> None:
        desk = Desk(agents, database, await connect(), approvers, web_ui=web_ui, keys=keys)
        stop = asyncio.Event()
        for each in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(each, stop.set)
        async with serve_inbox(desk, access, host=host, port=port) as address:
            if as_json:
                print_json({"url": url or address, "listening": address})
            else:
                say(f"The inbox is at {url or address}")
            await stop.wait()

    with closing(Database.from_env()) as database:
        asyncio.run(serve(database))
