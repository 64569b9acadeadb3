"""Faults in the Pydantic class of a tool or a fact: what would not survive the journal."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from stategate.graph.coreschema import (
    fields_in,
    is_excluded,
    is_secret,
    nodes,
    paths_to,
    takes_none,
)
from stategate.graph.markers import (
    Bound,
    Confidence,
    Mark,
    Origin,
    Trusted,
    markers_of,
    members_of,
    models_in,
)
from stategate.graph.tools import ToolInfo
from stategate.graph.values import Unstable, call_from, call_json
from stategate.jsondata import Json

_BINDING = (Mark, Bound, Origin, Confidence)
_TEXTS = ("Ab", "12", "ab", "AB", "A-1", "1,2")
_FORMATS = {
    "date": "2030-01-02",
    "date-time": "2030-01-02T03:04:05Z",
    "time": "03:04:05",
    "duration": "PT1H",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "uri": "https://example.com/",
    "email": "a@example.com",
}


def fact_faults(fact: type[BaseModel]) -> Iterator[str]:
    yield from _unread_markers(fact)
    for fields in fields_in(fact):
        yield from _clashes(fields)
        for name, field in fields.items():
            if is_excluded(field) or any(map(is_secret, nodes(field))):
                yield (
                    f"would lose '{name}' in the journal, as it is excluded or a secret type: make "
                    "it a plain Sensitive field. hidden = True on a tool keeps it from the model"
                )


def tool_faults(info: ToolInfo) -> Iterator[str]:
    tool = info.tool
    yield from _unread_markers(tool)
    for fields in fields_in(tool):
        yield from _clashes(fields)
        for name, field in fields.items():
            if (paths := paths_to(field)) and all(len(path) > 1 for path in paths):
                yield f"has an AliasPath on '{name}', which no schema can show: use a nested model"
            is_masked = field["type"] == "model-field"
            if not is_masked and any(map(is_secret, nodes(field))):
                yield f"has the secret '{name}' where it cannot be masked: put it in a BaseModel"
    for name, declared in tool.model_fields.items():
        if declared.default is None and not takes_none(tool, name):
            yield f"has the default None for '{name}', whose type lacks it: add | None"
    is_recursive = any(tool in m for each in models_in(tool) for m in markers_of(each).values())
    if is_recursive and (info.bound or info.valued or info.origins or info.confidences):
        yield "has markers and contains itself: move the part that repeats to a model of its own"
    if fault := _instability(tool):
        yield (
            f"cannot be kept in the journal, as {fault}: use plain types, let each validator "
            "accept its own result unchanged, and convert values in the body"
        )


def _unread_markers(model: type[BaseModel]) -> Iterator[str]:
    """The gate reads markers from models alone. Only those that grant something may be lost."""
    found = (x for each in models_in(model) for parts in markers_of(each).values() for x in parts)
    for record in found:
        for name, parts in members_of(record).items():
            if any(isinstance(x, _BINDING) and x is not Trusted for x in parts):
                yield f"has a marker on {record.__name__}.{name}: make that class a BaseModel"


def _clashes(fields: dict[str, Json]) -> Iterator[str]:
    owners = {name: name for name in fields}
    for name, field in fields.items():
        for path in paths_to(field):
            if len(path) == 1 and (other := owners.setdefault(str(path[0]), name)) != name:
                yield f"has an alias on '{name}' that also names '{other}': choose another"


def _instability(tool: type[BaseModel]) -> str | None:
    """As far as made-up arguments show. The gate checks each real call again."""
    schema = tool.model_json_schema()
    for text in _TEXTS:
        with suppress(Exception):  # the tool need not take what was made up
            call = call_from(tool, _example(schema, schema, text), aliases=True)
            try:
                call_json(call)
            except Unstable as fault:
                return str(fault)
    return None


def _example(part: Json, root: Json, text: str, depth: int = 0) -> Any:
    if "$ref" in part:
        return _example(root["$defs"][part["$ref"].rpartition("/")[2]], root, text, depth)
    if given := part.get("examples") or part.get("enum") or ("const" in part and [part["const"]]):
        return given[0]
    if choices := part.get("anyOf") or part.get("oneOf"):
        return _example(choices[-1 if depth > 2 else 0], root, text, depth + 1)
    match part.get("type"):
        case "object":
            fields = part.get("properties", {})
            names = part.get("required", ()) if depth > 2 else fields
            return {name: _example(fields[name], root, text, depth + 1) for name in names}
        case "array" if "," in text:  # for a validator that splits it
            return text
        case "array":
            items = part.get("prefixItems") or ([] if depth > 2 else [part.get("items", {})])
            return [_example(each, root, text, depth + 1) for each in items]
        case "integer" | "number":
            least = part.get("minimum") or part.get("exclusiveMinimum") or 0
            return min(least + 1, part.get("maximum", least + 1))
        case "boolean":
            return True
        case "string" if part.get("format") in _FORMATS:
            return _FORMATS[part["format"]]
        case "string":
            fits = (each for each in (text, *_TEXTS) if re.search(part.get("pattern", ""), each))
            return next(fits, text).ljust(part.get("minLength", 0), text[-1])
    return None
