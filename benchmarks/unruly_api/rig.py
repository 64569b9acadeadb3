"""Serves the agents, and plays runs a few at a time."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from random import Random
from tempfile import TemporaryDirectory

import httpx2
from temporalio.client import Client

from activities.refund import metadata
from benchmarks.unruly_api.agents import AGENTS, add_ticket
from benchmarks.unruly_api.play import MANNERS, Play
from stategate import Agent, Approver, Approvers, Database
from stategate.deploying import deploy
from stategate.gateway import Gateway, serve_gateway
from stategate.inbox import Access, Desk
from stategate.inbox.access import sha256
from stategate.jsondata import Json
from stategate.local import TemporalServer
from stategate.runtime.connection import connect_locally
from stategate.runtime.worker import agent_worker
from stategate.testing.moves import STAFF

AT_ONCE = 3
COLUMNS = ("started", "sent", "proposed", "denied", "requested", "approvals", "committed")


async def measure(
    client: Client, database: Database, runs: int, seed: int, agents: Sequence[Agent] = AGENTS
) -> Json:
    tokens = {name: secrets.token_hex(16) for name in ("application", *STAFF)}
    approvers = Approvers({name: Approver(token_sha256=sha256(tokens[name])) for name in STAFF})
    queue, numbers = secrets.token_hex(6), iter(range(runs))
    counts: Counter[str] = Counter()
    broken: Counter[str] = Counter()

    async def play_runs(http: httpx2.AsyncClient) -> None:
        for number in numbers:
            id, random = f"{queue}-{number}", Random(f"{seed}:{number}")
            await asyncio.to_thread(database.write, partial(add_ticket, id=id, random=random))
            play = Play(http, database, tokens, agents[number % len(agents)], id, random)
            await play.play(neighbour=f"{queue}-{abs(number - 1)}")
            counts.update(play.counts)
            broken.update(play.broken)

    database.migrate(metadata)
    desk, access = Desk(agents, database, client, approvers), Access(approvers)
    gateway = Gateway(agents, client, desk, access, token=tokens["application"], queue=queue)
    async with (
        agent_worker(client, deploy(agents, database, approvers=approvers), queue),
        serve_gateway(gateway) as url,
        httpx2.AsyncClient(base_url=f"{url}/api", timeout=60, trust_env=False) as http,
    ):
        await asyncio.gather(*(play_runs(http) for _ in range(AT_ONCE)))
    return {name: counts[name] for name in (*COLUMNS, *MANNERS)} | {"broken": dict(broken)}


def measure_locally(runs: int, seed: int) -> Json:
    async def connected(address: str, database: Database) -> Json:
        return await measure(await connect_locally(address), database, runs, seed)

    with (
        TemporaryDirectory(prefix="stategate-unruly-") as folder,
        TemporalServer(ui=False) as temporal,
        closing(Database(f"sqlite:///{folder}/unruly.db")) as database,
    ):
        return asyncio.run(connected(temporal.address, database))
