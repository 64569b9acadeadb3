"""A log's conversations, each call with its result."""

import json
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from stategate.errors import InputError
from stategate.jsondata import Json
from stategate.replay import spans
from stategate.replay.files import values_in
from stategate.replay.messages import Call, Message, is_message, message_of

_TIME = TypeAdapter(datetime)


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
    """JSON Lines are streamed; a JSON document is read whole, and so are a file's spans."""
    count, traces = 0, spans.Traces()
    for line, value in _joined(values_in(path, _is_whole)):
        if isinstance(value, InputError):
            yield Problem(str(path), line, str(value))
            continue
        records = value if isinstance(value, list) and value and not _is_chat(value) else [value]
        for index, record in enumerate(records, 1):
            try:
                if spans.is_telemetry(record):
                    traces.add(record, line)
                else:
                    count += 1
                    yield transcript_of(record, f"#{count}")
            except (InputError, RecursionError) as error:
                which = f"conversation {index}: " if len(records) > 1 else ""
                yield Problem(str(path), line, f"{which}{error}")
    for name, found in traces.conversations():
        try:
            yield Transcript(name, _paired(spans.messages_in(found)), at=found[0].at)
        except (InputError, RecursionError) as error:
            yield Problem(str(path), found[0].line, f"trace {name}: {error}")
    if traces.is_without_models:
        yield Problem(str(path), 1, "no span is a model's or a tool's")


def transcript_of(record: Any, default_id: str = "") -> Transcript:
    """A list of messages, or an object that has them and maybe `id`, `input` and `created`."""
    if isinstance(record, list):
        record = {"messages": record}
    if not isinstance(record, dict) or not (raws := _messages_in(record)):
        raise InputError('a conversation is a list of messages, or has one under "messages"')
    messages = []
    for index, raw in enumerate(raws):
        try:
            messages.append(message_of(raw))
        except InputError as error:
            raise InputError(f"message {index}: {error}") from None
    name, given = record.get("id"), record.get("input")
    return Transcript(
        default_id if name in (None, "") else str(name),
        _paired(messages),
        json.loads(json.dumps(given, default=str)) if isinstance(given, dict) else {},
        _time(record.get("created", record.get("created_at") if "output" in record else None)),
    )


def _messages_in(record: Json) -> list[Any]:
    """Those of a request, and then those of its response."""
    if is_message(record):
        return [record]
    found: list[Any] = []
    match record:
        case {"messages": list(messages)} | {"input": list(messages)}:
            found += messages
        case {"input": str(text)}:
            found.append({"role": "user", "content": text})
        case {"request": dict(request)}:
            found += _messages_in(request)
    match record:
        case {"choices": [choice, *_]}:
            found.append(choice)
        case {"output": list(items)} if "messages" not in record or _is_chat(items):
            found += items
        case {"response": dict(response)}:
            found += _messages_in(response) or [response]
    return found


def _joined(values: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    """Lines of one message each make one conversation. It is not judged with a gap in it."""
    is_open = False

    def belongs(item: tuple[int, Any]) -> bool:
        nonlocal is_open
        is_open = is_message(item[1]) or (is_open and not _is_whole(item[1]))
        return is_open

    for is_chat, group in groupby(values, belongs):
        if not is_chat:
            yield from group
            continue
        lines = list(group)
        broken = (each for each in lines if isinstance(each[1], InputError))
        yield next(broken, (lines[0][0], [value for _, value in lines]))


def _is_whole(value: Any) -> bool:
    if isinstance(value, dict):
        return spans.is_telemetry(value) or (not is_message(value) and bool(_messages_in(value)))
    return isinstance(value, list) and _is_chat(value)


def _is_chat(values: list[Any]) -> bool:
    return any(map(is_message, values))


def _paired(messages: list[Message]) -> list[Message]:
    """A reply belongs to the call with its id; without ids, to the first of its name."""
    by_id: dict[str, deque[Call]] = {}
    turn: deque[Call] = deque()
    is_same_turn = False
    for index, message in enumerate(messages):
        if message.calls:
            turn = turn if is_same_turn else deque()
            new = defaultdict[str, deque[Call]](deque)
            for call in (each for each in message.calls if each.result is None):
                turn.append(call)
                new[call.id].append(call)
            by_id |= new
        is_same_turn = bool(message.calls) and not message.replies
        for reply in message.replies:
            while turn and turn[0].result is not None:
                turn.popleft()
            alike = (c for c in turn if not (reply.id and c.id) and reply.tool in ("", c.tool))
            if reply.id and by_id.get(reply.id):
                by_id[reply.id].popleft().result = reply.result
            elif found := next((each for each in alike if each.result is None), None):
                found.result = reply.result
            else:
                raise InputError(f"message {index}: it is the result of a call that the log lacks")
    return messages


def _time(value: Any) -> datetime | None:
    if value is None:
        return None
    try:
        at = _TIME.validate_python(value)
        return at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC)
    except (ValidationError, OverflowError):
        raise InputError('"created" has to be an ISO 8601 time or Unix seconds') from None
