"""Anthropic's Messages API."""

from dataclasses import replace
from typing import Any

from anthropic import AsyncAnthropic
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from stategate.models.messages import Prompt, Returned
from stategate.models.providers import OnWords, wire
from stategate.models.providers.endpoint import Endpoint
from stategate.models.providers.native import claude
from stategate.models.providers.native.direct import Direct
from stategate.models.providers.native.exchange import Exchange
from stategate.models.providers.native.relay import PLACEHOLDER, relayed_client

_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_DROP_STALE = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}


class Vendor(Direct):
    always_streams = True  # Only a stream has the arguments as text.

    def __init__(self, endpoint: Endpoint) -> None:
        betas = (v for name, v in endpoint.headers.items() if name.lower() == "anthropic-beta")
        client = AsyncAnthropic(
            api_key=PLACEHOLDER,
            base_url=endpoint.url.partition("?")[0].rstrip("/").removesuffix("/v1"),
            max_retries=0,
            default_headers={"anthropic-beta": ",".join(betas)},
            http_client=relayed_client("x-api-key", "anthropic-version", "anthropic-beta"),
        )
        client.beta.messages  # noqa: B018 - the SDK imports this on first use
        provider = AnthropicProvider(anthropic_client=client)
        super().__init__(endpoint, AnthropicModel(endpoint.bare_model, provider=provider))
        thinks = endpoint.effort or self.profile.get("thinking_enabled_by_default")
        usual = {"type": "adaptive"} if thinks and endpoint.effort != "none" else {}
        self._thinking = endpoint.body.get("thinking") or usual
        # Other servers speak this API too. Forced, llama.cpp cannot end a reply that has no call.
        self.may_force = "claude" in endpoint.bare_model.lower()
        self._binds = claude.binds_reasoning(self.profile)
        self._can_drop = self._binds and self._thinking.get("type") == "adaptive"

    def settings(self, prompt: Prompt) -> dict[str, Any]:
        settings = claude.with_room_to_answer(super().settings(prompt), self.profile)
        settings["extra_body"] = dict(self.endpoint.body)
        if self._can_drop:
            settings["extra_body"]["thinking"] = _DROP_STALE | self._thinking
            settings["anthropic_betas"] = [_BINDING_BETA]
        return settings

    async def send(self, prompt: Prompt, on_words: OnWords | None) -> wire.Draft:
        if self._binds and not self._can_drop:
            bare = (m if isinstance(m, Returned) else replace(m, extra={}) for m in prompt.messages)
            prompt = replace(prompt, messages=tuple(bare))
        return await super().send(prompt, on_words)

    def arguments(self, exchange: Exchange, calls: list[ToolCallPart]) -> list[Any]:
        whole: dict[int, Any] = {}
        pieces: dict[int, list[str]] = {}
        for event in exchange.documents():
            if (block := event.get("content_block") or {}).get("type") == "tool_use":
                whole[event["index"]] = block.get("input")
            elif piece := (event.get("delta") or {}).get("partial_json"):
                pieces.setdefault(event["index"], []).append(piece)
        return ["".join(pieces.get(index, ())) or given for index, given in whole.items()]
