"""Tool classes made from a pin file. No server is asked, so a graph that uses them stays pure."""

import keyword
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import create_model, model_validator

from stategate.errors import DefinitionError
from stategate.gate.bindings import awaited_in
from stategate.graph.markers import Bound, marker, markers_of
from stategate.graph.tools import Effect, Fact, Read, Tool
from stategate.graph.values import written
from stategate.jsondata import Json
from stategate.mcp.flat import Flat, flattened, offered
from stategate.mcp.pinfile import Pin, read_pins
from stategate.mcp.schemas import Schema

# What guards get. The schema has the last word, so anything less plain may be any JSON.
_TYPES: dict[str, Any] = {
    "string": str,
    "integer": int,
    "number": int | float,
    "boolean": bool,
    "array": list[Any],
    "object": dict[str, Any],
}


class Text(Fact):
    """A result as the server worded it. A read returns that, unless the graph names a fact."""

    text: str


@dataclass(frozen=True)
class Remote:
    """A tool as its server knows it."""

    name: str
    pin: Pin
    arguments: dict[str, str]  # by field
    input: Schema
    output: Schema | None
    flat: Flat
    defaults: Json  # by argument

    def requires(self, argument: str) -> bool:
        return argument in self.flat.required

    @property
    def fields(self) -> dict[str, str]:
        return {argument: field for field, argument in self.arguments.items()}


class McpTool(Tool):
    __remote__: ClassVar[Remote]
    untrusted: ClassVar[bool] = True
    atomic: ClassVar[bool] = False  # when this effect reports an error, it has done nothing

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        """A subclass may mark and narrow the arguments, and describe the tool in its own words."""
        if not hasattr(cls, "__remote__"):
            return
        remote = cls.__remote__
        cls.__doc__ = cls.__doc__ or remote.pin.description or remote.name
        for branches in remote.flat.choices:
            needs = dict.fromkeys(_free(cls, each) for each in branches)
            if len(needs) > 1 and all(needs):
                cls.__doc__ += f"\n\nGive {', or '.join(needs)}."
        if unknown := [each for each in cls.model_fields if each not in remote.arguments]:
            raise DefinitionError(
                f"{cls.__name__} has the field {unknown[0]!r}, and {remote.name} takes only: "
                f"{', '.join(remote.arguments) or 'nothing'}"
            )
        if not cls.untrusted:
            raise DefinitionError(f"{cls.__name__}: an MCP server's results are always untrusted")

    @classmethod
    def model_json_schema(cls, *_: Any, **__: Any) -> Json:
        """The pinned schema, under the fields' names."""
        remote = cls.__remote__
        schema = offered(remote.pin.input_schema, remote.flat, remote.arguments, _bound(cls))
        return schema | {"required": [k for k, v in cls.model_fields.items() if v.is_required()]}

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: Any) -> Any:
        remote = cls.__remote__
        if not isinstance(fields, dict):
            return fields
        names = {name: remote.arguments[name] for name in fields if name in remote.arguments}
        kept = remote.input.without_nulls({names[name]: fields[name] for name in names})
        free = names.keys() - _bound(cls)
        return {name: each for name, each in fields.items() if name not in free} | {
            name: kept[names[name]] for name in free if names[name] in kept
        }

    @model_validator(mode="after")
    def _fits_the_pin(self) -> Self:
        remote = self.__remote__
        awaited = [remote.arguments[name] for name in awaited_in(self)]
        if fault := remote.input.fault(arguments_of(self), remote.fields, awaited):
            raise ValueError(fault)
        return self


def _bound(tool: type[McpTool]) -> list[str]:
    return [name for name, markers in markers_of(tool).items() if marker(markers, Bound)]


def _free(tool: type[McpTool], arguments: list[str]) -> str:
    names = (tool.__remote__.fields.get(each, each) for each in dict.fromkeys(arguments))
    return " and ".join(name for name in names if name not in _bound(tool))


