"""One message of a log, whichever library wrote it. What is not understood is refused."""

import json
import re
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from stategate.errors import InputError
from stategate.jsondata import Json
from stategate.text import clip

# Decimal keeps an amount's digits as they were written.
DECODER = json.JSONDecoder(parse_float=Decimal)

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "request"), "user"),
    **dict.fromkeys(("assistant", "ai", "response"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
# Kinds of parts, with "_" for "-".
_TEXTS = {"text", "input_text", "output_text", "user_prompt"}
_HOSTED = re.compile(r"(web_search|file_search|code_interpreter|image_generation)_call")
_CALL = re.compile(
    r"(server_|mcp_)?tool_use|(builtin_|server_|invalid_|custom_)?tool_call|function_call"
)
_RESULT = re.compile(
    r"(\w+_)?tool_result|(builtin_)?tool_return|(server_)?tool_call_response"
    r"|(function|custom_tool)_call_output|tool_error|retry_(prompt|feedback)"
)
_INERT = re.compile(
    r"(redacted_)?(thinking|reasoning)|refusal|compaction|step_start|system_prompt|speech"
    r"|(input_)?(image|audio|video|file|document)(_url|_data)?|binary|blob|uri|media|text_plain"
    r"|source(_url|_document)?|search_result|cache_point|data_.+|mcp_list_tools"
    r"|(tool|mcp)_approval_(request|response)|instruction(_\w+)?"
    r"|(capability_load|model_settings|tool_availability)_delta"
)
_LISTS_OF_CALLS = ("tool_calls", "invalid_tool_calls", "toolCalls")
_READ = {*_LISTS_OF_CALLS, "function_call", "toolInvocations", "tool_call_chunks"}
_NAMES_CALLS = re.compile(r"(tool|function)_?(call|use|invocation|request)s?|actions?", re.I)
_RESULT_KEYS = ("output", "result", "response")
_ID_KEYS = ("tool_call_id", "toolCallId", "tool_use_id", "call_id")
_NOT_RUN = {"error", "failed", "denied", "retried", "skipped", "output-error", "output-denied"}


@dataclass
class Call:
    id: str
    tool: str
    arguments: str
    result: str | None = None  # None if the recording has no reply to it


@dataclass(frozen=True)
class Reply:
    id: str
    tool: str
    result: str | None


@dataclass(frozen=True)
class Message:
    role: str
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)


def is_message(raw: Any) -> bool:
    if not isinstance(raw, dict) or "messages" in raw:
        return False
    return "role" in raw or _role(_unwrapped(raw)) is not None or _is_item(raw)


def message_of(raw: Any) -> Message:
    if not isinstance(raw, dict):
        raise InputError("it is not an object")
    raw = _unwrapped(raw)
    role = _role(raw)
    if role is None and _is_item(raw):
        return _of_parts("assistant", [raw])
    if role is None and _kind(raw) not in ("", "message"):
        raise InputError(f"its type {clip(_kind(raw), 40)!r} is not understood")
    if role is None:
        raise InputError('it needs a "role" out of system, developer, user, assistant, tool')
    content = raw.get("parts") or raw.get("content")
    if role == "tool" and not _holds_results(content):
        return Message(role, _text(content), replies=[_reply(raw, content)])
    message = _of_parts(role, _listed(content))
    for calls in _calls_beside(raw):  # LangChain has a call up to three times
        known = {each.id or each.tool for each in message.calls}
        message.calls.extend(each for each in calls if (each.id or each.tool) not in known)
    return message


def _unwrapped(raw: Json) -> Json:
    """LangChain's envelopes, and a choice's."""
    match raw:
        case {"lc": _, "id": [*_, str(name)], "kwargs": dict(fields)}:
            return fields | {"type": name}
        case {"type": str(name), "data": {"content": _} as fields}:
            return {**fields, "type": name}
        case {"message": {"role": _} as message}:
            return dict(message)
    return raw


def _role(raw: Json) -> str | None:
    name = str(_first(raw, "role", "kind", "type")).strip().lower()
    return _ROLES.get(name.removesuffix("chunk").removesuffix("message"))


def _kind(part: Json) -> str:
    return str(_first(part, "part_kind", "type", "kind") or "").replace("-", "_")


def _is_item(raw: Json) -> bool:
    """The Responses API has parts in the place of messages."""
    kind = _kind(raw)
    return kind == "mcp_call" or any(p.fullmatch(kind) for p in (_CALL, _RESULT, _HOSTED, _INERT))


def _holds_results(content: Any) -> bool:
    kinds = [_kind(each) if isinstance(each, dict) else "" for each in _listed(content)]
    return any(_RESULT.fullmatch(each) or each == "tool_approval_response" for each in kinds)


def _of_parts(role: str, parts: list[Any]) -> Message:
    texts: list[str] = []
    calls: list[Call] = []
    replies: list[Reply] = []
    for part in parts:
        if isinstance(part, str):
            texts.append(part)
            continue
        if not isinstance(part, dict):
            raise InputError("its content has to be text or parts")
        kind = _kind(part)
        if kind in _TEXTS:
            texts.append(_of_parts(role, _listed(_first(part, "text", "content"))).text)
        elif _CALL.fullmatch(kind):
            calls.append(_call(part))
        elif _HOSTED.fullmatch(kind):
            calls.append(_call({**part, "name": kind.removesuffix("_call")}))
        elif kind == "tool_invocation":
            calls.append(_call_with_result(part.get("toolInvocation")))
        elif kind in ("dynamic_tool", "mcp_call") or ("state" in part and kind.startswith("tool_")):
            calls.append(_call_with_result({"name": str(part.get("type"))[5:], **part}))
        elif _RESULT.fullmatch(kind):
            if part.get("tool_name") or not kind.startswith("retry"):  # else it is about a text
                replies.append(_reply(part, _first(part, *_RESULT_KEYS, "content")))
        elif not _INERT.fullmatch(kind):
            raise InputError(f"a part of type {clip(kind, 40)!r} is not understood")
    text = "".join(texts)
    # What a tool returned is never the user's words, though it may come in the user's turn.
    return Message("tool" if replies and not (text or calls) else role, text, calls, replies)


def _calls_beside(raw: Json) -> list[list[Call]]:
    more = raw.get("additional_kwargs")
    found = []
    for holder in (raw, more) if isinstance(more, dict) else (raw,):
        for key in (key for key in holder.keys() - _READ if holder[key]):
            if _NAMES_CALLS.fullmatch(key):
                raise InputError(f"its {key!r} is not understood")
        found += [list(map(_call, _listed(holder.get(key)))) for key in _LISTS_OF_CALLS]
        found.append(list(map(_call, _listed(holder.get("function_call") or None))))
        found.append(list(map(_call_with_result, _listed(holder.get("toolInvocations")))))
    return found


def _call(raw: Any) -> Call:
    function = _first(raw, "function", "custom") or raw if isinstance(raw, dict) else None
    name = _first(function, "toolName", "tool_name", "name") if isinstance(function, dict) else None
    if not isinstance(function, dict) or not isinstance(name, str):
        raise InputError("a tool call has no function name")
    arguments = _first(function, "arguments", "args", "input", "rawInput")
    text = arguments if isinstance(arguments, str) else as_json(arguments or {})
    return Call(str(_first(raw, *_ID_KEYS, "id") or ""), name, text)


def _call_with_result(raw: Any) -> Call:
    call, result = _call(raw), _first(raw, *_RESULT_KEYS)
    if result is not None or _has_failed(raw):
        call.result = _reply(raw, result).result
    return call


def _reply(raw: Json, content: Any) -> Reply:
    has_failed = _has_failed(raw)
    match content:
        case {"type": "error-text" | "error-json" | "execution-denied"}:
            has_failed, content = True, _first(content, "value", "reason")
        case {"type": "text" | "json" | "content", "value": value} if "toolCallId" in raw:
            content = value
    text = f"Error: {_text(content)}" if has_failed else _text(content)
    # A tool's message may have an id of its own, which is not its call's.
    keys = (*_ID_KEYS, "id") if _RESULT.fullmatch(_kind(raw)) else _ID_KEYS
    return Reply(
        str(_first(raw, *keys) or ""),
        str(_first(raw, "toolName", "tool_name", "name") or ""),
        None if raw.get("outcome") == "interrupted" else text,
    )


def _has_failed(raw: Json) -> bool:
    return (
        bool(raw.get("is_error") or raw.get("isError") or raw.get("error"))
        or any(str(raw.get(key)) in _NOT_RUN for key in ("status", "outcome", "state"))
        or _kind(raw).startswith("retry")
    )


def _text(content: Any) -> str:
    """A result, which is text, parts or data."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(isinstance(each, dict) for each in content):
        texts = [each.get("text") for each in content if _kind(each) in _TEXTS]
        is_parts = all(_kind(each) in _TEXTS or _INERT.fullmatch(_kind(each)) for each in content)
        if is_parts and texts and all(isinstance(each, str) for each in texts):
            return "".join(texts)
    return as_json(content)


def _first(raw: Json, *keys: str) -> Any:
    return next((raw[key] for key in keys if raw.get(key) is not None), None)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def as_json(value: Any) -> str:
    """JSON in which each number has the digits that it was read with."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(k)}:{as_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(as_json, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value)
