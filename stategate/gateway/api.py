"""The routes that /api/openapi.json describes."""

import asyncio
from functools import partial
from typing import Literal, get_args

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from stategate.attachments.attachment import MAX_BYTES, Attachment
from stategate.attachments.formats import Type
from stategate.engine.reports import Report, Status
from stategate.errors import InputError
from stategate.gate.audience import Person
from stategate.gate.rulings import Ruling
from stategate.gate.signals import SIGNALS, read_proposal
from stategate.gateway.ag_ui import converse
from stategate.gateway.ag_ui.asked import INPUT_HEADER, RunAgentInput
from stategate.gateway.events import events
from stategate.gateway.http import body_of, fields_of, number_in, reply, wait_in
from stategate.gateway.limits import in_time
from stategate.gateway.openapi import Operation
from stategate.gateway.refusals import forbidden, invalid
from stategate.gateway.runs import VERDICTS, Gateway
from stategate.gateway.tokens import Application, Bearer, OneRun
from stategate.gateway.views import offer_of, report_for, status_for
from stategate.inbox import lists
from stategate.jsondata import Json, Record, validate
from stategate.runtime.uploads import upload
from stategate.storage import uuid7


class Start(Record):
    agent: str
    id: str | None = Field(
        default=None, max_length=200, pattern=r"^[^/\p{C}]*[^/.\p{C}][^/\p{C}]*$"
    )
    input: Json = Field(default_factory=dict)
    proposer: Literal["model", "caller"] = "model"


class Opened(Report):
    id: str
    agent: str
    token: str | None = None  # where the caller proposes
    offered: list[str] | None = None


class Standing(Status):
    """A run's token is shown only a part of it."""

    id: str
    version: str
    outcome: str | None
    result: Json | None


class Call(Record):
    tool: str
    arguments: Json | str = Field(default_factory=dict)
    key: str | None = None


class Offer(Report):
    instructions: str
    prompt: str
    tools: list[Json]


class Uploaded(Report):
    id: str
    type: str
    size: int
    tokens: int
    upload: str


class Waiting(Report):
    total: int
    runs: list[Json]


async def start(gateway: Gateway, request: Request, who: Bearer) -> Response:
    if not isinstance(who, Application):
        raise forbidden("only the application's token starts a run")
    try:
        wanted = validate(Start, await fields_of(request))
    except InputError as error:
        raise invalid(error) from None
    agent = gateway.agent(wanted.agent)
    id = wanted.id or f"{agent.name}-{uuid7()}"
    async with in_time(f"send it again with the id {id!r}"):
        run, is_new = await gateway.open(agent, id, wanted.input, wanted.proposer)
        opened = Opened(id=id, agent=agent.name)
        if wanted.proposer == "caller":
            if not (status := await run.until_waiting()).run:
                await run.result()  # it failed to start, and this says why
            token = gateway.tokens.signer.token_for(OneRun(agent.name, id, status.run))
            opened = Opened(id=id, agent=agent.name, token=token, offered=status.offered)
    return reply(opened.model_dump(exclude_none=True), 201 if is_new else 200)


async def status(gateway: Gateway, request: Request, who: Bearer) -> Response:
    seconds, known = wait_in(request), request.query_params.get("after")
    async with in_time("ask again"):
        run = await gateway.run(who, request.path_params["id"])
        found = await run.current()
    if seconds:
        with gateway.limits.stream(who):
            async with gateway.limits.at_most(seconds):
                async for found in run.watch():
                    if status_for(who, found)["version"] != known if known else found.is_waiting:
                        break
    return reply(await report_for(who, run, found))


async def tools(gateway: Gateway, request: Request, who: Bearer) -> Response:
    async with in_time("ask again"):
        run = await gateway.run(who, request.path_params["id"])
        found = await run.until_waiting()
    return reply(offer_of(gateway.agent(getattr(found, "agent", "")), found))


async def call(gateway: Gateway, request: Request, who: Bearer) -> Response:
    if not isinstance(who, OneRun):
        raise forbidden('a call takes the token of a run that was started with proposer "caller"')
    run = await gateway.run(who, request.path_params["id"])
    try:
        proposal = read_proposal(await body_of(request))
    except InputError as error:
        raise invalid(error) from None
    if proposal.sealed:
        raise invalid("leave out `sealed`: the server seals what has to be")
    async with in_time("send it again with the same key"):
        ruling = await run.propose(proposal.tool, proposal.arguments, key=proposal.key)
    return reply(ruling.model_dump(mode="json"))


