"""Signing in and out. Every other page needs a visitor, and every form their token."""

import hmac
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from stategate.gate.audience import Person
from stategate.inbox.access import Access
from stategate.inbox.desk import Desk
from stategate.inbox.forms import Form
from stategate.inbox.pages import page
from stategate.inbox.sessions import Sessions
from stategate.storage.threads import in_thread

_RUN_PAGE = re.compile(r"/runs/[\w%.~/-]+", re.ASCII)


@dataclass(frozen=True)
class Visitor:
    who: Person
    csrf: str  # every form of theirs has to carry it
    has_session: bool  # a proxy's visitor has none, and signs out at the proxy


Handler = Callable[[Request, Visitor], Awaitable[Response]]


class Door:
    def __init__(self, desk: Desk, access: Access) -> None:
        self._approvers, self._access = desk.approvers, access
        self._sessions = Sessions(desk.database, access)
        # Browsers share cookies between ports, and inboxes on two databases need one each.
        self._cookie = f"stategate-{self._sessions.form_token('', '')[:8]}"

    def guard(self, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        async def guarded(request: Request) -> Response:
            visitor = request.state.visitor = await self._visitor(request)
            form = await form_of(request) if request.method == "POST" else None
            note = request.state.note = form.get("note", "") if form else ""
            if visitor is None:
                error = None if form is None else "You are not signed in, so nothing was sent."
                then = quote(request.scope["path"])
                return page("sign_in", 401, then=then, error=error, note=note)
            if form is not None:
                csrf = form.get("csrf", "").encode(errors="replace")
                if not hmac.compare_digest(csrf, visitor.csrf.encode()):
                    raise HTTPException(403, "that form is not from this sign-in; open it again")
            return await handler(request, visitor)

        return guarded

    async def sign_in(self, request: Request) -> Response:
        is_link = request.method != "POST"
        form = request.query_params if is_link else await form_of(request)
        then = form.get("then", "") if _RUN_PAGE.fullmatch(form.get("then", "")) else "/"
        if "token" not in form:
            return page("sign_in", then=then, error=None)
        if (known := self._access.by_token(form["token"], is_link=is_link)) is None:
            error = "That link does not sign in any more." if is_link else "That token is unknown."
            return page("sign_in", 401, then=then, error=error)
        response, cookie = (
            RedirectResponse(then, 303),
            await in_thread(self._sessions.begin, *known),
        )
        is_secure = (self._access.origin or "").startswith("https:")
        # Lax, so that a link in a message opens signed in. It is not sent with another site's form.
        response.set_cookie(self._cookie, cookie, secure=is_secure, httponly=True, samesite="lax")
        return response

    async def sign_out(self, request: Request, visitor: Visitor) -> Response:
        await in_thread(self._sessions.end, request.cookies.get(self._cookie, ""))
        response = RedirectResponse("/sign-in", 303)
        response.delete_cookie(self._cookie)
        return response

    async def _visitor(self, request: Request) -> Visitor | None:
        header, cookie = self._access.header, ""
        if header and header in request.headers and request.client:
            name = self._access.by_proxy(request.client.host, request.headers.getlist(header))
        else:
            cookie = request.cookies.get(self._cookie, "")
            name = await in_thread(self._sessions.owner, cookie) if cookie else None
        if name is None:
            return None
        csrf = self._sessions.form_token(name, cookie)
        return Visitor(self._approvers.named(name), csrf, has_session=bool(cookie))


async def form_of(request: Request) -> Form:
    form = await request.form(max_files=0)
    return {name: str(value).replace("\r\n", "\n") for name, value in form.items()}
