"""One request through pydantic-ai's direct API."""

import json
import re
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, cast

from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from stategate.models.errors import ModelError, http_failure
from stategate.models.messages import Prompt
from stategate.models.providers import OnWords, wire
from stategate.models.providers.endpoint import Endpoint
from stategate.models.providers.native import history
from stategate.models.providers.native.exchange import CURRENT, Exchange

_FAULTS = {"stop": None, "tool_call": None, "length": wire.CUT, "content_filter": wire.FILTERED}
_BAD_CALL = re.compile(r"malformed|tool_call", re.IGNORECASE)


class Direct(ABC):
    """A subclass connects to one vendor. It is made in a thread, and used from any event loop."""

    always_streams = False
    may_force = True

    def __init__(self, endpoint: Endpoint, model: Model[Any]) -> None:
        self.endpoint, self.model = endpoint, model
        self.profile: dict[str, Any] = dict(model.profile)

    @abstractmethod
    def arguments(self, exchange: Exchange, calls: list[ai.ToolCallPart]) -> list[Any]:
        """Each call's arguments, as the model wrote them."""

    def settings(self, prompt: Prompt) -> dict[str, Any]:
        settings: dict[str, Any] = {"max_tokens": prompt.max_tokens, "cache": True}
        if effort := self.endpoint.effort:
            settings["thinking"] = effort != "none" and effort
        return settings

    async def ask(self, prompt: Prompt, on_words: OnWords | None) -> wire.Draft:
        return await self.send(replace(prompt, messages=wire.asking_for_a_call(prompt)), on_words)

    async def send(self, prompt: Prompt, on_words: OnWords | None) -> wire.Draft:
        exchange = Exchange(self.endpoint)
        token = CURRENT.set(exchange)
        try:
            ending = self._draft(exchange, await self._request(prompt, on_words))
        except Exception as error:  # A server may send anything, and the SDKs trust it.
            ending = self.failure(exchange, error)
        finally:
            CURRENT.reset(token)
        # Raised out here, so that it is not chained to an error that holds the request's headers.
        if isinstance(ending := exchange.ending or ending, ModelError):
            raise ending
        return ending

    async def _request(self, prompt: Prompt, on_words: OnWords | None) -> ai.ModelResponse:
        messages = history.translated(self.endpoint.model, prompt.messages, prompt.passing)
        tools = [
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=tool.parameters,
                strict=False,
            )
            for tool in prompt.tools
        ]
        # Asked for in this way, a call is forced only where the model takes that and still reasons.
        must_call = prompt.must_call and bool(tools) and self.may_force
        options: dict[str, Any] = {
            "model_settings": cast(ModelSettings, self.settings(prompt)),
            "model_request_parameters": ModelRequestParameters(
                function_tools=tools,
                output_mode="tool" if must_call else "text",
                allow_text_output=not must_call,
            ),
            "instrument": False,
        }
        if not (on_words or self.always_streams):
            return await model_request(self.model, messages, **options)
        words = ""
        async with model_request_stream(self.model, messages, **options) as stream:
            async for event in stream:
                if more := _words_in(event):
                    words += more
                    if len(words) > wire.MAX_REPLY_BYTES:
                        CURRENT.get().stop(wire.Draft(fault=wire.TOO_LARGE))
                    if on_words:
                        on_words(words)
        return stream.get()

    def _draft(self, exchange: Exchange, response: ai.ModelResponse) -> wire.Draft | ModelError:
        reason = str((response.provider_details or {}).get("finish_reason", ""))
        if not (reason or response.finish_reason):
            return self._broken_off(exchange)
        used = response.usage
        counts = wire.Counts(
            used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens
        )
        text = "".join(part.content for part in response.parts if isinstance(part, ai.TextPart))
        if fault := _fault(reason, response.finish_reason):
            return wire.Draft(text, fault=fault, usage=counts)
        parts = response.tool_calls
        calls = tuple(
            wire.read_call(part.tool_call_id, part.tool_name, written, {})
            for part, written in zip(parts, self.arguments(exchange, parts), strict=True)
        )
        calls = tuple(replace(c, arguments=self.endpoint.without_key(c.arguments)) for c in calls)
        extra = wire.keep(self.endpoint.model, history.layout(response))
        return wire.Draft(text, calls, extra=extra, usage=counts)

    def failure(self, exchange: Exchange, error: Exception) -> wire.Draft | ModelError:
        who, said = self.endpoint.who, self.endpoint.without_secrets(str(error))
        if not exchange.is_sent:
            is_passing = isinstance(error, ModelAPIError)  # such as fetching a cloud's token
            return ModelError(f"{who} could not be asked: {said[:400]!r}", permanent=not is_passing)
        if isinstance(error, ModelHTTPError):  # An error in the middle of a stream.
            body = self.endpoint.without_secrets(json.dumps(error.body, default=str))
            failure = http_failure(who, s if (s := error.status_code) >= 400 else 500, body, {})
            failure.maybe_billed = not failure.overflow
            return failure
        is_whole_event = exchange.body.endswith((b"\n\n", b"\r\n\r\n"))
        if is_whole_event and isinstance(error, ValueError | RecursionError):
            return wire.Draft(fault=wire.UNINTELLIGIBLE)  # a retry would get the same
        return self._broken_off(exchange, f": {said[:200]!r}")

    def _broken_off(self, exchange: Exchange, detail: str = "") -> wire.Draft | ModelError:
        if exchange.body and not exchange.is_stream:
            return wire.Draft(fault=wire.UNINTELLIGIBLE)
        return ModelError(f"{self.endpoint.who} broke off its reply{detail}.", maybe_billed=True)


def _fault(reason: str, kind: str | None) -> str | None:
    if reason == "refusal":
        return wire.REFUSED
    return _FAULTS.get(kind or "", wire.BAD_CALL if _BAD_CALL.search(reason) else wire.UNFINISHED)


def _words_in(event: ai.ModelResponseStreamEvent) -> str:
    match event:
        case ai.PartStartEvent(part=ai.TextPart(content=words)):
            return str(words)
        case ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=words)):
            return str(words)
    return ""
