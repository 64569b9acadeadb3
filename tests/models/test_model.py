"""Settings, prices and failures."""

import asyncio
import socket
import subprocess
import sys
import threading
import traceback
from decimal import Decimal

import pytest

from stategate.errors import SetupError
from stategate.models import FREE, Model, ModelError, Price
from stategate.models.messages import Prompt, Said, Usage, prompt_tokens
from stategate.testing.scripted import ScriptedModel, http_error, in_order, raw_reply
from tests.models.headers import heard_by_a_server

KEY = "sk-very-secret-0123456789"
PROMPT = Prompt((Said("user", "Hello."),), (), must_call=False, max_tokens=100)


def test_the_api_follows_the_endpoint(env):
    env(STATEGATE_MODEL="m", OPENAI_API_KEY=KEY, OPENAI_BASE_URL="")
    assert Model.from_env().api == "responses"
    env(OPENAI_BASE_URL="http://127.0.0.1:1/v1", STATEGATE_MODEL_PRICE="2.50, 10,0.25")
    model = Model.from_env()
    assert model.api == "chat"
    assert model.cost(Usage(1_000_000, 100_000, 400_000)) == Decimal("2.60")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("STATEGATE_MODEL", ""),
        ("OPENAI_API_KEY", " "),
        ("STATEGATE_MODEL_API", "grpc"),
        ("STATEGATE_MODEL_PER_SECOND", "0"),
        ("STATEGATE_MODEL_HEADERS", '{"X-Team": "a"}'),
        ("OPENAI_CUSTOM_HEADERS", "X-Team a"),
        ("STATEGATE_MODEL_BODY", "[1]"),
        *(("STATEGATE_MODEL_PRICE", v) for v in ("3", "-1,2", "nan,1", "2,50,10,00", "1,2,3")),
    ],
)
def test_a_bad_setting_is_named(env, name, value):
    env(**{"STATEGATE_MODEL": "m", "OPENAI_API_KEY": KEY, name: value})
    with pytest.raises(SetupError, match=name):
        Model.from_env()


@pytest.mark.parametrize(
    "settings",
    [{"base_url": "localhost:8080"}, {"base_url": "http://x:y"}, {"api_key": f"{KEY}\nx"}],
)
def test_a_bad_address_or_key_is_refused_unseen(settings):
    with pytest.raises(SetupError) as caught:
        Model("m", **settings)
    assert KEY not in str(caught.value)


async def test_a_named_endpoint_is_never_sent_the_default_key(env):
    env(STATEGATE_MODEL="m", OPENAI_API_KEY=KEY, STATEGATE_ENDPOINT_FAST_MODEL="small")
    with pytest.raises(SetupError, match="STATEGATE_ENDPOINT_FAST_BASE_URL"):
        Model.from_env("fast")
    async with heard_by_a_server() as (url, ask):
        env(STATEGATE_ENDPOINT_FAST_BASE_URL=url)
        assert KEY not in await ask(Model.from_env("fast"))


@pytest.mark.parametrize(
    ("name", "priced"),
    [
        ("gpt-4o", True),
        ("gpt-4o-2024-08-06", True),
        ("claude-sonnet-4-5-20250929", True),
        ("claude-sonnet-4-5-mine", False),
        ("homegrown", False),
    ],
)
def test_only_an_exact_name_or_its_snapshot_has_a_listed_price(name, priced):
    model = Model(name, "http://127.0.0.1:1/v1")
    assert model.priced is priced
    assert (model.cost(Usage(1000, 1000)) > 0) is priced


@pytest.mark.parametrize("name", ["scripted", "SmolLM2-360M-Instruct"])
def test_our_own_models_are_free_unless_a_price_is_declared(name):
    assert Model(name).price == FREE
    assert Model(name, price=Price(1, 2)).cost(Usage(10**6, 10**6)) == 3


