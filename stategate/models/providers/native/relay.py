"""Carries an SDK's request over our own connections. The SDK never sees the key or an error."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack

import httpx2

from stategate.models.providers.connections import client_for, unreachable
from stategate.models.providers.native.exchange import CURRENT, Exchange

PLACEHOLDER = "set-by-the-relay"
# SDKs add other headers from the environment, whatever the address.
_ALWAYS_PASSED = ("accept", "content-type", "user-agent")


def relayed_client(key_header: str, *passed: str) -> httpx2.AsyncClient:
    relay = _Relay(key_header, (*_ALWAYS_PASSED, *passed))
    return httpx2.AsyncClient(transport=relay, timeout=None, trust_env=False)


class _Relay(httpx2.AsyncBaseTransport):
    def __init__(self, key_header: str, passed: tuple[str, ...]) -> None:
        self._key_header, self._passed = key_header, passed

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        exchange = CURRENT.get()
        exchange.begin()
        endpoint = exchange.endpoint
        headers = httpx2.Headers({self._key_header: endpoint.key} if endpoint.key else {})
        headers.update({k: v for k, v in request.headers.items() if v and k in self._passed})
        headers.update({k: v for k, v in endpoint.headers.items() if k.lower() != "anthropic-beta"})
        # An SDK would put its path after the base URL's query, so it is not given that.
        query = b"&".join(filter(None, (request.url.query, httpx2.URL(endpoint.url).query)))
        url, content = request.url.copy_with(query=query or None), await request.aread()
        async with AsyncExitStack() as held:
            client = await held.enter_async_context(client_for(endpoint))
            sending = client.stream(request.method, url, headers=headers, content=content)
            try:
                response = await held.enter_async_context(sending)
            except httpx2.RequestError as error:
                exchange.stop(unreachable(endpoint, error))
            body = _Recorded(exchange, response, held.pop_all())
        if not response.is_success:
            try:
                content = b"".join([chunk async for chunk in body])
            finally:
                await body.aclose()
            exchange.refuse(response.status_code, content, response.headers)
        kind = response.headers.get("content-type", "")
        exchange.is_stream = kind.startswith("text/event-stream")
        return httpx2.Response(200, headers={"content-type": kind}, stream=body)


class _Recorded(httpx2.AsyncByteStream):
    def __init__(self, exchange: Exchange, response: httpx2.Response, held: AsyncExitStack) -> None:
        self._exchange, self._response, self._held = exchange, response, held

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._response.aiter_bytes():
                self._exchange.receive(chunk)
                yield chunk
        except httpx2.RequestError as error:
            self._exchange.stop(unreachable(self._exchange.endpoint, error))

    async def aclose(self) -> None:
        await self._held.aclose()
