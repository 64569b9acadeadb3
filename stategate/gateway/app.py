"""One address for all: programs' routes stand in front of the inbox's pages."""

from functools import cache

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from stategate.errors import StategateError
from stategate.gateway.api import OPERATIONS
from stategate.gateway.http import guarded, reply, trouble
from stategate.gateway.mcp.http import mcp
from stategate.gateway.openapi import description
from stategate.gateway.runs import Gateway

_FOR_PROGRAMS = ("api", "mcp", "ag-ui")


def in_front(gateway: Gateway, pages: ASGIApp) -> ASGIApp:
    described = cache(lambda: description(OPERATIONS))

    async def describe(request: Request) -> Response:
        return reply(described())

    routes = [Route("/api/openapi.json", describe)]
    routes.append(Route("/mcp/{agent}", guarded(gateway, mcp), methods=["POST"]))
    for each in OPERATIONS:
        path = (each.root + each.path).replace("{id}", "{id:path}")
        routes.append(Route(path, guarded(gateway, each.handler), methods=[each.method]))
    errors = dict.fromkeys((StategateError, HTTPException, Exception), trouble)
    programs = Starlette(routes=routes, exception_handlers={**errors})

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        is_for_program = scope["path"].lstrip("/").partition("/")[0] in _FOR_PROGRAMS
        await (programs if is_for_program else pages)(scope, receive, send)

    return app
