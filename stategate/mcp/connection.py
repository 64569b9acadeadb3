"""One connection to an MCP server, opened on first use and again after it has broken."""

import asyncio
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from stategate.errors import SetupError, import_extra
from stategate.mcp.pinfile import Pin
from stategate.text import clip

if TYPE_CHECKING:
    from mcp import Client

MAX_PAGES = 100
MAX_EVENT_BYTES = 16 * 1024 * 1024


class Unreachable(ConnectionError):
    """The server could not be asked for its tools. No call was sent."""


@dataclass(frozen=True, repr=False)
class Address:
    command: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    cwd: str | Path | None = None

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url) or isinstance(self.command, str):
            raise SetupError("an MCP server needs either a command, as a list of words, or a URL")
        if self.url and not self.url.startswith(("http://", "https://")):
            raise SetupError("an MCP server's URL has to begin with http:// or https://")
        if self.env if self.url else self.headers:
            raise SetupError("an MCP server's command takes env, and its URL takes headers")
        for name, value in self.headers.items():
            if not (value.isascii() and value.isprintable() and value == value.strip()):
                raise SetupError(f"the header {name} has a line break or another stray character")

    def __repr__(self) -> str:
        """Without what may hold a key: arguments, credentials, the path and the query."""
        where = urlsplit(self.url).netloc.rpartition("@")[2] if self.url else self.command[0]
        return f"the MCP server {where}"


class Connection:
    def __init__(self, address: Address, seconds: float) -> None:
        self._address, self._seconds = address, seconds
        self._link: _Link | None = None

    async def listing(self) -> tuple["Client", dict[str, Pin]]:
        """The tools as they are now, and the client that was told so."""
        import_extra("mcp", "mcp")
        if self._link and self._link.is_open:
            try:
                return await self._ask(self._link)
            except Unreachable:
                pass  # the server may have been restarted since
        if not (self._link and self._link.is_open):
            self._link = _Link(self._address)
        return await self._ask(self._link)

    async def close(self) -> None:
        if self._link and self._link.is_open:
            await self._link.close()

    async def _ask(self, link: "_Link") -> tuple["Client", dict[str, Pin]]:
        try:
            async with asyncio.timeout(self._seconds):
                client = await asyncio.shield(link.client)
                if isinstance(client, Exception):
                    raise client
                return client, await _tools(client)
        except Exception as error:
            await link.close()
            raise Unreachable(f"{self._address} does not list its tools ({cause(error)})") from None


class _Link:
    """The SDK's client has to be entered and left by one task, and calls come from many."""

    def __init__(self, address: Address) -> None:
        self.client: asyncio.Future[Client | Exception] = asyncio.Future()
        self._task, self._is_closing = asyncio.create_task(self._hold(address)), False

    @property
    def is_open(self) -> bool:
        is_here = self._task.get_loop() is asyncio.get_running_loop()
        return is_here and not (self._task.done() or self._is_closing)

    async def close(self) -> None:
        if not self._is_closing:  # a second cancellation would cut short the ending of the process
            self._is_closing = True
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _hold(self, address: Address) -> None:
        failure: Exception = ConnectionError("it was closed")
        try:
            async with _connected(address) as client:
                self.client.set_result(client)
                await asyncio.Future()
        except Exception as error:
            failure = error
        finally:
            if not self.client.done():
                self.client.set_result(failure)


def cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return clip(f"{type(error).__name__}: {ascii(str(error))[1:-1]}".removesuffix(": "), 200)


@asynccontextmanager
async def _connected(address: Address) -> AsyncIterator["Client"]:
    import httpx2
    from mcp import Client
    from mcp.client.stdio import StdioServerParameters, stdio_client
    from mcp.client.streamable_http import streamable_http_client

    async with AsyncExitStack() as stack:
        if address.url:
            # Each request is timed by its caller.
            http = httpx2.AsyncClient(headers=dict(address.headers), timeout=None)
            transport = streamable_http_client(
                address.url,
                http_client=await stack.enter_async_context(http),
                max_sse_event_size=MAX_EVENT_BYTES,
                keep_open_on_network_error=True,
            )
        else:
            program, *words = address.command
            process = StdioServerParameters(
                command=program, args=words, env=dict(address.env), cwd=address.cwd
            )
            transport = stdio_client(process, sys.__stderr__ or sys.stderr)
        yield await stack.enter_async_context(
            Client(
                transport,
                elicitation_callback=_decline,
                cache=None,
                validate_tool_results=False,  # the pinned schema does that
            )
        )


async def _decline(context: Any, params: Any) -> Any:
    """People answer through the graph's approvals, where it is recorded, and not to a server."""
    from mcp_types import ElicitResult

    return ElicitResult(action="decline")


async def _tools(client: "Client") -> dict[str, Pin]:
    tools: dict[str, Pin] = {}
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            if tool.name in tools:
                raise ValueError(f"it lists {tool.name} twice")
            tools[tool.name] = Pin(
                description=tool.description or "",
                input_schema=tool.input_schema,
                output_schema=tool.output_schema,
            )
        if (cursor := page.next_cursor) is None:  # an empty one is a cursor too
            return tools
    raise ValueError(f"its list has more than {MAX_PAGES} pages")
