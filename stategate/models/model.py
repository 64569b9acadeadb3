"""A model at an endpoint: what a request may cost, and the request itself."""

import json
from decimal import Decimal
from string import ascii_lowercase
from typing import Any, Literal

from stategate.errors import SetupError
from stategate.models.errors import http_failure
from stategate.models.messages import Called, Prompt, Reply, Usage, estimate_tokens, prompt_texts
from stategate.models.prices import FREE, ListedPrice, Price, listed_price
from stategate.models.providers.openai import chat, responses, schema, wire
from stategate.models.providers.openai.endpoint import OPENAI, Endpoint
from stategate.models.settings import read_settings

Api = Literal["responses", "chat", "schema"]

_APIS = {"responses": responses, "chat": chat, "schema": schema}
_MAX_BODY = 8 * 1024 * 1024
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
# Prose becomes "a" and any other byte "#". Counting these is far quicker than a pattern.
_SHAPES = bytes(ord("a" if chr(n) in " " + ascii_lowercase else "#") for n in range(256))
# The most that chat templates add: around each message, to any prompt, and to explain tools.
_FRAME_TOKENS, _TEMPLATE_TOKENS, _TOOL_TEMPLATE_TOKENS = 16, 64, 350


class Model:
    """A model behind an OpenAI-compatible endpoint; OpenAI's own if there is no `base_url`.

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
        timeout: float = 120,
    ) -> None:
        if not name.strip():
            raise SetupError("a model needs a name")
        if api is not None and api not in _APIS:
            raise SetupError(f"a model's api is responses, chat or schema, not {api!r}")
        if not (timeout > 0 and (per_second is None or per_second > 0)):
            raise SetupError("a model's timeout and per_second must be above 0")
        self._endpoint = Endpoint((base_url or OPENAI).strip(), (api_key or "").strip())
        is_ours = name == "scripted" or name.lower().startswith("smollm2")
        self.name = name
        self.base_url = self._endpoint.address
        self.api: Api = api or ("responses" if self._endpoint.is_openai else "chat")
        self.price = price or (FREE if is_ours else None)
        self.per_second = per_second
        self.timeout = timeout

    @staticmethod
    def from_env(endpoint: str | None = None) -> "Model":
        """The default endpoint's model, or a named endpoint's, which shares no setting with it."""
        return Model(**read_settings(endpoint))

    def __repr__(self) -> str:
        return f"Model({self.name!r}, base_url={self.base_url!r}, api={self.api!r})"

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
        return usage.tokens, self.cost(usage)

    async def complete(self, prompt: Prompt) -> Reply:
        """Make one request, with no retry. Raises `ModelError` if it gets no reply."""
        api = _APIS[self.api]
        body = api.request(self.name, prompt)
        return self._read(
            prompt, await self._endpoint.post(self._who, api.PATH, body, self.timeout)
        )

    @property
    def _who(self) -> str:
        return f"the model {self.name!r} at {self.base_url}"

    def _tariff(self) -> Price | ListedPrice | None:
        return self.price or listed_price(self.name, self.base_url)

    def _read(self, prompt: Prompt, text: str) -> Reply:
        reported, draft = None, wire.Draft(fault=wire.TOO_LARGE)
        if len(text) <= _MAX_BODY:
            try:
                body = wire.parse(text)
                reported = body.get("usage")
                self._raise_if_error(body)
                draft = _APIS[self.api].read(self.name, prompt, body)
            except _MALFORMED:
                draft = wire.Draft(fault=wire.UNINTELLIGIBLE)
        draft = wire.bounded(draft)
        usage = wire.read_usage(reported, prompt, draft)
        return Reply(draft.text, draft.calls, draft.fault, usage, self.cost(usage), draft.extra)

    def _raise_if_error(self, body: dict[str, Any]) -> None:
        """Gateways, and Responses itself, report some failures under HTTP 200."""
        if error := body.get("error"):
            code = error.get("code") if isinstance(error, dict) else None
            status = code if isinstance(code, int) and 400 <= code < 600 else 500
            failure = http_failure(self._who, status, json.dumps({"error": error}), {})
            failure.maybe_billed = True
            raise failure


def _most_tokens(prompt: Prompt) -> int:
    """No tokenizer makes more than a token a byte, and none nearly as many of small letters."""
    total = _TEMPLATE_TOKENS + (_TOOL_TEMPLATE_TOKENS if prompt.tools else 0)
    for text in prompt_texts(prompt):
        shape = text.encode("utf-8", "replace").translate(_SHAPES)
        runs = shape.count(b"#a") + shape.startswith(b"a")  # Each starts with a whole token.
        dense = shape.count(b"#") + runs
        total += _FRAME_TOKENS + dense + (len(shape) - dense) * 3 // 5
    for message in prompt.messages:
        if isinstance(message, Called):  # Reasoning that is sent back is billed as input.
            extras = (message.extra, *(call.extra for call in message.calls))
            total += sum(estimate_tokens(json.dumps(extra)) for extra in extras if extra)
    return total
