"""The approval page. This module loads without the `inbox` extra, so that it can ask for it."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

from temporalio.client import Client

from stategate.agent.agent import Agent
from stategate.agent.approvers import Approvers
from stategate.errors import import_extra
from stategate.inbox.access import Access
from stategate.inbox.desk import Desk
from stategate.storage import Database

__all__ = ["Access", "Desk", "local_inbox", "serve_inbox"]

INBOX_PORT = 8234


@asynccontextmanager
async def serve_inbox(
    desk: Desk, access: Access, *, host: str = "127.0.0.1", port: int = 0
) -> AsyncIterator[str]:
    """Serve until the block ends. Yields the address that it listens at."""
    for module in ("jinja2", "python_multipart", "starlette", "uvicorn"):
        import_extra(module, "inbox")
    from stategate.inbox.app import build_app
    from stategate.inbox.server import listening

    async with listening(build_app(desk, access), host, port) as url:
        catching_up = asyncio.create_task(desk.catch_up())
        try:
            yield url
        finally:
            catching_up.cancel()


@asynccontextmanager
async def local_inbox(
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
    approvers, token = approvers or Approvers(), secrets.token_urlsafe(24)
    desk = Desk(agents, database, client, approvers, web_ui=web_ui, keys=keys)
    async with serve_inbox(desk, Access(approvers, links={token: user}), port=port) as url:
        yield f"{url}/sign-in?token={token}"
