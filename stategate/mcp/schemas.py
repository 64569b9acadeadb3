"""Checking JSON against a pinned schema. Nothing is ever fetched."""

import json
import re
from collections.abc import Iterator
from typing import Any

from stategate.errors import DefinitionError, import_extra
from stategate.jsondata import Json
from stategate.text import clip

# Only those that need no further package, so that every worker decides alike.
_FORMATS = ("date", "email", "ipv4", "ipv6", "uuid")
_PATTERN_PIECE = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|\$")
_NAMED = ("properties", "patternProperties", "$defs", "definitions")
_DATA = ("const", "default", "enum", "examples")


class Schema:
    def __init__(self, schema: Json, owner: str) -> None:
        jsonschema, referencing = (import_extra(m, "mcp") for m in ("jsonschema", "referencing"))
        # Without `$schema`, a reference to the root stays with the validator that is made here.
        rules = {key: value for key, value in schema.items() if key != "$schema"}
        dialect = jsonschema.validators.validator_for(
            {"$schema": str(schema.get("$schema"))}, jsonschema.Draft202012Validator
        )
        try:
            dialect.check_schema(schema)
        except jsonschema.SchemaError as error:
            raise DefinitionError(f"{owner} is not valid: {clip(error.message, 200)}") from None
        if outside := [each for each in _references(rules) if not each.startswith("#")]:
            raise DefinitionError(
                f"{owner} refers to {clip(outside[0], 100)!r}, which cannot be pinned: "
                "have the server put that part in its schema"
            )

        def pattern(validator: Any, regex: str, value: Any, _: Any) -> Iterator[Exception]:
            if isinstance(value, str) and not re.search(_as_ecma(regex), value, re.ASCII):
                yield jsonschema.ValidationError("no match")

        self._validator = jsonschema.validators.extend(dialect, {"pattern": pattern})(
            rules,
            registry=referencing.Registry(),
            format_checker=jsonschema.FormatChecker(_FORMATS),
        )

    def fault(self, value: Any) -> str | None:
        """The first field that breaks a rule, and the rule. The value may be secret, so not it."""
        error = next(self._validator.iter_errors(value), None)
        if error is None:
            return None
        where = clip(".".join(map(str, error.absolute_path)), 60)
        rule = clip(json.dumps({error.validator or "allowed": error.validator_value}), 200)
        return f"{where}: has to satisfy {rule}".removeprefix(": ")


def _as_ecma(regex: str) -> str:
    """Python's `$` also matches before a last line break. JSON Schema's does not."""
    return _PATTERN_PIECE.sub(lambda piece: r"\Z" if piece[0] == "$" else piece[0], regex)


def _references(node: Any) -> Iterator[str]:
    if isinstance(node, list):
        for each in node:
            yield from _references(each)
    elif isinstance(node, dict):
        for key, value in node.items():
            if key in ("$ref", "$dynamicRef") and isinstance(value, str):
                yield value
            elif key in _NAMED and isinstance(value, dict):
                yield from _references(list(value.values()))
            elif key not in _DATA:
                yield from _references(value)
