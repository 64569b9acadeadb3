"""`stategate doctor`: whether a worker can run here with these settings. It changes nothing."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import click
from sqlalchemy import (
    Connection,
    MetaData,
    Table,
    select,
    text,
)
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.service import RPCError

from stategate.agent.agent import Agent
from stategate.agent.approvers import FOR_USERS, Approver, Approvers
from stategate.agent.faults import metadata_of, with_subagents
from stategate.cli.console import json_option, print_json, say
from stategate.cli.operate.trial import try_tools
from stategate.cli.project import load_agents
from stategate.deploying import check_agent, deploy
from stategate.errors import SetupError, StategateError
from stategate.graph.faults import rules_of
from stategate.graph.states import Approval, Confirmation
from stategate.models import Model
from stategate.runtime.connection import connect, pollers, task_queue
from stategate.runtime.logs import configure_logging
from stategate.storage import Database, migrate, rights
from stategate.storage.database import DEFAULT_URL
from stategate.storage.engines import parse_url
from stategate.storage.opening import read_only

_PATIENCE = 60
_SILENCE = 120  # a worker polls every minute, and Temporal lists a dead one for five
_COLOURS = {"ok": "green", "failed": "red", "skipped": "yellow"}


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "failed", "skipped"]
    message: str  # of a failure, the cause and the fix


@click.command()
@json_option
def command(as_json: bool) -> None:
    """Check the agents, Temporal, the worker, the database, the model and the approvers.

    Each model in use gets two short requests with tools. Exits with 1 if a check fails.
    """
    configure_logging("ERROR")
    defined = _check("agents", _agents)
    agents = with_subagents(load_agents().values()) if defined.status == "ok" else []
    temporal = _check("temporal", lambda: asyncio.run(_temporal()))
    checks = [
        defined,
        temporal,
        _check("worker", lambda: asyncio.run(_worker()), needs=temporal),
        _check("database", partial(_database, agents)),
        _check("model", partial(_models, agents), needs=defined),
        _check("approvers", partial(_approvers, agents)),
    ]
    is_well = all(each.status == "ok" for each in checks)
    if as_json:
        print_json({"ok": is_well, "checks": [asdict(each) for each in checks]})
    else:
        for each in checks:
            message = each.message.replace("\n", "\n" + " " * 20)
            say(f"{each.status:<8} {each.name:<10} {message}", fg=_COLOURS[each.status])
    if not is_well:
        raise SystemExit(1)


def _check(name: str, examine: Callable[[], str], needs: Check | None = None) -> Check:
    if needs and needs.status != "ok":
        return Check(name, "skipped", f"until the {needs.name} check passes")
    try:
        return Check(name, "ok", examine())
    except StategateError as error:
        return Check(name, "failed", str(error))


def _agents() -> str:
    agents = with_subagents(load_agents().values())
    if not agents:
        raise SetupError("worker.py lists no agent. Add one, as in: agents = [refund]")
    for agent in agents:
        check_agent(agent)
    return ", ".join(agent.name for agent in agents)


async def _temporal() -> str:
    try:
        async with asyncio.timeout(_PATIENCE):
            client = await connect()
            request = DescribeNamespaceRequest(namespace=client.namespace)
            await client.workflow_service.describe_namespace(request)
    except TimeoutError:
        raise SetupError(f"no answer within {_PATIENCE} s. Check TEMPORAL_ADDRESS") from None
    except RPCError as error:
        raise SetupError(
            f"Temporal says {error.message!r}. Check TEMPORAL_NAMESPACE and the credentials"
        ) from None
    return f"{client.service_client.config.target_host}, namespace {client.namespace}"


async def _worker() -> str:
    client, queue = await connect(), task_queue()
    try:
        workers = await pollers(client, queue)
    except RPCError as error:
        raise SetupError(f"Temporal says {error.message!r}. Check STATEGATE_TASK_QUEUE") from None
    silences = [time.time() - each.last_access_time.seconds for each in workers]
    if not silences or min(silences) > _SILENCE:
        raise SetupError(
            f"no worker polls the task queue {queue!r}. "
            "Start `python worker.py`, or check STATEGATE_TASK_QUEUE"
        )
    return f"one polled the task queue {queue!r} {max(min(silences), 0):.0f} s ago"


def _database(agents: list[Agent]) -> str:
    url = parse_url(os.environ.get("STATEGATE_DATABASE_URL") or DEFAULT_URL)
    if url.drivername != "sqlite":
        with closing(Database.from_env()) as database, database.setting_up():
            return f"{database.describe()}: {database.read(partial(_tables, agents))}"
    fix = "Check the path in STATEGATE_DATABASE_URL"
    if url.database in (None, "", ":memory:"):
        raise SetupError(f"this SQLite database has no file, so it ends with its process. {fix}")
    path = Path(str(url.database)).absolute()
    folder = next(each for each in path.parents if os.path.exists(each))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise SetupError(f"{folder} is no folder that this user can write in. {fix}")
    if not path.exists():
        _require_tables([table for each in metadata_of(agents) for table in each.tables.values()])
        return f"{path}: the first worker will create it"
    if not os.access(path, os.W_OK):
        raise SetupError(f"this user cannot write {path}. {fix}")
    with read_only(f"sqlite:///{path}") as connection:
        return f"{path}: {_tables(agents, connection)}"


def _tables(agents: list[Agent], connection: Connection) -> str:
    metadata = metadata_of(agents)
    is_current = migrate.is_current(connection)
    absent = migrate.missing(connection, metadata)
    for wanted in (t for tables in metadata for t in tables.tables.values() if t not in absent):
        # Reflection would stumble over types that SQLAlchemy does not know.
        columns = connection.execute(select(text("*")).select_from(wanted).limit(0)).keys()
        if missing := [each.name for each in wanted.columns if each.name not in columns]:
            raise SetupError(f"the table {wanted.name} lacks {', '.join(missing)}. Alter it")
    _require_tables(absent)
    if not is_current:
        return "the next worker, or `stategate migrate`, will create or migrate Stategate's tables"
    rights.require_own(connection)
    return "its tables are up to date"


def _require_tables(missing: list[Table]) -> None:
    if missing:
        raise migrate.lacking("the database", missing)


class _Scratch(Database):
    def move_in(self, *user_metadata: MetaData) -> None:
        """The agents' tables are not at issue here, and SQLite could not hold all of them."""
        self.migrate()


