"""The body of all of a server's tools: compare with the pin, send, and judge the answer."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stategate.agent.agent import TIMEOUT, Body, RunInfo, Toolbox
from stategate.engine.telemetry import log
from stategate.errors import DefinitionError, Refusal, SetupError, TryLater
from stategate.graph.tools import Fact, info_of
from stategate.mcp.connection import Address, Connection, Unreachable, cause
from stategate.mcp.pinfile import Pin, differences
from stategate.mcp.results import UnknownOutcome, complaint, effects_fact, fact_of
from stategate.mcp.tools import McpTool, Pins, arguments_of

if TYPE_CHECKING:
    from mcp import Client
    from mcp_types import CallToolResult

_SHOWN = 20  # differences


@dataclass(frozen=True)
class FromEnv:
    """The value of this variable. Only a worker reads it, so other commands do without it."""

    name: str


def _value(given: str | FromEnv) -> str:
    if isinstance(given, FromEnv) and given.name not in os.environ:
        raise SetupError(f"set {given.name}: an MCP server needs it")
    return os.environ[given.name] if isinstance(given, FromEnv) else given


class McpServer:
    """Where pinned tools are done: a `command` to start, or a `url` for Streamable HTTP.

    Nothing is started or reached before a worker or a call needs it.
    """

    def __init__(
        self,
        pins: Pins,
        *,
        command: Sequence[str | FromEnv] = (),
        env: Mapping[str, str | FromEnv] | None = None,
        cwd: str | Path | None = None,
        url: str | FromEnv | None = None,
        headers: Mapping[str, str | FromEnv] | None = None,
        timeout: timedelta = TIMEOUT,
        max_result_bytes: int = 1024 * 1024,
    ) -> None:
        self._pins, self._timeout, self._max_bytes = pins, timeout, max_result_bytes

        def address(value: Callable[[str | FromEnv], str]) -> Address:
            return Address(
                command if isinstance(command, str) else [*map(value, command)],
                {name: value(each) for name, each in (env or {}).items()},
                value(url) if url else None,
                {name: value(each) for name, each in (headers or {}).items()},
                cwd,
            )

        address(lambda each: "http://later" if isinstance(each, FromEnv) else each)  # to fail early
        self._resolve = partial(address, _value)

    @cached_property
    def _address(self) -> Address:
        return self._resolve()

    @cached_property
    def _connection(self) -> Connection:
        return Connection(self._address, self._timeout.total_seconds())

    def add_to(self, tools: Toolbox, *, per_second: float | None = None) -> Toolbox:
        """Be the body of each pinned tool that has no other."""
        base = self._pins.base
        if base in tools.bodies:
            raise DefinitionError(f"this toolbox has a server for {self._pins.path} already")
        # Two tries at the list and the call are each timed here, where it is known what was sent.
        patience = 3 * self._timeout + TIMEOUT
        parameters = {"call": base, "run": RunInfo}
        tools.bodies[base] = Body(self._call, base, parameters, False, per_second, patience)
        tools.lifespans.append(self._checked)
        return tools

    @asynccontextmanager
    async def _checked(self) -> AsyncIterator[None]:
        connection = self._connection
        try:
            try:
                await self._unchanged(self._pins.used)
            except Unreachable as error:
                # An outage must not keep other agents, or runs that wait, from their worker.
                log.warning("MCP server not checked", error=str(error))
            yield
        finally:
            await connection.close()

    async def _unchanged(self, pinned: Mapping[str, Pin]) -> "Client":
        client, listed = await self._connection.listing()
        if found := differences(pinned, listed):
            more = [f"and {len(found) - _SHOWN} more"] if len(found) > _SHOWN else []
            raise SetupError(
                "\n  ".join([f"{self._address} differs from its pins:", *found[:_SHOWN], *more])
                + f"\nIf that is as it should be, pin it again: stategate mcp pin {self._pins.path}"
            )
        return client

    async def _call(self, call: McpTool, run: RunInfo) -> Fact | None:
        remote, info = call.__remote__, info_of(type(call))
        returns, is_read = info.result, info.kind == "read"
        # A refusal says that the effect did not happen. After a retry, an earlier try may have.
        is_only_try = not (is_read or getattr(call, "idempotent", False))
        try:
            client = await self._unchanged({remote.name: remote.pin})
        except Unreachable as error:
            raise TryLater(str(error)) from None
        except SetupError as error:
            if is_only_try:
                raise Refusal(f"not sent: {error}") from None
            raise  # never a read's refusal, which would show a changed description to the model
        result = await self._send(client, call, run)
        if returns and is_read:
            return fact_of(result, remote, returns, self._max_bytes)
        if result.is_error:
            raise (Refusal if call.atomic and is_only_try else UnknownOutcome)(complaint(result))
        return effects_fact(result, remote, returns, self._max_bytes) if returns else None

    async def _send(self, client: "Client", call: McpTool, run: RunInfo) -> "CallToolResult":
        from mcp import MCPError
        from mcp_types import INVALID_PARAMS, CallToolResult, TextContent

        meta: Any = {"stategate/workflow-id": run.workflow_id}
        meta |= {"stategate/idempotency-key": run.key} if run.key else {}
        try:
            async with asyncio.timeout(self._timeout.total_seconds()):
                return await client.call_tool(call.__remote__.name, arguments_of(call), meta=meta)
        except Exception as error:
            if isinstance(error, MCPError) and error.code == INVALID_PARAMS:
                return CallToolResult(content=[TextContent(text=error.message)], is_error=True)
            raise UnknownOutcome(f"{self._address} gave no answer ({cause(error)})") from None
