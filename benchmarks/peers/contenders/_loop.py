"""A hand-written agent loop, for the contenders that bring durability but no agent."""

import inspect
import json
from collections.abc import Awaitable, Callable
from typing import Any

from openai import AsyncOpenAI

from benchmarks.peers.contenders import MODEL, _tools

Message = dict[str, Any]


def _schema(tool: Callable[..., str]) -> dict[str, Any]:
    properties = {
        name: {"type": "integer" if parameter.annotation is int else "string"}
        for name, parameter in inspect.signature(tool).parameters.items()
        if name != "run"
    }
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    function = {"name": tool.__name__, "description": tool.__doc__, "parameters": parameters}
    return {"type": "function", "function": function}


SCHEMAS: dict[str, Any] = {
    agent: [_schema(tool) for tool in tools] for agent, tools in _tools.BY_AGENT.items()
}
_client = AsyncOpenAI(max_retries=0)


async def ask_model(agent: str, messages: list[Any]) -> Message:
    reply = await _client.chat.completions.create(
        model=MODEL, messages=messages, tools=SCHEMAS[agent]
    )
    return reply.choices[0].message.model_dump(exclude_none=True)


def call_tool(run: str, function: dict[str, str]) -> str:
    return _tools.BY_NAME[function["name"]](run, **json.loads(function["arguments"]))


async def converse(
    agent: str,
    ask: Callable[[list[Message]], Awaitable[Message]],
    call: Callable[[dict[str, str]], Awaitable[str]],
    approval: Callable[[], Awaitable[object]],
) -> str:
    messages: list[Message] = [
        {"role": "system", "content": _tools.INSTRUCTIONS[agent]},
        {"role": "user", "content": _tools.PROMPT},
    ]
    while True:
        reply = await ask(messages)
        messages.append(reply)
        for tool_call in reply["tool_calls"]:
            if tool_call["function"]["name"] == _tools.REVIEWED:
                await approval()
            result = await call(tool_call["function"])
            if tool_call["function"]["name"] in _tools.WRITES:
                return result
            messages.append({"role": "tool", "tool_call_id": tool_call["id"], "content": result})
