"""`stategate demo`: an agent's samples, on a Temporal and a database of their own."""

import asyncio
import os
from contextlib import ExitStack, chdir, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from sqlalchemy import Connection

import stategate
from stategate.agent.agent import Agent
from stategate.agent.approvers import Approver, Approvers
from stategate.agent.faults import metadata_of
from stategate.cli.console import ask, is_terminal, json_option, print_json, print_table, say
from stategate.cli.develop.narration import Narrator
from stategate.cli.develop.scenes import Play
from stategate.cli.develop.stack import Chosen, model_option, samples_of, start_model
from stategate.cli.project import load_agents
from stategate.engine.deployment import Deployment
from stategate.errors import InputError, RunFailed
from stategate.jsondata import Json
from stategate.local import TemporalServer
from stategate.runtime.client import RunHandle
from stategate.runtime.connection import connect_locally
from stategate.runtime.logs import configure_logging
from stategate.runtime.worker import agent_worker
from stategate.storage import Database
from stategate.testing.tour import Sample

_DATABASE = "demo.db"


@click.command()
@model_option
@click.option("--agent", "name", help="By default, the first in worker.py that has a sample.")
@click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    help=f"Leave the database in this folder, as {_DATABASE}.",
)
@json_option
def command(wanted: str | None, name: str | None, keep: Path | None, as_json: bool) -> None:
    """Run an agent's samples end to end, and show each proposal and verdict.

    It uses neither the configured Temporal nor the configured database.
    """
    configure_logging("WARNING")
    if keep and os.path.lexists(keep / _DATABASE):
        raise InputError(f"{keep / _DATABASE} exists. Remove it, or choose another folder")
    with chdir(_project()):
        agents = list(load_agents().values())
    samples = samples_of(agents)
    agent = _toured(samples, name)
    sample = samples[agent]
    with ExitStack() as running:
        folder = keep or running.enter_context(TemporaryDirectory(prefix="stategate-"))
        database = running.enter_context(closing(Database(f"sqlite:///{folder}/{_DATABASE}")))
        server = running.enter_context(TemporalServer(ui_port=8233))
        chosen = start_model(running, wanted, {agent: sample} | samples)
        running.enter_context(sample.services())
        people = {who: Approver(roles=frozenset(roles)) for who, roles in sample.approvers.items()}
        database.migrate(*metadata_of(agents))
        deployment = chosen.deploy(agents, samples, database, approvers=Approvers(people))
        sample.seed(database)
        asyncio.run(_tour(deployment, server, chosen, agent, sample, as_json=as_json))


def _project() -> Path:
    """The current folder, else the wheel's copy of the sample project, else its checkout."""
    package = Path(stategate.__file__).parent
    folders = (Path.cwd(), package / "_project", package.parent)
    return next((each for each in folders if (each / "worker.py").is_file()), Path.cwd())


def _toured(samples: dict[Agent, Sample], name: str | None) -> Agent:
    tours = {agent.name: agent for agent, sample in samples.items() if sample.scenes}
    if not tours:
        raise InputError("no agent in worker.py has scenes. Declare a Sample in samples/AGENT.py")
    if name and name not in tours:
        raise InputError(
            f"{name!r} has no scenes. Choose one of {', '.join(tours)}, or list the agent in "
            "worker.py and declare its Sample in samples/AGENT.py. "
            "A pipeline is run by `stategate batch run`"
        )
    return tours[name or next(iter(tours))]


async def _tour(
    deployment: Deployment,
    server: TemporalServer,
    chosen: Chosen,
    agent: Agent,
    sample: Sample,
    *,
    as_json: bool,
) -> None:
    is_interactive, runs = is_terminal() and not as_json, []
    if not as_json:
        _introduce(agent, chosen, server, is_interactive)
    client = await connect_locally(server.address)
    async with agent_worker(client, deployment):
        for scene in filter(chosen.can_play, sample.scenes):
            if not as_json:
                say(f"\n{scene.title} ({scene.id})", bold=True)
            run = await RunHandle.start(client, agent, dict(scene.input), id=scene.id)
            narrator = Narrator(deployment.database)
            play = Play(run, narrator, list(scene.answers), is_interactive, is_quiet=as_json)
            runs.append({"workflow_id": scene.id, "title": scene.title} | await play.to_the_end())
        tables = deployment.database.read(lambda connection: _afterwards(connection, sample))
        if as_json:
            model = {"kind": chosen.kind, "name": chosen.model.name}
            setting = {"model": model, "supervisor": "played", "web_ui": server.ui_url}
            print_json({"agent": agent.name, **setting, "runs": runs, "tables": tables})
        else:
            _conclude(tables, server)
        if is_interactive:
            await ask("Press Enter to stop.")
    if failed := next((each for each in runs if each["outcome"] == "failed"), None):
        raise RunFailed(f"{failed['workflow_id']} failed: {failed['reason']}")


def _introduce(agent: Agent, chosen: Chosen, server: TemporalServer, is_interactive: bool) -> None:
    played = "played by the demo, as there is no terminal"
    say(f"The {agent.name} agent: the model proposes, the gate decides.", bold=True)
    say(f"  Model       {chosen}")
    say(f"  Web UI      {server.ui_url}")
    say(f"  Supervisor  {'you' if is_interactive else played}")


def _afterwards(connection: Connection, sample: Sample) -> dict[str, list[Json]]:
    return {
        title: [
            dict(row)
            for row in (what(connection) if callable(what) else connection.execute(what).mappings())
        ]
        for title, what in sample.afterwards.items()
    }


def _conclude(tables: dict[str, list[Json]], server: TemporalServer) -> None:
    for title, rows in tables.items():
        say(f"\n{title}" + ("" if rows else ": empty"), bold=True)
        if rows:
            print_table(list(rows[0]), (list(row.values()) for row in rows))
    say(f"\nThe runs are in Temporal's Web UI until the demo ends: {server.ui_url}")
    say("To keep it all running, and try your own: stategate dev")
