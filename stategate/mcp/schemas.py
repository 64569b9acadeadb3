"""Checking JSON against a pinned schema. Nothing is ever fetched."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import deepcopy
from fractions import Fraction
from functools import reduce
from operator import getitem
from typing import Any

from stategate.errors import DefinitionError, import_extra
from stategate.graph.parameters import each_part
from stategate.jsondata import Json
from stategate.mcp.patterns import compiled, matcher
from stategate.text import clip

# Only those that need no further package, so that every worker decides alike.
_FORMATS = ("date", "email", "ipv4", "ipv6", "uuid")


class Schema:
    def __init__(self, schema: Json, owner: str) -> None:
        jsonschema, referencing = (import_extra(m, "mcp") for m in ("jsonschema", "referencing"))
        # Without `$schema`, a reference to the root stays with the validator that is made here.
        rules = {key: value for key, value in schema.items() if key != "$schema"}
        dialect = jsonschema.validators.validator_for(
            {"$schema": str(schema.get("$schema"))}, jsonschema.Draft202012Validator
        )
        try:
            dialect.check_schema(schema, format_checker=None)
            rules = each_part(rules, lambda part: _usable(part, schema, owner))
        except (jsonschema.SchemaError, re.error, OverflowError) as error:
            reason = clip(getattr(error, "message", str(error)), 200)
            raise DefinitionError(f"{owner} is not valid: {reason}") from None

        def pattern(validator: Any, regex: str, value: Any, _: Any) -> Iterator[Exception]:
            if isinstance(value, str) and not matcher(regex)(value):
                yield jsonschema.ValidationError("no match")

        def multiple_of(validator: Any, step: float, value: Any, _: Any) -> Iterator[Exception]:
            if validator.is_type(value, "number") and not _is_multiple(value, step):
                yield jsonschema.ValidationError("no multiple")

        own = {"pattern": pattern, "multipleOf": multiple_of}
        self._validator = jsonschema.validators.extend(dialect, own)(
            rules,
            registry=referencing.Registry(),
            format_checker=jsonschema.FormatChecker(_FORMATS),
        )

    def fault(
        self, value: Any, names: Mapping[str, str] | None = None, unknown: Collection[str] = ()
    ) -> str | None:
        """The first field that breaks a rule, and the rule. The value may be secret, so not it.

        `names` are what the reader calls the arguments. The `unknown` ones have no value yet.
        """
        for error in self._validator.iter_errors(value):
            if not (error.absolute_path and error.absolute_path[0] in unknown):
                return _in_words(error, names or {})
        return None

    def takes(self, name: str, value: Any) -> bool:
        """As far as this one property decides."""
        return not any(each.absolute_path for each in self._validator.iter_errors({name: value}))

    def without_nulls(self, value: Json) -> Json:
        """Without each property that is `null` and may not be."""
        value = deepcopy(value)
        for error in list(_with_causes(self._validator.iter_errors(value))):
            *outer, name = error.absolute_path or [None]
            is_property = isinstance(name, str) and name in error.absolute_schema_path
            if error.instance is None and is_property:
                reduce(getitem, outer, value).pop(name, None)
        return value


def resolved(root: Json, reference: str) -> Any:
    referencing = import_extra("referencing.jsonschema", "mcp")
    resource = referencing.DRAFT202012.create_resource(root)
    return referencing.EMPTY_REGISTRY.resolver_with_root(resource).lookup(reference).contents


def _usable(part: Json, root: Json, owner: str) -> Json:
    for reference in (part.get("$ref"), part.get("$dynamicRef")):
        if isinstance(reference, str) and not _is_inside(root, reference):
            raise DefinitionError(
                f"{owner} refers to {clip(reference, 100)!r}, which cannot be pinned: "
                "have the server put that part in its schema"
            )
    if isinstance(part.get("pattern"), str):
        compiled(part["pattern"])
    if keyed := part.get("patternProperties"):
        part["patternProperties"] = {compiled(key).pattern: each for key, each in keyed.items()}
    return part


def _is_inside(root: Json, reference: str) -> bool:
    try:
        return reference.startswith("#") and resolved(root, reference) is not None
    except import_extra("referencing.exceptions", "mcp").Unresolvable:
        return False


def _is_multiple(value: float, step: float) -> bool:
    """By their digits: in floats, 19.99 is no multiple of 0.01."""
    try:
        return Fraction(str(value)) % Fraction(str(step)) == 0
    except ValueError:  # not finite
        return False


def _with_causes(errors: Iterable[Any]) -> Iterator[Any]:
    for error in errors:
        yield error
        yield from _with_causes(error.context)


def _in_words(error: Any, names: Mapping[str, str]) -> str:
    path, rule = [str(each) for each in error.absolute_path], error.validator_value
    if path:
        path[0] = names.get(path[0], path[0])
    elif error.context:
        branches = {each.relative_schema_path[0]: each for each in reversed(error.context)}
        return ", or ".join(_in_words(branches[each], names) for each in sorted(branches))
    told = json.dumps({error.validator or "allowed": rule})
    if not path:
        told = re.sub(r'"([^"]*)"', lambda each: f'"{names.get(each[1], each[1])}"', told)
    return f"{clip('.'.join(path), 60)}: has to satisfy {clip(told, 200)}".removeprefix(": ")
