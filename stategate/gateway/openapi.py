"""The API's description, made from the same table as its routes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from stategate.gateway.http import Handler
from stategate.jsondata import Json

_TOKENS = {
    "application": "STATEGATE_API_TOKEN. Of requests, it answers only a user's confirmations.",
    "run": "From starting a run whose caller proposes",
    "approver": "From `stategate keygen`",
}
_BYTES = {"type": "string", "format": "binary"}


class Error(BaseModel):
    error: str
    code: str


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    handler: Handler
    summary: str
    token: str  # those that are taken, or "any"
    takes: type[BaseModel] | None
    gives: type[BaseModel] | None  # None for server-sent events
    query: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    statuses: tuple[int, ...] = (200,)
    takes_files: tuple[str, ...] = ()  # their media types, where the body is the file itself
    root: str = "/api"


def description(operations: Sequence[Operation]) -> Json:
    models: list[type[BaseModel]] = [
        Error,
        *(x for each in operations for x in (each.takes, each.gives) if x),
    ]
    _, schemas = models_json_schema(
        [(each, "validation") for each in dict.fromkeys(models)],
        ref_template="#/components/schemas/{model}",
    )
    for schema in schemas["$defs"].values():  # the token says who, and the server seals
        schema.get("properties", {}).pop("sealed", None)
        if "by" in schema.get("required", ()):
            schema["required"].remove("by")
    paths: Json = {}
    for each in operations:
        paths.setdefault(each.root + each.path, {})[each.method.lower()] = _operation(each)
    tokens = {
        name: {"type": "http", "scheme": "bearer", "description": what}
        for name, what in _TOKENS.items()
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Stategate", "version": version("stategate")},
        "paths": paths,
        "components": {"schemas": schemas["$defs"], "securitySchemes": tokens},
    }


def _operation(each: Operation) -> Json:
    text = {"schema": {"type": "string"}}
    in_path = re.findall(r"{(\w+)}", each.path)
    parameters = [{"name": k, "in": "path", "required": True, **text} for k in in_path]
    for place, named in (("query", each.query), ("header", each.headers)):
        parameters += [{"name": k, "in": place, "description": v, **text} for k, v in named.items()]
    gives = _content(each.gives) if each.gives else {"content": {"text/event-stream": text}}
    files: Json = {"content": {kind: {"schema": _BYTES} for kind in each.takes_files}}
    body = _content(each.takes) if each.takes else files
    return {
        "operationId": "_".join(re.findall(r"[a-z]+", f"{each.method.lower()} {each.path}")),
        "summary": each.summary,
        "security": [{name: []} for name in _TOKENS if {name, "any"} & {*each.token.split()}],
        "parameters": parameters,
        **({"requestBody": {"required": True, **body}} if body["content"] else {}),
        "responses": {
            **{str(status): {"description": each.summary, **gives} for status in each.statuses},
            "default": {"description": "A refusal, with its cause", **_content(Error)},
        },
    }


def _content(model: type[BaseModel]) -> Json:
    schema = {"$ref": f"#/components/schemas/{model.__name__}"}
    return {"content": {"application/json": {"schema": schema}}}
