"""Text that is safe to store and to show: cut to length, spelt out, and without secrets."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, get_origin

if TYPE_CHECKING:
    from pydantic import BaseModel

UNSTORABLE = re.compile("[\x00\ud800-\udfff]")

# Control, invisible and direction-changing characters could make one value look like another.
UNSEEN = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069"
    r"\ufeff\ud800-\udfff\U000e0000-\U000e007f]"
)


def inert(text: object) -> str:
    """With whatever a terminal would obey or a page hide spelt out. Line breaks are kept."""
    return UNSEEN.sub(lambda found: ascii(found[0])[1:-1], str(text).replace("\r\n", "\n"))


def storable(text: str) -> str:
    """Without NUL and lone surrogates, which a database cannot hold."""
    return UNSTORABLE.sub("\ufffd", text)


def clip(text: str, length: int) -> str:
    """Text that is safe to store and at most this long."""
    return storable(text if len(text) <= length else text[: length - 1] + "…")


MASK = "•••"
_SHORT = 4  # a shorter secret is masked only where it stands as a word of its own
_CUT = "…"


class Mask:
    """Masks JSON or an event, also where a secret was escaped or cut short.

    Keys are masked only on request: a secret may equal a key that the reader depends on.
    """

    def __init__(self, secrets: Iterable[str], *, keys: bool = False) -> None:
        self._keys = keys
        forms = {form for secret in secrets for form in _forms(secret) if form.strip()}
        self._forms = sorted(forms, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(_pattern, self._forms)))

    def __call__(self, value: Any) -> Any:
        if not self._forms or value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            *cut, last = self._pattern.sub(MASK, value).split(_CUT)
            return _CUT.join([*map(self._without_stump, cut), last])
        if isinstance(value, dict):
            return {self(k) if self._keys else k: self(each) for k, each in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self, value))
        from pydantic import BaseModel  # slow to import, and every command needs this file

        if isinstance(value, BaseModel):
            return value.model_copy(update={k: self(getattr(value, k)) for k in _data(value)})
        return MASK if str(value) in self._forms else value

    def _without_stump(self, text: str) -> str:
        starts = [len(text)]
        for form in self._forms:
            start = text.find(form[:_SHORT], max(0, len(text) - len(form)))
            while start >= 0 and not form.startswith(text[start:]):
                start = text.find(form[:_SHORT], start + 1)
            starts += [start] if start >= 0 else []
        return text if min(starts) == len(text) else text[: min(starts)] + MASK


def masked(value: Any, secrets: Sequence[str]) -> Any:
    return _mask_of(tuple(secrets))(value) if secrets else value


_mask_of = lru_cache(maxsize=64)(Mask)


def _forms(secret: str) -> set[str]:
    quoted = (json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret))
    return {secret, *(each[1:-1] for each in quoted)}


def _pattern(form: str) -> str:
    escaped = re.escape(form)
    return escaped if len(form) >= _SHORT else rf"(?<![\w.-]){escaped}(?![\w-]|\.\d)"


def _data(record: "BaseModel") -> list[str]:
    """The fields that can hold a user's data. A check's `test` is code, and has to stay code."""
    fields = type(record).model_fields.items()
    return [k for k, v in fields if get_origin(v.annotation) is not Literal and k != "test"]
