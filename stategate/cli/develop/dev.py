"""`stategate dev`: all that an agent needs, on this machine, until Ctrl-C."""

import asyncio
import getpass
import json
import os
import shlex
import signal
from collections.abc import Mapping
from contextlib import AsyncExitStack, ExitStack, closing, suppress
from functools import partial
from pathlib import Path

import click
from sqlalchemy import Column, Connection, MetaData, Table, Text, select
from temporalio.client import Client

from stategate.agent.agent import Agent
from stategate.agent.approvers import FOR_USERS, Approvers
from stategate.cli.console import json_option, say
from stategate.cli.develop.stack import (
    Chosen,
    furnish,
    model_option,
    needs_no_model,
    samples_of,
    start_model,
)
from stategate.cli.operate.keygen import KEYS
from stategate.cli.project import load_agents
from stategate.deploying import deploy
from stategate.engine.deployment import Deployment
from stategate.errors import SetupError
from stategate.gate.signals import person
from stategate.gateway import local_gateway
from stategate.gateway.tokens import application_token
from stategate.inbox import INBOX_PORT
from stategate.jsondata import Json
from stategate.local import TemporalServer
from stategate.local.process import free_port
from stategate.runtime.connection import connect_locally
from stategate.runtime.logs import configure_logging
from stategate.serving import project_worker
from stategate.storage import Database, migrate
from stategate.testing.tour import Sample

_STATE = Path(".stategate/temporal")
_PORT = 7233
_PORTS = click.IntRange(0, 65535)
_SEEDED = Table("stategate_dev_samples", MetaData(), Column("agent", Text, primary_key=True))


@click.command()
@model_option
@click.option("--port", type=_PORTS, default=_PORT, show_default=True, help="Temporal's.")
@click.option("--ui-port", type=_PORTS, default=8233, show_default=True, help="The Web UI's.")
@click.option(
    "--serve-port", type=_PORTS, default=INBOX_PORT, show_default=True, help="The inbox and API's."
)
@click.option("--as", "name", metavar="NAME", help="Whom the inbox's link signs in.")
@json_option
def command(
    wanted: str | None, port: int, ui_port: int, serve_port: int, name: str | None, as_json: bool
) -> None:
    """Keep Temporal, its Web UI, a model, the worker, the inbox and the API running.

    Runs and data are kept under .stategate/. A busy port is replaced by a free one.
    """
    configure_logging()
    agents = list(load_agents().values())
    samples, approvers = samples_of(agents), Approvers.from_env()
    user = signed_in_as(name, approvers, KEYS)
    with ExitStack() as running:
        server = running.enter_context(TemporalServer(_STATE, port, ui_port))
        is_modelless = needs_no_model(agents, wanted, samples)
        chosen = None if is_modelless else start_model(running, wanted, samples)
        for sample in samples.values():
            running.enter_context(sample.services())
        database = running.enter_context(closing(Database.from_env()))
        furnish(database, agents)
        webhook = os.environ.get("STATEGATE_WEBHOOK_URL") or None
        deploy_on = partial(chosen.deploy, agents, samples) if chosen else partial(deploy, agents)
        deployment = deploy_on(database, approvers=approvers, webhook=webhook)
        seed_once(deployment.database, samples)
        commands = _commands(server, chosen, samples)
        asyncio.run(_serve(deployment, server, chosen, commands, user, serve_port, as_json))


def signed_in_as(name: str | None, approvers: Approvers, keys: Path) -> str:
    """Where there are approvers, nobody else can answer. Those whose key is here come first."""
    known = [each for each in approvers.people if each != FOR_USERS]
    if name := person(name or ""):
        if known and name not in known:
            raise SetupError(f"--as takes one of STATEGATE_APPROVERS: {', '.join(known)}")
        return name
    try:
        own = person(getpass.getuser())
    except (KeyError, OSError):  # as in a container whose user has no name
        own = "supervisor"
    with_key = [each for each in known if approvers.signed and (keys / f"{each}.key").is_file()]
    able = with_key or known or [own]
    return own if own in able else able[0]


