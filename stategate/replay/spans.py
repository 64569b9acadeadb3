"""Conversations from OpenTelemetry's spans: GenAI's conventions, OpenLLMetry and OpenInference."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from stategate.errors import InputError
from stategate.jsondata import Json, canonical, digest
from stategate.replay.messages import DECODER, Call, Message, Reply, as_json, message_of

_INPUT = ("gen_ai.input.messages", "gen_ai.prompt", "llm.input_messages")
_OUTPUT = ("gen_ai.output.messages", "gen_ai.completion", "llm.output_messages")
_KIND = ("openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind")
_MODELS = ("llm", "chat", "generate_content", "text_completion")
_CONVERSATION = ("gen_ai.conversation.id", "session.id")
_TOOL = ("gen_ai.tool.name", "tool.name", "traceloop.entity.name")
_CALL_ID = ("gen_ai.tool.call.id", "tool_call.id", "tool.id")
_ARGUMENTS = ("gen_ai.tool.call.arguments", "input.value", "traceloop.entity.input")
_RESULT = ("gen_ai.tool.call.result", "output.value", "traceloop.entity.output")


@dataclass(frozen=True)
class Span:
    line: int
    id: str
    parent: str
    at: datetime
    has_failed: bool
    attributes: Json

    def get(self, keys: tuple[str, ...]) -> Any:
        return next((self.attributes[key] for key in keys if key in self.attributes), None)

    @property
    def is_tool(self) -> bool:
        return str(self.get(_KIND)).lower() in ("tool", "execute_tool")

    @property
    def is_model(self) -> bool:
        if kind := self.get((*_KIND, "llm.request.type")):
            return str(kind).lower() in _MODELS
        return any(key.startswith((*_INPUT, "gen_ai.request.")) for key in self.attributes)


def is_telemetry(record: Any) -> bool:
    return isinstance(record, dict) and (
        "resourceSpans" in record
        or ("attributes" in record and not record.keys().isdisjoint(("traceId", "context")))
    )


class Traces:
    """A trace's spans come in any order, so all of a file's are gathered first."""

    def __init__(self) -> None:
        self._spans: dict[str, dict[str, Span]] = defaultdict(dict)

    def add(self, record: Json, line: int) -> None:
        try:
            scopes = (s for r in record.get("resourceSpans", ()) for s in r.get("scopeSpans", ()))
            raws = [span for scope in scopes for span in scope.get("spans", ())]
            for raw in raws or [record]:
                trace, span = _span(raw, line)
                self._spans[trace][span.id] = span  # an exporter may send one twice
        except (AttributeError, LookupError, TypeError, ValueError, ArithmeticError, OSError):
            raise InputError("it holds no spans in OTLP's JSON") from None

    @property
    def is_without_models(self) -> bool:
        return bool(self._spans) and not any(map(_innermost, self._spans.values()))

    def conversations(self) -> Iterator[tuple[str, list[Span]]]:
        """Traces are one if they name one conversation, or one goes on where another ended."""
        traces = [(name, found) for name, s in self._spans.items() if (found := _innermost(s))]
        joined: dict[str, list[Span]] = defaultdict(list)
        endings: dict[str, str] = {}
        for name, found in sorted(traces, key=lambda each: each[1][0].at):
            named = (each.get(_CONVERSATION) for each in self._spans[name].values())
            if conversation := next(filter(None, named), None):
                name = str(conversation)
            elif models := [each for each in found if each.is_model]:
                with suppress(InputError, RecursionError):  # it is reported as it is read
                    name = endings.pop(_history(_said(models[0], _INPUT)), name)
                    endings[_history(_said(models[-1], _INPUT) + _said(models[-1], _OUTPUT))] = name
            joined[name] += found
        return iter(joined.items())


def _span(raw: Json, line: int) -> tuple[str, Span]:
    status = raw.get("status") or {}
    has_failed = status.get("code", status.get("status_code")) in (2, "STATUS_CODE_ERROR", "ERROR")
    if "context" in raw:  # as the SDK prints it
        trace, name, parent = raw["context"]["trace_id"], raw["context"]["span_id"], "parent_id"
        at, attributes = datetime.fromisoformat(raw["start_time"]), dict(raw["attributes"])
    else:
        trace, name, parent = raw["traceId"], raw["spanId"], "parentSpanId"
        at = datetime.fromtimestamp(int(raw["startTimeUnixNano"]) / 1e9, UTC)
        attributes = _plain({"kvlistValue": {"values": raw.get("attributes", ())}})
    at = at if at.tzinfo else at.replace(tzinfo=UTC)
    return str(trace), Span(line, str(name), str(raw.get(parent)), at, has_failed, attributes)


def _plain(value: Json) -> Any:
    match value:
        case {"kvlistValue": pairs}:
            return {str(p["key"]): _plain(p.get("value", {})) for p in pairs.get("values", ())}
        case {"arrayValue": items}:
            return list(map(_plain, items.get("values", ())))
        case {"intValue": number}:
            return int(number)
    return next(iter(value.values()), None)


def _innermost(spans: dict[str, Span]) -> list[Span]:
    """A framework's span of a call may wrap the client's span of the same call."""
    found = [each for each in spans.values() if each.is_model or each.is_tool]
    wrappers = {
        parent.id
        for each in found
        if (parent := spans.get(each.parent))
        and (each.is_model, each.get(_TOOL)) == (parent.is_model, parent.get(_TOOL))
    }
    return sorted((each for each in found if each.id not in wrappers), key=lambda each: each.at)


def messages_in(spans: list[Span]) -> list[Message]:
    """Each request repeats the conversation so far. Everything is taken once."""
    messages: list[Message] = []
    taken: Counter[str] = Counter()
    unexecuted: list[Call] = []

    def take(new: list[Message]) -> None:
        messages.extend(new)
        taken.update(map(_key, new))

    for span in spans:
        if span.is_tool:
            take(_executed(span, unexecuted))
            continue
        sent, answer = _said(span, _INPUT), _said(span, _OUTPUT)
        if not (span.has_failed or (sent and answer)):
            raise InputError("a model's span lacks its messages. Have their content recorded")
        repeated: Counter[str] = Counter()
        for each in sent:
            repeated[key := _key(each)] += 1
            if repeated[key] > taken[key]:
                take([each])
        take(answer)
        unexecuted = [each for each in unexecuted if not (each.id and taken[f"reply {each.id}"])]
        unexecuted += (call for each in answer for call in each.calls)
    return messages


def _executed(span: Span, unexecuted: list[Call]) -> list[Message]:
    """A tool's result, after its call if no model's span has shown that."""
    tool, wanted, new = span.get(_TOOL), span.get(_CALL_ID), []
    places = (n for n, c in enumerate(unexecuted) if (c.id == wanted if wanted else c.tool == tool))
    if (place := next(places, None)) is not None:
        call = unexecuted.pop(place)
    elif tool and (arguments := span.get(_ARGUMENTS)) is not None:
        call = Call(str(wanted or ""), str(tool), _as_text(arguments))
        new.append(Message("assistant", calls=[call]))
    else:
        raise InputError("a tool's span lacks its name or arguments. Have their content recorded")
    result = "Error" if span.has_failed else span.get(_RESULT)
    if result is not None:
        new.append(Message("tool", replies=[Reply(call.id, call.tool, _as_text(result))]))
    return new


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else as_json(value)


def _said(span: Span, keys: tuple[str, ...]) -> list[Message]:
    """Its messages, split so that each holds one thing: libraries group them as they like."""
    raws: Any = span.get(keys) or next(
        filter(None, (_nested(span.attributes, k) for k in keys)), []
    )
    try:
        raws = DECODER.decode(raws) if isinstance(raws, str) else raws
    except (ValueError, ArithmeticError):
        raise InputError("a span's messages are not valid JSON. They may have been cut") from None
    if not isinstance(raws, list):
        raise InputError("a span's messages are not a list")
    found = []
    for raw in raws:
        is_answer = keys is _OUTPUT and isinstance(raw, dict)
        message = message_of({"role": "assistant"} | raw if is_answer else raw)
        found += [Message("tool", replies=[each]) for each in message.replies]
        found += [Message("assistant", calls=[each]) for each in message.calls]
        if not (message.calls or message.replies) or (message.role == "user" and message.text):
            found.append(Message(message.role, message.text))
    return found


def _nested(attributes: Json, prefix: str) -> Any:
    """What keys like `prefix.0.tool_calls.1.name` spell."""
    tree: Json = {}
    for key in (key for key in attributes if key.startswith(f"{prefix}.")):
        steps = key.removeprefix(f"{prefix}.").split(".")
        *way, last = (s for s in steps if s not in ("message", "message_content", "tool_call"))
        node = tree
        for step in way:
            node = node.setdefault("parts" if step == "contents" else step, {})
            if not isinstance(node, dict):
                raise InputError(f"the attribute {key!r} is not understood")
        node[last] = attributes[key]
    return _with_lists({key: each for key, each in tree.items() if key.isdecimal()})


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if all(map(str.isdecimal, node)):
        return [_with_lists(node[key]) for key in sorted(node, key=lambda key: (len(key), key))]
    match node:
        case {"content": str(text)} if text.startswith("[{"):  # parts, kept as JSON
            with suppress(ValueError, ArithmeticError):
                parts = DECODER.decode(text)
                if all(isinstance(each, dict) and "type" in each for each in parts):
                    node = node | {"content": parts}
    return {key: _with_lists(each) for key, each in node.items()}


def _key(message: Message) -> str:
    for call in message.calls:
        with suppress(ValueError):
            return f"call {call.id} {call.tool} {canonical(json.loads(call.arguments))}"
        return f"call {call.id} {call.tool} {call.arguments}"
    for reply in message.replies:
        return f"reply {reply.id}"
    return f"{message.role} {message.text}"


def _history(messages: list[Message]) -> str:
    """A digest of a conversation up to the model's last turn."""
    turns = [n for n, each in enumerate(messages, 1) if each.role == "assistant"]
    return digest([ascii(_key(each)) for each in messages[: max(turns, default=0)]])
