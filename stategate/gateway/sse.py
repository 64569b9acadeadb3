"""A response of server-sent events, which holds one of the server's places for streams."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from stategate.gateway.http import HEADERS, Gone, while_connected
from stategate.gateway.limits import Limits
from stategate.gateway.tokens import Bearer
from stategate.jsondata import Json

KEEP_ALIVE_SECONDS = 15


class Events:
    def __init__(self, send: Send) -> None:
        self._send = send

    async def send(self, data: Json, name: str = "", id: str = "") -> None:
        # As ASCII, so that no client takes a character of the text for the end of a line.
        fields = {"event": name, "id": id, "data": json.dumps(data, separators=(",", ":"))}
        await self._write("".join(f"{k}: {v}\n" for k, v in fields.items() if v) + "\n")

    async def keep_alive(self) -> None:
        while True:
            await asyncio.sleep(KEEP_ALIVE_SECONDS)
            await self._write(":\n\n")

    async def _write(self, text: str) -> None:
        await self._send({"type": "http.response.body", "body": text.encode(), "more_body": True})


class EventStream(Response):
    """`tell` is cancelled when the client leaves, or the server stops and sends `parting`."""

    media_type = "text/event-stream"

    def __init__(
        self,
        limits: Limits,
        who: Bearer,
        tell: Callable[[Events], Awaitable[None]],
        parting: Json | None = None,
    ) -> None:
        self._limits, self._who, self._tell, self._parting = limits, who, tell, parting
        self.status_code = 200
        self.init_headers(HEADERS | {"X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._limits.stream(self._who):
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            events = Events(send)
            with suppress(Gone):
                await while_connected(receive, self._told(events), events.keep_alive())
            await send({"type": "http.response.body", "body": b""})

    async def _told(self, events: Events) -> None:
        async with self._limits.at_most(None):
            return await self._tell(events)
        if self._parting:
            await events.send(self._parting)
