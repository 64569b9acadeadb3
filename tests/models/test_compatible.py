"""Runs against scripted servers that have the habits of real OpenAI-compatible ones."""

import json
import re
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise

import pytest
from pydantic import ConfigDict

from stategate import Agent, Budget, Chat, Fact, Graph, Model, Price, Read, Toolbox, allow
from stategate.errors import SetupError
from stategate.models.errors import http_failure
from stategate.models.messages import Media, Prompt, Said, Usage
from stategate.testing import Bench
from stategate.testing.scripted import ScriptedModel, call, http_error, in_order, raw_reply
from tests.models.headers import heard_by_a_server
from tests.models.test_model import KEY, PROMPT
from tests.models.test_replies import PROMPT as ACTING
from tests.models.test_replies import chat
from tests.wallet import wallet_agent


class Stock(Fact):
    left: int


class Count(Read[Stock]):
    """Count the mugs."""


class Shop(Graph):
    TALKING = Chat(initial=True)
    count = allow(Count)


tools = Toolbox()


@tools.body
def count(call: Count) -> Stock:
    return Stock(left=3)


shop = Agent(name="shop", graph=Shop, tools=tools, instructions="Sell mugs.")
COUNT = {"id": "Ab3dE6gH9", "type": "function", "function": {"name": "count", "arguments": "{}"}}


def invalid(message, **more):
    return http_error(400, {"error": {"message": message, **more}})


def talk(script, *messages, agent=shop, api="chat", **options):
    with ScriptedModel(script) as server:
        run = Bench().run(agent, {}, server.model(api), **options)
        for each in messages:
            run.say(each)
    return run, [turn.body for turn in server.requests]


def finish(script, agent=None, api="chat", **options):
    return talk(script, agent=agent or wallet_agent(), api=api, **options)


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_call_is_asked_for_in_words_and_never_forced(api):
    run, [body] = finish(in_order(call("finish")), api=api)
    assert run.result.outcome == "completed"
    assert "tool_choice" not in body
    assert "Answer with a call" in json.dumps(body)


def test_no_server_is_sent_alternatives_at_a_schemas_root():
    class Find(Read[Stock]):
        model_config = ConfigDict(json_schema_extra={"anyOf": [{"required": ["name"]}]})
        name: str = ""

    class Finding(Graph):
        TALKING = Chat(initial=True)
        find = allow(Find)

    box = Toolbox()

    @box.body
    def find(call: Find) -> Stock:
        return Stock(left=3)

    _, [body] = talk(in_order("Hi."), "Hello.", agent=replace(shop, graph=Finding, tools=box))
    offered = body["tools"][0]["function"]["parameters"]
    assert ("anyOf" in offered, list(offered["properties"])) == (False, ["name"])


def test_openai_itself_is_made_to_call_only_where_words_would_be_denied():
    request = Model("gpt-5.6", api_key=KEY)._provider.request
    assert request(ACTING)["tool_choice"] == "required"
    assert "tool_choice" not in request(replace(ACTING, must_call=False))


@pytest.mark.parametrize(
    "kept",
    [
        {"reasoning_content": "Let me see."},
        {"reasoning_content": ""},
        {"reasoning": "Let me see."},
        {"reasoning_details": [{"type": "reasoning.encrypted", "data": "x"}]},
        {"thinking_blocks": [{"signature": "x"}]},
    ],
)
def test_reasoning_goes_back_with_calls_and_with_words(kept):
    script = in_order(chat(tool_calls=[COUNT], **kept), chat(content="Three.", **kept), "Bye.")
    run, bodies = talk(script, "How many?", "Thanks.")
    own = [each for each in bodies[-1]["messages"] if each["role"] == "assistant"]
    assert [kept.items() <= each.items() for each in own] == [True, True]
    assert run.status.reply == "Bye."


@pytest.mark.parametrize("field", ["channel", "reasoning_content"])
def test_a_field_that_the_server_sends_and_does_not_take_stays_out(field):
    moves = in_order(chat(tool_calls=[COUNT], reasoning="Hm.", **{field: "x"}), "Three.", "Bye.")

    def script(turn):
        is_there = any(field in each for each in turn.body["messages"])
        return invalid(f"property '{field}' is unsupported") if is_there else moves(turn)

    run, bodies = talk(script, "How many?", "Thanks.")
    assert (run.status.reply, len(bodies)) == ("Bye.", 4)
    assert "Hm." in [each.get("reasoning") for each in bodies[-1]["messages"]]


