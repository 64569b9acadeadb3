"""Taking a run's sensitive texts out of what is shown, wherever they were copied to."""

import json
import re
import unicodedata
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator, Sequence, Set
from copy import copy
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal, get_origin

from pydantic import BaseModel

MASK = "•••"
_LONG = 10  # a shorter secret is masked only where it stands by itself
_START = 4  # characters, by which the secrets are indexed
_CUT = "…"
_NUMBER = re.compile(r"-?[\d.]+|\d[\d.,]*")
_MORE_OF_NUMBER = re.compile(r"\.?[0-9]")
_MORE_OF_SHORT = re.compile(r"[.,]?[0-9]|[A-Za-z](?!\\)")
_MORE_OF_SPACED = re.compile(r"[-.,/]?[0-9]")
_THOUSANDS = re.compile(r"[0-9],[0-9]{3}[.,][0-9]")  # as in 12,500.00, which is not 500
_WORD = re.compile("[A-Za-z0-9]{2}")
_AMOUNT = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,8})?")
_GROUPINGS = ("", ",", ".", "'", "\u2019", " ", "\xa0", "\u202f")
_SPACING = "-\u2010\u2011\u2012\u2013\u2014.,/()_*\xb7\xad\u200b\u2060"


class _Squeezing(dict[int, str]):
    """For `str.translate`: drops spacing, and leaves one case and one script of digits."""

    def __missing__(self, code: int) -> str:
        letter = chr(code)
        is_spacing = letter.isspace() or letter in _SPACING
        self[code] = "" if is_spacing else str(unicodedata.decimal(letter, letter.lower()[0]))
        return self[code]


_SQUEEZE = _Squeezing()


