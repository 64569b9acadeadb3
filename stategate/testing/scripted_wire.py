"""The server's side of the three APIs, for the scripted model."""

import base64
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from stategate.models.messages import Call, Called, Media, Message, Returned, Said, estimate_tokens
from stategate.models.model import Api
from stategate.models.providers.openai import schema
from stategate.models.providers.wire import ASK_FOR_A_CALL, read_text


def read_request(path: str, body: Any) -> tuple[Api, tuple[str, ...], tuple[Message, ...]]:
    """Which API a request uses, the tools that it offers, and its messages."""
    tools = tuple(tool.get("function", tool)["name"] for tool in body.get("tools") or ())
    if path.endswith("/responses"):
        return "responses", tools, _from_items(body["input"])
    messages = tuple(map(_from_chat, body["messages"]))
    shape = (body.get("response_format") or {}).get("json_schema", {})
    if shape.get("name") != "move":
        return "chat", tools, messages
    moves = [move["properties"] for move in shape["schema"]["anyOf"]]
    return "schema", tuple(m["tool"]["const"] for m in moves if "tool" in m), _from_text(messages)


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content).removesuffix(ASK_FOR_A_CALL)
    return read_text(content).removesuffix(ASK_FOR_A_CALL)


def _media(content: Any) -> tuple[Media, ...]:
    """No API carries a file's tokens."""
    found = []
    for part in content if isinstance(content, list) else ():
        url = part.get("image_url") or part.get("file", part).get("file_data") or ""
        url = url["url"] if isinstance(url, dict) else url
        kind, _, data = url.removeprefix("data:").partition(";base64,")
        found += [Media(kind, base64.b64decode(data), 0)] if data else []
    return tuple(found)


def _from_chat(message: Any) -> Message:
    text = _text(message.get("content"))
    if message["role"] == "tool":
        return Returned(message["tool_call_id"], text)
    if calls := message.get("tool_calls"):
        return Called(text, tuple(Call(call["id"], **call["function"]) for call in calls))
    return Said(message["role"], text, _media(message.get("content")))


def _from_items(items: Any) -> tuple[Message, ...]:
    if isinstance(items, str):
        return (Said("user", items),)
    messages: list[Message] = []
    for item in items:
        kind = item.get("type", "message")
        if kind == "message":
            messages.append(Said(item["role"], _text(item["content"]), _media(item["content"])))
        elif kind == "function_call_output":
            messages.append(Returned(item["call_id"], _text(item["output"])))
        elif kind == "function_call":
            _add_call(messages, Call(item["call_id"], item["name"], item["arguments"]))
    return tuple(messages)


def _add_call(messages: list[Message], call: Call) -> None:
    """Responses lists the words and the calls of one turn as items of their own."""
    match messages[-1:]:
        case [Called(text, calls)]:
            messages[-1] = Called(text, (*calls, call))
        case [Said("assistant", text)]:
            messages[-1] = Called(text, (call,))
        case _:
            messages.append(Called("", (call,)))


def _from_text(said: tuple[Message, ...]) -> tuple[Message, ...]:
    """Undo schema mode's rendering. It carries no ids, so calls get new ones."""
    *earlier, last = said
    if before_menu := last.text.rpartition(schema.MENU_HEADING)[0]:
        earlier.append(replace(last, text=before_menu))
    messages: list[Message] = []
    unanswered: list[Call] = []
    for message in earlier:
        if unanswered and message.text.startswith(schema.RESULT_HEADING):
            message = Returned(unanswered.pop(0).id, message.text.partition("\n")[2])
        elif isinstance(message, Said) and message.role == "assistant":
            calls = schema.read_move(message.text).calls
            unanswered = [replace(c, id=f"call_{len(messages)}_{i}") for i, c in enumerate(calls)]
            message = Called("", tuple(unanswered)) if calls else message
        messages.append(message)
    return tuple(messages)


def write_reply(api: Api, request: Any, text: str, calls: tuple[Call, ...]) -> dict[str, Any]:
    sent = json.dumps([request.get(k) for k in ("messages", "input", "tools")])
    sent, files = re.subn(r'"data:\w+/\w+;base64,[^"]*"', "", sent)
    taken = estimate_tokens(sent) + 1000 * files  # no model reads a file as base64
    given = 1 + estimate_tokens(text + "".join(call.name + call.arguments for call in calls))
    head = {"id": "scripted", "model": request.get("model")}
    if api == "responses":
        usage = {"input_tokens": taken, "output_tokens": given, "total_tokens": taken + given}
        return head | _response(text, calls) | {"usage": usage}
    usage = {"prompt_tokens": taken, "completion_tokens": given, "total_tokens": taken + given}
    return head | _completion(text, calls) | {"usage": usage}


def _completion(text: str, calls: tuple[Call, ...]) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": None if calls else text}
    if calls:
        message["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in calls
        ]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    return {"object": "chat.completion", "created": 0, "choices": [choice]}


def _response(text: str, calls: tuple[Call, ...]) -> dict[str, Any]:
    content = [{"type": "output_text", "text": text, "annotations": []}]
    items: list[dict[str, Any]] = [
        {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments}
        for c in calls
    ] or [{"type": "message", "role": "assistant", "content": content}]
    output = [item | {"id": f"item_{i}", "status": "completed"} for i, item in enumerate(items)]
    return {"object": "response", "created_at": 0, "status": "completed", "output": output}


def write_events(reply: dict[str, Any]) -> Iterator[str]:
    """The reply as a stream, a word at a time."""
    if reply["object"] == "response":
        parts = (part for item in reply["output"] for part in item.get("content", ()))
        for word in _words(read_text(list(parts))):
            yield json.dumps({"type": "response.output_text.delta", "delta": word})
        yield json.dumps({"type": "response.completed", "response": reply})
        return
    (choice,) = reply["choices"]
    head, message = reply | {"object": "chat.completion.chunk", "usage": None}, choice["message"]
    deltas: list[dict[str, Any]] = [{"role": "assistant"}]
    deltas += [{"content": word} for word in _words(message["content"] or "")]
    calls = enumerate(message.get("tool_calls", ()))
    deltas += [{"tool_calls": [{"index": index, **call}]} for index, call in calls]
    for delta in deltas:
        yield json.dumps(head | {"choices": [{"index": 0, "delta": delta}]})
    last = {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}
    yield json.dumps(head | {"choices": [last], "usage": reply["usage"]})
    yield "[DONE]"


def _words(text: str) -> list[str]:
    return re.findall(r"\S+\s*|\s+", text)
