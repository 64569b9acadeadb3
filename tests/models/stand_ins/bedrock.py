"""A stand-in for Bedrock's Converse API, which serves Claude."""

import json
import re
import struct
from functools import cache
from urllib.parse import unquote
from zlib import crc32

from botocore.session import Session
from botocore.validate import ParamValidator

from stategate.models.messages import Call, Called, Returned, Said
from tests.models.stand_ins import anthropic, base
from tests.models.stand_ins.base import StandIn, require

_USAGE = {
    "inputTokens": base.FRESH,
    "outputTokens": base.GIVEN,
    "cacheReadInputTokens": base.READ,
    "cacheWriteInputTokens": base.WRITTEN,
    "totalTokens": base.FRESH + base.GIVEN + base.READ + base.WRITTEN,
}


@cache
def _shape(operation):
    return Session().get_service_model("bedrock-runtime").operation_model(operation).input_shape


class Bedrock(StandIn):
    name, key_header = "bedrock:eu.anthropic.claude-sonnet-5-5", "authorization"
    stream_type = "application/vnd.amazon.eventstream"

    def is_streamed(self, path, body):
        return path.endswith("-stream")

    def read(self, path, headers, body):
        found = re.fullmatch(r"/model/([^/]+)/converse(-stream)?", path)
        require(found, "no such path")
        model, shape = unquote(found[1]), _shape("ConverseStream" if found[2] else "Converse")
        report = ParamValidator().validate(body | {"modelId": model}, shape)
        require(not report.has_errors(), report.generate_report())
        config, more = body.get("toolConfig", {}), body.get("additionalModelRequestFields", {})
        is_forced = bool({"any", "tool"} & set(config.get("toolChoice", ())))
        cap = body["inferenceConfig"]["maxTokens"]
        anthropic.require_fit_thinking(model, more.get("thinking", {}), is_forced, cap)
        tools = [tool["toolSpec"] for tool in config.get("tools", ()) if "toolSpec" in tool]
        for tool in tools:
            base.require_plain_root(tool["inputSchema"]["json"])
        base.require_alternation([each["role"] for each in body["messages"]], "assistant")
        messages = [Said("system", _text(body.get("system", ())))]
        for index, message in enumerate(body["messages"]):
            blocks = message["content"]
            require(blocks and all(b.get("text", "x").strip() for b in blocks), "empty content")
            require(tools or not any("toolUse" in b for b in blocks), "calls need a toolConfig")
            for name in (b["toolUse"]["name"] for b in blocks if "toolUse" in b):
                require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name), "no tool's name")
            if anthropic.CURRENT_CLAUDE.search(model):
                for block in (b["reasoningContent"] for b in blocks if "reasoningContent" in b):
                    require(block["reasoningText"] == _thought(body, index), anthropic.STALE)
            messages += _messages(message["role"], blocks)
        is_barred = more.get("tool_choice") == {"type": "none"}
        return [tool["name"] for tool in tools if not is_barred], messages

    def whole(self, body, text, calls, reason):
        blocks = [{"reasoningContent": {"reasoningText": _thought(body, None)}}]
        blocks += [{"text": text}] if text else []
        blocks += [
            {"toolUse": {"toolUseId": c.id, "name": c.name, "input": base.verbatim(c.arguments)}}
            for c in calls
        ]
        return {
            "output": {"message": {"role": "assistant", "content": blocks}},
            "stopReason": reason or ("tool_use" if calls else "end_turn"),
            "usage": _USAGE,
        }

    def stream(self, body, text, calls, reason):
        yield frame("messageStart", role="assistant")
        blocks = [(None, [{"reasoningContent": {k: v}} for k, v in _thought(body, None).items()])]
        blocks += [(None, [{"text": word} for word in base.words(text)])] if text else []
        for c in calls:
            deltas = [{"toolUse": {"input": half}} for half in base.halves(c.arguments)]
            blocks.append(({"toolUse": {"toolUseId": c.id, "name": c.name}}, deltas))
        for index, (start, deltas) in enumerate(blocks):
            if start:
                yield frame("contentBlockStart", contentBlockIndex=index, start=start)
            for delta in deltas:
                yield frame("contentBlockDelta", contentBlockIndex=index, delta=delta)
            yield frame("contentBlockStop", contentBlockIndex=index)
        yield frame("messageStop", stopReason=reason or ("tool_use" if calls else "end_turn"))
        yield frame("metadata", usage=_USAGE, metrics={"latencyMs": 1})


def frame(kind, of="event", **fields):
    """One message of AWS's binary event stream."""
    named = {f":{of}-type": kind, ":content-type": "application/json", ":message-type": of}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in named.items()
    )
    payload = base.encoded(fields)
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", crc32(prelude)) + headers + payload
    return message + struct.pack(">I", crc32(message))


def _thought(body, index):
    tools, before = body.get("toolConfig", {}).get("tools"), body["messages"][:index]
    return {
        "text": base.THOUGHT,
        "signature": anthropic.signature(body.get("system"), tools, before),
    }


def _text(blocks):
    return "".join(block.get("text", "") for block in blocks)


def _messages(role, blocks):
    uses = (b["toolUse"] for b in blocks if "toolUse" in b)
    if calls := tuple(Call(u["toolUseId"], u["name"], json.dumps(u["input"])) for u in uses):
        return [Called(_text(blocks), calls)]
    results = (b["toolResult"] for b in blocks if "toolResult" in b)
    said = [Said(role, _text(blocks))] if _text(blocks) else []
    return [*(Returned(r["toolUseId"], _text(r["content"])) for r in results), *said]
