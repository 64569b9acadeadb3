"""An endpoint's HTTP clients. Connections belong to an event loop, so each loop has its own."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from ssl import SSLContext
from typing import TYPE_CHECKING

from stategate.models.errors import ModelError
from stategate.models.providers.endpoint import Endpoint

if TYPE_CHECKING:
    from httpx2 import AsyncClient

_CONNECT_SECONDS = 10
_NEVER_SENT = ("ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError")

_AT_ONCE = 8  # requests of one client: its pool looks at every connection for each of them


@dataclass
class _Client:
    http: "AsyncClient"
    closer: AsyncIterator[None]
    requests: int = 0


_Slot = tuple[asyncio.AbstractEventLoop, Endpoint]
_clients: dict[_Slot, list[_Client]] = {}


@asynccontextmanager
async def client_for(endpoint: Endpoint) -> AsyncIterator["AsyncClient"]:
    """For one request, until its response is closed."""
    slot = (asyncio.get_running_loop(), endpoint)
    while not (free := next((x for x in _clients.get(slot, ()) if x.requests < _AT_ONCE), None)):
        # On the loop, the import and the certificates would hold up every run and heartbeat.
        http = await asyncio.to_thread(_new_client, endpoint)
        if all(each.requests >= _AT_ONCE for each in _clients.get(slot, ())):
            made = _Client(http, _close_with_loop(slot, http))
            _clients.setdefault(slot, []).append(made)
            await anext(made.closer)
    free.requests += 1
    try:
        yield free.http
    finally:
        free.requests -= 1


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
        verify=_certificates(trust_env=not endpoint.is_local),
        trust_env=not endpoint.is_local,
    )


@cache
def _certificates(*, trust_env: bool) -> SSLContext:
    import httpx2

    return httpx2.create_ssl_context(trust_env=trust_env)


async def _close_with_loop(slot: _Slot, client: "AsyncClient") -> AsyncIterator[None]:
    """asyncio has no shutdown hook, but a loop finishes its open generators as it ends."""
    try:
        yield
    finally:
        _clients.pop(slot, None)
        await client.aclose()