def test_a_server_that_wants_reasoning_in_every_turn_takes_a_turn_that_had_none():
    moves = in_order(call("count"), chat(content="Three.", reasoning_content="Hm."), "Bye.")

    def reasoning(body):
        return [x.get("reasoning_content") for x in body["messages"] if x["role"] == "assistant"]

    wanted = invalid("The `reasoning_content` in the thinking mode must be passed back.")
    run, bodies = talk(lambda t: moves(t) if all(reasoning(t.body)) else wanted, "Mugs?", "Good.")
    assert (run.status.reply, reasoning(bodies[-1])) == ("Bye.", [" ", "Hm."])


def test_each_messages_phase_goes_back():
    said = [{"type": "output_text", "text": "Three."}]
    reply = raw_reply({"output": [{"type": "message", "content": said, "phase": "final_answer"}]})
    _, bodies = talk(in_order(reply, "Bye."), "How many?", "Thanks.", api="responses")
    assert {"role": "assistant", "content": "Three.", "phase": "final_answer"} in bodies[1]["input"]


@pytest.mark.parametrize(
    "content",
    [
        "<think>A secret plan.</think>Three.",
        "\n<think>\nA secret\nplan.\n</think>\n\nThree.",
        "<thought>A secret.</thought><thought>Plan.</thought> Three.",
        "A secret plan.\n</think>\nThree.",
        [{"type": "thinking", "thinking": "A secret."}, {"type": "text", "text": "Three."}],
    ],
)
def test_reasoning_in_the_content_goes_back_to_the_server_and_not_to_the_user(content):
    run, bodies = talk(lambda _: chat(content=content), "How many?", "Sure?")
    assert run.status.reply == "Three."
    assert {"role": "assistant", "content": content} in bodies[1]["messages"]


def test_reasoning_that_never_ends_is_no_reply():
    run, _ = talk(in_order("<think>A secret", "I <think> three."), "How many?")
    assert (run.status.reply, len(run.status.denials)) == ("I <think> three.", 1)


@pytest.mark.parametrize("ids", [["Ab3dE6gH9"], ["functions.count:0"], [""], ["same", "same"]])
def test_a_call_goes_back_under_an_id_that_its_server_takes(ids):
    script = in_order(chat(tool_calls=[COUNT | {"id": each} for each in ids]), "Three.")
    _, bodies = talk(script, "How many?")
    messages = bodies[1]["messages"]
    sent = [call["id"] for each in messages for call in each.get("tool_calls", ())]
    assert sent == [each["tool_call_id"] for each in messages if each["role"] == "tool"]
    assert len(set(sent)) == len(ids)
    assert sent[0] == ids[0] or not ids[0]
    assert all(each in ids or re.fullmatch(r"[A-Za-z0-9]{9}", each) for each in sent)


def test_a_slip_that_the_provider_reports_as_an_error_is_a_strike():
    slip = invalid("Failed to call a function.", code="tool_use_failed", failed_generation="<f")
    run, _ = finish(in_order(slip, call("finish")))
    assert [each.rule for each in run.status.denials] == ["no_call"]
    assert run.result.outcome == "completed"


@pytest.mark.parametrize(
    ("field", "refusal"),
    [
        ("seed", http_error(400, [{"error": {"message": 'Unknown name "seed": no such field.'}}])),
        ("seed", http_error(422, {"detail": [{"type": "extra", "loc": ["body", "seed"]}]})),
        ("stream_options", invalid("Unrecognized request argument: stream_options")),
        ("stream", invalid("You must be verified to stream this model.")),
        ("max_tokens", invalid("'max_tokens' is not supported. Use 'max_completion_tokens'.")),
    ],
)
async def test_a_field_that_the_server_refuses_is_left_out_from_then_on(field, refusal):
    with ScriptedModel(lambda turn: refusal if field in turn.body else "Hi.") as server:
        model, prompt = server.model(), replace(PROMPT, seed=7)
        assert [(await model.complete(prompt, print)).text for _ in "ab"] == ["Hi.", "Hi."]
    assert [field in turn.body for turn in server.requests] == [True, False, False]
    assert 100 in server.requests[-1].body.values()


def test_a_server_that_takes_no_user_message_after_a_result_gets_the_states_prompt():
    class Prompted(Graph):
        TALKING = Chat(initial=True, prompt="Be brief.")
        count = allow(Count)

    moves = in_order(call("count"), "Three.", call("count"), "Still three.")

    def script(turn):
        if ("tool", "user") in pairwise(each["role"] for each in turn.body["messages"]):
            return invalid("Unexpected role 'user' after role 'tool'")
        return moves(turn)

    run, bodies = talk(script, "How many?", "Now?", agent=replace(shop, graph=Prompted))
    assert (run.status.reply, len(bodies)) == ("Still three.", 5)
    assert bodies[-1]["messages"][-1]["content"] == "Be brief."


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (400, "The maximum context length is 4096 tokens (70 + 8192 in the completion)."),
        (400, "The maximum context length is 4096 tokens. You requested 8192 output tokens."),
        (400, "The maximum context length is 4096 tokens (70 of text input, 8192 in the output)."),
        (400, "The maximum tokens you requested exceeds the model limit of 2048."),
        (413, "Request too large on tokens per minute (TPM): Limit 4000, Requested 8262."),
    ],
)
def test_the_cap_gives_way_to_a_server_with_less_room(status, words):
    too_much = http_error(status, {"error": {"message": words}})
    run, bodies = finish(lambda t: too_much if t.body["max_tokens"] > 4000 else call("finish"))
    assert [each["max_tokens"] for each in bodies] == [8192, 4096, 2048]
    assert run.result.outcome == "completed"


