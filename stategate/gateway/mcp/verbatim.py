"""The SDK rounds numbers and drops repeated keys, so a call carries its own text past it."""

import json
from collections.abc import Mapping
from typing import Any

from stategate.errors import InputError
from stategate.gateway.limits import MAX_BODY_BYTES
from stategate.gateway.refusals import invalid
from stategate.jsondata import Digits, Json, load_object

_TEXT = "stategate/text"


def with_its_text(message: bytes) -> bytes:
    """Anything but a well-formed call is left as it is, for the SDK to answer."""
    try:
        fields = json.loads(text := message.decode())
        if fields["method"] != "tools/call":
            return message
        fields["params"]["_meta"] = (fields["params"].get("_meta") or {}) | {_TEXT: text}
        return json.dumps(fields).encode()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return message


def arguments_in(meta: Mapping[str, Any]) -> tuple[Json, Digits]:
    try:
        message, digits = load_object(meta.get(_TEXT, ""), MAX_BODY_BYTES)
    except InputError as error:
        raise invalid(f"the call is refused: {error}") from None
    return message["params"].get("arguments") or {}, digits
