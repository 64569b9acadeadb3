"""The Responses API, used without state: nothing is stored with the provider."""

import re
from typing import Any

from stategate.models.messages import Media, Message, Prompt, Returned, Said
from stategate.models.providers import wire
from stategate.models.providers.endpoint import Endpoint
from stategate.models.providers.openai import chat

PATH = "/responses"
STREAMED = {"stream": True}

# Models that do not reason may refuse a request for their reasoning.
_PLAIN_MODEL = re.compile(r"(ft:)?gpt-[34]|.*chat")
_FAULTS = {"max_output_tokens": wire.CUT, "content_filter": wire.FILTERED}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


def request(endpoint: Endpoint, prompt: Prompt) -> dict[str, Any]:
    model, is_forced = endpoint.model, prompt.must_call and endpoint.is_openai
    messages = prompt.messages if is_forced else wire.asking_for_a_call(prompt)
    body: dict[str, Any] = {
        "model": model,
        "input": [item for message in messages for item in _items(model, message)],
        "max_output_tokens": prompt.max_tokens,
        "store": False,
        "reasoning": endpoint.effort and {"effort": endpoint.effort},
    }
    if not _PLAIN_MODEL.match(model):
        body["include"] = ["reasoning.encrypted_content"]
    if prompt.tools:
        # Strict mode takes only a part of JSON Schema, and the gate validates anyway.
        body["tools"] = [
            {"type": "function", "strict": False, **chat.function(tool)} for tool in prompt.tools
        ]
        body["tool_choice"] = "required" if is_forced else None
    return body


def _items(model: str, message: Message) -> list[dict[str, Any]]:
    if isinstance(message, Returned):
        return [
            {"type": "function_call_output", "call_id": message.call_id, "output": message.text}
        ]
    if isinstance(message, Said) and message.role != "assistant":
        parts = [{"type": "input_text", "text": message.text}, *map(_part, message.media)]
        return [{"role": message.role, "content": parts if message.media else message.text}]
    kept = wire.kept(model, message.extra)
    said = (kept.get("messages") or [{"content": message.text}]) if message.text else []
    calls = [
        {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments,
        }
        for call in (() if isinstance(message, Said) else message.calls)
    ]
    reasoning = kept.get("reasoning", []) if calls else []
    return [*reasoning, *({"role": "assistant", **each} for each in said), *calls]


def _part(media: Media) -> dict[str, Any]:
    if media.is_image:
        return {"type": "input_image", "image_url": media.url, "detail": "auto"}
    return {"type": "input_file", "filename": "document.pdf", "file_data": media.url}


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
    reasoning = [i for i in items if i["type"] == "reasoning" and _is_readable_again(i)]
    phased = [
        {"content": wire.read_text(item["content"]), "phase": item["phase"]}
        for item in items
        if item["type"] == "message" and item.get("phase")
    ]
    extra = {"reasoning": reasoning if calls else [], "messages": phased}
    return wire.Draft(text, calls, extra=wire.keep(model, {k: v for k, v in extra.items() if v}))


def _is_readable_again(reasoning: dict[str, Any]) -> bool:
    """One that has only an id refers to what the server was told not to store."""
    return bool(reasoning.get("encrypted_content") or reasoning.get("content"))


class Stream:
    """The last event holds the whole response, so the others are needed only for the words."""

    def __init__(self, prompt: Prompt) -> None:
        self._words = ""
        self._whole: dict[str, Any] | None = None

    def add(self, data: str) -> None:
        event = {} if data.strip() == "[DONE]" else wire.parse(data)
        if event.get("type") == "response.output_text.delta":
            self._words += event["delta"]
        elif event.get("type") in _ENDINGS:
            self._whole = event["response"]
        elif event.get("type") == "error" or event.get("error"):
            self._whole = {"error": event.get("error") or event}

    def words(self) -> str:
        return self._words

    def whole(self) -> dict[str, Any] | None:
        return self._whole
