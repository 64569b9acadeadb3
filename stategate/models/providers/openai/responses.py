"""The Responses API, used without state: nothing is stored with the provider."""

import re
from typing import Any

from stategate.models.messages import Message, Prompt, Returned, Said
from stategate.models.providers.openai import chat, wire

PATH = "/responses"

# Models that do not reason may refuse a request for their reasoning.
_PLAIN_MODEL = re.compile(r"(ft:)?gpt-[34]|.*chat")
_FAULTS = {"max_output_tokens": wire.CUT, "content_filter": wire.FILTERED}


def request(model: str, prompt: Prompt) -> dict[str, Any]:
    body: dict[str, Any] = {
        "model": model,
        "input": [item for message in prompt.messages for item in _items(model, message)],
        "max_output_tokens": prompt.max_tokens,
        "store": False,
    }
    if not _PLAIN_MODEL.match(model):
        body["include"] = ["reasoning.encrypted_content"]
    if prompt.tools:
        # Strict mode takes only a part of JSON Schema, and the gate validates anyway.
        body["tools"] = [
            {"type": "function", "strict": False, **chat.function(tool)} for tool in prompt.tools
        ]
        body["tool_choice"] = "required" if prompt.must_call else "auto"
    return body


def _items(model: str, message: Message) -> list[dict[str, Any]]:
    if isinstance(message, Said):
        return [{"role": message.role, "content": message.text}]
    if isinstance(message, Returned):
        return [
            {"type": "function_call_output", "call_id": message.call_id, "output": message.text}
        ]
    said = [{"role": "assistant", "content": message.text}] if message.text else []
    calls = [
        {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments,
        }
        for call in message.calls
    ]
    reasoning = wire.kept(model, message.extra).get("reasoning", []) if calls else []
    return [*reasoning, *said, *calls]


def read(model: str, prompt: Prompt, body: Any) -> wire.Draft:
    items = body["output"]
    if not isinstance(items, list):
        raise ValueError("no output")
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    text = wire.read_text(parts)
    if refusals := [part["refusal"] for part in parts if part["type"] == "refusal"]:
        return wire.Draft("".join(refusals), fault=wire.REFUSED)
    if any(part.get("status") not in (None, "completed") for part in (body, *items)):
        reason = (body.get("incomplete_details") or {}).get("reason", "")
        return wire.Draft(text, fault=_FAULTS.get(reason, wire.UNFINISHED))
    calls = tuple(
        wire.read_call(item.get("call_id"), item["name"], item.get("arguments"), {})
        for item in items
        if item["type"] == "function_call"
    )
    reasoning = [i for i in items if i["type"] == "reasoning" and i.get("encrypted_content")]
    extra = wire.keep(model, {"reasoning": reasoning} if reasoning else {})
    return wire.Draft(text, calls, extra=extra)