def arguments_of(call: McpTool) -> Json:
    """What is sent. Defaults are, so that the server acts on what the guards saw."""
    remote = call.__remote__
    values = {remote.arguments[k]: v for k, v in written(call).items()}
    return {
        name: value
        for name, value in values.items()
        if value is not None or remote.requires(name) or name in remote.defaults
    }


class Pins:
    """The tools in a file that `stategate mcp pin` wrote. `prefix` goes before their names."""

    def __init__(self, path: str | Path, *, prefix: str = "") -> None:
        self.path, self._prefix = Path(path), prefix
        self._pins = read_pins(self.path)
        self.used: dict[str, Pin] = {}
        # A toolbox finds one body for all of a server's tools under this class.
        self.base = create_model(f"Mcp{_camel(self.path.stem)}", __base__=McpTool)

    def effect(self, name: str, returns: type[Fact] | None = None) -> Any:
        """A tool that is called after the commit. Its result is kept only as `returns`."""
        kind: Any = Effect
        return self._tool(name, kind[returns] if returns else Effect)

    def read(self, name: str, returns: type[Fact] | None = None) -> Any:
        """A tool that the graph vouches changes nothing. It gives a `text`, or else `returns`."""
        kind: Any = Read
        fact = returns or create_model(f"{_camel(self._prefix + name)}Result", __base__=Text)
        return self._tool(name, kind[fact])

    def _tool(self, name: str, kind: type[Tool]) -> type[Tool]:
        if name not in self._pins:
            raise DefinitionError(
                f"{self.path} has no tool {name!r}; it has {', '.join(self._pins) or 'none'}"
            )
        remote = _remote(name, self._pins[name], f"{self.path}: {name}")
        self.used[name] = remote.pin
        fields = {field: _field(remote, argument) for field, argument in remote.arguments.items()}
        namespace = {
            "__module__": __name__,
            "__remote__": remote,
            "__tool_name__": re.sub(r"[^A-Za-z0-9_-]", "_", self._prefix + name),
            "__annotations__": {field: annotation for field, (annotation, _) in fields.items()},
            **{field: default for field, (_, default) in fields.items()},
        }
        return type(_camel(self._prefix + name), (self.base, kind), namespace)


def _remote(name: str, pin: Pin, owner: str) -> Remote:
    takes = Schema(pin.input_schema, f"{owner}'s input schema")
    gives = Schema(pin.output_schema, f"{owner}'s output schema") if pin.output_schema else None
    try:
        flat = flattened(pin.input_schema, pin.input_schema)
    except RecursionError:
        raise DefinitionError(f"{owner}'s input schema is defined by itself") from None
    named = flat.properties
    arguments = {_field_name(each): each for each in named}
    if len(arguments) < len(named):
        raise DefinitionError(f"{owner} has arguments whose names differ only in punctuation")
    if unnamed := [each for each in flat.required if each not in named]:
        raise DefinitionError(f"{owner} requires {unnamed[0]!r}, which is not in its properties")
    stated = {key: rules.get("default") for key, rules in named.items() if isinstance(rules, dict)}
    # One that the schema itself refuses, such as "" for a date, would spoil every call.
    defaults = {k: v for k, v in stated.items() if v is not None and takes.takes(k, v)}
    return Remote(name, pin, arguments, takes, gives, flat, defaults)


def _field(remote: Remote, argument: str) -> tuple[Any, Any]:
    rules = remote.flat.properties[argument]
    kind = _TYPES.get(str(rules.get("type")), Any) if isinstance(rules, dict) else Any
    if remote.requires(argument):
        return kind, ...
    default = remote.defaults.get(argument)
    return kind | None if default is None and kind is not Any else kind, default


def _field_name(argument: str) -> str:
    """`from` is `from_`. So is `idempotent`, or the model could set what only the graph may."""
    name = re.sub(r"\W", "_", argument, flags=re.ASCII)
    if not name[:1].isalpha() or name.startswith("model_dump") or name.startswith("model_validate"):
        name = f"arg_{name.lstrip('_')}"
    is_taken = name == "Config" or name in (*dir(McpTool), *dir(Effect))
    return f"{name}_" if is_taken or keyword.iskeyword(name) else name


def _camel(name: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", name))