class _Index:
    """Finds any of many texts, in time that does not grow with their number."""

    def __init__(self, forms: Iterable[str]) -> None:
        self.forms: set[str] = set()
        self._sorted: list[str] = []
        self._lengths: dict[str, frozenset[int]] = {}
        self._initials: set[str] = set()
        self._add(forms)

    def with_more(self, forms: Iterable[str]) -> "_Index":
        index = copy(self)
        index._add(forms)
        return index

    def _add(self, forms: Iterable[str]) -> None:
        """It changes no container, since a copy shares them."""
        new = set(forms) - self.forms
        self.forms, self._sorted = self.forms | new, sorted([*self._sorted, *new])
        self._initials, self._lengths = self._initials | {x[0] for x in new}, self._lengths.copy()
        for form in new:
            self._lengths[form[:_START]] = self._lengths.get(form[:_START], frozenset()) | {
                len(form)
            }

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Of each form, and of what a cut has left of one."""
        for at, letter in enumerate(text):
            if letter not in self._initials:
                continue
            starts = (text[at : at + length] for length in range(1, _START + 1))
            ends = [at + length for start in starts for length in self._lengths.get(start, ())]
            yield from ((at, x) for x in ends if x <= len(text) and text[at:x] in self.forms)
            cut = text.find(_CUT, at + _START, max(ends, default=0))
            if cut > 0 and self._begins_one(text[at:cut]):
                yield at, cut

    def settled(self, text: str) -> int:
        """How much of a growing text can no longer become part of a form."""
        longest = max(map(len, self.forms), default=0)
        at = end = len(text)
        while (at := at - 1) >= max(end - longest, 0):
            if text[at] in self._initials and self._begins_one(text[at:end]):
                end = at  # which may in turn cut through another
        return end

    def _begins_one(self, text: str) -> bool:
        after = bisect_left(self._sorted, text)
        return any(form.startswith(text) for form in self._sorted[after : after + 1])


class Mask:
    """Masks JSON or an event, also where a secret was escaped, cut short or written another way.

    Keys are masked only on request: a secret may equal a key that the reader depends on.
    `places` are pairs of a key and a text, which is masked under that key alone.
    The secrets in `verbatim` are not looked for in other spellings.
    """

    def __init__(
        self,
        secrets: Iterable[str],
        *,
        keys: bool = False,
        places: Set[tuple[str, str]] = frozenset(),
        verbatim: Set[str] = frozenset(),
    ) -> None:
        self._keys, self._places = keys, places
        self._given: set[str] = set()
        self._written = self._squeezed = _Index(())
        self._add(secrets, verbatim)

    def with_more(self, secrets: Iterable[str]) -> "Mask":
        mask = copy(self)
        mask._add(secrets, frozenset())
        return mask

    def _add(self, secrets: Iterable[str], verbatim: Set[str]) -> None:
        given = set(secrets)
        self._given, free = self._given | given, given - verbatim
        forms = (form for each in given for form in _forms(each) if form.strip())
        self._written = self._written.with_more(
            [*forms, *(form for each in free for form in _amounts(each))]
        )
        self._squeezed = self._squeezed.with_more(filter(None, map(_squeezed, free)))

    def __call__(self, value: Any, key: str = "") -> Any:
        if not (self._written.forms or self._places) or value is None or isinstance(value, bool):
            return value
        if isinstance(value, dict):
            return {self(k) if self._keys else k: self(each, k) for k, each in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(self(each, key) for each in value)
        if isinstance(value, BaseModel):
            return value.model_copy(update={k: self(getattr(value, k)) for k in _data(value)})
        if (text := str(value)) in self._written.forms or (key, text) in self._places:
            return MASK
        if isinstance(value, int) and text in self._squeezed.forms:
            return MASK
        return self._in_text(value) if isinstance(value, str) else value

    def so_far(self, text: str) -> str:
        """Masks a text that is still growing, and holds back an end that may become a secret."""
        while True:
            end, squeezed = self._written.settled(text), text.translate(_SQUEEZE)
            if (settled := self._squeezed.settled(squeezed)) < len(squeezed):
                end = min(end, _kept(text)[settled])
            if end == len(text):
                return self._in_text(text)
            text = text[:end]

    def _in_text(self, text: str) -> str:
        spans = [each for each in self._written.spans(text) if self._is_meant(text, *each)]
        parts, done = [], 0
        for at, end in sorted([*spans, *self._respaced(text)]):
            parts += [text[done:at], MASK] if at >= done else []
            done = max(done, end)
        return "".join([*parts, text[done:]])

    def _is_meant(self, text: str, at: int, end: int) -> bool:
        if (form := text[at:end]) not in self._written.forms:  # it was cut
            return True
        is_tail = at >= 2 and form not in self._given and _THOUSANDS.match(text, at - 2)
        return not is_tail and _is_whole(text, at, end)

    def _respaced(self, text: str) -> Iterator[tuple[int, int]]:
        found = list(self._squeezed.spans(text.translate(_SQUEEZE))) if self._squeezed.forms else []
        kept = _kept(text) if found else []
        for first, after in found:
            at, end = kept[first], kept[after - 1] + 1
            if after - first >= _LONG or _stands_apart(text, at, end):
                yield at, end


def _kept(text: str) -> list[int]:
    """Where each character of the squeezed text came from."""
    return [at for at, letter in enumerate(text) if _SQUEEZE[ord(letter)]]


def _stands_apart(text: str, at: int, end: int) -> bool:
    """1231 is not in 2026-12-31."""
    before, after = text[max(at - 2, 0) : at][::-1], text[end : end + 2]
    is_part = _MORE_OF_SPACED.match(before) or _MORE_OF_SPACED.match(after)
    return not is_part and _is_whole(text, at, end)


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


@lru_cache(maxsize=64)
def _mask_of(secrets: tuple[str, ...]) -> Mask:
    """A run only adds to its secrets, so those that it had before need no second look."""
    known = next((x for x in list(_LATELY) if secrets[: len(x[0])] == x[0]), None)
    mask = known[1].with_more(secrets[len(known[0]) :]) if known else Mask(secrets)
    _LATELY.appendleft((secrets, mask))
    return mask


_LATELY: deque[tuple[tuple[str, ...], Mask]] = deque(maxlen=64)


def found_in(text: str, secrets: Iterable[str]) -> tuple[str, ...]:
    """Those of which the text holds any spelling, even as part of a longer word or number."""
    squeezed = text.translate(_SQUEEZE)
    return tuple(
        each
        for each in secrets
        if any(form in text for form in (*_forms(each), *_amounts(each)))
        or ((form := _squeezed(each)) and form in squeezed)
    )


def _forms(secret: str) -> set[str]:
    quoted = (json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret))
    return {secret, *(each[1:-1] for each in quoted)}


def _amounts(secret: str) -> Iterator[str]:
    """A number as people write it. A whole one may be cents, and any may be turned into cents."""
    if not _AMOUNT.fullmatch(secret) or not (number := abs(Decimal(secret))):
        return
    for value in (number, number * 100, *(() if "." in secret else (number / 100,))):
        whole, _, fraction = f"{value.normalize():,f}".partition(".")
        groups = whole.split(",")
        lakhs = re.sub(r"(?<=\d)(?=(\d\d)*\d{3}$)", ",", "".join(groups))
        for places in {fraction, fraction.ljust(1, "0"), fraction.ljust(2, "0")}:
            if len(whole + places) < 3:  # it would hide every count and every day of a month
                continue
            for grouped in {lakhs, *(each.join(groups) for each in _GROUPINGS)}:
                marks = [each for each in ".," if each not in grouped]
                yield from (grouped + mark + places for mark in marks) if places else [grouped]


def _squeezed(secret: str) -> str:
    """Empty where a match that ignores spacing and case would be a coincidence."""
    if "." in secret and _AMOUNT.fullmatch(secret):
        return ""
    text = secret.translate(_SQUEEZE)
    return text if len(text) >= _LONG or sum(map(str.isdigit, text)) >= _START else ""


def _data(record: BaseModel) -> list[str]:
    """The fields that can hold a user's data. A check's `test` is code, and has to stay code."""
    fields = type(record).model_fields.items()
    return [k for k, v in fields if get_origin(v.annotation) is not Literal and k != "test"]