def _models(agents: list[Agent]) -> str:
    # The worker's own checks of endpoints and prices, apart from its database and its people.
    with closing(_Scratch("sqlite://")) as scratch:
        deployment = deploy(agents, scratch, approvers=Approvers({"anyone": Approver()}))
    needing = (each for each in deployment.agents.values() if not each.callers_open_runs)
    choices = (choice for agent in needing for choice in deployment.choices(agent))
    models = dict.fromkeys(map(deployment.endpoint, choices))  # which says what is not set
    found = [_check("", partial(_tried, model)) for model in models]
    told = "\n".join(each.message for each in found)
    if any(each.status == "failed" for each in found):
        raise SetupError(told)
    return told or "no agent uses one"


def _tried(model: Model) -> str:
    return asyncio.run(try_tools(model))


def _approvers(agents: list[Agent]) -> str:
    approvers = Approvers.from_env()
    able = [
        each
        for name, each in approvers.people.items()
        if name != FOR_USERS and (each.key or not approvers.signed)
    ]
    for agent in agents:
        for name, node in rules_of(agent.graph).nodes.items():
            state = node.state
            if not isinstance(state, Approval) or isinstance(state, Confirmation):
                continue
            entitled = [each for each in able if not state.roles or each.roles & set(state.roles)]
            if (state.roles or approvers.people) and len(entitled) < state.approvers:
                role = f" with the role {' or '.join(state.roles)}" if state.roles else ""
                raise SetupError(
                    f"{agent.name}'s {name} takes {state.approvers} approval(s){role}, and "
                    f"{len(entitled)} can be given. Add people with `stategate keygen NAME "
                    "--role ROLE >> approvers.toml`, and name that file in STATEGATE_APPROVERS"
                )
    if not approvers.people:
        return "none are listed, so any name is taken on trust"
    return f"{len(able)} can answer, {'signed' if approvers.signed else 'unsigned'}"
