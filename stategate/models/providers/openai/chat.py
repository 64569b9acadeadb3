"""The Chat Completions API."""

import re
from typing import Any

from stategate.models.messages import Call, Message, Prompt, Returned, Said, ToolSpec
from stategate.models.providers.openai import wire

PATH = "/chat/completions"

# These refuse `max_tokens`. Others get it, because Ollama ignores its successor.
_REASONING_MODEL = re.compile(r"gpt-[5-9]|o[0-9]")
_FAULTS = {
    "length": wire.CUT,
    "model_length": wire.CUT,
    "content_filter": wire.FILTERED,
    "error": wire.UNFINISHED,
    "abort": wire.UNFINISHED,
}
_SENT_BACK = ("extra_content", "reasoning_content", "reasoning_details")


def request(model: str, prompt: Prompt) -> dict[str, Any]:
    cap = "max_completion_tokens" if _REASONING_MODEL.match(model) else "max_tokens"
    body: dict[str, Any] = {
        "model": model,
        "messages": [_message(model, message) for message in prompt.messages],
        cap: prompt.max_tokens,
    }
    if prompt.tools:
        body["tools"] = [{"type": "function", "function": function(t)} for t in prompt.tools]
        body["tool_choice"] = "required" if prompt.must_call else "auto"
    if prompt.seed is not None:
        body["seed"] = prompt.seed
    return body


def function(tool: ToolSpec) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def _message(model: str, message: Message) -> dict[str, Any]:
    if isinstance(message, Said):
        return {"role": message.role, "content": message.text}
    if isinstance(message, Returned):
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    if not message.calls:
        return {"role": "assistant", "content": message.text}
    calls = [
        {
            **wire.kept(model, call.extra),
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments},
        }
        for call in message.calls
    ]
    said = {"role": "assistant", "content": message.text or None, "tool_calls": calls}
    return wire.kept(model, message.extra) | said


def read(model: str, prompt: Prompt, body: Any) -> wire.Draft:
    choice = body["choices"][0]
    message = choice["message"]
    text = wire.read_text(message.get("content"))
    if message.get("refusal"):
        return wire.Draft(wire.read_text(message["refusal"]), fault=wire.REFUSED)
    if fault := _FAULTS.get(choice.get("finish_reason")):
        return wire.Draft(text, fault=fault)
    calls = tuple(_call(model, call) for call in message.get("tool_calls") or ())
    extra = {key: message[key] for key in _SENT_BACK if message.get(key)}
    return wire.Draft(text, calls, extra=wire.keep(model, extra))


def _call(model: str, call: Any) -> Call:
    named = call["function"]
    extra = {k: v for k, v in call.items() if k not in ("id", "type", "function", "index")}
    return wire.read_call(
        call.get("id"), named["name"], named.get("arguments"), wire.keep(model, extra)
    )
