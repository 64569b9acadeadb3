"""Our messages as pydantic-ai's, and what of its reply is kept to be sent back."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_ai import messages as ai

from stategate.errors import InputError
from stategate.jsondata import load_arguments
from stategate.models.messages import Call, Called, Message, Returned, Said
from stategate.models.providers import wire

_KEPT = ("id", "signature", "provider_name", "provider_details")


def layout(response: ai.ModelResponse) -> dict[str, Any]:
    """A reply's parts in order, with their reasoning and signatures but not their words."""
    parts = [
        {"kind": part.part_kind}
        | {name: value for name in _KEPT if (value := getattr(part, name, None))}
        | ({"content": part.content} if isinstance(part, ai.ThinkingPart) else {})
        for part in response.parts
    ]
    is_needed = any("signature" in part or "provider_details" in part for part in parts)
    return {"parts": parts, "provider": response.provider_name} if is_needed else {}


def translated(model: str, messages: Sequence[Message], passing: int) -> list[ai.ModelMessage]:
    """A cache is read only up to a mark, so one goes before the `passing` messages at the end."""
    history: list[ai.ModelMessage] = []
    names: dict[str, str] = {}
    for number, message in enumerate(messages):
        part: ai.ModelRequestPart
        if isinstance(message, Returned):
            name = names.get(message.call_id, "tool")
            part = ai.ToolReturnPart(name, message.text, message.call_id)
        elif isinstance(message, Called) or message.role == "assistant":
            kept = wire.kept(model, message.extra)
            if parts := list(_parts(message, kept.get("parts", []))):
                history.append(ai.ModelResponse(parts, provider_name=kept.get("provider")))
                calls = message.calls if isinstance(message, Called) else ()
                names |= {call.id: _name(call) for call in calls}
            continue
        elif message.role == "system":
            part = ai.SystemPromptPart(message.text)
        else:
            media = [ai.BinaryContent(each.data, media_type=each.type) for each in message.media]
            # Vendors refuse a message without words.
            words = message.text if message.text.strip() else "(empty)"
            is_marked = number == len(messages) - passing and _is_from_user(messages[:number])
            part = ai.UserPromptPart([*([ai.CachePoint()] if is_marked else []), words, *media])
        if history and isinstance(last := history[-1], ai.ModelRequest):
            last.parts = [*last.parts, part]
        else:
            history.append(ai.ModelRequest([part]))
    return history


def _is_from_user(messages: Sequence[Message]) -> bool:
    """Of the last one. Not every vendor takes a mark after any other."""
    return any(
        isinstance(x, Returned) or (isinstance(x, Said) and x.role == "user") for x in messages[-1:]
    )


def _parts(message: Said | Called, kept: list[dict[str, Any]]) -> Iterator[ai.ModelResponsePart]:
    """The words and the calls come from the message, which may have been shortened since."""
    text = message.text if message.text.strip() else ""
    calls = list(message.calls) if isinstance(message, Called) else []
    if not (text or calls):
        return
    rest = [{"kind": "text"}, *[{"kind": "tool-call"}] * len(calls)]
    signed = next((p for p in kept if p["kind"] == "text" and "provider_details" in p), {})
    for part in (*kept, *rest):
        fields = {name: value for name, value in part.items() if name != "kind"}
        if part["kind"] == "thinking" and ("signature" in part or "provider_details" in part):
            yield ai.ThinkingPart(**fields)
        elif part["kind"] == "text" and text:
            yield ai.TextPart(text, **{k: v for k, v in signed.items() if k != "kind"})
            text = ""
        elif part["kind"] == "tool-call" and calls:
            call = calls.pop(0)
            yield ai.ToolCallPart(_name(call), _arguments(call), call.id, **fields)


def _name(call: Call) -> str:
    """Vendors refuse a history with a name that no tool could have."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "_"


def _arguments(call: Call) -> str | dict[str, str]:
    """They go back as an object, which cannot hold all that a model can write."""
    try:
        load_arguments(call.arguments)
        json.dumps(json.loads(call.arguments), allow_nan=False, ensure_ascii=False).encode()
    except (InputError, ValueError):
        return {ai.INVALID_JSON_KEY: call.arguments}
    return call.arguments
