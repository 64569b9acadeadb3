"""Reading conversations in OpenAI's chat format, however they were saved."""

import gzip
import io
import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from stategate.errors import InputError
from stategate.jsondata import Json

# Decimal keeps an amount's digits as they were written.
DECODER = json.JSONDecoder(parse_float=Decimal)
_TIME = TypeAdapter(datetime)
_SAMPLED = 20  # lines that decide between JSON Lines and one document
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")

Line = tuple[int, str]


@dataclass
class Call:
    id: str
    tool: str
    arguments: str
    result: str | None = None  # None if the recording has no reply to it


@dataclass(frozen=True)
class Message:
    role: str
    text: str
    calls: list[Call] = field(default_factory=list)


@dataclass(frozen=True)
class Transcript:
    id: str
    messages: list[Message]
    input: Json = field(default_factory=dict)
    at: datetime | None = None


@dataclass(frozen=True)
class Problem:
    """A part of a file that could not be read."""

    file: str
    line: int
    reason: str


def read_transcripts(path: Path) -> Iterator[Transcript | Problem]:
    """JSON Lines are streamed; a JSON document is read whole. Either may be gzipped."""
    count = 0
    for line, value in _values(path):
        if isinstance(value, InputError):
            yield Problem(str(path), line, str(value))
            continue
        records = value if _is_collection(value) else [value]
        for index, record in enumerate(records, 1):
            count += 1
            try:
                yield transcript_of(record, f"#{count}")
            except (InputError, RecursionError) as error:
                which = f"conversation {index}: " if len(records) > 1 else ""
                yield Problem(str(path), line, f"{which}{error}")


def transcript_of(record: Any, default_id: str = "") -> Transcript:
    """A list of messages, or an object with `messages` and maybe `id`, `input` and `created`."""
    if isinstance(record, list):
        record = {"messages": record}
    if not isinstance(record, dict) or not isinstance(record.get("messages"), list):
        raise InputError('a conversation is a list of messages, or has one under "messages"')
    messages: list[Message] = []
    waiting: list[Call] = []
    for index, raw in enumerate(record["messages"]):
        try:
            message = _message(raw)
        except InputError as error:
            raise InputError(f"message {index}: {error}") from None
        if message.calls:
            waiting = list(message.calls)
        elif message.role in ("tool", "function"):
            _answer(waiting, raw, message.text)
        messages.append(message)
    name, given = record.get("id"), record.get("input")
    return Transcript(
        default_id if name in (None, "") else str(name),
        messages,
        json.loads(json.dumps(given, default=str)) if isinstance(given, dict) else {},
        _time(record.get("created")),
    )


def _values(path: Path) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line, or an `InputError` in its place."""
    faults: list[tuple[int, InputError]] = []
    lines = _lines(path, faults)
    first = list(islice(lines, _SAMPLED))
    if _is_document(first):
        yield _document([*first, *lines])
    else:
        yield from ((number, _parsed(text)) for number, text in chain(first, lines))
    yield from faults


def _lines(path: Path, faults: list[tuple[int, InputError]]) -> Iterator[Line]:
    """The lines that are not blank, as far as the file can be read."""
    number = 0
    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            encoding = json.detect_encoding(file.peek(4)[:4])
            with io.TextIOWrapper(file, encoding, errors="surrogateescape") as text:
                for number, line in enumerate(text, 1):
                    if kept := line.lstrip("\ufeff").strip():
                        yield number, kept
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        faults.append((number + 1, InputError(f"the file cannot be read from here on: {error}")))


def _is_document(first: list[Line]) -> bool:
    """A broken first line does not make a document of the lines after it."""
    values = [_parsed(text) for _, text in first]
    if not first or not isinstance(values[0], InputError):
        return False
    is_whole = (isinstance(v, dict | list) and ("messages" in v or _is_chat(v)) for v in values)
    return first[0][1] == "[" or not any(is_whole)


def _document(lines: list[Line]) -> tuple[int, Any]:
    value = _parsed("\n".join(text for _, text in lines))
    cause = value.__cause__ if isinstance(value, InputError) else None
    return lines[getattr(cause, "lineno", 1) - 1][0], value


def _parsed(text: str) -> Any:
    try:
        if not text.isascii():
            text.encode()
        return DECODER.decode(text)
    except UnicodeError:
        return InputError("it is not UTF-8; save the file as UTF-8")
    except (ValueError, ArithmeticError, RecursionError) as cause:
        error = InputError(f"it is not valid JSON: {getattr(cause, 'msg', 'too large or deep')}")
        error.__cause__ = cause
        return error


def _is_collection(value: Any) -> bool:
    return isinstance(value, list) and not _is_chat(value)


def _is_chat(value: Any) -> bool:
    return any(isinstance(each, dict) and "role" in each for each in value)


def _message(raw: Any) -> Message:
    role = str(raw.get("role")).strip().lower() if isinstance(raw, dict) else ""
    if role not in _ROLES:
        raise InputError(f'it needs a "role" out of {", ".join(_ROLES)}')
    calls = raw.get("tool_calls") or ([raw["function_call"]] if raw.get("function_call") else [])
    if not isinstance(calls, list):
        raise InputError('"tool_calls" has to be a list')
    return Message(role, _text(raw.get("content")), [_call(each) for each in calls])


def _call(raw: Any) -> Call:
    function = raw.get("function", raw) if isinstance(raw, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise InputError("a tool call has no function name")
    arguments = function.get("arguments")
    text = arguments if isinstance(arguments, str) else as_json(arguments or {})
    return Call(str(raw.get("id") or ""), function["name"], text)


def _answer(waiting: list[Call], raw: Json, text: str) -> None:
    """A reply belongs to the call with its id; without ids, to the first of its name."""
    wanted, name = str(raw.get("tool_call_id") or ""), raw.get("name")
    by_id = (n for n, call in enumerate(waiting) if wanted and call.id == wanted)
    by_order = (
        n
        for n, call in enumerate(waiting)
        if not (wanted and call.id) and (not name or call.tool == name)
    )
    if (found := next(chain(by_id, by_order), None)) is not None:
        waiting.pop(found).result = text


def _text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and content and all(map(_is_part, content)):
        return _joined(content)
    return as_json(content)


def _is_part(value: Any) -> bool:
    kinds = ("text", "input_text", "output_text", "refusal", "image_url", "input_audio", "file")
    return isinstance(value, dict) and value.get("type") in kinds


def _joined(parts: Iterable[Json]) -> str:
    return "".join(text for part in parts if isinstance(text := part.get("text"), str))


def as_json(value: Any) -> str:
    """JSON in which each number has the digits that it was read with."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(k)}:{as_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(as_json, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value)


def _time(value: Any) -> datetime | None:
    if value is None:
        return None
    try:
        at = _TIME.validate_python(value)
        return at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC)
    except (ValidationError, OverflowError):
        raise InputError('"created" has to be an ISO 8601 time or Unix seconds') from None
