"""One request to an OpenAI-compatible server."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from stategate.models.errors import ModelError, http_failure
from stategate.models.messages import Prompt
from stategate.models.providers import OnWords, wire
from stategate.models.providers.connections import client_for, unreachable
from stategate.models.providers.endpoint import Endpoint
from stategate.models.providers.openai import chat, responses, schema

if TYPE_CHECKING:
    from httpx2 import AsyncClient, Response

APIS = {"responses": responses, "chat": chat, "schema": schema}

_MAX_BODY = 8 * 1024 * 1024
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_DISPENSABLE = ("seed", "include", "stream_options", "stream")
_SUCCESSOR = "max_completion_tokens"
_USER_AFTER_TOOL = "role 'user' after role 'tool'"  # as Mistral and its tokenizer say it
_NO_REASONING = "a message without reasoning_content"  # such as another model's


class OpenAIProvider:
    def __init__(self, endpoint: Endpoint, api: str) -> None:
        self._endpoint, self._api = endpoint, APIS[api]
        self._refused: frozenset[str] = frozenset()  # what the server has named in an error

    async def ask(self, prompt: Prompt, on_words: OnWords | None) -> wire.Draft:
        refused = self._refused
        while True:
            body = self.request(prompt, is_streamed=on_words is not None, without=refused)
            try:
                draft = await self._post(prompt, body, on_words)
            except ModelError as error:
                if not (more := _named_in(error.complaint, body) - refused):
                    raise
                refused |= more
            else:
                self._refused = refused
                return draft

    def request(
        self, prompt: Prompt, *, is_streamed: bool = False, without: frozenset[str] = frozenset()
    ) -> dict[str, Any]:
        body: dict[str, Any] = self._api.request(self._endpoint, prompt)
        if is_streamed and "stream" not in without:
            body |= self._api.STREAMED
        if _USER_AFTER_TOOL in without:
            body["messages"] = chat.bridged(body["messages"])
        for message in body.get("messages", ()):
            if _NO_REASONING in without and message["role"] == "assistant":
                message["reasoning_content"] = message.get("reasoning_content") or " "
            for name in [name for name in message if f"messages.{name}" in without]:
                del message[name]
        if "max_tokens" in without:
            body[_SUCCESSOR] = body["max_tokens"]
        body = {k: v for k, v in body.items() if k not in without} | dict(self._endpoint.body)
        return {name: value for name, value in body.items() if value is not None}

    def read(self, prompt: Prompt, content: bytes) -> wire.Draft:
        text = self._endpoint.without_key(content.decode("utf-8-sig", "replace"))
        return self._drafted(prompt, lambda: wire.parse(text))

    async def _post(
        self, prompt: Prompt, body: dict[str, Any], on_words: OnWords | None
    ) -> wire.Draft:
        async with client_for(self._endpoint) as client:
            return await self._post_by(client, prompt, body, on_words)

    async def _post_by(
        self, client: "AsyncClient", prompt: Prompt, body: dict[str, Any], on_words: OnWords | None
    ) -> wire.Draft:
        import httpx2

        endpoint = self._endpoint
        url, headers = endpoint.url_of(self._api.PATH), endpoint.bearer_headers
        sent = json.dumps(body, ensure_ascii=False).encode("utf-8", "replace")
        try:
            async with client.stream("POST", url, content=sent, headers=headers) as response:
                if response.is_success and _is_stream(response):
                    return await self._listen(prompt, response, on_words)
                content = await _content(response)
            if response.is_success:
                is_whole = len(content) <= _MAX_BODY
                return self.read(prompt, content) if is_whole else wire.Draft(fault=wire.TOO_LARGE)
            text = endpoint.without_secrets(content.decode("utf-8", "replace"))
            failure = http_failure(endpoint.who, response.status_code, text, response.headers)
        except httpx2.RequestError as error:
            failure = unreachable(endpoint, error)
        # Raised out here, so that it is not chained to an error that holds the request's headers.
        raise failure

    async def _listen(
        self, prompt: Prompt, response: "Response", on_words: OnWords | None
    ) -> wire.Draft:
        import httpx2

        stream, size, told = self._api.Stream(prompt), 0, ""
        async for event in httpx2.EventSource(response, _MAX_BODY):
            size += len(event.data)
            if size > wire.MAX_STREAM_BYTES or len(told) > wire.MAX_REPLY_BYTES:
                return wire.Draft(fault=wire.TOO_LARGE)
            try:
                if event.data.strip():
                    stream.add(self._endpoint.without_key(event.data))
            except _MALFORMED:
                return wire.Draft(fault=wire.UNINTELLIGIBLE)
            if on_words and (words := stream.words()) != told:
                on_words(told := words)
        if (whole := stream.whole()) is None:
            raise ModelError(f"{self._endpoint.who} broke off its reply.", maybe_billed=True)
        return self._drafted(prompt, lambda: whole)

    def _drafted(self, prompt: Prompt, parse: Callable[[], Any]) -> wire.Draft:
        usage = None
        try:
            body = parse()
            usage = body.get("usage")
            self._raise_if_error(body)
            draft: wire.Draft = self._api.read(self._endpoint.model, prompt, body)
        except _MALFORMED:
            draft = wire.Draft(fault=wire.UNINTELLIGIBLE)
        return replace(draft, usage=_counts(usage), billed=_billed(usage))

    def _raise_if_error(self, body: dict[str, Any]) -> None:
        """Gateways, streams and Responses itself report some failures under HTTP 200."""
        if error := body.get("error"):
            code = error.get("code") if isinstance(error, dict) else None
            status = code if isinstance(code, int) and 400 <= code < 600 else 500
            text = self._endpoint.without_secrets(json.dumps({"error": error}))
            failure = http_failure(self._endpoint.who, status, text, {})
            failure.maybe_billed = not failure.overflow
            raise failure


def _named_in(complaint: str, body: dict[str, Any]) -> set[str]:
    """What the server complains of in a request, and we can do without."""
    words = set(re.findall(r"\w+", complaint))
    named = {name for name in _DISPENSABLE if name in body and name in words}
    if "max_tokens" in body and _SUCCESSOR in words and "support" in complaint:
        named.add("max_tokens")
    if named or not (messages := body.get("messages")):
        return named
    if _USER_AFTER_TOOL in complaint:
        return {_USER_AFTER_TOOL}
    lacking = (x for x in messages if x["role"] == "assistant" and not x.get("reasoning_content"))
    if "reasoning_content" in words and any(lacking):
        return {_NO_REASONING}
    return {f"messages.{name}" for name in chat.added_fields(messages) & words}


def _is_stream(response: "Response") -> bool:
    return bool(response.headers.get("content-type", "").startswith("text/event-stream"))


async def _content(response: "Response") -> bytes:
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > _MAX_BODY:
            break
    return bytes(content)


def _counts(usage: Any) -> wire.Counts:
    """Under either API's names."""

    def count(*paths: str) -> int:
        return max(wire.count(_at(usage, *path.split("."))) for path in paths)

    def detail(name: str) -> int:
        return count(f"prompt_tokens_details.{name}", f"input_tokens_details.{name}")

    taken = count("prompt_tokens", "input_tokens")
    given = count("completion_tokens", "output_tokens")
    if taken:  # Some servers count reasoning only in the total.
        given = max(given, count("total_tokens") - taken)
    cached = detail("cached_tokens") or count("prompt_cache_hit_tokens", "cached_tokens")
    written = detail("cache_write_tokens") or count("cache_creation_input_tokens")
    return wire.Counts(taken, given, cached, written)


def _billed(usage: Any) -> Decimal | None:
    """A router says what it charged. With the user's own key, the upstream's bill comes on top."""
    paths = [
        ("cost",),
        *([("cost_details", "upstream_inference_cost")] if _at(usage, "is_byok") else []),
    ]
    sums = (_at(usage, *path) for path in paths)
    known = [Decimal(str(x)) for x in sums if type(x) is not bool and isinstance(x, int | float)]
    total = sum(known, Decimal(0))
    return total if total.is_finite() and 0 < total < 10**6 else None


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
