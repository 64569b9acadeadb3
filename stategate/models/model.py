"""A model at an endpoint: what a request may cost, and the request itself."""

import asyncio
import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from string import ascii_lowercase
from typing import Any, Literal

from stategate.errors import SetupError
from stategate.models.errors import BadCall, ModelError
from stategate.models.messages import (
    Called,
    Message,
    Prompt,
    Reply,
    Returned,
    Usage,
    estimate_tokens,
    media_tokens,
    prompt_texts,
    prompt_tokens,
)
from stategate.models.prices import FREE, ListedPrice, Price, listed_price, vendors_price
from stategate.models.providers import OnWords, Provider, wire
from stategate.models.providers.caps import RefusedCaps
from stategate.models.providers.endpoint import OPENAI, Endpoint
from stategate.models.providers.native import vendors
from stategate.models.providers.openai.provider import APIS, OpenAIProvider
from stategate.models.providers.thoughts import Habit
from stategate.models.settings import read_settings, vendor_of
from stategate.text import storable

Api = Literal["responses", "chat", "schema", "native"]

LEAST_CAP = 1024  # to which a reply's cap gives way, where a budget or a server has no more room
# All of a stream's text is scanned at each telling, so it first has to grow by one part in this.
_GROWTH = 200
# Prose becomes "a" and any other byte "#". Counting these is far quicker than a pattern.
_SHAPES = bytes(ord("a" if chr(n) in " " + ascii_lowercase else "#") for n in range(256))
# The most that chat templates add: around each message, to any prompt, and to explain tools.
_FRAME_TOKENS, _TEMPLATE_TOKENS, _TOOL_TEMPLATE_TOKENS = 16, 64, 350


class Model:
    """A model behind an OpenAI-compatible endpoint; OpenAI's own if there is no `base_url`.

    A name that starts with `anthropic:`, `google:`, `google-cloud:`, `bedrock:` or `azure:` is
    asked in that vendor's own API.
    `per_second` limits its requests across all workers, through a Temporal task queue of its own.
    """

    def __init__(
        self,
        name: str,
        base_url: str | None = None,
        api_key: str | None = None,
        api: Api | None = None,
        price: Price | None = None,
        per_second: float | None = None,
        timeout: float = 300,
        *,
        effort: str | None = None,
        headers: Mapping[str, str] | None = None,
        body: Mapping[str, Any] | None = None,
    ) -> None:
        if not name.strip():
            raise SetupError("a model needs a name")
        self._vendor = vendor = vendor_of(name)
        if vendor and api not in (None, "native"):
            raise SetupError(f"{name!r} is asked in its vendor's own API: unset the api {api!r}")
        if not vendor and api == "native":
            raise SetupError(f"the native api needs a vendor in the name, as in anthropic:{name}")
        if not vendor and api is not None and api not in APIS:
            raise SetupError(f"a model's api is responses, chat or schema, not {api!r}")
        if not (timeout > 0 and (per_second is None or per_second > 0)):
            raise SetupError("a model's timeout and per_second must be above 0")
        url, key = (base_url or "").strip() or ("" if vendor else OPENAI), (api_key or "").strip()
        self._endpoint = Endpoint(name, url, key, dict(headers or {}), dict(body or {}), effort)
        if vendor:
            self._endpoint, api = vendors.completed(vendor, self._endpoint), "native"
        is_ours = name == "scripted" or name.lower().startswith("smollm2")
        self.name = name
        self.base_url = self._endpoint.address
        self.api: Api = api or ("responses" if self._endpoint.is_openai else "chat")
        self.price = price or (FREE if is_ours else None)
        self.per_second = per_second
        self.timeout = timeout
        self._refused_caps, self._habit = RefusedCaps(), Habit(name)
        self._provider: Provider = (
            vendors.provider_for(vendor, self._endpoint)
            if vendor
            else OpenAIProvider(self._endpoint, self.api)
        )

    @staticmethod
    def from_env(endpoint: str | None = None) -> "Model":
        """The default endpoint's model, or a named endpoint's, which shares no setting with it."""
        return Model(**read_settings(endpoint))

    def __repr__(self) -> str:
        return f"Model({self.name!r}, base_url={self.base_url!r}, api={self.api!r})"

    @property
    def who(self) -> str:
        return self._endpoint.who

    @property
    def priced(self) -> bool:
        return self._tariff() is not None

    def cost(self, usage: Usage) -> Decimal:
        """Zero if the model is not `priced`."""
        tariff = self._tariff()
        return tariff.cost(usage) if tariff else Decimal(0)

    def worst_case(self, prompt: Prompt) -> tuple[int, Decimal]:
        """The most tokens that this request should take, in and out, and their cost."""
        usage = Usage(_most_tokens(prompt), prompt.max_tokens)
        written = replace(usage, cache_write_tokens=usage.input_tokens)
        return usage.tokens, max(self.cost(usage), self.cost(written))

    async def complete(self, prompt: Prompt, on_words: OnWords | None = None) -> Reply:
        """Get one reply, or raise `ModelError`. With `on_words`, it is streamed."""
        prompt = replace(prompt, messages=tuple(_with_wire_ids(self.name, prompt.messages)))
        told = 0

        def tell(text: str) -> None:
            nonlocal told
            if 0 <= len(text) - told < told // _GROWTH:
                return
            told = len(text)
            if on_words and (words := self._habit.words_so_far(text)):
                on_words(storable(self._endpoint.without_key(words)))

        try:
            async with asyncio.timeout(self.timeout):
                draft = await self._ask(prompt, tell if on_words else None)
        except TimeoutError:
            late = f"{self.who} gave no reply within {self.timeout:g} s."
            raise ModelError(late, maybe_billed=True) from None
        return self._reply(prompt, draft)

    async def _ask(self, prompt: Prompt, on_words: OnWords | None) -> wire.Draft:
        size, refused = prompt_tokens(prompt), list[int]()
        while prompt.max_tokens > LEAST_CAP and self._refused_caps.covers(prompt.max_tokens, size):
            prompt = with_less_room(prompt)
        while True:
            try:
                draft = await self._provider.ask(prompt, on_words)
            except BadCall:
                draft = wire.Draft(fault=wire.BAD_CALL)
            except ModelError as error:
                if not (error.blames_output_cap and prompt.max_tokens > LEAST_CAP):
                    raise
                refused.append(prompt.max_tokens)
                prompt = with_less_room(prompt)
                continue
            self._refused_caps.add(refused, size)  # only a reply shows that the cap was to blame
            return draft

    def _tariff(self) -> Price | ListedPrice | None:
        if self._vendor:
            return self.price or vendors_price(self._vendor, self._endpoint.bare_model)
        return self.price or listed_price(self.name, self.base_url)

    def _reply(self, prompt: Prompt, draft: wire.Draft) -> Reply:
        if not draft.fault:
            self._habit.learn(draft.text)
        text = self._endpoint.without_key(self._habit.words(draft.text))
        draft = wire.bounded(replace(draft, text=text))
        calls = tuple(
            replace(call, extra=call.extra | {"model": self.name, "id": call.id})
            if call.id
            else call
            for call in draft.calls
        )
        usage = wire.read_usage(prompt, draft)
        cost = draft.billed if draft.billed and self.price is None else self.cost(usage)
        return Reply(draft.text, calls, draft.fault, usage, cost, draft.extra)


