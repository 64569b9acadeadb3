"""Stand-ins for Gemini, by its own API and by Google Cloud's."""

import base64
import json
import re

from google.genai import types
from pydantic import ValidationError

from stategate.models.messages import Call, Called, Returned, Said
from tests.models.stand_ins import base
from tests.models.stand_ins.base import Refused, StandIn, require

SIGNATURE = b"\xfb\xff signed"
# What Google says to send with a call that Gemini did not make.
_EXEMPT = (b"skip_thought_signature_validator", b"context_engineering_is_the_way_to_go")
_FIELDS = {
    "contents": types.Content,
    "systemInstruction": types.Content,
    "tools": types.Tool,
    "toolConfig": types.ToolConfig,
    "generationConfig": types.GenerationConfig,
    "safetySettings": types.SafetySetting,
}


class Gemini(StandIn):
    name, key_header = "google:gemini-3-flash-preview", "x-goog-api-key"
    path = "/v1beta/models/"

    def is_streamed(self, path, body):
        return "stream" in path

    def read(self, path, headers, body):
        method = r"[\w.-]+:(generateContent|streamGenerateContent\?alt=sse)"
        require(re.fullmatch(self.path + method, path), f"no such path: {path}")
        typed = {name: _typed(name, value) for name, value in body.items()}
        require(abs(typed["generationConfig"][0].seed or 0) < 2**31, "the seed is no int32")
        turns = zip(typed["contents"], [*typed["contents"][1:], None], strict=True)
        roles = [  # The user may speak straight after the results of calls.
            turn.role
            for turn, later in turns
            if not (later and later.role == "user" and any(p.function_response for p in turn.parts))
        ]
        base.require_alternation(roles, "model")
        messages = [
            Said("system", _text(each.parts)) for each in typed.get("systemInstruction", ())
        ]
        for content in typed["contents"]:
            require(content.parts, "empty content")
            messages += _messages(content)
        tools = [f.name for tool in typed.get("tools", ()) for f in tool.function_declarations]
        return tools, messages

    def _parts(self, text, calls):
        signed = {"thoughtSignature": base64.b64encode(SIGNATURE).decode()}
        yield {"text": base.THOUGHT, "thought": True}
        yield from ({"text": word} for word in base.words(text))
        for index, c in enumerate(calls):
            called = {"id": c.id, "name": c.name, "args": base.verbatim(c.arguments)}
            yield {"functionCall": called} | ({} if index else signed)
        if not calls:
            yield {"text": ""} | signed

    def _reply(self, parts, reason):
        candidate = {"content": {"role": "model", "parts": parts}}
        usage = {
            "promptTokenCount": base.FRESH + base.READ + base.WRITTEN,
            "cachedContentTokenCount": base.READ,
            "candidatesTokenCount": base.GIVEN - 10,
            "thoughtsTokenCount": 10,
        }
        ending = {"finishReason": reason} if reason else {}
        return {"candidates": [candidate | ending], "usageMetadata": usage}

    def whole(self, body, text, calls, reason):
        return self._reply(list(self._parts(text, calls)), reason or "STOP")

    def stream(self, body, text, calls, reason):
        *parts, last = self._parts(text, calls)
        yield from (base.event(self._reply([part], None)) for part in parts)
        yield base.event(self._reply([last], reason or "STOP"))


class GoogleCloud(Gemini):
    name, path = "google-cloud:gemini-3-flash-preview", "/v1beta1/publishers/google/models/"


def _typed(name, value):
    require(name in _FIELDS, f"{name}: unknown field")
    try:
        each = value if isinstance(value, list) else [value]
        return [_FIELDS[name].model_validate_json(json.dumps(item)) for item in each]
    except ValidationError as error:
        raise Refused(str(error)) from None


def _text(parts):
    return "".join(part.text or "" for part in parts if not part.thought)


def _messages(content):
    if called := [part for part in content.parts if part.function_call]:
        is_own = (called[0].function_call.id or "").startswith("call_")
        allowed = (SIGNATURE,) if is_own else (SIGNATURE, *_EXEMPT)
        require(called[0].thought_signature in allowed, "a call lacks its thought signature")
        made = (part.function_call for part in called)
        calls = tuple(Call(f.id or f.name, f.name, json.dumps(f.args)) for f in made)
        return [Called(_text(content.parts), calls)]
    answers = [part.function_response for part in content.parts if part.function_response]
    results = [Returned(f.id or f.name, str(next(iter(f.response.values())))) for f in answers]
    role, text = "assistant" if content.role == "model" else "user", _text(content.parts)
    return [*results, *([Said(role, text)] if text else [])]
