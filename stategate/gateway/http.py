"""What holds for every request with a token: who sent it, how large it is, and how it fails."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NoReturn, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive

from stategate.errors import InputError, StategateError
from stategate.gateway.limits import BODY_SECONDS, LONGEST_POLL, MAX_BODY_BYTES
from stategate.gateway.refusals import Refused, invalid, refusal_for
from stategate.gateway.runs import Gateway
from stategate.gateway.tokens import Bearer
from stategate.jsondata import Json, load_exact

HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_HEADERS_OF = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}

T = TypeVar("T")
Handler = Callable[[Gateway, Request, Bearer], Coroutine[Any, Any, Response]]


class Gone(Refused):
    """The client has left."""


def guarded(gateway: Gateway, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        who = gateway.tokens.bearer(request.headers.get("authorization", ""))
        gateway.limits.count_request(who)
        answer = handler(gateway, request, who)
        is_read = request.method == "GET"
        return await (while_connected(request.receive, answer) if is_read else answer)

    return endpoint


async def while_connected(receive: Receive, *jobs: Coroutine[Any, Any, T]) -> T:
    """What the first job to finish gives. A client that has left holds no place for a stream."""
    tasks = [asyncio.create_task(each) for each in (*jobs, _until_gone(receive))]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for each in tasks:
            each.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return next(each for each in tasks if each in done).result()


async def _until_gone(receive: Receive) -> NoReturn:
    while (await receive())["type"] != "http.disconnect":
        pass
    raise Gone(408, "too_slow", "the client has left")


async def body_of(request: Request, limit: int = MAX_BODY_BYTES) -> bytes:
    too_large = Refused(413, "too_large", f"a body may have {limit:,} bytes")
    if int(request.headers.get("content-length") or 0) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise Refused(408, "too_slow", f"a body has to arrive in {BODY_SECONDS} s") from None
    return bytes(body)


async def fields_of(request: Request) -> Json:
    try:
        return load_exact(await body_of(request) or b"{}", MAX_BODY_BYTES)
    except InputError as error:
        raise invalid(f"the body is refused: {error}") from None


def number_in(request: Request, name: str, default: int, most: int) -> int:
    text = request.query_params.get(name, str(default))
    if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) > most:
        raise invalid(f"{name} is a whole number of at most {most:,}")
    return int(text)


def wait_in(request: Request) -> int:
    return number_in(request, "wait", 0, LONGEST_POLL)


def reply(content: object, status: int = 200) -> Response:
    return JSONResponse(content, status, HEADERS | _HEADERS_OF.get(status, {}))


async def trouble(request: Request, error: Exception) -> Response:
    if isinstance(error, StategateError):
        refused = refusal_for(error)
    elif isinstance(error, HTTPException):
        cause = f"there is no {request.method} at this path: see /api/openapi.json"
        refused = Refused(error.status_code, "no_such_route", cause)
    else:
        refused = Refused(500, "internal", f"the server's log has a {type(error).__name__}")
    return reply(refused.as_json(), refused.status)
