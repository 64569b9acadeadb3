"""Taking a run's sensitive texts out of what is shown, wherever they were copied to."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence, Set
from functools import lru_cache
from typing import Any, Literal, get_origin

from pydantic import BaseModel

MASK = "•••"
_LONG = 10  # a shorter secret is masked only where it stands by itself
_START = 4  # characters, by which the secrets are indexed
_CUT = "…"
_NUMBER = re.compile(r"-?[\d.]+")
_MORE_OF_NUMBER = re.compile(r"\.?[0-9]")
_MORE_OF_SHORT = re.compile(r"[.,]?[0-9]|[A-Za-z](?!\\)")
_WORD = re.compile("[A-Za-z0-9]{2}")


class Mask:
    """Masks JSON or an event, also where a secret was escaped or cut short.

    Keys are masked only on request: a secret may equal a key that the reader depends on.
    `places` are pairs of a key and a text, which is masked under that key alone.
    """

    def __init__(
        self,
        secrets: Iterable[str],
        *,
        keys: bool = False,
        places: Set[tuple[str, str]] = frozenset(),
    ) -> None:
        self._keys, self._places = keys, places
        self._forms = {form for secret in secrets for form in _forms(secret) if form.strip()}
        self._sorted = sorted(self._forms)
        self._lengths: dict[str, set[int]] = {}
        for form in self._forms:
            self._lengths.setdefault(form[:_START], set()).add(len(form))
        self._initials = {start[0] for start in self._lengths}

    def __call__(self, value: Any, key: str = "") -> Any:
        if not (self._forms or self._places) or value is None or isinstance(value, bool):
            return value
        if isinstance(value, dict):
            return {self(k) if self._keys else k: self(each, k) for k, each in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(self(each, key) for each in value)
        if isinstance(value, BaseModel):
            return value.model_copy(update={k: self(getattr(value, k)) for k in _data(value)})
        if str(value) in self._forms or (key, str(value)) in self._places:
            return MASK
        return self._in_text(value) if isinstance(value, str) else value

    def so_far(self, text: str) -> str:
        """Masks a text that is still growing, and holds back an end that may become a secret."""
        longest = max(map(len, self._forms), default=0)
        at = end = len(text)
        while (at := at - 1) >= max(end - longest, 0):
            if text[at] in self._initials and self._begins_one(text[at:end]):
                end = at  # which may in turn cut through another
        return self._in_text(text[:end])

    def _begins_one(self, text: str) -> bool:
        after = bisect_left(self._sorted, text)
        return any(form.startswith(text) for form in self._sorted[after : after + 1])

    def _in_text(self, text: str) -> str:
        parts, done = [], 0
        for at, letter in enumerate(text):
            if letter in self._initials and (end := self._end(text, at)) > max(at, done):
                parts += [text[done:at], MASK] if at >= done else []
                done = end
        return "".join([*parts, text[done:]])

    def _end(self, text: str, at: int) -> int:
        """Of the longest secret that starts here, or of what a cut has left of one."""
        starts = (text[at : at + length] for length in range(1, _START + 1))
        ends = [at + length for start in starts for length in self._lengths.get(start, ())]
        found = [end for end in ends if text[at:end] in self._forms and _is_whole(text, at, end)]
        if ends and (cut := text.find(_CUT, at + _START, max(ends))) > 0:
            found += [cut] if self._begins_one(text[at:cut]) else []
        return min(max(found, default=0), len(text))


def _is_whole(text: str, at: int, end: int) -> bool:
    """2500 is not in 12500.00, nor "mall" in "mallory"."""
    if end - at >= _LONG:
        return True
    before, secret, after = text[max(at - 2, 0) : at], text[at:end], text[end : end + 2]
    if _NUMBER.fullmatch(secret):
        more = _MORE_OF_SHORT if len(secret) < _START else _MORE_OF_NUMBER
        return not (more.match(before[::-1]) or more.match(after))
    # Other scripts put no spaces between words. In JSON, a line break ends in a letter.
    is_joined = _WORD.fullmatch(before[-1:] + secret[0]) and not before.startswith("\\")
    return not (is_joined or _WORD.fullmatch(secret[-1] + after[:1]))


def masked(value: Any, secrets: Sequence[str]) -> Any:
    return _mask_of(tuple(secrets))(value) if secrets else value


_mask_of = lru_cache(maxsize=64)(Mask)


def _forms(secret: str) -> set[str]:
    quoted = (json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret))
    return {secret, *(each[1:-1] for each in quoted)}


def _data(record: BaseModel) -> list[str]:
    """The fields that can hold a user's data. A check's `test` is code, and has to stay code."""
    fields = type(record).model_fields.items()
    return [k for k, v in fields if get_origin(v.annotation) is not Literal and k != "test"]