def test_a_refused_cap_is_remembered_for_prompts_that_are_as_long():
    def script(turn):
        is_too_much = len(turn.text) > 1000 and turn.body["max_tokens"] > 4000
        return invalid("max_tokens is too large") if is_too_much else "Yes."

    with ScriptedModel(script) as server:
        model = server.model("chat")
        Bench().run(shop, {}, model).say("and so on " * 200).say("Well?")
        Bench().run(shop, {}, model).say("Hello.")
    assert [turn.body["max_tokens"] for turn in server.requests] == [8192, 4096, 2048, 2048, 8192]


def test_the_cap_gives_way_to_a_small_budget():
    run, [body] = finish(in_order(call("finish")), wallet_agent(budget=Budget(tokens=5000)))
    assert (run.result.outcome, 1024 <= body["max_tokens"] < 5000) == ("completed", True)


def test_a_model_has_room_to_think():
    run, _ = finish(lambda t: call("finish") if t.body["max_tokens"] > 6000 else chat("length"))
    assert (run.result.outcome, len(run.status.denials)) == ("completed", 0)


TOO_LONG = [
    "This model's maximum context length is 8192 tokens.",
    "prompt is too long: 210000 tokens > 200000 maximum",
    "Input is too long for requested model.",
    "Your input exceeds the context window of this model.",
    "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
    "Please reduce the length of the messages or completion.",
    "This model's maximum prompt length is 131072 but the request contains 140000 tokens.",
    "Your request exceeded model token limit: 131072",
    "Range of input length should be [1, 30720]",
    "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
    "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
    "invalid params, context window exceeds limit",
    "too many tokens: size limit exceeded by 900 tokens",
    "input length and `max_tokens` exceed context limit: 199000 + 1024 > 200000",
    "Trying to keep the first 9000 tokens when context the overflows. Context length overflow.",
]


@pytest.mark.parametrize("words", TOO_LONG)
def test_too_long_is_understood_in_many_words(words):
    assert http_failure("it", 400, json.dumps({"error": {"message": words}}), {}).overflow
    assert not http_failure("it", 429, "Too many tokens, please wait.", {}).overflow
    assert not http_failure("it", 400, "The tool's name is too long.", {}).overflow


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (400, "Too many tokens per day, please wait before trying again."),
        (402, "Prompt tokens limit exceeded: 9000 > 4000. Add credits."),
        (403, "This key has exceeded its token limit."),
        (500, "Failed to discover the context length."),
        (503, "Too many tokens are in the queue."),
    ],
)
def test_a_quota_or_an_outage_is_no_reason_to_cut_a_conversation(status, words):
    assert not http_failure("it", status, json.dumps({"error": {"message": words}}), {}).overflow


def test_a_plain_conversation_that_is_too_long_for_its_server_is_compacted():
    messages = [f"{n}: " + "and so on " * 20 for n in range(20)]
    run, bodies = talk(lambda t: invalid(TOO_LONG[2]) if len(t.text) > 3000 else "Yes.", *messages)
    assert run.status.listening
    assert "Earlier in this run" in json.dumps(bodies[-1])


def test_a_conversation_of_200_messages_goes_on_by_default_and_still_has_a_bound():
    run = Bench().run(replace(shop, budget=Budget(hops=9)), {}, lambda _: "So it is. " * 20)
    for _ in range(200):
        run.say("And then? " * 20)
    assert (run.status.listening, run.status.limits.tokens) == (True, 20_000_000)
    tight = replace(shop, budget=Budget(tokens=200_000))
    assert Bench().run(tight, {}, in_order()).status.limits.tokens == 200_000


def test_a_wait_and_a_cause_are_found_where_gemini_and_routers_put_them():
    wrapped = [{"error": {"message": "Slow down.", "details": [{"retryDelay": "17s"}]}}]
    failure = http_failure("it", 429, json.dumps(wrapped), {})
    assert (failure.retry_after, str(failure)) == (17, "it answered HTTP 429: 'Slow down.'.")
    routed = {"error": {"message": "Provider error", "metadata": {"raw": "No such region"}}}
    assert "No such region" in str(http_failure("it", 400, json.dumps(routed), {}))


