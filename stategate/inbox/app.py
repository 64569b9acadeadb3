"""The routes. Every page but the one that signs in needs a visitor, and every form their token."""

import hmac
import re
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from math import ceil
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from stategate.errors import InputError, SetupError, StategateError
from stategate.inbox.access import Access, Visitor
from stategate.inbox.case import Case
from stategate.inbox.desk import Desk
from stategate.inbox.forms import Form
from stategate.inbox.pages import page
from stategate.inbox.shield import Shield

PAGE_SIZE = 50
KINDS = {
    "approve": "Approvals",
    "resume": "Frozen runs",
    "reconcile": "Unknown outcomes",
    "close": "Incomplete",
    "stalled": "Stalled",
}
_RUN_PAGE = re.compile(r"/runs/[\w%.~/-]+", re.ASCII)

Handler = Callable[[Request, Visitor], Awaitable[Response]]


def build_app(desk: Desk, access: Access) -> Starlette:
    door, rooms = _Door(access), _Rooms(desk)
    return Starlette(
        routes=[
            Route("/", door.guard(rooms.waiting)),
            Route("/find", door.guard(rooms.find)),
            Route("/runs/{name:path}", door.guard(rooms.run)),
            Route("/runs/{name:path}", door.guard(rooms.answer), methods=["POST"]),
            Route("/sign-in", door.sign_in, methods=["GET", "POST"]),
            Route("/sign-out", door.guard(door.sign_out), methods=["POST"]),
            Mount("/static", StaticFiles(packages=[("stategate.inbox", "static")])),
        ],
        middleware=[Middleware(Shield, access)],
        exception_handlers={HTTPException: _trouble, StategateError: _trouble},
    )


class _Door:
    def __init__(self, access: Access) -> None:
        self._access = access

    def guard(self, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        async def guarded(request: Request) -> Response:
            visitor = request.state.visitor = self._visitor(request)
            is_form = request.method == "POST"
            if visitor is None:
                error = "You are not signed in, so nothing was sent." if is_form else None
                return page("sign_in", 401, then=quote(request.scope["path"]), error=error)
            if is_form:
                csrf = (await _form(request)).get("csrf", "").encode(errors="replace")
                if not hmac.compare_digest(csrf, visitor.csrf.encode()):
                    raise HTTPException(403, "that form is not from this sign-in; open it again")
            return await handler(request, visitor)

        return guarded

    async def sign_in(self, request: Request) -> Response:
        by_link = request.method != "POST"
        form = request.query_params if by_link else await _form(request)
        then = form.get("then", "") if _RUN_PAGE.fullmatch(form.get("then", "")) else "/"
        if "token" not in form:
            return page("sign_in", then=then, error=None)
        session = self._access.sign_in(form["token"], by_link=by_link)
        if session is None:
            error = "That link does not sign in any more." if by_link else "That token is unknown."
            return page("sign_in", 401, then=then, error=error)
        response = RedirectResponse(then, 303)
        is_secure = (self._access.origin or "").startswith("https:")
        # Lax, so that a link in a message opens signed in. It is not sent with another site's form.
        response.set_cookie(
            _cookie(request), session, secure=is_secure, httponly=True, samesite="lax"
        )
        return response

    async def sign_out(self, request: Request, visitor: Visitor) -> Response:
        self._access.sign_out(request.cookies.get(_cookie(request), ""))
        response = RedirectResponse("/sign-in", 303)
        response.delete_cookie(_cookie(request))
        return response

    def _visitor(self, request: Request) -> Visitor | None:
        header = self._access.header
        if header and header in request.headers and request.client:
            return self._access.by_proxy(request.client.host, request.headers.getlist(header))
        return self._access.by_session(request.cookies.get(_cookie(request), ""))


class _Rooms:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    async def waiting(self, request: Request, visitor: Visitor) -> Response:
        items = await self._desk.waiting_for(visitor)
        tabs = {"": ("All", items)} | {
            kind: (label, [each for each in items if each.waits_for == kind])
            for kind, label in KINDS.items()
        }
        kind, asked = request.query_params.get("kind", ""), request.query_params.get("page", "1")
        if kind not in tabs or not re.fullmatch(r"[1-9][0-9]{0,8}", asked):
            raise HTTPException(404, "the list has no such page")
        items = tabs[kind][1]
        last = max(ceil(len(items) / PAGE_SIZE), 1)
        number = min(int(asked), last)
        shown = items[(number - 1) * PAGE_SIZE : number * PAGE_SIZE]
        place = {"kind": kind, "number": number, "last": last}
        return page("waiting", 200, visitor=visitor, tabs=tabs, items=shown, **place)

    async def find(self, request: Request, visitor: Visitor) -> Response:
        case = await self._desk.case(request.query_params.get("id", "").strip())
        return RedirectResponse(f"/runs/{quote(case.run.id)}", 303)

    async def run(self, request: Request, visitor: Visitor) -> Response:
        case = await self._desk.case(request.path_params["name"])
        response = self._run_page(case, visitor, 200, {}, None)
        if case.is_at_work:
            response.headers["Refresh"] = "2"
        return response

    async def answer(self, request: Request, visitor: Visitor) -> Response:
        name, form = request.path_params["name"], await _form(request)
        try:
            await self._desk.answer(name, visitor, form)
        except (InputError, SetupError) as error:
            status = 409 if isinstance(error, InputError) else 504
            return self._run_page(await self._desk.case(name), visitor, status, form, str(error))
        return RedirectResponse(f"/runs/{quote(name)}", 303)

    def _run_page(
        self, case: Case, visitor: Visitor, status: int, form: Form, refusal: str | None
    ) -> Response:
        is_stale = bool(form) and form.get("subject") != case.subject
        return page(
            "run",
            status,
            visitor=visitor,
            case=case,
            run=case.run,
            refusal=refusal,
            is_refused=status == 409,
            is_stale=is_stale,
            typed={} if is_stale else form,
            obstacle=self._desk.obstacle(case, visitor),
            temporal=self._desk.link_to_temporal(case),
        )


def _cookie(request: Request) -> str:
    """Browsers share cookies between ports, and two inboxes should not sign each other out."""
    return f"stategate-{request.scope['server'][1]}"


async def _form(request: Request) -> Form:
    form = await request.form(max_files=0)
    return {name: str(value).replace("\r\n", "\n") for name, value in form.items()}


async def _trouble(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    else:
        status, message = 404 if isinstance(error, InputError) else 503, str(error)
    visitor = getattr(request.state, "visitor", None)
    return page("trouble", status, visitor=visitor, title=HTTPStatus(status).phrase, cause=message)
