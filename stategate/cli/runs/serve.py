"""`stategate serve`, and `stategate inbox`, which serves the approval page alone."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, chdir, closing
from pathlib import Path
from typing import Any

import click

from stategate.agent.approvers import Approvers
from stategate.cli.console import json_option, print_json, say
from stategate.cli.project import find_agent, load_agents
from stategate.errors import SetupError, import_extra
from stategate.gateway import Gateway, serve_gateway
from stategate.gateway.mcp.seats import caller_named
from stategate.gateway.tokens import application_token
from stategate.inbox import INBOX_PORT, Access, Desk, require_extra, serve_inbox
from stategate.inbox.access import LOOPBACK_NAMES
from stategate.runtime.connection import connect
from stategate.runtime.logs import configure_logging
from stategate.storage import Database

_OPTIONS = (
    click.option(
        "--host", default="127.0.0.1", show_default=True, help="The address to listen on."
    ),
    click.option("--port", type=click.IntRange(0, 65535), default=INBOX_PORT, show_default=True),
    click.option("--url", help="The address in people's browsers, as https://inbox.example.com."),
    click.option("--web-ui", metavar="URL", help="The Temporal Web UI, to link each run to."),
    click.option(
        "--keys",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="A folder of approvers' private keys (*.key), for signed approvals.",
    ),
    click.option(
        "--identity-header", metavar="NAME", help="The header in which a proxy names people."
    ),
    click.option(
        "--trust-proxy",
        metavar="ADDRESS",
        multiple=True,
        help="The IP address or network from which that header is believed.",
    ),
    json_option,
)


def _with_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@click.command()
@_with_options
@click.option("--stdio", "agent", metavar="AGENT", help="Serve only this agent, as MCP on stdio.")
@click.option("--run", metavar="ID", help="With --stdio: a run that the application has opened.")
@click.option("--as", "name", metavar="NAME", help="With --stdio: the caller. [default: stdio]")
@click.option(
    "--project",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    help="The folder of worker.py, if it is not this one.",
)
def serve(
    agent: str | None, run: str | None, name: str | None, project: Path, **options: Any
) -> None:
    """Serve the inbox, /api, /mcp/AGENT and /ag-ui/AGENT. Nothing works without a token."""
    if (run is not None) + (name is not None) > (agent is not None):
        raise click.UsageError("give --run or --as, but not both, and only with --stdio")
    if agent is None:
        require_extra("serve")
    options["keys"] = options["keys"] and options["keys"].resolve()
    with chdir(project):
        if agent is None:
            _listen(is_inbox_alone=False, **options)
        else:
            _on_stdio(agent, run, name or "stdio")


def _on_stdio(agent_name: str, run: str | None, name: str) -> None:
    import_extra("mcp", "serve")
    from stategate.gateway.mcp.stdio import serve_stdio

    configure_logging("WARNING")
    agent = find_agent(agent_name)
    where = caller_named(agent, name) if run is None else run
    with closing(Database.from_env()) as database:
        asyncio.run(serve_stdio(agent, database, where))


@click.command()
@_with_options
def inbox(**options: Any) -> None:
    """Serve the approval page to the people in STATEGATE_APPROVERS."""
    _listen(is_inbox_alone=True, **options)


def _listen(
    host: str,
    port: int,
    url: str | None,
    web_ui: str | None,
    keys: Path | None,
    identity_header: str | None,
    trust_proxy: tuple[str, ...],
    as_json: bool,
    *,
    is_inbox_alone: bool,
) -> None:
    is_exposed = host not in LOOPBACK_NAMES
    if is_exposed and not url:
        raise click.UsageError("beyond loopback, give --url: the address that people will open")
    configure_logging()
    approvers = Approvers.from_env()
    access = Access(approvers, url=url, header=identity_header, proxies=trust_proxy)
    if is_inbox_alone and not access.admits_anybody:
        raise SetupError(
            "nobody could sign in. Make a token with `stategate keygen NAME`, "
            "and name the approvers' file in STATEGATE_APPROVERS"
        )
    token = None if is_inbox_alone else application_token(is_exposed=bool(url))
    agents = list(load_agents().values())

    async def listen(database: Database) -> None:
        client = await connect()
        desk = Desk(agents, database, client, approvers, web_ui=web_ui, keys=keys)
        stop = asyncio.Event()
        for each in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(each, stop.set)
        server: AbstractAsyncContextManager[str]
        if is_inbox_alone:
            server = serve_inbox(desk, access, host=host, port=port)
        else:
            gateway = Gateway(agents, client, desk, access, token=token)
            server = serve_gateway(gateway, host=host, port=port)
        async with server as address:
            if as_json:
                print_json({"url": url or address, "listening": address})
            else:
                say(f"The inbox is at {url or address}")
            if not (as_json or is_inbox_alone):
                _introduce(url or address, access, token)
            await stop.wait()

    with closing(Database.from_env()) as database:
        asyncio.run(listen(database))


def _introduce(url: str, access: Access, token: str | None) -> None:
    say(f"The API is described at {url.rstrip('/')}/api/openapi.json")
    if not token:
        say("STATEGATE_API_TOKEN is not set, so no run can be started here.", err=True)
    if not access.admits_anybody:
        say("STATEGATE_APPROVERS gives nobody a token, so nobody can answer here.", err=True)
