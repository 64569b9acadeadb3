"""The routes, and the page that each shows."""

import re
from http import HTTPStatus
from urllib.parse import quote, urlencode

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from stategate.attachments.attachment import Attachment
from stategate.errors import InputError, NoSuchRun, SetupError, StategateError
from stategate.inbox import lists
from stategate.inbox.access import Access
from stategate.inbox.case import Case
from stategate.inbox.desk import Desk
from stategate.inbox.door import Door, Visitor, form_of
from stategate.inbox.forms import Form
from stategate.inbox.pages import compile_pages, page
from stategate.inbox.shield import Shield
from stategate.inbox.telling import banner
from stategate.storage import attachments

_MOST_QUERY = 200  # characters


def build_app(desk: Desk, access: Access) -> Starlette:
    compile_pages()
    door, rooms = Door(desk, access), _Rooms(desk)
    return Starlette(
        routes=[
            Route("/", door.guard(rooms.waiting)),
            Route("/history", door.guard(rooms.history)),
            Route("/runs/{name:path}", door.guard(rooms.run)),
            Route("/runs/{name:path}", door.guard(rooms.answer), methods=["POST"]),
            Route("/files/{id}/{name:path}", door.guard(rooms.file)),
            Route("/sign-in", door.sign_in, methods=["GET", "POST"]),
            Route("/sign-out", door.guard(door.sign_out), methods=["POST"]),
            Mount("/static", StaticFiles(packages=[("stategate.inbox", "static")])),
        ],
        middleware=[Middleware(Shield, access)],
        exception_handlers={HTTPException: _trouble, StategateError: _trouble},
    )


class _Rooms:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    async def waiting(self, request: Request, visitor: Visitor) -> Response:
        wanted = _wanted(request, lists.KINDS)
        found = await self._desk.read(lambda c: lists.waiting(c, visitor.who, wanted))
        also = await self._desk.elsewhere(visitor.who, wanted) if wanted.text else None
        return self._list("waiting", request, visitor, wanted, found=found, also=also)

    async def history(self, request: Request, visitor: Visitor) -> Response:
        wanted = _wanted(request, lists.VERDICTS)
        found = await self._desk.read(lambda c: lists.history(c, visitor.who, wanted))
        return self._list("history", request, visitor, wanted, found=found)

    def _list(
        self, name: str, request: Request, visitor: Visitor, wanted: lists.Wanted, **values: object
    ) -> Response:
        def link(path: str = request.url.path, **changed: object) -> str:
            asked = {"q": wanted.text, "kind": wanted.kind, "agent": wanted.agent} | changed
            return f"{path}?{urlencode({k: v for k, v in asked.items() if v})}".removesuffix("?")

        shared = {"wanted": wanted, "link": link, "desk": self._desk}
        return page(name, 200, visitor=visitor, **shared, **values)

    async def run(self, request: Request, visitor: Visitor) -> Response:
        case = await self._desk.case(request.path_params["name"], visitor.who)
        response = self._run_page(case, visitor)
        if case.is_at_work:
            response.headers["Refresh"] = "2"
        return response

    async def file(self, request: Request, visitor: Visitor) -> Response:
        case = await self._desk.case(request.path_params["name"], visitor.who)
        if found := case.file_for(visitor.who, request.path_params["id"]):
            file = found.attachment
            if content := await self._desk.read(lambda c: attachments.load(c, case.run.id, file)):
                return _served(file, content)
        raise HTTPException(404, "the run has no such file, or it has been erased")

    async def answer(self, request: Request, visitor: Visitor) -> Response:
        desk, who, form = self._desk, visitor.who, await form_of(request)
        case = await desk.case(request.path_params["name"], who)
        try:
            await desk.answer(case, who, form)
        except SetupError as error:
            return self._run_page(case, visitor, 504, form, str(error))
        except InputError as error:
            case = await desk.case(case.run.id, who)
            if not case.has_taken(who, form):  # as it has after a double click
                return self._run_page(case, visitor, 409, form, str(error))
        if form.get("do") == "reveal":
            case = await desk.case(case.run.id, who, is_revealed=True)
            return self._run_page(case, visitor, 200, form)
        await desk.see_through(case)
        return RedirectResponse(f"/runs/{quote(case.run.id)}", 303)

    def _run_page(
        self,
        case: Case,
        visitor: Visitor,
        status: int = 200,
        form: Form | None = None,
        refusal: str = "",
    ) -> Response:
        typed = form or {}
        is_stale = bool(form) and typed.get("subject", "") != (case.subject or "")
        return page(
            "run",
            status,
            visitor=visitor,
            case=case,
            run=case.run,
            banner=banner(case, visitor.who.name),
            refusal=refusal,
            is_refused=status == 409,
            is_stale=is_stale,
            typed=typed,
            note=typed.get("note", ""),
            obstacle=self._desk.obstacle(case, visitor.who),
            temporal=self._desk.link_to_temporal(case),
        )


def _wanted(request: Request, kinds: dict[str, str]) -> lists.Wanted:
    text, kind, agent, number = (
        request.query_params.get(name, "").replace("\0", "")
        for name in ("q", "kind", "agent", "page")
    )
    if (kind and kind not in kinds) or not re.fullmatch(r"([1-9][0-9]{0,6})?", number):
        raise HTTPException(404, "the list has no such page")
    if len(text) > _MOST_QUERY:
        raise HTTPException(400, f"search for at most {_MOST_QUERY} characters")
    return lists.Wanted(text.strip(), kind, agent, int(number or 1))


async def _trouble(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    else:
        status, message = 404 if isinstance(error, NoSuchRun) else 503, str(error)
    state = {name: getattr(request.state, name, None) for name in ("visitor", "note")}
    return page("trouble", status, **state, title=HTTPStatus(status).phrase, cause=message)


def _served(file: Attachment, content: bytes) -> Response:
    """A PDF can hold scripts, so it is never opened as a page of the inbox."""
    how = "inline" if file.type.startswith("image/") else "attachment"
    name = f"{file.id[:12]}.{file.type.partition('/')[2]}"  # its own may end in anything
    headers = {"Content-Disposition": f'{how}; filename="{name}"'}
    return Response(content, media_type=file.type, headers=headers)
