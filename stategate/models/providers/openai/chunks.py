"""A streamed Chat Completion, put together as the body that it would have been whole."""

from typing import Any

from stategate.models.messages import Prompt
from stategate.models.providers import wire
from stategate.models.providers.thoughts import ALL_THOUGHT

# Every other string comes in pieces.
_WHOLE = {"role", "id", "type", "name", "format"}


class Stream:
    def __init__(self, prompt: Prompt) -> None:
        self.prompt = prompt
        self._message: dict[str, Any] = {}
        self._body: dict[str, Any] = {}
        self._finish: str | None = None
        self._is_done = False

    def add(self, data: str) -> None:
        if data.strip() == "[DONE]":
            self._is_done = True
            return
        chunk = wire.parse(data)
        self._body |= {key: chunk[key] for key in ("usage", "error") if chunk.get(key)}
        for choice in (chunk.get("choices") or ())[:1]:
            delta = dict(choice.get("delta") or {})
            delta["content"] = wire.read_text(delta.get("content"))
            _merge(self._message, delta)
            self._finish = choice.get("finish_reason") or self._finish

    def words(self) -> str:
        is_apart = self._message.get("reasoning_content") or self._message.get("reasoning")
        return (ALL_THOUGHT if is_apart else "") + str(self._message.get("content", ""))

    def whole(self) -> dict[str, Any] | None:
        """None if the stream ended before the reply did."""
        if not (self._finish or self._is_done or "error" in self._body):
            return None
        return self._body | {"choices": [{"message": self._message, "finish_reason": self._finish}]}


def _merge(whole: dict[str, Any], piece: dict[str, Any]) -> None:
    for key, value in piece.items():
        known = whole.get(key)
        if isinstance(value, list):
            whole[key] = known = known or []
            for item in value:
                _merge_item(known, item)
        elif not known:
            whole[key] = known if value is None else value
        elif isinstance(value, dict):
            _merge(known, value)
        elif isinstance(value, str) and key not in _WHOLE:
            whole[key] = known + value


def _merge_item(items: list[Any], piece: Any) -> None:
    """Servers leave out `index`, or give every call the same one. A new id is a new item."""

    def is_continued(item: Any) -> bool:
        if not (isinstance(item, dict) and isinstance(piece, dict)):
            return False
        given = (key for key in ("index", "id", "type") if piece.get(key) not in (None, ""))
        if any(item.get(key) not in (piece[key], None) for key in given):
            return False
        is_named = (piece.get("function") or {}).get("name")
        return not (is_named and piece.get("index") is None and not piece.get("id"))

    if (item := next(filter(is_continued, reversed(items[-wire.MAX_CALLS :])), None)) is None:
        items.append(piece)
    else:
        _merge(item, piece)
