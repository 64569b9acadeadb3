"""Amazon Bedrock's Converse API."""

import hashlib
import os
from dataclasses import replace
from typing import Any

import boto3
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import ConnectionError as NotConnected
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.models.bedrock import BedrockConverseModel
from pydantic_ai.providers.bedrock import BedrockProvider

from stategate.errors import SetupError
from stategate.models.errors import ModelError
from stategate.models.messages import Called, Message, Prompt, Returned, Said
from stategate.models.providers import OnWords, wire
from stategate.models.providers.connections import unreachable
from stategate.models.providers.endpoint import Endpoint
from stategate.models.providers.native import claude
from stategate.models.providers.native.direct import Direct
from stategate.models.providers.native.exchange import CURRENT, Exchange

_LONGEST_SILENCE = 900  # frees the thread of a request that `Model` has given up


class Vendor(Direct):
    def __init__(self, endpoint: Endpoint) -> None:
        provider = BedrockProvider(bedrock_client=_client(endpoint))
        super().__init__(endpoint, BedrockConverseModel(endpoint.bare_model, provider=provider))

    def settings(self, prompt: Prompt) -> dict[str, Any]:
        return claude.with_room_to_answer(super().settings(prompt), self.profile) | {
            "extra_headers": dict(self.endpoint.headers),
            "bedrock_additional_model_requests_fields": dict(self.endpoint.body),
        }

    async def send(self, prompt: Prompt, on_words: OnWords | None) -> wire.Draft:
        """Converse has no setting that drops stale reasoning, so that is left out here."""
        if not claude.binds_reasoning(self.profile):
            return await super().send(prompt, on_words)
        # With no tools, the library declares those that the history has called: Converse insists.
        called = (c.name for m in prompt.messages if isinstance(m, Called) for c in m.calls)
        prefix, messages = hashlib.sha256(repr(prompt.tools or sorted(set(called))).encode()), []
        for message in prompt.messages:
            if (
                not isinstance(message, Returned)
                and message.extra.get("after") != prefix.hexdigest()
            ):
                message = replace(message, extra={})
            messages.append(message)
            prefix.update(_identity(message))
        draft = await super().send(replace(prompt, messages=tuple(messages)), on_words)
        return replace(draft, extra=draft.extra and draft.extra | {"after": prefix.hexdigest()})

    def arguments(self, exchange: Exchange, calls: list[ToolCallPart]) -> list[Any]:
        if exchange.is_stream:  # A stream has them as text.
            return [call.args for call in calls]
        (reply,) = exchange.documents()
        blocks = reply["output"]["message"]["content"]
        return [block["toolUse"].get("input") for block in blocks if block.get("toolUse")]

    def failure(self, exchange: Exchange, error: Exception) -> wire.Draft | ModelError:
        if isinstance(error.__cause__, NotConnected):
            failure = unreachable(self.endpoint, error.__cause__)
            failure.maybe_billed = False
            return failure
        return super().failure(exchange, error)


def _identity(message: Message) -> bytes:
    media = message.media if isinstance(message, Said) else ()
    calls = message.calls if isinstance(message, Called) else ()
    has_reasoning = not isinstance(message, Returned) and bool(message.extra)
    said = (message.text, has_reasoning, [(c.id, c.name, c.arguments) for c in calls])
    return repr(said).encode() + b"".join(each.data for each in media)


def _client(endpoint: Endpoint) -> Any:
    session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
    if not (session.region_name or (endpoint.url and endpoint.key)):
        raise SetupError("it has no region. Set AWS_REGION.")
    if not (endpoint.key or session.get_credentials()):
        raise SetupError(
            "it has no credentials. Set AWS_BEARER_TOKEN_BEDROCK, AWS_PROFILE, "
            "or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    config = Config(
        retries={"total_max_attempts": 1, "mode": "standard"},
        connect_timeout=10,
        read_timeout=_LONGEST_SILENCE,
        max_pool_connections=100,
        signature_version=UNSIGNED if endpoint.key else "v4",
        proxies={} if endpoint.is_local else None,
    )
    region, url = session.region_name or "us-east-1", endpoint.url or None
    client = session.client("bedrock-runtime", region, endpoint_url=url, config=config)
    client.meta.events.register("before-send", _sending)
    client.meta.events.register("before-parse", _received)
    return client


def _sending(request: Any, **_: Any) -> None:
    exchange = CURRENT.get()
    exchange.begin()
    if exchange.endpoint.key:
        request.headers["Authorization"] = f"Bearer {exchange.endpoint.key}"


def _received(response_dict: dict[str, Any], **_: Any) -> None:
    exchange, body = CURRENT.get(), response_dict["body"]
    if (status := response_dict["status_code"]) >= 300:
        exchange.refuse(status, body, response_dict["headers"])
    exchange.is_stream = not isinstance(body, bytes)
    if not exchange.is_stream:
        exchange.receive(body)
