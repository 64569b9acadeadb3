"""Sealing what a client sends, where it may hold a sensitive value."""

import json
from collections.abc import Iterable
from importlib.util import find_spec

from stategate.agent.sealing import seal
from stategate.engine.reports import Sealing
from stategate.errors import SetupError
from stategate.jsondata import Json

_UNSEALED = ("by", "request", "freeze", "effect", "delivered", "tool", "key")


def sealed(payload: Json, names: Iterable[str], sealing: Sealing | None) -> Json:
    """Temporal keeps what it is sent, and an edit, a result or a note may hold sensitive values."""
    is_needed = sealing is not None and not set(names).isdisjoint(sealing.fields)
    if sealing and sealing.key and (is_needed or find_spec("cryptography")):
        kept = {k: v for k, v in payload.items() if k in _UNSEALED}
        return kept | {"sealed": seal(sealing.key, json.dumps(payload))}
    if is_needed:
        raise SetupError("a sensitive value has to be sealed: give the workers the extra `signing`")
    return payload
