"""The HTTP client of an endpoint. Connections belong to an event loop, so each loop has its own."""

import asyncio
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from stategate.models.errors import ModelError
from stategate.models.providers.endpoint import Endpoint

if TYPE_CHECKING:
    from httpx2 import AsyncClient

_CONNECT_SECONDS = 10
_NEVER_SENT = ("ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError")

_Slot = tuple[asyncio.AbstractEventLoop, Endpoint]
_clients: dict[_Slot, tuple["AsyncClient", AsyncIterator[None]]] = {}


async def client_for(endpoint: Endpoint) -> "AsyncClient":
    slot = (asyncio.get_running_loop(), endpoint)
    if slot not in _clients:
        # On the loop, the import and the certificates would hold up every run and heartbeat.
        client = await asyncio.to_thread(_new_client, endpoint)
        if slot not in _clients:
            closer = _close_with_loop(slot, client)
            _clients[slot] = client, closer
            await anext(closer)
    return _clients[slot][0]


def unreachable(endpoint: Endpoint, cause: BaseException) -> ModelError:
    kind, detail = type(cause).__name__, endpoint.without_secrets(str(cause))[:200]
    return ModelError(
        f"{endpoint.who} could not be reached ({kind}: {detail!r}). "
        "Check that the server runs and that the base URL is right.",
        maybe_billed=kind not in _NEVER_SENT,
    )


def _new_client(endpoint: Endpoint) -> "AsyncClient":
    import httpx2

    return httpx2.AsyncClient(
        timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
        limits=httpx2.Limits(max_connections=1000, max_keepalive_connections=100),
        trust_env=not endpoint.is_local,
    )


async def _close_with_loop(slot: _Slot, client: "AsyncClient") -> AsyncIterator[None]:
    """asyncio has no shutdown hook, but a loop finishes its open generators as it ends."""
    try:
        yield
    finally:
        del _clients[slot]
        await client.aclose()
