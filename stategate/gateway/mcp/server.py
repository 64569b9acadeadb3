"""An agent's MCP server, for any transport: a call goes to the gate, and its ruling comes back."""

import json
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from importlib.metadata import version
from typing import Any, cast

from mcp.server.lowlevel import Server
from mcp_types import CallToolRequestParams, CallToolResult, ListToolsResult, TextContent

from stategate.agent.agent import Agent
from stategate.engine.callers import MADE_BEFORE
from stategate.errors import InputError, StategateError
from stategate.gate.rulings import Ruling
from stategate.gate.signals import read_proposal
from stategate.gateway.mcp.catalog import Catalog, Wait, catalog_of
from stategate.gateway.mcp.seats import InOwnRuns, NoRun, Seat, needs_input
from stategate.gateway.mcp.verbatim import arguments_in
from stategate.gateway.refusals import invalid, refusal_for
from stategate.graph.faults import rules_of
from stategate.jsondata import MAX_INPUT_BYTES, Json, as_written, load_exact, validate
from stategate.prompt.results import UNTRUSTED

_KEY = "stategate/idempotency-key"
_VERSION = version("stategate")


def server_for(
    agent: Agent,
    seat: Callable[[], Awaitable[Seat]],
    *,
    opens_runs: bool,
    wait: Callable[[Coroutine[Any, Any, Json]], Awaitable[Json]] = lambda answer: answer,
) -> Server:
    """Only a call asks for the seat. `wait` may cut a wait for a decision short."""
    catalog = catalog_of(agent, opens_runs=opens_runs)

    async def list_tools(context: Any, params: Any) -> ListToolsResult:
        return ListToolsResult(tools=catalog.tools)

    async def call_tool(context: Any, params: CallToolRequestParams) -> CallToolResult:
        try:
            answer = _answer(await seat(), catalog, params.name, params.meta or {})
            told = await (wait(answer) if params.name == catalog.wait else answer)
        except StategateError as error:
            advice = {"next": f"Call {catalog.open}."} if isinstance(error, NoRun) else {}
            return _result(refusal_for(error).as_json() | advice, is_error=True)
        return _result(told, is_error=told.get("verdict") == "denied")

    return Server(
        agent.name,
        version=_VERSION,
        instructions=catalog.instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


async def _answer(seat: Seat, catalog: Catalog, tool: str, meta: Mapping[str, Any]) -> Json:
    arguments, digits = arguments_in(meta)
    if tool == catalog.open:
        input = _valid(lambda: load_exact(as_written(arguments, digits), MAX_INPUT_BYTES))
        status = await cast(InOwnRuns, seat).open(input)
        return {"state": status.state, "offered": status.offered} | _prompt(seat, status.state)
    if tool == catalog.wait:
        wait = _valid(lambda: validate(Wait, {k: v for k, v in arguments.items() if v is not None}))
        return _told(seat, catalog, await seat.decided(wait.key, wait.seconds))
    chosen = arguments.pop(catalog.keys[tool], None) if tool in catalog.keys else None
    key = meta.get(_KEY, None if chosen == "" else chosen)
    call = {"tool": tool, "arguments": as_written(arguments, digits), "key": key}
    proposal = _valid(lambda: read_proposal(json.dumps(call)))
    ruling = await seat.propose(proposal)
    told = _told(seat, catalog, ruling)
    if MADE_BEFORE in (ruling.reason or "") and tool in catalog.keys:
        how = f"Only if it is meant to happen twice, send it with a new {catalog.keys[tool]}."
        return told | {"next": f"Nothing was done now: this is the earlier answer. {how}"}
    return told


def _valid(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except InputError as error:
        raise invalid(error) from None


def _told(seat: Seat, catalog: Catalog, ruling: Ruling) -> Json:
    """Some clients show a model the text and some the structure, so each holds all."""
    told = ruling.model_dump(mode="json") | (UNTRUSTED if ruling.untrusted else {})
    if ruling.verdict == "waiting":
        return told | {"next": f"Nothing more happens until then. Call {catalog.wait} with `key`."}
    if ruling.outcome and isinstance(seat, InOwnRuns):
        opener = catalog.open if needs_input(seat.agent) else "A further call"
        return told | {"next": f"This run has ended. {opener} opens a new one."}
    return told | (_prompt(seat, ruling.state) if ruling.offered else {})


def _prompt(seat: Seat, state: str | None) -> Json:
    node = rules_of(seat.agent.graph).nodes.get(state or "")
    return {"next": node.state.prompt} if node and node.state.prompt else {}


def _result(told: Json, *, is_error: bool) -> CallToolResult:
    """The text is JSON too, so no result can pass for the gate's own words."""
    brief = {k: v for k, v in told.items() if v or k == "offered"}
    text = TextContent(text=json.dumps(brief, ensure_ascii=False))
    return CallToolResult(content=[text], structured_content=told, is_error=is_error)
