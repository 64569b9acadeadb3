"""Whatever a server sends becomes a bounded, storable reply."""

import json
from dataclasses import asdict, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stategate.models import Model
from stategate.models.messages import Call, Called, Prompt, Returned, Said, ToolSpec, Usage
from stategate.models.providers import wire
from stategate.testing.scripted import ScriptedModel, call, in_order, raw_call, raw_reply

PAY = ToolSpec("pay", "Pay.", {"type": "object", "properties": {"amount": {"type": "string"}}})
PROMPT = Prompt((Said("user", "Pay me."),), (PAY,), must_call=True, max_tokens=100)
CHAT_CALL = {"id": "c", "function": {"name": "pay", "arguments": "{}"}}
ITEM_CALL = {"type": "function_call", "id": "i", "call_id": "c", "name": "pay", "arguments": "{}"}


@pytest.fixture(scope="module")
def server():
    with ScriptedModel(in_order()) as server:
        yield server


@pytest.fixture
def ask(server):
    def ask(move, api="chat", prompt=PROMPT, name="scripted"):
        server.script = in_order(move)
        return Model(name, server.base_url, api=api).complete(prompt)

    return ask


def chat(finish="stop", usage=None, **message):
    return raw_reply({"choices": [{"message": message, "finish_reason": finish}], "usage": usage})


def cut_response(reason):
    details = {"reason": reason}
    return raw_reply({"output": [ITEM_CALL], "status": "incomplete", "incomplete_details": details})


REFUSAL = {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}
FAULTS = [
    ("chat", chat("length", tool_calls=[CHAT_CALL]), wire.CUT),
    ("chat", chat("content_filter", tool_calls=[CHAT_CALL]), wire.FILTERED),
    ("chat", chat(refusal="No.", tool_calls=[CHAT_CALL]), wire.REFUSED),
    ("chat", chat(tool_calls=[CHAT_CALL, {"type": "custom"}]), wire.UNINTELLIGIBLE),
    ("chat", raw_reply("<html>"), wire.UNINTELLIGIBLE),
    ("chat", raw_reply(b"\xff"), wire.UNINTELLIGIBLE),
    ("chat", raw_reply("[" * 100_000), wire.UNINTELLIGIBLE),
    ("chat", raw_reply({"choices": []}), wire.UNINTELLIGIBLE),
    ("chat", "x" * 300_000, wire.TOO_LARGE),
    ("chat", chat(tool_calls=[CHAT_CALL], reasoning_content="x" * 300_000), wire.TOO_LARGE),
    ("chat", [call("pay")] * 65, "more than 64 calls"),
    ("responses", cut_response("max_output_tokens"), wire.CUT),
    ("responses", cut_response("novel"), wire.UNFINISHED),
    ("responses", raw_reply({"output": [REFUSAL, ITEM_CALL]}), wire.REFUSED),
    ("responses", raw_reply({"output": None}), wire.UNINTELLIGIBLE),
    ("schema", raw_call("pay", '{"amount": '), "not a tool call"),
    ("schema", chat(content='{"tool": "a", "tool": "pay", "arguments": {}}'), "not a tool call"),
    ("schema", chat("length", content='{"tool": "pay", "arguments": {}}'), wire.CUT),
]


@pytest.mark.parametrize(("api", "move", "fault"), FAULTS, ids=range(len(FAULTS)))
async def test_an_unusable_reply_has_a_fault_and_no_calls_and_is_counted(ask, api, move, fault):
    reply = await ask(move, api)
    assert fault in reply.fault
    assert reply.calls == ()
    assert reply.usage.input_tokens > 0
    assert reply.usage.output_tokens > 0


async def test_calls_pass_without_ids_or_arguments_and_under_a_plain_stop(ask):
    reply = await ask(chat("stop", tool_calls=[{"function": {"name": "pay", "arguments": ""}}] * 2))
    assert reply.calls == (Call("", "pay", "{}"),) * 2


async def test_arguments_sent_as_an_object_keep_their_digits_and_repeated_keys(ask):
    written = '{"amount": 0.10000000000000000001, "amount": 1.50, "x": [NaN, 1e400, true]}'
    body = json.dumps({"choices": [{"message": {"tool_calls": [CHAT_CALL]}}]})
    for reply in (
        await ask(raw_reply(body.replace('"{}"', written))),
        await ask(raw_call("pay", written), "schema"),
    ):
        assert reply.calls[0].arguments == written


async def test_unstorable_characters_are_replaced_but_stay_visible_in_arguments(ask):
    bad = {"id": "\0", "function": {"name": "pay\ud800", "arguments": '["\0", "\\\0", "\udc00"]'}}
    reply = await ask(chat(content="a\0", tool_calls=[bad]))
    assert (reply.text, reply.calls[0].id, reply.calls[0].name) == (
        "a\ufffd",
        "\ufffd",
        "pay\ufffd",
    )
    assert reply.calls[0].arguments == r'["\u0000", "\u0000", "\udc00"]'


