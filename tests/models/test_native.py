"""Each vendor's API, over HTTP against a strict stand-in."""

import base64
import copy
import json
import os
import re
import socket
import ssl
import subprocess
import sys
import traceback
from dataclasses import replace
from decimal import Decimal
from functools import cache

import pytest
from botocore.loaders import create_loader

from samples import refund
from stategate.cli.operate.trial import try_tools
from stategate.errors import SetupError
from stategate.models import Model, ModelError
from stategate.models.messages import Call, Called, Media, Prompt, Returned, Said, ToolSpec, Usage
from stategate.models.providers import wire
from stategate.models.providers.native import vendors
from stategate.testing import call, http_error, in_order, raw_call, raw_reply
from tests.models import checks
from tests.models.stand_ins import base
from tests.models.stand_ins.anthropic import Anthropic
from tests.models.stand_ins.base import KEY, Ending
from tests.models.stand_ins.bedrock import Bedrock, frame
from tests.models.stand_ins.gemini import Gemini, GoogleCloud
from tests.models.stand_ins.responses import Azure, Responses

PARCEL = {"type": "object", "properties": {"parcel": {"type": "string"}}, "required": ["parcel"]}
FIND = ToolSpec("find_parcel", "Find a parcel.", PARCEL)
OPENING = (Said("system", "You track parcels."), Said("user", "Where is P-17?"))
ASK = Prompt(OPENING, (FIND,), True, 4096, seed=2**40)
LOOK = call("find_parcel", parcel="P-17")
OTHER = ToolSpec("report_lost", "Report a parcel.", PARCEL)
OLDER = {Anthropic: "anthropic:claude-haiku-4-5", Bedrock: "bedrock:us.anthropic.claude-haiku-4-5"}


def of(*kinds):
    return pytest.mark.parametrize("kind", kinds)


every = of(Responses, Azure, Anthropic, Gemini, GoogleCloud, Bedrock)
native = of(Azure, Anthropic, Gemini, Bedrock)
either_way = pytest.mark.parametrize("on_words", [None, len], ids=["whole", "streamed"])


