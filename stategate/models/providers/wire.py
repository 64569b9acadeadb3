"""Reading what a server sent, which may be anything, into a bounded and storable reply."""

import json
import math
import re
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, NamedTuple

from stategate.models.messages import (
    Call,
    Message,
    Prompt,
    Said,
    Usage,
    estimate_tokens,
    prompt_tokens,
)
from stategate.text import UNSTORABLE, storable

MAX_REPLY_BYTES = 256 * 1024
MAX_STREAM_BYTES = 64 * 1024 * 1024  # each token comes in an envelope of its own
MAX_CALLS = 64
_MAX_DEPTH = 32
_MAX_TOKENS = 10_000_000

UNINTELLIGIBLE = "the reply is not in the format of the API"
TOO_LARGE = f"the reply is larger than {MAX_REPLY_BYTES // 1024} KB"
CUT = "the reply was cut off at the output limit"
FILTERED = "the reply was stopped by the provider's content filter"
REFUSED = "the model refused to answer"
UNFINISHED = "the server did not finish the reply"
BAD_CALL = "the provider could not read the reply as a call of an offered tool"
ASK_FOR_A_CALL = "\n\nAnswer with a call to a tool."

# Takes a backslash before the character with it, or that would cancel the new escape.
_UNSTORABLE_IN_JSON = re.compile(rf"\\\\|\\?({UNSTORABLE.pattern})")


class Counts(NamedTuple):
    """Tokens as a server reported them; 0 where it did not. The last two are parts of the first."""

    taken: int = 0
    given: int = 0
    cached: int = 0
    written: int = 0


@dataclass(frozen=True)
class Draft:
    """A reply as an API's reader found it."""

    text: str = ""
    calls: tuple[Call, ...] = ()
    fault: str | None = None
    extra: dict[str, Any] = field(default_factory=dict)
    usage: Counts = field(default_factory=Counts)
    billed: Decimal | None = None  # in US dollars, if the server says

    def written(self) -> str:
        return self.text + "".join(call.id + call.name + call.arguments for call in self.calls)


class JsonObject(dict[str, Any]):
    """Remembers repeated keys, so that the gate can refuse them."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


class _Number(float):
    """Remembers its digits: an amount must not pass through a float."""

    def __init__(self, digits: str) -> None:
        self.digits = digits


_DECODER = json.JSONDecoder(object_pairs_hook=JsonObject, parse_float=_Number, strict=False)


def parse(text: str) -> Any:
    return _DECODER.decode(text)


def as_written(value: Any) -> str:
    if isinstance(value, JsonObject):
        return "{" + ", ".join(f"{as_written(k)}: {as_written(v)}" for k, v in value.pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_written, value)) + "]"
    return value.digits if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)


def read_call(call_id: Any, name: Any, arguments: Any, extra: dict[str, Any]) -> Call:
    if not isinstance(name, str):
        raise ValueError("a call has no name")
    if arguments is None or arguments == "":  # How several servers write "no arguments".
        arguments = "{}"
    text = arguments if isinstance(arguments, str) else as_written(arguments)
    return Call(call_id if isinstance(call_id, str) else "", name, text, extra)


def read_text(content: Any) -> str:
    """Text comes as a string, as nothing, or as a list of typed parts."""
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(part["text"] for part in content if part["type"] in ("text", "output_text"))


def asking_for_a_call(prompt: Prompt) -> tuple[Message, ...]:
    """The messages for a model that is not forced to call: many refuse that while they reason."""
    match prompt.messages:
        case [Said("system", text), *rest] if prompt.must_call and prompt.tools:
            return (Said("system", text + ASK_FOR_A_CALL), *rest)
    return prompt.messages


def keep(model: str, fields: dict[str, Any]) -> dict[str, Any]:
    """Make an `extra`. It names its model, since a run may change models between turns."""
    return {"model": model, "fields": _plain(fields)} if fields else {}


def kept(model: str, extra: dict[str, Any]) -> dict[str, Any]:
    return extra.get("fields", {}) if extra.get("model") == model else {}


def _plain(value: Any, depth: int = 0) -> Any:
    if depth > _MAX_DEPTH:
        raise ValueError("nested too deeply")
    if isinstance(value, dict):
        return {storable(key): _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return storable(value) if isinstance(value, str) else value


def _escaped(arguments: str) -> str:
    return _UNSTORABLE_IN_JSON.sub(lambda m: f"\\u{ord(m[1]):04x}" if m[1] else m[0], arguments)


def bounded(draft: Draft) -> Draft:
    """Make a draft storable and bounded. One with a fault loses its calls."""
    calls = tuple(
        Call(storable(call.id), storable(call.name), _escaped(call.arguments), call.extra)
        for call in draft.calls
    )
    draft = replace(draft, text=storable(draft.text), calls=calls)
    extras = [extra for extra in (draft.extra, *(call.extra for call in calls)) if extra]
    text, fault = draft.text, draft.fault
    if len(draft.written().encode()) + len(json.dumps(extras)) > MAX_REPLY_BYTES:
        text, fault = "", TOO_LARGE
    elif len(calls) > MAX_CALLS:
        text, fault = "", f"the reply has more than {MAX_CALLS} calls"
    return replace(draft, text=text, calls=(), fault=fault, extra={}) if fault else draft


def read_usage(prompt: Prompt, draft: Draft) -> Usage:
    """The reported counts, or estimates where they cannot be true."""
    taken, given, cached, written = map(count, draft.usage)
    is_long = draft.fault in (CUT, TOO_LARGE, UNINTELLIGIBLE)
    likely = estimate_tokens(draft.written() + json.dumps(draft.extra or 0)[1:])
    return Usage(
        input_tokens=taken or prompt_tokens(prompt),
        output_tokens=given or (prompt.max_tokens if is_long else max(1, likely)),
        cached_tokens=cached if cached + written <= taken else 0,
        cache_write_tokens=min(written, taken),
        estimated=not (taken and given),
    )


def count(value: Any) -> int:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return math.ceil(value) if is_number and 0 < value <= _MAX_TOKENS else 0
