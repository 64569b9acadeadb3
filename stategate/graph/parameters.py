"""The JSON schema of a tool's arguments, as a model is shown it."""

import re
from collections.abc import Callable, Collection
from typing import Any

from pydantic import AliasChoices, BaseModel, PydanticUndefinedAnnotation, PydanticUserError

from stategate.errors import DefinitionError
from stategate.jsondata import Json

_NAMED = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_COMBINING = ("anyOf", "oneOf", "allOf")
_DATA = ("const", "default", "enum", "examples")


def parameters_of(tool: type[BaseModel], bound: Collection[str]) -> Json:
    try:
        schema: Json = _untitled(tool.model_json_schema())
    except (PydanticUserError, PydanticUndefinedAnnotation) as error:
        raise DefinitionError(
            f"{tool.__name__} has no JSON schema, so no model could call it: give each field a "
            f"defined type that JSON can hold ({error.message.splitlines()[0]})"
        ) from None
    if "$ref" in schema:  # a class that contains itself
        schema |= schema["$defs"][schema.pop("$ref").rpartition("/")[2]]
    schema.pop("description", None)
    hidden = {each for name in bound for each in spellings(tool, name)}
    shown = schema.get("properties", {})
    schema["properties"] = {name: each for name, each in shown.items() if name not in hidden}
    schema["required"] = [name for name in schema.get("required", ()) if name not in hidden]
    return schema


def spellings(tool: type[BaseModel], name: str) -> list[str]:
    """The keys under which a model can give this argument."""
    alias = tool.model_fields[name].validation_alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return [name, *(x if isinstance(x, str) else str(x.path[0]) for x in choices if x)]


def portable(schema: Json) -> Json:
    """Providers refuse alternatives at the root, and a pattern that Python cannot compile.

    The pattern is told in words instead.
    """

    def changed(part: Json) -> Json:
        if not _compiles(pattern := part.get("pattern", "")):
            told = f"{part.get('description', '')} Has to match {pattern}".strip()
            part = {k: v for k, v in part.items() if k != "pattern"} | {"description": told}
        if not all(map(_compiles, part.get("patternProperties", ()))):
            keys = ("patternProperties", "additionalProperties")
            part = {k: v for k, v in part.items() if k not in keys}
        return part

    made: Json = each_part(schema, changed)
    return {key: value for key, value in made.items() if key not in _COMBINING}


def each_part(schema: Any, change: Callable[[Json], Json]) -> Any:
    """A copy in which every subschema has been changed, the inner ones first."""
    if isinstance(schema, list):
        return [each_part(each, change) for each in schema]
    if not isinstance(schema, dict):
        return schema

    def inner(key: str, value: Any) -> Any:
        if key in (*_NAMED, "dependencies", "dependentRequired") and isinstance(value, dict):
            return {name: each_part(each, change) for name, each in value.items()}
        is_data = key in _DATA or key == "discriminator" or key.startswith("x-")
        return value if is_data else each_part(value, change)

    return change({key: inner(key, value) for key, value in schema.items()})


def _compiles(pattern: object) -> bool:
    try:
        re.compile(str(pattern))
    except re.error:
        return False
    return True


def _untitled(schema: Any) -> Any:
    """Titles only repeat the names, and cost tokens on every call."""
    if isinstance(schema, list):
        return [_untitled(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    return {k: _untitled(v) for k, v in schema.items() if k != "title" or not isinstance(v, str)}
