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
    "application": "STATEGATE_API_TOKEN. It also answers a user's confirmations.",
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
    token: str  # or "any"
    takes: type[BaseModel] | None
    gives: type[BaseModel] | None  # None for server-sent events
    query: dict[str, str] = field(default_factory=dict)
    status: int = 200
    takes_files: tuple[str, ...] = ()  # their media types, where the body is the file itself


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
        paths.setdefault(f"/api{each.path}", {})[each.method.lower()] = _operation(each)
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
    parameters = [{"name": "id", "in": "path", "required": True, **text}] * ("{id}" in each.path)
    parameters += [
        {"name": k, "in": "query", "description": v, **text} for k, v in each.query.items()
    ]
    gives = _content(each.gives) if each.gives else {"content": {"text/event-stream": text}}
    files: Json = {"content": {kind: {"schema": _BYTES} for kind in each.takes_files}}
    body = _content(each.takes) if each.takes else files
    return {
        "operationId": "_".join(re.findall(r"[a-z]+", f"{each.method.lower()} {each.path}")),
        "summary": each.summary,
        "security": [{name: []} for name in _TOKENS if each.token in (name, "any")],
        "parameters": parameters,
        **({"requestBody": {"required": True, **body}} if body["content"] else {}),
        "responses": {
            str(each.status): {"description": each.summary, **gives},
            "default": {"description": "A refusal, with its cause", **_content(Error)},
        },
    }


def _content(model: type[BaseModel]) -> Json:
    schema = {"$ref": f"#/components/schemas/{model.__name__}"}
    return {"content": {"application/json": {"schema": schema}}}
