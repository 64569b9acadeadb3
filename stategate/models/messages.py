"""What is said to a model and what it says back, whichever API carries it."""

import base64
import json
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal

# What a chat template adds around each message, call and tool.
_FRAME_TOKENS = 6


@dataclass(frozen=True)
class ToolSpec:
    """A tool as it is offered. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class Call:
    """A tool call as the model wrote it: the id may be empty or repeated, the arguments anything.

    `extra` holds what the provider wants sent back unchanged.
    """

    id: str
    name: str
    arguments: str
    extra: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Media:
    """An image or a PDF. `tokens` is the most that a model is likely to count for it."""

    type: str
    data: bytes = field(repr=False)
    tokens: int

    @property
    def is_image(self) -> bool:
        return self.type.startswith("image/")

    @property
    def url(self) -> str:
        return f"data:{self.type};base64,{base64.b64encode(self.data).decode()}"


@dataclass(frozen=True)
class Said:
    """Only the user's messages have `media`, and only the assistant's an `extra`."""

    role: Literal["system", "user", "assistant"]
    text: str
    media: tuple[Media, ...] = ()
    extra: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Called:
    """An assistant turn that called tools."""

    text: str
    calls: tuple[Call, ...]
    extra: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Returned:
    call_id: str
    text: str


Message = Said | Called | Returned


@dataclass(frozen=True)
class Prompt:
    """One request. With no tools it asks for plain text."""

    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...]
    must_call: bool
    max_tokens: int
    seed: int | None = None
    passing: int = 0  # the last so many messages, which the next request will not have there


@dataclass(frozen=True)
class Usage:
    """Of the `input_tokens`, some were read from the provider's cache and some written to it."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    estimated: bool = False

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


@dataclass(frozen=True)
class Reply:
    """`fault` says why a reply is unusable (cut, filtered, refused...); it then has no calls."""

    text: str
    calls: tuple[Call, ...]
    fault: str | None
    usage: Usage
    cost: Decimal
    extra: dict[str, Any] = field(default_factory=dict)


def estimate_tokens(text: str) -> int:
    """A likely count, without a tokenizer: one token for every three bytes."""
    return (len(text.encode("utf-8", "replace")) + 2) // 3


def prompt_texts(prompt: Prompt) -> list[str]:
    """The text of each message, call and tool in a prompt."""
    texts = [f"{t.name} {t.description} {json.dumps(t.parameters)}" for t in prompt.tools]
    for message in prompt.messages:
        texts.append(message.text)
        if isinstance(message, Called):
            texts.extend(f"{call.id} {call.name} {call.arguments}" for call in message.calls)
    return texts


def prompt_tokens(prompt: Prompt) -> int:
    texts = sum(estimate_tokens(text) + _FRAME_TOKENS for text in prompt_texts(prompt))
    return texts + media_tokens(prompt)


def media_tokens(prompt: Prompt) -> int:
    said = (message for message in prompt.messages if isinstance(message, Said))
    return sum(each.tokens for message in said for each in message.media)
