"""A pinned input schema as one object with properties, the only form that every provider takes.

It may allow more than the pin does. The gate holds each call to the pin itself.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from stategate.graph.parameters import each_part
from stategate.jsondata import Json
from stategate.mcp.schemas import resolved

_STORES = ("$defs", "definitions")
_COMBINING = {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "$ref", "enum", "const"}
# At the root, these may speak of an argument that the model does not see by that name.
_NAMING = {"dependencies", "dependentRequired", "dependentSchemas", "patternProperties"}
_NAMING |= {
    "propertyNames",
    "minProperties",
    "maxProperties",
    "default",
    "examples",
    "discriminator",
}


@dataclass
class Flat:
    properties: Json = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    choices: list[list[list[str]]] = field(default_factory=list)  # what each branch requires


def flattened(part: Any, root: Json) -> Flat:
    if not isinstance(part, dict):
        return Flat()
    flat = Flat(dict(part.get("properties", {})), list(part.get("required", ())))
    referred = [resolved(root, part["$ref"])] if "$ref" in part else []
    for each in (flattened(each, root) for each in (*referred, *part.get("allOf", ()))):
        for name, rules in each.properties.items():
            flat.properties[name] = _both(flat.properties.get(name, rules), rules)
        flat.required += each.required
        flat.choices += each.choices
    for key in ("anyOf", "oneOf"):
        if branches := [flattened(each, root) for each in part.get(key, ())]:
            _add_optional(flat, branches)
            flat.required += [
                x for x in branches[0].required if all(x in each.required for each in branches)
            ]
            flat.choices.append([each.required for each in branches])
    dependent = (*part.get("dependentSchemas", {}).values(), *part.get("dependencies", {}).values())
    _add_optional(
        flat, [flattened(x, root) for x in (part.get("then"), part.get("else"), *dependent)]
    )
    return flat


def offered(pinned: Json, flat: Flat, arguments: dict[str, str], bound: Collection[str]) -> Json:
    """Under the fields' names. `arguments` has the server's name for each field."""
    properties = {name: flat.properties[argument] for name, argument in arguments.items()}
    schema = {key: each for key, each in pinned.items() if key != "$schema"}
    is_renamed = any(name != argument for name, argument in arguments.items())
    if bound or is_renamed or _COMBINING & schema.keys():
        schema = {key: each for key, each in schema.items() if key not in _COMBINING | _NAMING}
        schema = _self_contained(schema | {"properties": properties}, pinned)
        properties = schema["properties"]
    whole = schema | {"type": "object", "properties": properties, "additionalProperties": False}
    made: Json = each_part(whole, _modern)
    return made


def _both(one: Any, other: Any) -> Any:
    if one == other or not (isinstance(one, dict) and isinstance(other, dict)):
        return one
    return other | one


def _add_optional(flat: Flat, branches: list[Flat]) -> None:
    variants: dict[str, list[Any]] = {}
    for name, rules in (pair for each in branches for pair in each.properties.items()):
        if isinstance(rules, dict):  # one branch's default would be sent with the others too
            rules = {key: each for key, each in rules.items() if key != "default"}
        if rules not in variants.setdefault(name, []):
            variants[name].append(rules)
    for name, found in variants.items():
        flat.properties.setdefault(name, found[0] if len(found) == 1 else {"anyOf": found})


def _self_contained(schema: Json, pinned: Json) -> Json:
    """What a reference found among the root's properties or branches moves to `$defs`."""
    moved: list[str] = []

    def redirected(part: Json) -> Json:
        reference = part.get("$ref")
        if not isinstance(reference, str) or reference.startswith(("#/$defs/", "#/definitions/")):
            return part
        if reference not in moved:
            moved.append(reference)
        return part | {"$ref": f"#/$defs/pinned-{moved.index(reference)}"}

    made: Json = each_part(schema, redirected)
    for number, reference in enumerate(moved):  # which grows meanwhile
        target = resolved(pinned, reference)
        if target is pinned:
            target = {k: v for k, v in pinned.items() if k not in (*_STORES, "$schema", "$id")}
        made.setdefault("$defs", {})[f"pinned-{number}"] = each_part(target, redirected)
    return made


def _modern(part: Json) -> Json:
    """Providers read every schema as draft 2020-12, in which these older forms are invalid."""
    if isinstance(part.get("items"), list):
        part["prefixItems"], part["items"] = part["items"], part.pop("additionalItems", {})
    for flag, limit in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(part.get(flag), bool) and part.pop(flag):
            part[flag] = part.pop(limit)
    return part
