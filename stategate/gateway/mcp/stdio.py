"""An agent on stdio, for the one client that started this process."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from typing import Any

from mcp.server.stdio import stdio_server

from stategate import daemons
from stategate.agent.agent import Agent
from stategate.agent.approvers import Approvers
from stategate.errors import InputError
from stategate.gateway.mcp.seats import Seat, seat_for
from stategate.gateway.mcp.server import server_for
from stategate.gateway.mcp.verbatim import with_its_text
from stategate.gateway.runs import Gateway
from stategate.gateway.tokens import Application, Caller, OneRun
from stategate.inbox import Access, Desk
from stategate.runtime.connection import connect
from stategate.storage import Database


async def serve_stdio(agent: Agent, database: Database, where: Caller | str) -> None:
    """As a caller, or in the run with this id, until the client closes stdin."""
    taken: list[Seat] = []

    async def seat() -> Seat:
        if not taken:
            client, nobody = await connect(), Approvers()
            desk = Desk([agent], database, client, nobody)
            gateway = Gateway([agent], client, desk, Access(nobody), token=None)
            who = where if isinstance(where, Caller) else await _run(gateway, where)
            taken.append(seat_for(gateway, who, agent.name))
        return taken[0]

    # A desktop client starts a caller's server once, and maybe before Temporal is there.
    if not isinstance(where, Caller):
        await seat()
    server = server_for(agent, seat, opens_runs=isinstance(where, Caller))
    lines: Any = _lines()
    async with stdio_server(lines) as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


async def _run(gateway: Gateway, id: str) -> OneRun:
    started = await gateway.started(await gateway.run(Application(), id))
    if not started.proposer:
        raise InputError(f'a model proposes in {id!r}: open a run with proposer="caller"')
    return OneRun(started.agent, id, started.run_id)


async def _lines() -> AsyncIterator[str]:
    """On a reader of its own, since one that is still being read would hold up the exit."""
    stdin = os.fdopen(sys.stdin.fileno(), "rb", closefd=False)
    while line := await asyncio.wrap_future(daemons.submit(stdin.readline)):
        yield with_its_text(line).decode(errors="replace")
