"""The server: the inbox, the HTTP API, MCP and AG-UI. This module loads without their extras."""

import secrets
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from temporalio.client import Client

from stategate.agent.agent import Agent
from stategate.agent.approvers import Approvers
from stategate.gateway.runs import Gateway
from stategate.gateway.tokens import application_token
from stategate.inbox import Access, Desk, require_extra, serve_inbox
from stategate.storage import Database

__all__ = ["Gateway", "local_gateway", "serve_gateway"]


@asynccontextmanager
async def serve_gateway(
    gateway: Gateway, *, host: str = "127.0.0.1", port: int = 0
) -> AsyncIterator[str]:
    """Serve until the block ends. Yields the address that it listens at."""
    require_extra()
    from stategate.gateway.app import in_front

    desk, around = gateway.desk, partial(in_front, gateway)
    async with serve_inbox(desk, gateway.access, host=host, port=port, around=around) as url:
        try:
            yield url
        finally:
            gateway.limits.close()


@asynccontextmanager
async def local_gateway(
    agents: Iterable[Agent],
    database: Database,
    client: Client,
    *,
    user: str,
    web_ui: str | None = None,
    port: int = 0,
    approvers: Approvers | None = None,
    keys: Path | None = None,
) -> AsyncIterator[str]:
    """Serve on loopback. Yields a link that signs in as `user` until the block ends."""
    agents, approvers, link = list(agents), approvers or Approvers(), secrets.token_urlsafe(24)
    desk = Desk(agents, database, client, approvers, web_ui=web_ui, keys=keys)
    access = Access(approvers, links={link: user})
    gateway = Gateway(agents, client, desk, access, token=application_token(is_exposed=False))
    async with serve_gateway(gateway, port=port) as url:
        yield f"{url}/sign-in?token={link}"