async def ruling(gateway: Gateway, request: Request, who: Bearer) -> Response:
    if not isinstance(who, OneRun):
        raise forbidden("a ruling takes the token of its run")
    run, key = await gateway.run(who, request.path_params["id"]), request.query_params.get("key")
    if not key:
        raise invalid("name the call, as ?key=KEY")
    return reply((await gateway.decided(who, run, key, wait_in(request))).model_dump(mode="json"))


async def signal(name: str, gateway: Gateway, request: Request, who: Bearer) -> Response:
    fields = await fields_of(request)
    async with in_time("look at its status first"):
        found = await gateway.signal(who, request.path_params["id"], name, fields)
    return reply({"id": request.path_params["id"], **status_for(who, found)})


async def attach(gateway: Gateway, request: Request, who: Bearer) -> Response:
    if not isinstance(who, Application):
        raise forbidden("only the application's token stores a file")
    data, name = await body_of(request, MAX_BYTES), request.query_params.get("name", "")
    try:
        file = await asyncio.to_thread(Attachment.from_bytes, data, name)
    except InputError as error:
        raise invalid(error) from None
    return reply(await asyncio.to_thread(upload, file, None, gateway.database), 201)


async def pending(gateway: Gateway, request: Request, who: Bearer) -> Response:
    if not isinstance(who, Person):
        raise forbidden("only an approver's token lists what waits")
    page = max(1, number_in(request, "page", 1, 10**6))
    found = await gateway.desk.read(lambda c: lists.waiting(c, who, lists.Wanted(page=page)))
    runs = [_listed(each) for each in found.items] if found.page == page else []
    return reply({"total": found.counts[""], "runs": runs})


def _listed(item: lists.Item) -> Json:
    row, asked = item.row, item.status.get("pending")
    return {
        "id": row.workflow_id,
        "agent": row.agent,
        "waits_for": row.waits_for,
        "request": asked and asked["request"],
        "summary": item.headline,
        "since": row.waiting_since.isoformat(),
        "status": item.status,
    }


_WAIT = {"wait": "Seconds to wait, at most 60"}
_SENDERS = {"say": "application"} | dict.fromkeys(VERDICTS, "approver or application")
_RUN = "/runs/{id}"
OPERATIONS = [
    Operation(
        "POST", "/runs", start, "Start a run", "application", Start, Opened, statuses=(201, 200)
    ),
    Operation(
        "GET",
        "/pending",
        pending,
        "What this person can answer",
        "approver",
        None,
        Waiting,
        query={"page": "Of 50 runs each"},
    ),
    Operation("POST", f"{_RUN}/calls", call, "Propose a call", "run", Call, Ruling),
    Operation(
        "GET",
        f"{_RUN}/calls",
        ruling,
        "What has become of a call",
        "run",
        None,
        Ruling,
        query={"key": "The call's", **_WAIT},
    ),
    Operation("GET", f"{_RUN}/tools", tools, "The tools on offer", "any", None, Offer),
    Operation(
        "GET",
        f"{_RUN}/events",
        events,
        "Follow a run",
        "application",
        None,
        None,
        headers={"Last-Event-ID": "The event to go on after"},
    ),
    Operation(
        "POST",
        "/ag-ui/{agent}",
        converse,
        "Talk in a thread, by AG-UI 1.0",
        "application",
        RunAgentInput,
        None,
        headers={INPUT_HEADER: "The input but for the user's words, as JSON in ASCII"},
        root="",
    ),
    Operation(
        "POST",
        "/attachments",
        attach,
        "Store the image or PDF that is the body, for an input or a `say`",
        "application",
        None,
        Uploaded,
        query={"name": "The file's"},
        statuses=(201,),
        takes_files=get_args(Type),
    ),
    *(
        Operation(
            "POST",
            f"{_RUN}/{name}",
            partial(signal, name),
            f"Send {name}",
            _SENDERS.get(name, "approver"),
            kind,
            Status,
        )
        for name, kind in SIGNALS.items()
    ),
    # Last, since an id may hold slashes.
    Operation(
        "GET",
        _RUN,
        status,
        "The status",
        "any",
        None,
        Standing,
        query={
            "after": "With `wait`: until its version is another than this, and not until it waits",
            **_WAIT,
        },
    ),
]
