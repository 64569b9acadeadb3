"""A stand-in for Anthropic's Messages API."""

import json
import re

from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming

from stategate.models.messages import Call, Called, Returned, Said
from tests.models.stand_ins import base
from tests.models.stand_ins.base import StandIn, event, require
from tests.models.stand_ins.typed import conform

CURRENT_CLAUDE = re.compile(r"(sonnet|opus)-5-[56]|(fable|mythos)-5-[12]")
STALE = "Invalid signature in thinking block. The block is bound to a different conversation."


def signature(system, tools, messages):
    """Binds a thinking block to what came before it, but for the marks of the cache."""

    def plain(value):
        if isinstance(value, list):
            return [plain(x) for x in value if not (isinstance(x, dict) and "cachePoint" in x)]
        if isinstance(value, dict):
            return {k: plain(v) for k, v in value.items() if k != "cache_control"}
        return value

    return "sig" + base.digest(plain([system, tools, messages]))


def require_fit_thinking(model, thinking, is_forced, cap):
    require(not (is_forced and CURRENT_CLAUDE.search(model)), "a forced tool choice is refused")
    if thinking.get("type") == "enabled":
        require(not is_forced, "a forced tool choice is refused while thinking")
        require(thinking["budget_tokens"] < cap, "the cap must be above the thinking budget")


class Anthropic(StandIn):
    name, key_header = "anthropic:claude-sonnet-5-5", "x-api-key"

    def read(self, path, headers, body):
        require(path.partition("?")[0] == "/v1/messages", "no such path")
        require("anthropic-version" in headers, "no anthropic-version")
        conform(body, MessageCreateParamsStreaming)
        require(json.dumps(body).count('"cache_control"') <= 4, "too many cache marks")
        thinking, choice = body.get("thinking", {}), body.get("tool_choice", {}).get("type")
        require_fit_thinking(body["model"], thinking, choice in ("any", "tool"), body["max_tokens"])
        if binding := thinking.get("block_binding", {}):
            require("thinking-binding-controls" in headers.get("anthropic-beta", ""), "no beta")
        drops = binding.get("prefix_mismatch_behavior") == "drop_block"
        is_bound = CURRENT_CLAUDE.search(body["model"]) and not drops
        for tool in body.get("tools", ()):
            base.require_plain_root(tool["input_schema"])
        base.require_alternation([each["role"] for each in body["messages"]], "assistant")
        messages = [Said("system", _text(body.get("system", "")))]
        for index, message in enumerate(body["messages"]):
            blocks = message["content"]
            require(blocks and all(b.get("text", "x").strip() for b in blocks), "empty content")
            for block in (b for b in blocks if b["type"] == "thinking"):
                is_ours = block["signature"].startswith("sig") and block["thinking"] == base.THOUGHT
                require(is_ours, "a thinking block was changed")
                require(not is_bound or block["signature"] == _signature(body, index), STALE)
            messages += _messages(message["role"], blocks)
        return [tool["name"] for tool in body.get("tools", ()) if choice != "none"], messages

    def stream(self, body, text, calls, reason):
        usage = {
            "input_tokens": base.FRESH,
            "output_tokens": 1,
            "cache_read_input_tokens": base.READ,
            "cache_creation_input_tokens": base.WRITTEN,
        }
        head = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"]}
        yield event({"type": "message_start", "message": head | {"content": [], "usage": usage}})
        thought = [
            {"type": "thinking_delta", "thinking": base.THOUGHT},
            {"type": "signature_delta", "signature": _signature(body, None)},
        ]
        blocks = [({"type": "thinking", "thinking": "", "signature": ""}, thought)]
        if text:
            deltas = [{"type": "text_delta", "text": word} for word in base.words(text)]
            blocks.append(({"type": "text", "text": ""}, deltas))
        for c in calls:
            deltas = [
                {"type": "input_json_delta", "partial_json": x} for x in base.halves(c.arguments)
            ]
            blocks.append(({"type": "tool_use", "id": c.id, "name": c.name, "input": {}}, deltas))
        for index, (block, deltas) in enumerate(blocks):
            yield event({"type": "content_block_start", "index": index, "content_block": block})
            for delta in deltas:
                yield event({"type": "content_block_delta", "index": index, "delta": delta})
            yield event({"type": "content_block_stop", "index": index})
        stop = {"stop_reason": reason or ("tool_use" if calls else "end_turn")}
        yield event(
            {"type": "message_delta", "delta": stop, "usage": {"output_tokens": base.GIVEN}}
        )
        yield event({"type": "message_stop"})


def _signature(body, index):
    return signature(body.get("system"), body.get("tools"), body["messages"][:index])


def _text(content):
    return content if isinstance(content, str) else "".join(b.get("text", "") for b in content)


def _messages(role, blocks):
    uses = (b for b in blocks if b["type"] == "tool_use")
    if calls := tuple(Call(b["id"], b["name"], json.dumps(b["input"])) for b in uses):
        return [Called(_text(blocks), calls)]
    results = [b for b in blocks if b["type"] == "tool_result"]
    require(results == blocks[: len(results)], "results come first in their message")
    said = [Said(role, _text(blocks))] if _text(blocks) else []
    return [*(Returned(b["tool_use_id"], _text(b["content"])) for b in results), *said]
