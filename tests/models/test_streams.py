"""A streamed reply is the reply that it would have been whole."""

import json
from dataclasses import replace

import pytest

from stategate.models import Model, ModelError
from stategate.models.providers import wire
from stategate.testing.scripted import ScriptedModel, call, http_error, in_order, raw_reply
from tests.models.test_model import KEY
from tests.models.test_replies import PROMPT

CHAT = replace(PROMPT, must_call=False)


def events(*each):
    lines = (x if isinstance(x, str) else json.dumps(x) for x in each)
    body = ": ping\r\n\r\n" + "".join(f"data: {line}\r\n\r\n" for line in lines)
    return http_error(200, body, {"content-type": "text/event-stream; charset=utf-8"})


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


def piece(arguments, name=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


async def streamed(move, api="chat"):
    heard = []
    with ScriptedModel(in_order(move)) as server:
        reply = await Model("m", server.base_url, KEY, api).complete(CHAT, heard.append)
    return reply, heard


@pytest.mark.parametrize("api", ["chat", "responses", "schema"])
async def test_words_arrive_one_by_one_and_calls_do_not(api):
    reply, heard = await streamed('Three "mugs" left.', api)
    assert heard == ["Three ", 'Three "mugs" ', 'Three "mugs" left.']
    assert (reply.text, reply.usage.estimated) == (heard[-1], False)
    reply, heard = await streamed([call("pay", amount="1.50"), call("pay")], api)
    assert ([each.arguments for each in reply.calls], heard) == (['{"amount": "1.50"}', "{}"], [])


async def test_a_long_reply_is_not_scanned_again_for_each_token():
    start = delta(content="x" * 20_000)
    reply, heard = await streamed(events(start, *[delta(content="x")] * 500, delta("stop")))
    assert (len(reply.text), len(heard)) == (20_500, 5)


async def test_reasoning_is_never_heard_and_is_kept():
    pieces = [delta(reasoning_content=each, content=None) for each in ("A ", "plan.")]
    pieces += [delta(content=each) for each in ("\n", "<th", "ink>A plan.</th", "ink>", "Hi", ".")]
    reply, heard = await streamed(events(*pieces, delta("stop")))
    assert (heard, reply.text) == (["Hi", "Hi."], "Hi.")
    assert wire.kept("m", reply.extra)["reasoning_content"] == "A plan."


@pytest.mark.parametrize(
    ("name", "thought", "words"),
    [
        ("m", "", "End it with `</think>`."),
        ("m", "", "It is in <think>…</think> tags."),
        ("m", "", "It ends with </think> and then answers."),
        ("m", "<think>A plan.</think>", "It ends so:\n</think>\nHi."),
        ("eu.anthropic.claude-sonnet-5-5", "", "It ends so:\n</think>\nHi."),
    ],
)
async def test_a_reply_that_speaks_of_the_tags_is_whole_and_stops_no_stream(name, thought, words):
    with ScriptedModel(in_order(thought + words, "Hi there.")) as server:
        model, heard = Model(name, server.base_url), []
        assert (await model.complete(CHAT)).text == words
        await model.complete(CHAT, heard.append)
    assert heard == ["Hi ", "Hi there."]


async def test_a_tag_in_an_argument_is_no_end_of_reasoning():
    reply, _ = await streamed(call("pay", amount="a</think>b"), "schema")
    assert [each.arguments for each in reply.calls] == ['{"amount": "a</think>b"}']


async def heard_in_last_of(name, *replies):
    pieces = ([delta(content=x) if isinstance(x, str) else x for x in each] for each in replies)
    moves = (events(*each, delta("stop")) for each in pieces)
    with ScriptedModel(in_order(*moves)) as server:
        model = Model(name, server.base_url, KEY, "chat")
        for _ in replies:
            await model.complete(CHAT, (heard := []).append)
    return heard


async def test_reasoning_that_the_chat_template_opened_is_never_heard():
    reasoned, plain = ("A ", "plan.", "</thi", "nk>\n", "Hi", "."), ("Hi", ".")
    assert await heard_in_last_of("Qwen/QwQ-32B", reasoned) == ["Hi", "Hi."]
    assert await heard_in_last_of("renamed", reasoned, plain, reasoned) == ["Hi", "Hi."]
    assert await heard_in_last_of("Qwen/QwQ-32B", plain, plain) == ["Hi", "Hi."]
    assert await heard_in_last_of("Qwen/QwQ-32B", (delta(reasoning="A"), *plain)) == ["Hi", "Hi."]


@pytest.mark.parametrize(
    "pieces",
    [
        [
            *(piece("", "pay", index=0, id="a"), piece('{"b":', "pay", index=1, id="b")),
            *(piece('{"a":', index=0), piece("2}", index=1), piece("1.10}", index=0, id="")),
        ],
        [piece('{"a":1.10}', "pay", index=0, id="a"), piece('{"b":2}', "pay", index=0, id="b")],
        [piece('{"a":', "pay"), piece("1.10}"), piece('{"b":2}', "pay")],
        [piece('{"a":1.10}', "pay", index=0, id=""), piece('{"b":2}', "pay", index=0, id="")],
        [
            *(piece('{"a":', "pay", index=0, id="a"), piece("1.10}", index=0, id="b")),
            *(piece('{"b":', "pay", index=1, id="c"), piece("2}", "pay", index=1, id="c")),
        ],
    ],
    ids=["interleaved", "one index", "no index", "one index and no id", "new ids, repeated name"],
)
async def test_calls_are_put_together_as_written(pieces):
    reply, _ = await streamed(events(*pieces, "[DONE]"))
    found = [(each.name, each.arguments) for each in reply.calls]
    assert found == [("pay", '{"a":1.10}'), ("pay", '{"b":2}')]


async def test_a_call_never_gets_the_arguments_of_the_next():
    pieces = piece("", "close", index=0), piece('{"a":1}', "pay", index=0)
    reply, _ = await streamed(events(*pieces, "[DONE]"))
    assert [(x.name, x.arguments) for x in reply.calls] == [("close", "{}"), ("pay", '{"a":1}')]


async def test_reasoning_in_parts_of_the_content_is_kept():
    def thought(text):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

    pieces = (delta(content=each) for each in ([thought("A ")], [thought("plan.")], "Hi."))
    reply, heard = await streamed(events(*pieces, "[DONE]"))
    whole = [thought("A plan."), {"type": "text", "text": "Hi."}]
    assert (heard, wire.kept("m", reply.extra)) == (["Hi."], {"content": whole})


@pytest.mark.parametrize(
    ("api", "move"),
    [
        ("chat", events(piece("{}", "pay", index=0, id="a"))),
        ("chat", events(delta(content="Hi"), {"error": {"message": "Overloaded"}})),
        ("responses", events({"type": "response.output_text.delta", "delta": "Hi"})),
        ("responses", events({"type": "error", "code": "server_error", "message": "Oh"})),
    ],
)
async def test_a_stream_that_breaks_off_gives_no_reply_and_may_be_billed(api, move):
    with pytest.raises(ModelError) as caught:
        await streamed(move, api)
    assert (caught.value.maybe_billed, caught.value.permanent) == (True, False)


@pytest.mark.parametrize(
    ("move", "fault"),
    [
        (events(piece("{}", "pay", id="a"), delta("length")), wire.CUT),
        (events(piece("{}", "pay", id="a"), "<html>", "[DONE]"), wire.UNINTELLIGIBLE),
        (events({"error": {"code": "tool_use_failed"}}), wire.BAD_CALL),
        (events(*[delta(content="x" * 100_000)] * 4), wire.TOO_LARGE),
    ],
)
async def test_an_unusable_stream_has_no_calls(move, fault):
    reply, _ = await streamed(move)
    assert (reply.fault, reply.calls) == (fault, ())


async def test_a_server_may_answer_whole_instead():
    reply, _ = await streamed(raw_reply({"choices": [{"message": {"content": "Hi."}}]}))
    assert reply.text == "Hi."


async def test_an_echoed_key_is_removed_from_a_stream_too():
    said = (delta(content="I saw " + KEY[:3]), delta(content=KEY[3:]), piece(f'"{KEY}"', "pay"))
    reply, heard = await streamed(events(*said, delta("stop", reasoning=KEY)))
    assert KEY not in f"{reply} {heard}"