def with_less_room(prompt: Prompt) -> Prompt:
    return replace(prompt, max_tokens=max(LEAST_CAP, prompt.max_tokens // 2))


def _with_wire_ids(model: str, messages: tuple[Message, ...]) -> Iterator[Message]:
    """A call goes back under its server's id, or else under one of a form that all take."""
    ids: dict[str, str] = {}
    for message in messages:
        if isinstance(message, Called):
            ids = {}
            for call in message.calls:
                own = call.extra.get("id") if call.extra.get("model") == model else None
                made = hashlib.sha256(call.id.encode()).hexdigest()[:9]
                ids[call.id] = own if own and own not in ids.values() else made
            message = replace(message, calls=tuple(replace(c, id=ids[c.id]) for c in message.calls))
        elif isinstance(message, Returned):
            message = replace(message, call_id=ids.get(message.call_id, message.call_id))
        yield message


def _most_tokens(prompt: Prompt) -> int:
    """No tokenizer makes more than a token a byte, and none nearly as many of small letters."""
    total = _TEMPLATE_TOKENS + (_TOOL_TEMPLATE_TOKENS if prompt.tools else 0) + media_tokens(prompt)
    for text in prompt_texts(prompt):
        shape = text.encode("utf-8", "replace").translate(_SHAPES)
        runs = shape.count(b"#a") + shape.startswith(b"a")  # Each starts with a whole token.
        dense = shape.count(b"#") + runs
        total += _FRAME_TOKENS + dense + (len(shape) - dense) * 3 // 5
    for message in prompt.messages:
        if not isinstance(message, Returned):  # Reasoning that is sent back is billed as input.
            parts = (message, *(message.calls if isinstance(message, Called) else ()))
            kept = (part.extra.get("fields") for part in parts)
            total += sum(estimate_tokens(json.dumps(fields)) for fields in kept if fields)
    return total
