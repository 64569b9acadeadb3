"""The tools that a client is shown. They never change, since many clients list them only once."""

from collections.abc import Container
from dataclasses import dataclass
from functools import cache

from mcp_types import Tool, ToolAnnotations
from pydantic import Field

from stategate.agent.agent import Agent
from stategate.graph.faults import rules_of
from stategate.graph.parameters import parameters_of, portable
from stategate.graph.tools import ToolInfo
from stategate.jsondata import Record

_KEY = {
    "type": "string",
    "description": "Leave it out, except to repeat the last change on purpose: then give a new, "
    "random text. Calls with the same one act once.",
}
_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_STEERS = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)


class Wait(Record):
    key: str = Field(min_length=1, max_length=200, description="Of the call that waits.")
    # Some clients give up on any call after 5 seconds, and most after 60.
    seconds: int = Field(default=4, ge=0, le=45, description="The longest to wait this time.")


@dataclass(frozen=True)
class Catalog:
    instructions: str
    tools: list[Tool]
    wait: str  # the names of the server's own tools
    open: str | None
    keys: dict[str, str]  # by tool, the argument that holds its key


@cache
def catalog_of(agent: Agent, *, opens_runs: bool) -> Catalog:
    rules = rules_of(agent.graph)
    offers = dict.fromkeys(name for node in rules.nodes.values() for name in node.offers)
    infos = [rules.tools[name] for name in offers]
    keys = {
        each.name: _free("idempotency_key", [*each.tool.model_fields, *_properties(each)])
        for each in infos
        if each.kind in ("write", "effect")
    }
    tools = [_tool(each, keys.get(each.name)) for each in infos]
    wait, open = _free("wait_for_decision", rules.tools), None
    if opens_runs and rules.input.model_fields:
        open = _free("open_run", rules.tools)
        about = "Open a run, in which the other tools then act. The same input finds the open run."
        schema = portable(parameters_of(rules.input, ()))
        tools.insert(
            0, Tool(name=open, description=about, input_schema=schema, annotations=_STEERS)
        )
    about = "Wait for a person's decision on a call whose verdict is `waiting`, and get its result."
    schema = parameters_of(Wait, ())
    tools.append(Tool(name=wait, description=about, input_schema=schema, annotations=_READS))
    how = (
        "A gate rules on each call. Each answer has a `verdict`, and names the tools that are "
        f"`offered` now: any other is denied. After the verdict `waiting`, call {wait}."
    )
    begin = f" Begin with {open}." if open else ""
    return Catalog(f"{agent.instructions}\n\n{how}{begin}", tools, wait, open, keys)


def _tool(info: ToolInfo, key: str | None) -> Tool:
    schema = info.parameters | {"properties": _properties(info) | ({key: _KEY} if key else {})}
    hints = ToolAnnotations(
        read_only_hint=info.kind == "read",
        destructive_hint=info.kind in ("write", "effect"),
        open_world_hint=info.kind == "effect" or (info.kind == "read" and info.tool.untrusted),
    )
    return Tool(
        name=info.name, description=info.description, input_schema=schema, annotations=hints
    )


def _properties(info: ToolInfo) -> dict[str, object]:
    return dict(info.parameters["properties"])


def _free(name: str, taken: Container[str]) -> str:
    """The agent's own names come first."""
    return _free(f"stategate_{name}", taken) if name in taken else name
