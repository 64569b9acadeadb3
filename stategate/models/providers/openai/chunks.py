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
        self._thoughts: list[Any] = []  # parts of the content that are no text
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
            delta["content"] = wire.read_text(content := delta.get("content"))
            for part in content if isinstance(content, list) else ():
                if "text" not in part:
                    _merge_item(self._thoughts, part)
            _merge(self._message, delta)
            self._finish = choice.get("finish_reason") or self._finish

    def words(self) -> str:
        is_apart = self._message.get("reasoning_content") or self._message.get("reasoning")
        return (ALL_THOUGHT if is_apart else "") + str(self._message.get("content", ""))

    def whole(self) -> dict[str, Any] | None:
        """None if the stream ended before the reply did."""
        if not (self._finish or self._is_done or "error" in self._body):
            return None
        message = dict(self._message)
        if self._thoughts:
            said = [{"type": "text", "text": message["content"]}] if message["content"] else []
            message["content"] = self._thoughts + said
        return self._body | {"choices": [{"message": message, "finish_reason": self._finish}]}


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
    if isinstance(piece, dict) and (item := _continued(items[-wire.MAX_CALLS :], piece)):
        _merge(item, piece)
    else:
        items.append(piece)


def _continued(items: list[Any], piece: dict[str, Any]) -> dict[str, Any] | None:
    """Servers leave out `index` or `id`, give every call the same, or every piece another id."""

    def last_alike(*keys: str) -> dict[str, Any] | None:
        given = [key for key in keys if piece.get(key) not in (None, "")]
        known = (x for x in reversed(items) if isinstance(x, dict))
        return next((x for x in known if all(x.get(k) in (piece[k], None) for k in given)), None)

    item, new = last_alike("index", "id", "type"), piece.get("function") or {}
    if not new.get("name"):
        return item or (last_alike("index") if new.get("arguments") else None)
    if item is None or (piece.get("index") is None and not piece.get("id")):
        return None
    old = item.get("function") or {}
    starts_anew = f"{old.get('arguments')}".endswith("}") and f"{new.get('arguments')}"[:1] == "{"
    return None if starts_anew or old.get("name") not in (None, "", new["name"]) else item
