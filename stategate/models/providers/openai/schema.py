"""Tool calls as JSON-schema output over Chat Completions, for servers with weak tool calling."""

import json
import re
from dataclasses import replace
from typing import Any

from pydantic_core import from_json

from stategate.models.messages import Call, Called, Prompt, Returned, Said, ToolSpec
from stategate.models.providers import wire
from stategate.models.providers.endpoint import Endpoint
from stategate.models.providers.openai import chat
from stategate.models.providers.thoughts import spoken

PATH, STREAMED = chat.PATH, chat.STREAMED
RESULT_HEADING = "Result of "
MENU_HEADING = '\n\nReply with one JSON object: {"tool": NAME, "arguments": {...}}. The tools:\n'

_NOT_A_CALL = "the reply is not a tool call in the JSON format asked for"
_SAY = {"say": {"type": "string"}}
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
# llama.cpp silently drops the whole grammar when a bound is large.
_LARGEST_BOUND = 500
_BOUNDS = ("maxLength", "minLength", "maxItems", "minItems")
_CLASSES = {r"\d": "0-9", r"\w": "A-Za-z0-9_"}
_PATTERN_PIECE = re.compile(r"\[(?:\\.|[^\]\\])*\]|\\.|\(\?:")


def request(endpoint: Endpoint, prompt: Prompt) -> dict[str, Any]:
    messages = _as_text(prompt)
    if prompt.tools:
        # The menu changes with the state. It goes last, so that the server can cache the rest.
        last = messages.pop() if messages and messages[-1].role == "user" else Said("user", "")
        messages.append(replace(last, text=last.text + _menu(prompt)))
    body = chat.request(endpoint, replace(prompt, messages=tuple(messages), tools=()))
    if prompt.tools:
        shape = {"name": "move", "schema": _any_move(prompt)}
        body["response_format"] = {"type": "json_schema", "json_schema": shape}
    return body


def call_as_text(call: Call) -> str:
    return f'{{"tool": {json.dumps(call.name)}, "arguments": {call.arguments}}}'


def calls_as_text(calls: tuple[Call, ...]) -> str:
    text = ", ".join(map(call_as_text, calls))
    return text if len(calls) == 1 else f"[{text}]"


def _as_text(prompt: Prompt) -> list[Said]:
    names: dict[str, str] = {}
    said = []
    for message in prompt.messages:
        if isinstance(message, Returned):
            name = names.get(message.call_id, "the tool")
            said.append(Said("user", f"{RESULT_HEADING}{name}:\n{message.text}"))
        elif isinstance(message, Called):
            names.update((call.id, call.name) for call in message.calls)
            text = calls_as_text(message.calls) if message.calls else message.text
            said.append(Said("assistant", text))
        else:
            said.append(replace(message, extra={}))
    return said


def _menu(prompt: Prompt) -> str:
    """The schema constrains the sampler but is not shown to the model, so this describes it."""
    lines = [_describe(tool) for tool in prompt.tools]
    if not prompt.must_call:
        lines.append('To answer in words instead: {"say": TEXT}')
    return MENU_HEADING + "\n".join(lines)


def _describe(tool: ToolSpec) -> str:
    line = f"- {tool.name}: {tool.description}"
    if not tool.parameters.get("properties"):
        return line
    shown = {k: v for k, v in tool.parameters.items() if k in ("properties", "$defs")}
    fields = shown if "$defs" in shown else shown["properties"]
    return f"{line} Arguments: {json.dumps(fields, ensure_ascii=False)}"


def _any_move(prompt: Prompt) -> dict[str, Any]:
    moves = []
    definitions: dict[str, Any] = {}
    for index, tool in enumerate(prompt.tools):
        # References are relative to the root, where each tool's definitions get their own prefix.
        prefix = f"t{index}-"
        arguments = _for_grammar(tool.parameters, prefix)
        definitions |= {prefix + name: part for name, part in arguments.pop("$defs", {}).items()}
        moves.append(_object({"tool": {"const": tool.name}, "arguments": arguments}))
    if not prompt.must_call:
        moves.append(_object(_SAY))
    return {"anyOf": moves} | ({"$defs": definitions} if definitions else {})


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _for_grammar(node: Any, prefix: str) -> Any:
    """A copy without the rules that a grammar cannot hold. The gate still enforces them."""
    if isinstance(node, list):
        return [_for_grammar(item, prefix) for item in node]
    if not isinstance(node, dict):
        return node
    copy = {}
    for key, value in node.items():
        if key == "pattern" and isinstance(value, str):
            if pattern := _plain_pattern(value):
                copy[key] = pattern
        elif key == "$ref" and isinstance(value, str):
            copy[key] = value.replace("#/$defs/", f"#/$defs/{prefix}")
        elif not (key in _BOUNDS and isinstance(value, int) and value > _LARGEST_BOUND):
            copy[key] = _for_grammar(value, prefix)
    return copy


def _plain_pattern(pattern: str) -> str | None:
    plain = _PATTERN_PIECE.sub(_plain_piece, pattern)
    anchored = plain.startswith("^") and plain.endswith("$")
    return plain if anchored and not re.search(r"\\[A-Za-z0-9]|\(\?", plain) else None


def _plain_piece(match: re.Match[str]) -> str:
    piece = match[0]
    if piece.startswith("["):
        return re.sub(r"\\.", lambda escape: _CLASSES.get(escape[0], escape[0]), piece)
    if piece in _CLASSES:
        return f"[{_CLASSES[piece]}]"
    return "(" if piece == "(?:" else piece


def read(model: str, prompt: Prompt, body: Any) -> wire.Draft:
    draft = chat.read(model, prompt, body)
    if draft.fault or draft.calls or not prompt.tools:
        return draft
    return read_move(spoken(draft.text))


def read_move(text: str) -> wire.Draft:
    """A server that ignores the schema may also send prose, a fenced block or a list of calls."""
    fenced = _FENCED.fullmatch(text.strip())
    source = (fenced[1] if fenced else text).strip()
    if not source.startswith(("{", "[")):
        return wire.Draft(text)
    try:
        move = wire.parse(source)
        if isinstance(move, dict) and list(move) == ["say"] and isinstance(move["say"], str):
            return wire.Draft(move["say"])
        return wire.Draft(calls=tuple(map(_call, move if isinstance(move, list) else [move])))
    except ValueError:
        return wire.Draft(text, fault=_NOT_A_CALL)


def _call(move: Any) -> Call:
    keys = sorted(key for key, _ in move.pairs) if isinstance(move, wire.JsonObject) else None
    if keys not in (["arguments", "tool"], ["tool"]):
        raise ValueError("not a call")
    return wire.read_call("", move["tool"], move.get("arguments"), {})


class Stream(chat.Stream):
    def words(self) -> str:
        if not self.prompt.tools:
            return super().words()
        try:
            move = from_json(spoken(super().words()), allow_partial="trailing-strings")
        except ValueError:
            return ""
        said = move.get("say") if isinstance(move, dict) else None
        return said if isinstance(said, str) else ""
