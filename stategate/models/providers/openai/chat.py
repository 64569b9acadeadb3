"""The Chat Completions API."""

import re
from typing import Any

from stategate.models.messages import Call, Media, Message, Prompt, Returned, Said, ToolSpec
from stategate.models.providers import wire
from stategate.models.providers.endpoint import Endpoint
from stategate.models.providers.openai.chunks import Stream as Stream
from stategate.models.providers.thoughts import spoken

PATH = "/chat/completions"
STREAMED = {"stream": True, "stream_options": {"include_usage": True}}

# These refuse `max_tokens`. Others get it, because Ollama ignores its successor.
_REASONING_MODEL = re.compile(r"gpt-[5-9]|o[0-9]")
_FAULTS = {
    "length": wire.CUT,
    "model_length": wire.CUT,
    "content_filter": wire.FILTERED,
    "error": wire.UNFINISHED,
    "abort": wire.UNFINISHED,
}
# Whatever else a server puts in a message, such as its reasoning, goes back to it.
_STANDARD = {"role", "content", "tool_calls", "function_call", "refusal", "annotations", "audio"}


def request(endpoint: Endpoint, prompt: Prompt) -> dict[str, Any]:
    model, is_forced = endpoint.model, prompt.must_call and endpoint.is_openai
    cap = "max_completion_tokens" if _REASONING_MODEL.match(model) else "max_tokens"
    messages = prompt.messages if is_forced else wire.asking_for_a_call(prompt)
    body: dict[str, Any] = {
        "model": model,
        "messages": [_message(model, message) for message in messages],
        cap: prompt.max_tokens,
        "seed": prompt.seed,
        "reasoning_effort": endpoint.effort,
    }
    if prompt.tools:
        body["tools"] = [{"type": "function", "function": function(t)} for t in prompt.tools]
        body["tool_choice"] = "required" if is_forced else None
    return body


def bridged(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """For servers that want the assistant to speak between a result and the user."""
    made: list[dict[str, Any]] = []
    for message in messages:
        if made and (made[-1]["role"], message["role"]) == ("tool", "user"):
            made.append({"role": "assistant", "content": "OK"})
        made.append(message)
    return made


def added_fields(messages: list[dict[str, Any]]) -> set[str]:
    """Those that came from the server, and go back to it."""
    return {key for each in messages if each["role"] == "assistant" for key in each} - _STANDARD


def function(tool: ToolSpec) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def _message(model: str, message: Message) -> dict[str, Any]:
    if isinstance(message, Returned):
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    kept = wire.kept(model, message.extra)
    if isinstance(message, Said):
        parts = [{"type": "text", "text": message.text}, *map(_part, message.media)]
        return {"role": message.role, "content": parts if message.media else message.text} | kept
    calls = [
        {
            **wire.kept(model, call.extra),
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments},
        }
        for call in message.calls
    ]
    if not calls:
        return {"role": "assistant", "content": message.text}
    return {"role": "assistant", "content": message.text or None, "tool_calls": calls} | kept


def _part(media: Media) -> dict[str, Any]:
    if media.is_image:
        return {"type": "image_url", "image_url": {"url": media.url}}
    return {"type": "file", "file": {"filename": "document.pdf", "file_data": media.url}}


def read(model: str, prompt: Prompt, body: Any) -> wire.Draft:
    choice = body["choices"][0]
    message = choice["message"]
    text = wire.read_text(content := message.get("content"))
    if message.get("refusal"):
        return wire.Draft(wire.read_text(message["refusal"]), fault=wire.REFUSED)
    if fault := _FAULTS.get(choice.get("finish_reason")):
        return wire.Draft(text, fault=fault)
    calls = tuple(_call(model, call) for call in message.get("tool_calls") or ())
    extra = {k: v for k, v in message.items() if k not in _STANDARD and v not in (None, [], {})}
    if spoken(text) != text or isinstance(content, list):  # It holds reasoning.
        extra["content"] = content
    return wire.Draft(text, calls, extra=wire.keep(model, extra))


def _call(model: str, call: Any) -> Call:
    named = call["function"]
    extra = {k: v for k, v in call.items() if k not in ("id", "type", "function", "index")}
    return wire.read_call(
        call.get("id"), named["name"], named.get("arguments"), wire.keep(model, extra)
    )
