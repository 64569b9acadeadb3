"""A response of server-sent events, which holds one of the server's places for streams."""

import asyncio
import json
from collections.abc import Awaitable, Callable

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from stategate.gateway.http import HEADERS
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
            jobs = (self._told(events), _until_gone(receive), events.keep_alive())
            tasks = [asyncio.create_task(each) for each in jobs]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for each in tasks:
                    each.cancel()
                await asyncio.wait(tasks)
            for each in done:
                each.result()
            await send({"type": "http.response.body", "body": b""})

    async def _told(self, events: Events) -> None:
        async with self._limits.at_most(None):
            return await self._tell(events)
        if self._parting:
            await events.send(self._parting)


async def _until_gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