def test_the_worst_case_allows_a_token_a_byte_for_dense_text_and_less_for_prose():
    model = Model("m", price=Price(10**6, 2 * 10**6))
    dense = Prompt((Said("user", "7a漢" * 1000),), (), False, 100)
    tokens, cost = model.worst_case(dense)
    assert tokens >= 5000 + 100
    assert cost == (tokens - 100) * Decimal("1.25") + 200
    prose = Prompt((Said("user", "The parcel came late. " * 500),), (), False, 100)
    assert prompt_tokens(prose) < model.worst_case(prose)[0] < 2.5 * prompt_tokens(prose)


def error(code):
    return {"error": {"message": "Because.", "code": code}}


FAILURES = [
    (http_error(401), {"permanent": True}),
    (http_error(404), {"permanent": True}),
    (http_error(307, headers={"Location": "/v1/responses"}), {"permanent": True}),
    (http_error(429, error("insufficient_quota")), {"permanent": True}),
    (http_error(429, headers={"Retry-After": "7"}), {"retry_after": 7}),
    (http_error(429, headers={"retry-after-ms": "1500"}), {"retry_after": 1.5}),
    (
        http_error(503, headers={"Retry-After": "Fri, 01 Jan 2999 00:00:00 GMT"}),
        {"retry_after": 3600},
    ),
    (http_error(503, "<html>", {"Retry-After": "nan"}), {}),
    (http_error(504), {"maybe_billed": True}),
    (http_error(400, error("context_length_exceeded")), {"permanent": True, "overflow": True}),
    (http_error(400, error("exceed_context_size_error")), {"permanent": True, "overflow": True}),
    (raw_reply(error("server_error")), {"maybe_billed": True}),
]


@pytest.mark.parametrize(("move", "expected"), FAILURES)
async def test_a_failure_is_classified_and_not_retried(move, expected):
    with ScriptedModel(in_order(move)) as server, pytest.raises(ModelError) as caught:
        await server.model().complete(PROMPT)
    found = vars(caught.value) | {"complaint": ""}
    assert {name: value for name, value in found.items() if value} == expected
    assert len(server.requests) == 1


async def test_the_key_shows_nowhere_even_if_the_server_echoes_it(caplog):
    caplog.set_level("DEBUG")
    with ScriptedModel(in_order(http_error(401, f"Bad key {KEY} \x1b[2J"), f"I saw {KEY}")) as s:
        model = Model("m", s.base_url, KEY)
        with pytest.raises(ModelError, match="Bad key") as caught:
            await model.complete(PROMPT)
        reply = await model.complete(PROMPT)
    shown = "".join(traceback.format_exception(caught.value))
    assert KEY not in f"{shown} {reply} {model} {vars(model)} {caplog.text}"
    assert "\x1b" not in str(caught.value)
    assert caught.value.__context__ is None


async def test_a_refused_connection_is_not_billed_and_a_timeout_may_be():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/v1"
        with pytest.raises(ModelError, match="could not be reached") as refused:
            await Model("m", url).complete(PROMPT)
        silent.listen()
        with pytest.raises(ModelError, match="no reply within") as late:
            await Model("m", url, timeout=0.05).complete(PROMPT)
    assert (refused.value.maybe_billed, refused.value.permanent) == (False, False)
    assert (late.value.maybe_billed, late.value.permanent) == (True, False)


async def test_requests_do_not_queue_for_connections():
    together = threading.Barrier(120, timeout=60)
    with ScriptedModel(lambda turn: str(together.wait())) as server:
        model = server.model()
        replies = await asyncio.gather(*(model.complete(PROMPT) for _ in range(120)))
    assert len({reply.text for reply in replies}) == 120


def test_one_model_serves_one_event_loop_after_another():
    with ScriptedModel(in_order("a", "b")) as server:
        model = server.model()
        assert [asyncio.run(model.complete(PROMPT)).text for _ in "ab"] == ["a", "b"]


def test_heavy_libraries_wait_until_they_are_needed():
    code = "import sys, stategate.models; print({'httpx2', 'genai_prices'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