@pytest.fixture(autouse=True)
def _no_cloud(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "GOOGLE_", "GEMINI_", "AZURE_", "AWS_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)


@pytest.fixture(scope="module", autouse=True)
def _files_read_once():
    """Each client would read AWS's descriptions or the certificates anew. A worker has only one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("botocore.session.create_loader", cache(create_loader))
        patch.setattr(ssl, "create_default_context", cache(ssl.create_default_context))
        yield


def after(reply, prompt=ASK):
    results = (Returned(each.id, "Oslo") for each in reply.calls)
    called = Called(reply.text, reply.calls, json.loads(json.dumps(reply.extra)))
    return replace(prompt, messages=(*prompt.messages, called, *results))


def sent(server):
    return json.dumps(server.requests[-1].body)


async def failure_of(model, on_words=None):
    with pytest.raises(ModelError) as caught:
        await model.complete(ASK, on_words)
    return caught.value


@every
async def test_the_refund_agent_pays(kind, world):
    with kind(refund.script) as server:
        await checks.pays_the_small_refund(server.model(), world)
    assert not server.refusals


@every
async def test_a_streamed_conversation_and_the_doctors_trial(kind, world):
    script = in_order(LOOK, "It is in Oslo.", "Oslo.", LOOK, "In Oslo.")
    with kind(script) as server:
        await checks.holds_a_streamed_conversation(model := server.model(), world)
        assert (await try_tools(model)).endswith("calls tools, takes their results, streams")
    assert not server.refusals


@native
@either_way
async def test_arguments_and_usage_arrive_as_written(kind, on_words):
    written = ['{"amount": 12345678901234567.10}', '{"a": 1, "a": 2}', '{"a": "\u2028"}', "{}"]
    with kind(lambda _: [raw_call("find_parcel", each) for each in written]) as server:
        reply = await server.model().complete(ASK, on_words)
    assert [each.arguments for each in reply.calls] == written
    assert reply.usage == Usage(160, base.GIVEN, base.READ, 0 if kind is Gemini else base.WRITTEN)
    assert reply.cost > 0


@of(Azure, Anthropic, Bedrock)
async def test_broken_json_reaches_the_gate_and_can_be_answered(kind):
    with kind(in_order(raw_call("find_parcel", '{"parcel": "P'), "Sorry.")) as server:
        reply = await server.model().complete(ASK, len)
        assert reply.calls[0].arguments == '{"parcel": "P'
        assert (await server.model().complete(after(reply))).text == "Sorry."


@native
async def test_no_call_that_a_model_can_write_spoils_the_next_request(kind):
    deep = '{"a":' * 300 + "1" + "}" * 300
    written = [
        '{"a": NaN}',
        '{"a": 1e999}',
        "[1]",
        r'{"a": "\ud800"}',
        deep,
        f'{{"a": {"9" * 5000}}}',
    ]
    calls = tuple(Call(f"c{n}", "no such.tool", each) for n, each in enumerate(written))
    history = (*OPENING, Called("", calls), *(Returned(each.id, "Denied.") for each in calls))
    with kind(lambda _: "Sorry.") as server:
        assert (await server.model().complete(replace(ASK, messages=history))).text == "Sorry."


@native
async def test_words_are_streamed_without_the_reasoning(kind):
    heard = []
    with kind(lambda _: "It is here.") as server:
        await server.model().complete(ASK, heard.append)
    assert heard == ["It ", "It is ", "It is here."]


@native
async def test_a_stream_that_breaks_off_is_an_error(kind):
    with kind(lambda _: Ending(["Let me look.", LOOK], breaks_off=True)) as server:
        error = await failure_of(server.model(), len)
    assert (error.maybe_billed, error.permanent, len(server.heard)) == (True, False, 1)


async def test_bedrock_leaves_out_reasoning_from_before_the_first_call():
    bare = replace(ASK, tools=(), must_call=False)
    with Bedrock(in_order("Hello.", LOOK, "Oslo.")) as server:
        reply = await server.model().complete(bare)
        said = (*OPENING, Said("assistant", reply.text, extra=reply.extra), Said("user", "Well?"))
        reply = await server.model().complete(replace(ASK, messages=said))
        assert (await server.model().complete(after(reply, replace(bare, messages=said)))).text


@of(Anthropic, Gemini, Bedrock)
async def test_an_error_within_a_stream_is_classified(kind):
    said = {
        Anthropic: base.event(
            {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}
        ),
        Gemini: base.event({"error": {"code": 503, "message": "Busy"}}),
        Bedrock: frame("throttlingException", "exception", message="Busy"),
    }[kind]
    with kind(lambda _: http_error(200, said, {"content-type": kind.stream_type})) as server:
        error = await failure_of(server.model(), len)
    assert "Busy" in str(error)
    assert (error.maybe_billed, error.permanent) == (True, False)


@native
@either_way
async def test_reasoning_goes_back_to_its_own_model_only(kind, on_words):
    mark = 'encrypted_content":' if kind is Azure else '"signature"'
    mark = base64.urlsafe_b64encode(b"\xfb\xff signed").decode() if kind is Gemini else mark
    with kind(lambda _: ["Let me look.", LOOK]) as server:
        reply = await server.model().complete(ASK, on_words)
        await server.model().complete(after(reply))
        assert mark in sent(server)
    with kind(lambda _: "Done.") as server:
        stranger = {"model": "other"}
        calls = tuple(replace(each, extra=stranger) for each in reply.calls)
        await server.model().complete(
            after(replace(reply, calls=calls, extra=reply.extra | stranger))
        )
    assert mark not in sent(server)
    assert base.THOUGHT not in sent(server)


@of(Anthropic, Gemini, Bedrock)
@either_way
async def test_the_reasoning_before_words_goes_back(kind, on_words):
    prompt = replace(ASK, must_call=False)
    with kind(lambda _: "It is here.") as server:
        reply = await server.model().complete(prompt, on_words)
        said = (Said("assistant", reply.text, extra=reply.extra), Said("user", ""))
        await server.model().complete(replace(prompt, messages=OPENING + said))
    assert "ignature" in sent(server)
    assert server.requests[-1].messages[-2].text == "It is here."


@every
async def test_a_history_survives_other_tools_another_prompt_and_compaction(kind):
    with kind(lambda _: [LOOK, LOOK]) as server:
        model = server.model()
        prompt = after(await model.complete(ASK))
        system, user, *rest = prompt.messages
        for changed in (
            replace(prompt, tools=(OTHER,)),
            replace(prompt, tools=(), must_call=False),
            replace(prompt, messages=(Said("system", "Another state."), user, *rest)),
            replace(prompt, messages=(system, Said("user", "A summary."), *rest)),
            replace(prompt, messages=(*prompt.messages, Said("user", "And now?"))),
        ):
            await model.complete(changed)
            assert server.requests[-1].tools == tuple(tool.name for tool in changed.tools)
    assert not server.refusals


@of(Anthropic, Bedrock)
async def test_a_call_is_forced_only_where_that_costs_no_reasoning(kind):
    thinks = kind.name.replace("sonnet-5-5", "opus-5")
    cases = [(kind.name, None), (thinks, None), (OLDER[kind], "high"), (OLDER[kind], None)]
    with kind(lambda _: LOOK) as server:
        for name, effort in cases:
            await server.model(name, effort=effort).complete(ASK)
    bodies = [json.dumps(turn.body) for turn in server.requests]
    assert ['"any"' in body for body in bodies] == [False, False, False, True]
    assert all(wire.ASK_FOR_A_CALL in turn.text for turn in server.requests)
    assert '"budget_tokens": 2048' in bodies[2]
    assert all("cache" in body and "seed" not in body for body in bodies)


@of(Anthropic, Bedrock)
async def test_the_cache_is_marked_before_a_states_prompt(kind):
    result = (Called("", (Call("c1", ASK.tools[0].name, "{}"),)), Returned("c1", "LASTING"))
    messages = (*ASK.messages, *result, Said("user", "PASSING"))
    with kind(lambda _: LOOK) as server:
        for passing in (0, 1):
            await server.model().complete(replace(ASK, messages=messages, passing=passing))
    bodies = [json.dumps(turn.body["messages"]) for turn in server.requests]
    between = [body.partition("LASTING")[2].partition("PASSING")[0] for body in bodies]
    assert ["cache" in each for each in between] == [False, True]
    assert not server.refusals


async def test_another_server_with_anthropics_api_is_asked_for_a_call_in_words():
    with Anthropic(lambda _: LOOK) as server:
        await server.model("anthropic:smollm3").complete(ASK)
    [turn] = server.requests
    assert turn.body["tool_choice"]["type"] == "auto"
    assert wire.ASK_FOR_A_CALL in turn.text


@native
async def test_effort_headers_body_and_media_are_sent(kind):
    body = {Gemini: {"generationConfig": {"topP": 0.25}}}.get(
        kind, {"metadata": {"user_id": "0.25"}}
    )
    media = (Media("image/png", b"picture", 9), Media("application/pdf", b"document", 9))
    with kind(lambda _: LOOK) as server:
        model = server.model(effort="low", headers={"X-Team": "blue"}, body=body)
        await model.complete(replace(ASK, messages=(OPENING[0], Said("user", "See.", media))))
    assert server.heard[0][1]["x-team"] == "blue"
    for part in ("0.25", "4096", *(base64.b64encode(each.data).decode() for each in media)):
        assert part in sent(server)
    assert '"low"' in sent(server).lower()


@of(Anthropic, Bedrock)
async def test_reasoning_can_be_switched_off(kind):
    with kind(lambda _: LOOK) as server:
        model = server.model(effort="none")
        await model.complete(replace(after(await model.complete(ASK)), tools=(OTHER,)))
    assert '"between_tools"' in sent(server)


async def test_a_body_cannot_lift_the_cap():
    with Gemini(lambda _: LOOK) as server:
        error = await failure_of(server.model(body={"generationConfig": {"maxOutputTokens": 9}}))
    assert (error.permanent, server.heard) == (True, [])


@either_way
@pytest.mark.parametrize(
    ("kind", "reason", "fault"),
    [
        (Azure, "content_filter", wire.FILTERED),
        (Anthropic, "max_tokens", wire.CUT),
        (Anthropic, "refusal", wire.REFUSED),
        (Anthropic, "pause_turn", wire.UNFINISHED),
        (Gemini, "MAX_TOKENS", wire.CUT),
        (Gemini, "SAFETY", wire.FILTERED),
        (Gemini, "MALFORMED_FUNCTION_CALL", wire.BAD_CALL),
        (Gemini, "OTHER", wire.UNFINISHED),
        (Bedrock, "max_tokens", wire.CUT),
        (Bedrock, "guardrail_intervened", wire.FILTERED),
        (Bedrock, "malformed_tool_use", wire.BAD_CALL),
    ],
)
async def test_an_unusable_reply_has_a_fault_and_no_calls(kind, reason, fault, on_words):
    with kind(lambda _: Ending(LOOK, reason)) as server:
        reply = await server.model().complete(ASK, on_words)
    assert (reply.fault, reply.calls, len(server.heard)) == (fault, (), 1)


async def test_streamed_arguments_that_the_library_cannot_read_are_a_fault_and_no_outage():
    with Gemini(lambda _: raw_call("find_parcel", f'{{"a": {"9" * 5000}}}')) as server:
        assert (await server.model().complete(ASK, len)).fault == wire.UNINTELLIGIBLE


async def test_the_doctor_suggests_no_api_that_a_vendors_model_refuses():
    with Anthropic(lambda _: "Oslo.") as server, pytest.raises(SetupError, match=r"calls tools$"):
        await try_tools(server.model())


async def test_a_blocked_prompt_is_filtered():
    with Gemini(lambda _: raw_reply({"promptFeedback": {"blockReason": "SAFETY"}})) as server:
        assert (await server.model().complete(ASK)).fault == wire.FILTERED


@native
async def test_a_reply_in_no_format_is_a_fault(kind):
    with kind(in_order(raw_reply("<html>"), raw_reply({"a": 1}))) as server:
        model = server.model()
        assert [(await model.complete(ASK)).fault for _ in "12"] == [wire.UNINTELLIGIBLE] * 2


@native
async def test_errors_are_classified_never_retried_and_hold_no_key(kind):
    with kind(lambda _: LOOK) as elsewhere:
        script = in_order(
            http_error(429, headers={"Retry-After": "7"}),
            http_error(500),
            http_error(400, {"message": "prompt is too long"}),
            http_error(401, {"error": {"message": f"{KEY} is wrong"}}),
            http_error(307, headers={"location": elsewhere.url}),
        )
        with kind(script) as server:
            model = server.model()
            errors = [await failure_of(model) for _ in range(5)]
    assert (len(server.heard), elsewhere.heard) == (5, [])
    assert [error.permanent for error in errors] == [False, False, True, True, True]
    assert (errors[0].retry_after, errors[2].overflow) == (7, True)
    assert not any(error.maybe_billed or error.__context__ or error.__cause__ for error in errors)
    assert KEY not in "".join(traceback.format_exception(errors[3]))


@native
async def test_a_base_urls_query_stays_after_the_path_and_out_of_errors(kind):
    with kind(None) as server:
        server.answer = lambda path, *_: (paths.append(path), (404, {}, path.encode()))[1]
        paths = []
        error = await failure_of(Model(kind.name, f"{server.url}/gate?code=a%2Fsecret", KEY), len)
    assert re.fullmatch(r"/gate/[^?]+\?([^?]+&)?code=a%2Fsecret", paths[0])
    assert "code=[key]" in str(error)


@native
async def test_a_server_that_is_down_has_billed_nothing(kind):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        error = await failure_of(Model(kind.name, f"http://127.0.0.1:{deaf.getsockname()[1]}", KEY))
    assert "could not be reached" in str(error)
    assert (error.permanent, error.maybe_billed) == (False, False)


VARIABLES = {
    Azure: ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT"),
    Anthropic: ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    Gemini: ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
    GoogleCloud: ("GOOGLE_API_KEY", "GOOGLE_VERTEX_BASE_URL"),
    Bedrock: ("AWS_BEARER_TOKEN_BEDROCK", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
}


@of(*VARIABLES)
async def test_the_environments_secrets_go_to_its_own_address_only(kind, monkeypatch):
    key, url = VARIABLES[kind]
    with kind(lambda _: LOOK) as own, kind(lambda _: LOOK) as other:
        for name, value in {
            key: KEY,
            url: own.url,
            "STATEGATE_MODEL": kind.name,
            "OPENAI_API_KEY": "for-openai",
            "OPENAI_BASE_URL": other.url,
            "OPENAI_ORG_ID": "for-openai",
            "OPENAI_CUSTOM_HEADERS": "X-Secret: for-openai",
            "ANTHROPIC_CUSTOM_HEADERS": "X-Secret: for-claude\nAnthropic-Beta: for-claude",
            "ANTHROPIC_AUTH_TOKEN": "for-claude",
            "AWS_ACCESS_KEY_ID": "for-aws",
            "AWS_SECRET_ACCESS_KEY": "for-aws",
        }.items():
            monkeypatch.setenv(name, value)
        assert (await Model.from_env().complete(ASK)).calls
        assert "wrong key" in str(await failure_of(Model(kind.name, other.url)))
    assert "for-openai" not in str(own.heard)
    assert ("for-claude" in str(own.heard)) == (kind is Anthropic)
    assert not any(secret in str(other.heard) for secret in (KEY, "for-"))


async def test_bedrock_signs_with_the_accounts_credentials(monkeypatch):
    with Bedrock(lambda _: LOOK) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", server.url)
        assert "AWS_REGION" in str(await failure_of(Model(Bedrock.name)))
        monkeypatch.setenv("AWS_REGION", "eu-west-1")
        assert "AWS_ACCESS_KEY_ID" in str(await failure_of(Model(Bedrock.name)))
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "fake")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "fake-secret")
        await failure_of(Model(Bedrock.name))  # The stand-in takes only its bearer key.
    ((_, headers, _),) = server.heard
    assert headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=fake/")
    assert "/eu-west-1/bedrock/" in headers["authorization"]


@pytest.mark.parametrize(
    ("name", "options", "fix"),
    [
        ("anthropic:x", {}, "ANTHROPIC_API_KEY"),
        ("google:x", {}, "GOOGLE_API_KEY or GEMINI_API_KEY"),
        ("google-cloud:x", {}, "GOOGLE_CLOUD_PROJECT"),
        ("azure:x", {}, "AZURE_OPENAI_API_KEY"),
        ("azure:x", {"api_key": KEY}, "AZURE_OPENAI_ENDPOINT"),
        ("anthropic:", {"api_key": KEY}, "needs a name"),
        ("anthropic:x", {"api_key": KEY, "effort": "lots"}, "minimal"),
        ("anthropic:x", {"api_key": KEY, "api": "chat"}, "unset the api"),
        ("x", {"api": "native"}, "needs a vendor"),
    ],
)
def test_a_wrong_setting_names_its_fix(name, options, fix):
    with pytest.raises(SetupError, match=fix):
        Model(name, **options)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(vendors, "find_spec", lambda _: None)
    monkeypatch.setitem(sys.modules, "pydantic_ai", None)
    with pytest.raises(SetupError, match="'providers' extra"):
        Model("anthropic:x", "http://127.0.0.1:1", KEY)


def test_making_a_model_imports_no_library():
    code = (
        "import sys; from stategate import Model; Model('google:x', 'http://127.0.0.1:1', 'k')\n"
        "print({'pydantic_ai', 'google.genai', 'httpx2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_prices_go_by_vendor_and_region():
    def cost(name):
        return Model(name, "http://127.0.0.1:1", KEY).cost(Usage(1000, 0))

    listed = cost("anthropic:claude-sonnet-5-5")
    assert cost("bedrock:global.anthropic.claude-sonnet-5-5") == listed > 0
    assert cost("bedrock:eu.anthropic.claude-sonnet-5-5") == listed * Decimal("1.1")
    assert cost("bedrock:us.amazon.nova-pro-v1:0") > 0
    assert cost("anthropic:claude-sonnet-5-5-mine") == 0


GONE = object()


@pytest.mark.parametrize(
    ("kind", "place", "value", "complaint"),
    [
        (Responses, "seed", 1, "unknown field"),
        (Responses, "input.2.encrypted_content", GONE, "encrypted"),
        (Responses, "input.2", GONE, "lost its reasoning"),
        (Responses, "input.3.phase", GONE, "phase"),
        (Responses, "input.5", GONE, "no result"),
        (Anthropic, "messages.0.content.0.seed", 1, "unknown field"),
        (Anthropic, "tool_choice.type", "any", "forced"),
        (Anthropic, "thinking.block_binding", GONE, "bound to a different"),
        (Anthropic, "tools.0.input_schema.anyOf", [], "anyOf"),
        (Anthropic, "messages.1.role", "user", "alternate"),
        (Anthropic, "messages.2.content.0.tool_use_id", "x", "answers no call"),
        (Gemini, "generationConfig.effort", 1, "Extra inputs"),
        (Gemini, "contents.1.parts.-1.thoughtSignature", GONE, "thought signature"),
        (Gemini, "contents.1.role", "user", "alternate"),
        (Bedrock, "seed", 1, "Unknown parameter"),
        (Bedrock, "toolConfig", GONE, "toolConfig"),
        (Bedrock, "toolConfig.toolChoice", {"any": {}}, "forced"),
        (Bedrock, "system.0.text", "Another state.", "bound to a different"),
    ],
)
async def test_a_stand_in_refuses_a_spoilt_request(kind, place, value, complaint):
    with kind(lambda _: ["Let me look.", LOOK]) as server:
        model = server.model()
        prompt = after(await model.complete(ASK))
        await model.complete(prompt if kind is Bedrock else replace(prompt, tools=(OTHER,)))
    path, headers, body = copy.deepcopy(server.heard[-1])
    *steps, last = (int(x) if x[-1].isdigit() else x for x in place.split("."))
    part = body
    for step in steps:
        part = part[step]
    if value is GONE:
        del part[last]
    else:
        part[last] = value
    assert server.answer(path, headers, body)[0] == 400
    assert complaint in server.refusals[0]
