"""The JSON values of a log, however it was saved."""

import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from stategate.decoding import json_stream
from stategate.errors import InputError
from stategate.replay.messages import DECODER

_SAMPLED = 20  # lines that decide between JSON Lines and one document
_UNREADABLE = (ValueError, ArithmeticError, RecursionError)

Line = tuple[int, str]


def values_in(path: Path, is_whole: Callable[[Any], bool]) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line, or an `InputError` in its place.

    `is_whole` tells a line of JSON Lines from a line that is a piece of a document.
    """
    faults: list[tuple[int, InputError]] = []
    lines = _lines(path, faults)
    first = list(islice(lines, _SAMPLED))
    if _is_document(first, is_whole):
        yield from _documents([*first, *lines])
    else:
        yield from ((number, _parsed(text)) for number, text in chain(first, lines))
    yield from faults


def _lines(path: Path, faults: list[tuple[int, InputError]]) -> Iterator[Line]:
    """The lines that are not blank, as far as the file can be read."""
    number = 0
    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            with json_stream(file) as text:
                for number, line in enumerate(text, 1):
                    if kept := line.lstrip("\ufeff").strip():
                        yield number, kept
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        faults.append((number + 1, InputError(f"the file cannot be read from here on: {error}")))


def _is_document(first: list[Line], is_whole: Callable[[Any], bool]) -> bool:
    """A broken first line does not make a document of the lines after it."""
    values = [_parsed(text) for _, text in first]
    if not first or not isinstance(values[0], InputError):
        return False
    return first[0][1] == "[" or not any(map(is_whole, values))


def _documents(lines: list[Line]) -> Iterator[tuple[int, Any]]:
    """One, or several in a row as an exporter prints them."""
    text, start, line = "\n".join(text for _, text in lines), 0, 0
    while start < len(text):
        try:
            value, end = DECODER.raw_decode(text, start)
        except _UNREADABLE as cause:
            yield lines[getattr(cause, "lineno", line + 1) - 1][0], _not_json(cause)
            return
        yield lines[line][0], _not_unicode(text[start:end]) or value
        end += text.startswith("\n", end)
        start, line = end, line + text.count("\n", start, end)


def _parsed(text: str) -> Any:
    try:
        return _not_unicode(text) or DECODER.decode(text)
    except _UNREADABLE as cause:
        return _not_json(cause)


def _not_json(cause: Exception) -> InputError:
    return InputError(f"it is not valid JSON: {getattr(cause, 'msg', 'too large or deep')}")


def _not_unicode(text: str) -> InputError | None:
    if text.isascii() or not re.search("[\udc80-\udcff]", text):
        return None
    return InputError("it is not UTF-8; save the file as UTF-8")
