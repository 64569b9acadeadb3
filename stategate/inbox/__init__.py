"""The approval page. This module loads without the `inbox` extra, so that it can ask for it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from stategate.errors import import_extra
from stategate.inbox.access import Access
from stategate.inbox.desk import Desk

__all__ = ["Access", "Desk", "serve_inbox"]

INBOX_PORT = 8234


def require_extra(extra: str = "inbox") -> None:
    for module in ("jinja2", "python_multipart", "starlette", "uvicorn"):
        import_extra(module, extra)


@asynccontextmanager
async def serve_inbox(
    desk: Desk,
    access: Access,
    *,
    host: str = "127.0.0.1",
    port: int = 0,
    around: Callable[[Any], Any] = lambda pages: pages,
) -> AsyncIterator[str]:
    """Serve until the block ends. Yields its address. `around` wraps the pages' ASGI app."""
    require_extra()
    from stategate.inbox.app import build_app
    from stategate.inbox.server import listening

    async with listening(around(build_app(desk, access)), host, port) as url:
        catching_up = asyncio.create_task(desk.catch_up())
        try:
            yield url
        finally:
            catching_up.cancel()
