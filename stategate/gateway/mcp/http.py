"""/mcp/AGENT, on Streamable HTTP. Each request stands alone."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from stategate.errors import import_extra
from stategate.gateway.http import HEADERS, body_of, while_connected
from stategate.gateway.mcp.seats import InOwnRuns, Seat, seat_for
from stategate.gateway.mcp.verbatim import with_its_text
from stategate.gateway.refusals import forbidden
from stategate.gateway.runs import Gateway
from stategate.gateway.tokens import Bearer


async def mcp(gateway: Gateway, request: Request, who: Bearer) -> Response:
    port = request.scope["server"][1]
    own = [f"http://{name}:{port}" for name in ("127.0.0.1", "localhost", "[::1]")]
    if request.headers.get("origin") not in (None, gateway.access.origin, *own):
        raise forbidden("a page of another origin may not call this server")
    seat = seat_for(gateway, who, request.path_params["agent"])
    import_extra("mcp", "serve")
    return _Exchange(seat, with_its_text(await body_of(request)))


class _Exchange(Response):
    """The SDK's answer to one message."""

    def __init__(self, seat: Seat, message: bytes) -> None:
        super().__init__()
        self._seat, self._message = seat, message

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        from stategate.gateway.mcp.server import server_for

        unread: list[Message] = [{"type": "http.request", "body": self._message}]

        async def seat() -> Seat:
            return self._seat

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                ours = [(k.lower().encode(), v.encode()) for k, v in HEADERS.items()]
                message = {**message, "headers": [*message.get("headers", ()), *ours]}
            await send(message)

        opens_runs, wait = isinstance(self._seat, InOwnRuns), partial(while_connected, receive)
        server = server_for(self._seat.agent, seat, opens_runs=opens_runs, wait=wait)
        manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
        async with manager.run():
            await manager.handle_request(scope, receive_again, send_with_headers)
