"""Pydantic's own description of a class, read and rewritten. Nothing else knows its layout."""

import json
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticUseDefault, SchemaSerializer, SchemaValidator, core_schema

from stategate.jsondata import canonical

Node = dict[str, Any]

_DATA = ("metadata", "serialization", "default", "expected", "members", "config")
_TAKES_OBJECTS = ("function-before", "function-wrap")
_SCALARS = ("date", "time", "datetime", "timedelta", "uuid", "decimal", "enum", "bytes")
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}


@cache
def reader(model: type[BaseModel], *, defaults: bool) -> SchemaValidator:
    """With `defaults`, `null` counts as left out where `None` is no value of the type."""
    schema = model.__pydantic_core_schema__
    known = {node["ref"]: node for node in nodes(schema) if "ref" in node}

    def changed(node: Node) -> Node:
        may_default = node["type"] == "default" and (defaults or node.get("default", ...) is None)
        if may_default and not _takes_none(node["schema"], known):
            or_null = core_schema.nullable_schema(node["schema"])
            return node | {"schema": core_schema.no_info_after_validator_function(_given, or_null)}
        if node["type"] in _TAKES_OBJECTS:
            return node | {"schema": _rewritten(node["schema"], _as_in_json)}
        if node["type"] == "definitions" and any(n["type"] in _TAKES_OBJECTS for n in nodes(node)):
            return node | {"definitions": _rewritten(node["definitions"], _as_in_json)}
        return node

    return SchemaValidator(_rewritten(schema, changed), _use_prebuilt=False)


@cache
def writer(model: type[BaseModel], *, serializers: bool) -> SchemaSerializer:
    """Leaves out no field, spells out secrets, and orders sets alike in every process."""

    def changed(node: Node) -> Node:
        node = {k: v for k, v in node.items() if not k.startswith("serialization_exclude")}
        if is_secret(node):
            node["serialization"] = core_schema.plain_serializer_function_ser_schema(_revealed)
        elif not serializers and not _home_of_serializer(node).startswith("pydantic"):
            node.pop("serialization", None)
        if node["type"] in ("set", "frozenset") and "serialization" not in node:
            node["serialization"] = core_schema.wrap_serializer_function_ser_schema(
                lambda value, write: sorted(write(value), key=canonical)
            )
        return node

    schema = _rewritten(model.__pydantic_core_schema__, changed)
    return SchemaSerializer(schema, _use_prebuilt=False)


def nodes(schema: Any) -> list[Node]:
    found: list[Node] = []

    def noted(node: Node) -> Node:
        found.append(node)
        return node

    _rewritten(schema, noted)
    return found


def fields_in(model: type[BaseModel]) -> Iterator[dict[str, Node]]:
    """The fields of the class, and of each model, dataclass and TypedDict in it."""
    for node in nodes(model.__pydantic_core_schema__):
        if node["type"] != "dataclass" and (fields := node.get("fields")):
            yield fields if isinstance(fields, dict) else {each["name"]: each for each in fields}


def takes_none(model: type[BaseModel], name: str) -> bool:
    parts = nodes(model.__pydantic_core_schema__)
    own = next(node for node in parts if node["type"] == "model" and node["cls"] is model)
    while "fields" not in own:
        own = own["schema"]
    return _takes_none(own["fields"][name], {node["ref"]: node for node in parts if "ref" in node})


def paths_to(field: Node) -> list[list[str | int]]:
    """Where its aliases look for a field's value."""
    alias = field.get("validation_alias") or []
    if isinstance(alias, str):
        return [[alias]]
    return [alias] if alias and not isinstance(alias[0], list) else alias


def is_secret(node: Node) -> bool:
    function = node.get("serialization", {}).get("function")
    return getattr(function, "__name__", "").startswith("_serialize_secret")


def is_excluded(field: Node) -> bool:
    return bool(field.get("serialization_exclude") or field.get("serialization_exclude_if"))


def _rewritten(part: Any, change: Callable[[Node], Any]) -> Any:
    if type(part) in (list, tuple):
        return type(part)(_rewritten(each, change) for each in part)
    if not isinstance(part, dict):
        return part
    if not isinstance(part.get("type"), str):  # by name, and a field may be named "type"
        return {name: _rewritten(each, change) for name, each in part.items()}
    return change({k: v if k in _DATA else _rewritten(v, change) for k, v in part.items()})


def _takes_none(node: Node, known: dict[str, Node]) -> bool:
    match node["type"]:
        case "nullable" | "none" | "any" | "function-plain":
            return True
        case "literal":
            return None in node["expected"]
        case "definition-ref":
            return _takes_none(known[node["schema_ref"]], known)
        case "union":
            choices = (each[0] if isinstance(each, tuple) else each for each in node["choices"])
            return any(_takes_none(each, known) for each in choices)
    inner = node.get("schema") or node.get("json_schema")
    return inner is not None and _takes_none(inner, known)


def _given(value: Any) -> Any:
    if value is None:
        raise PydanticUseDefault
    return value


def _as_in_json(node: Node) -> Any:
    """Behind a user's `before` validator, strict Pydantic forgets that JSON has no dates."""
    if node.get("keys_schema", {}).get("type") in ("int", "float", "bool"):  # JSON's keys are texts
        return node | {"keys_schema": _from_text(node["keys_schema"])}
    inner: Any = {key: each for key, each in node.items() if key != "ref"}
    if node["type"] in _SCALARS:
        convert = partial(_scalar, SchemaValidator(inner))
    elif node["type"] in _COLLECTIONS:
        convert = partial(_collection, _COLLECTIONS[node["type"]])
    else:
        return node
    return core_schema.no_info_before_validator_function(convert, inner, ref=node.get("ref"))


def _from_text(key: Any) -> Any:
    parse = SchemaValidator(key).validate_python
    return core_schema.no_info_before_validator_function(parse, key)


def _scalar(kind: SchemaValidator, value: Any) -> Any:
    is_json = type(value) in (str, int, float)
    return kind.validate_json(json.dumps(value), strict=True) if is_json else value


def _collection(kind: type, value: Any) -> Any:
    return kind(value) if isinstance(value, list) else value


def _revealed(value: Any) -> Any:
    return value.get_secret_value() if hasattr(value, "get_secret_value") else value


def _home_of_serializer(node: Node) -> str:
    function = node.get("serialization", {}).get("function")
    return str(getattr(function, "__module__", "")) if function else "pydantic"