def seed_once(database: Database, samples: Mapping[Agent, Sample]) -> None:
    """Tables that hold anything may hold real data, and get no samples."""

    def is_new(connection: Connection, agent: Agent) -> bool:
        queries = [select(table) for table in agent.tools.metadata.tables.values()]
        queries.append(select(_SEEDED).where(_SEEDED.c.agent == agent.name))
        return not any(connection.execute(query.limit(1)).first() for query in queries)

    def make_list(connection: Connection) -> None:
        with migrate.at_home(connection):
            _SEEDED.create(connection, checkfirst=True)

    def seed(agent: Agent) -> None:
        samples[agent].seed(database)
        database.write(lambda c: c.execute(_SEEDED.insert().values(agent=agent.name)).close())

    database.write(make_list)
    for agent in database.read(lambda c: [each for each in samples if is_new(c, each)]):
        seed(agent)


async def _serve(
    deployment: Deployment,
    server: TemporalServer,
    chosen: Chosen | None,
    commands: list[str],
    user: str,
    port: int,
    as_json: bool,
) -> None:
    stop, client = asyncio.Event(), await connect_locally(server.address)
    for each in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(each, stop.set)
    async with project_worker(client, deployment), AsyncExitStack() as serving:
        link = await _start_gateway(serving, deployment, client, server, user, port)
        places = {
            "temporal": server.address,
            "web_ui": server.ui_url,
            "inbox": link,
            "api": link and f"{link.partition('/sign-in')[0]}/api",
            "model": str(chosen or "none, since callers bring their own"),
            "database": deployment.database.describe(),
        }
        if as_json:
            click.echo(json.dumps(places | {"commands": commands}))  # one line, as it does not end
        else:
            _welcome(places, commands)
        while server.running and not stop.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), 1)
    if not stop.is_set():
        raise SetupError(f"Temporal has stopped. Its log is {server.log}")


async def _start_gateway(
    serving: AsyncExitStack,
    deployment: Deployment,
    client: Client,
    server: TemporalServer,
    user: str,
    port: int,
) -> str | None:
    gateway = local_gateway(
        deployment.agents.values(),
        deployment.database,
        client,
        web_ui=server.ui_url,
        user=user,
        port=free_port(port),  # so that links in the Web UI outlive a restart
        approvers=deployment.approvers,
        keys=KEYS if KEYS.is_dir() else None,
    )
    try:
        link = await serving.enter_async_context(gateway)
    except SetupError as error:
        say(f"Going on without the inbox and the API: {error}", err=True)
        return None
    deployment.inbox = deployment.inbox or link.partition("/sign-in")[0]
    return link


def _commands(
    server: TemporalServer, chosen: Chosen | None, samples: Mapping[Agent, Sample]
) -> list[str]:
    lines = []
    if not server.address.endswith(f":{_PORT}") or os.environ.get("TEMPORAL_ADDRESS"):
        lines.append(f"export TEMPORAL_ADDRESS={server.address}")
    for agent, sample in samples.items():
        scenes = [s for s in sample.scenes if chosen and chosen.can_play(s)]
        for scene in scenes[:2]:
            words = ["stategate", "run", agent.name, "-w", scene.id]
            lines.append(shlex.join([*words, "--input", json.dumps(dict(scene.input))]))
    return [*lines, "stategate pending", "stategate temporal workflow list"]


def _welcome(places: Json, commands: list[str]) -> None:
    say("Stategate is running. Ctrl-C stops it.", bold=True)
    for label, place in zip(
        ("Temporal", "Web UI", "Inbox", "API", "Model", "Database"), places.values(), strict=True
    ):
        say(f"  {label:<9} {place or 'not started'}")
    if places["api"] and not application_token(is_exposed=False):
        say("To start runs through the API, set STATEGATE_API_TOKEN before `stategate dev`.")
    say("\nIn another terminal, in this folder and environment:", bold=True)
    say("\n".join(f"  {line}" for line in commands))