async def used(usage, name="m", **settings):
    with ScriptedModel(in_order(chat(content="Hi.", usage=usage))) as server:
        return await Model(name, server.base_url, **settings).complete(PROMPT)


async def test_cache_writes_cost_what_is_billed():
    usage = {"prompt_tokens": 100_000, "completion_tokens": 1}
    writing = usage | {"prompt_tokens_details": {"cache_write_tokens": 100_000}}
    assert (await used(writing, price=Price(10, 0))).cost == Decimal("1.25")
    assert (await used(writing, price=Price(10, 0, 1, 20))).cost == 2
    for name in ("gpt-5.6", "claude-sonnet-4-5"):
        plain, written = await used(usage, name), await used(writing, name)
        assert round(written.cost / plain.cost, 2) == Decimal("1.25")
        assert written.usage == Usage(100_000, 1, 0, 100_000)


@pytest.mark.parametrize(
    ("more", "price", "cost"),
    [
        ({"cost": 0.0123}, None, "0.0123"),
        (
            {"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}},
            None,
            "2.1",
        ),
        ({"cost": 0.0123}, Price(10**6, 0), "10"),
        ({"cost": -5}, None, "0"),
        ({"cost": float("nan")}, None, "0"),
    ],
)
async def test_a_routers_bill_counts_unless_a_price_is_declared(more, price, cost):
    usage = {"prompt_tokens": 10, "completion_tokens": 1}
    assert (await used(usage | more, price=price)).cost == Decimal(cost)


@pytest.mark.parametrize("end", ["", "chat/completions"])
async def test_a_base_urls_query_stays_after_the_path(end):
    async with heard_by_a_server() as (url, ask):
        head = await ask(Model("m", f"{url}/openai/deployments/d/{end}?api-version=2026-01-01"))
    assert head.startswith("post /openai/deployments/d/chat/completions?api-version=2026-01-01 ")


async def test_headers_go_to_their_own_endpoint_alone(env):
    async with heard_by_a_server() as (url, ask):
        env(STATEGATE_MODEL="m", OPENAI_BASE_URL=url, OPENAI_ORG_ID="org-1")
        env(OPENAI_CUSTOM_HEADERS=f"api-key: {KEY}\nX-Team: a", STATEGATE_MODEL_HEADERS="X-Own: b")
        env(STATEGATE_ENDPOINT_FAST_MODEL="m", STATEGATE_ENDPOINT_FAST_BASE_URL=url)
        env(STATEGATE_ENDPOINT_FAST_HEADERS="Authorization: Basic c")
        default, fast = await ask(Model.from_env()), await ask(Model.from_env("fast"))
        declared = await ask(Model("m", url))
    for each in (KEY, "x-team: a", "x-own: b", "org-1"):
        assert [each in head for head in (default, fast, declared)] == [True, False, False]
    assert "authorization: basic c" in fast


@pytest.mark.parametrize(
    ("api", "effort"),
    [("chat", {"reasoning_effort": "low"}), ("responses", {"reasoning": {"effort": "low"}})],
)
async def test_effort_and_further_fields_are_sent(env, api, effort):
    with ScriptedModel(in_order("Hi.")) as server:
        env(STATEGATE_MODEL="m", OPENAI_BASE_URL=server.base_url, STATEGATE_MODEL_API=api)
        env(STATEGATE_MODEL_EFFORT="Low", STATEGATE_MODEL_BODY='{"top_k": 3, "store": null}')
        await Model.from_env().complete(PROMPT)
    assert (effort | {"top_k": 3}).items() <= server.requests[0].body.items()
    assert "store" not in server.requests[0].body


@pytest.mark.parametrize(
    "settings",
    [{"body": {"tools": []}}, {"body": {"x": {1}}}, {"headers": {"X": f"{KEY}\r\nHost: b"}}],
)
def test_a_field_or_header_that_would_change_the_request_is_refused_unseen(settings):
    with pytest.raises(SetupError) as caught:
        Model("m", **settings)
    assert KEY not in str(caught.value)


@pytest.mark.parametrize("api", ["chat", "responses", "schema"])
async def test_images_and_pdfs_travel_inline_and_are_reserved_for(api):
    media = (Media("image/png", b"png", 1500), Media("application/pdf", b"pdf", 3000))
    prompt = Prompt((Said("user", "Look.", media),), (), False, 100)
    with ScriptedModel(in_order("A mug.")) as server:
        await server.model(api).complete(prompt)
    sent = json.dumps(server.requests[0].body)
    assert "data:image/png;base64,cG5n" in sent
    assert "data:application/pdf;base64,cGRm" in sent
    assert server.model().worst_case(prompt)[0] > 4600