@pytest.mark.parametrize("count", [None, -1, 0, True, "9", 10**30, float("nan")])
async def test_missing_or_absurd_usage_is_estimated(ask, count):
    usage = {"prompt_tokens": count, "completion_tokens": count}
    reply = await ask(chat(content="x" * 30, usage=usage))
    assert reply.usage.estimated
    assert reply.usage.output_tokens == 10
    assert 10 < reply.usage.input_tokens < 100


@pytest.mark.parametrize(("cached", "believed"), [(40, 40), (101, 0)])
async def test_reasoning_in_the_total_and_cached_tokens_are_counted(ask, cached, believed):
    usage = {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 150}
    usage["prompt_tokens_details"] = {"cached_tokens": cached}
    assert (await ask(chat(content="Hi", usage=usage))).usage == Usage(100, 50, believed)


SIGNED = chat(tool_calls=[CHAT_CALL | {"extra_content": {"signature": "SEALED"}}])
REASONING = {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "SEALED"}


@pytest.mark.parametrize(
    ("api", "move"),
    [("chat", SIGNED), ("responses", raw_reply({"output": [REASONING, ITEM_CALL]}))],
)
async def test_sealed_reasoning_goes_back_to_its_own_model_only(ask, server, api, move):
    reply = await ask(move, api)
    turn = (Called("", reply.calls, reply.extra), Returned("c", "ok"))
    prompt = replace(PROMPT, messages=PROMPT.messages + turn)
    await ask("Done.", api, prompt)
    assert "SEALED" in json.dumps(server.requests[-1].body)
    await ask("Done.", api, prompt, name="other")
    assert "SEALED" not in json.dumps(server.requests[-1].body)


@pytest.mark.parametrize(
    ("api", "name", "expected"),
    [
        ("chat", "qwen3", {"max_tokens": 100}),
        ("chat", "gpt-5-mini", {"max_completion_tokens": 100}),
        ("responses", "gpt-5", {"max_output_tokens": 100, "store": False}),
    ],
)
async def test_a_request_caps_its_output(ask, server, api, name, expected):
    await ask("Hi", api, name=name)
    assert expected.items() <= server.requests[-1].body.items()


@pytest.mark.parametrize("api", ["chat", "responses", "schema"])
async def test_with_no_tools_it_is_a_plain_completion(ask, server, api):
    reply = await ask('{"a": 1}', api, replace(PROMPT, tools=()))
    assert (reply.text, reply.fault) == ('{"a": 1}', None)
    assert not {"tools", "tool_choice", "response_format"} & server.requests[-1].body.keys()


async def test_schema_mode_sends_only_what_a_grammar_can_hold(ask, server):
    properties = {
        "pattern": {"pattern": r"^\d+(?:\.[\d_])?$", "maxLength": 20},
        "loose": {"pattern": "abc", "maxLength": 100_000},
        "ahead": {"pattern": "^(?!x).*$"},
        "nested": {"$ref": "#/$defs/Item"},
    }
    tool = ToolSpec("t", "", {"properties": properties, "$defs": {"Item": {"type": "string"}}})
    await ask(call("t"), "schema", replace(PROMPT, tools=(tool,)))
    schema = server.requests[-1].body["response_format"]["json_schema"]["schema"]
    (move,) = schema["anyOf"]
    assert move["properties"]["arguments"]["properties"] == {
        "pattern": {"pattern": r"^[0-9]+(\.[0-9_])?$", "maxLength": 20},
        "loose": {},
        "ahead": {},
        "nested": {"$ref": "#/$defs/t0-Item"},
    }
    assert schema["$defs"] == {"t0-Item": {"type": "string"}}
    assert "$defs" in tool.parameters


async def test_schema_mode_lets_the_model_speak_where_no_call_is_needed(ask, server):
    reply = await ask("Hello.", "schema", replace(PROMPT, must_call=False))
    schema = server.requests[-1].body["response_format"]["json_schema"]["schema"]
    assert schema["anyOf"][-1]["required"] == ["say"]
    assert (reply.text, reply.calls, reply.fault) == ("Hello.", (), None)


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text("a{\0\ud800", max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("type"), inner),
    max_leaves=3,
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(ANYTHING, min_size=5, max_size=5))
def test_any_values_in_a_reply_give_one_that_can_be_stored(values):
    a, b, c, d, e = values
    named = {"name": a or "pay", "arguments": b}
    message = {"content": c, "tool_calls": [{"id": d, "function": named, "extra_content": e}]}
    output = [{"type": "function_call", "call_id": d, **named}, REASONING | {"summary": e}]
    body = json.dumps({"choices": [{"message": message}], "output": output, "usage": e})
    for api in ("chat", "responses", "schema"):
        model = Model("scripted", api=api)
        reply = asdict(model._reply(PROMPT, model._provider.read(PROMPT, body.encode())))
        reply["cost"] = 0
        stored = json.dumps(reply, ensure_ascii=False, allow_nan=False).encode()
        assert b"\\u0000" not in stored.replace(b"\\\\", b"")
