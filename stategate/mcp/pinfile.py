"""The pin file: what a server's tools were when somebody last read them. It is a stored format."""

import json
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from stategate.errors import DefinitionError, InputError
from stategate.jsondata import Json, canonical, load_object, validate
from stategate.text import clip

MAX_BYTES = 16 * 1024 * 1024
_ABSENT = object()


class Pin(BaseModel):
    """Annotations are not kept: they are the server's claims, and decide nothing here."""

    description: str
    input_schema: Json
    output_schema: Json | None = None


class _File(BaseModel):
    version: Literal[1]
    tools: dict[str, Pin]


def read_pins(path: Path) -> dict[str, Pin]:
    try:
        return _parsed(path.read_bytes())
    except (OSError, InputError) as error:
        raise DefinitionError(
            f"{path} is no pin file of version 1: {error}. Make one with `stategate mcp pin`"
        ) from None


def write_pins(path: Path, pins: Mapping[str, Pin]) -> None:
    tools = {name: pins[name].model_dump(exclude_none=True) for name in sorted(pins)}
    # ASCII, so that a reviewer sees the characters that a description would hide.
    text = json.dumps({"version": 1, "tools": tools}, indent=2) + "\n"
    draft = path.with_name(f".{path.name}.new")
    try:
        _parsed(text.encode())
        draft.write_text(text, encoding="ascii")
        draft.replace(path)
    except (OSError, InputError) as error:
        raise InputError(f"cannot write {path}: {error}") from None


def differences(pinned: Mapping[str, Pin], listed: Mapping[str, Pin]) -> list[str]:
    """A line for each thing that the server now says otherwise of a pinned tool."""
    lines: list[str] = []
    for name, pin in pinned.items():
        if name in listed:
            lines += _changes(name, pin.model_dump(), listed[name].model_dump())
        else:
            lines.append(f"{name}: the server does not list it")
    return lines


def _parsed(text: bytes) -> dict[str, Pin]:
    return validate(_File, load_object(text, MAX_BYTES)[0]).tools


def _changes(path: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted({*old, *new}):
            inner = f"{path}.{json.dumps(clip(key, 60))[1:-1]}"
            pair = (_unordered(key, each.get(key, _ABSENT)) for each in (old, new))
            yield from _changes(inner, *pair)
        return
    was, now = ("absent" if v is _ABSENT else json.dumps(v, sort_keys=True) for v in (old, new))
    if was != now:
        same = next((n for n, (a, b) in enumerate(zip_longest(was, now)) if a != b))
        if same > 40:  # a change at the end of a long text has to show
            was, now = f"…{was[same - 20 :]}", f"…{now[same - 20 :]}"
        yield f"{path}: was {clip(was, 160)}, is {clip(now, 160)}"


def _unordered(key: str, value: Any) -> Any:
    """Some servers build these lists from sets."""
    is_set = key in ("required", "enum", "type") and isinstance(value, list)
    return sorted(value, key=canonical) if is_set else value
