"""A real server and a real worker in this process, with an application and two approvers."""

from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import httpx2
from sqlalchemy import select

from activities.refund import refunds
from stategate import Approver, Approvers
from stategate.agent.faults import metadata_of
from stategate.deploying import deploy
from stategate.gateway import Gateway, serve_gateway
from stategate.inbox import Access, Desk
from stategate.inbox.access import sha256
from stategate.runtime.worker import agent_worker
from tests.world import QUICK, World

APPLICATION, DANA, OLGA = "the-application", "the-token-of-dana", "the-token-of-olga"
APPROVERS = Approvers(
    {
        "dana": Approver(token_sha256=sha256(DANA)),
        "olga": Approver(token_sha256=sha256(OLGA), tenants=frozenset({"another"})),
    }
)


@dataclass
class Served:
    world: World
    gateway: Gateway
    url: str
    http: httpx2.AsyncClient

    def get(self, token, path, **query):
        return self.http.get(f"{self.url}/api{path}", params=query, headers=bearer(token))

    def post(self, token, path, /, **body):
        return self.http.post(f"{self.url}/api{path}", json=body, headers=bearer(token))

    async def open(self, agent, id, **input):
        """The token of a new run whose caller proposes."""
        id = self.id(id)
        made = await self.post(
            APPLICATION, "/runs", agent=agent, id=id, input=input, proposer="caller"
        )
        assert made.status_code == 201, made.text
        return Caller(self, id, made.json()["token"])

    def id(self, name):
        """Tests share a Temporal server."""
        return f"{name}-{self.world.queue[-12:]}"

    def paid(self):
        query = select(refunds.c.ticket_id, refunds.c.amount_cents)
        return self.world.database.read(lambda connection: connection.execute(query).all())


@dataclass
class Caller:
    server: Served
    id: str
    token: str

    async def call(self, tool, key=None, **arguments):
        body = {"tool": tool, "arguments": arguments, "key": key}
        answer = await self.server.post(self.token, f"/runs/{self.id}/calls", **body)
        assert answer.status_code == 200, answer.text
        return answer.json()

    async def look_first(self):
        for tool in ("fetch_ticket_details", "query_ledger", "check_policy_limits"):
            assert (await self.call(tool))["verdict"] == "done"
        return self


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


def plain_http(token=None):
    """It has no use for certificates, which take long to load."""
    return httpx2.AsyncClient(headers=bearer(token), timeout=60, verify=False, trust_env=False)


@asynccontextmanager
async def server_on(world, agents, token=APPLICATION, approvers=APPROVERS, keys=None):
    desk = Desk(agents, world.database, world.client, approvers, keys=keys)
    gateway = Gateway(agents, world.client, desk, Access(approvers), token=token, queue=world.queue)
    async with serve_gateway(gateway) as url, plain_http() as http:
        yield Served(world, gateway, url, http)


@asynccontextmanager
async def served(world, agents, script=None, **options):
    """Without a script, the worker has no model."""
    async with AsyncExitStack() as stack:
        if script:
            await stack.enter_async_context(world.worker(agents, script, approvers=APPROVERS))
        else:
            world.database.migrate(*metadata_of(agents))
            deployment = deploy(agents, world.database, approvers=APPROVERS, timing=QUICK)
            await stack.enter_async_context(agent_worker(world.client, deployment, world.queue))
        yield await stack.enter_async_context(server_on(world, agents, **options))
