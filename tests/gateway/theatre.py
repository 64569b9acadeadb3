"""A conversation with a confirmation and a review, and clients for its two kinds of stream."""

import json
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated

from sqlalchemy import Column, Integer, MetaData, Table, Text, select

from stategate import (
    Agent,
    Approval,
    Budget,
    Chat,
    Confirmation,
    Db,
    Fact,
    Graph,
    Owner,
    Sensitive,
    Toolbox,
    UserWords,
    Write,
    allow,
)
from stategate.testing.scripted import in_order
from tests.gateway.served import APPLICATION, APPROVERS, bearer, server_on

CARD = "4111 2222 3333 4444"
ADA = {"user": "ada", "card": CARD}
seats = Table("seats", MetaData(), Column("id", Integer, primary_key=True), Column("show", Text))


class Guest(Fact):
    user: Annotated[str, Owner]
    card: Annotated[str, Sensitive]


class Opening(Guest):
    message: Annotated[str, UserWords]


class Reserve(Write):
    """Reserve a seat."""

    seat: int


class Comp(Write):
    """Give a seat away."""

    seat: int


class Theatre(Graph):
    input = Guest

    TALKING = Chat(initial=True)

    reserve = allow(Reserve, review=Confirmation())
    comp = allow(Comp, review=Approval())


class Foyer(Graph):
    input = Opening

    TALKING = Chat(initial=True)

    reserve = allow(Reserve, review=Confirmation())
    comp = allow(Comp, review=Approval())


tools = Toolbox(seats.metadata)


@tools.body
def reserve(call: Reserve, db: Db) -> None:
    db.insert(seats, id=call.seat, show="matinee")


@tools.body
def comp(call: Comp, db: Db) -> None:
    db.insert(seats, id=call.seat, show="free")


theatre = Agent(name="theatre", graph=Theatre, tools=tools, instructions="Sell seats.")
foyer = Agent(name="foyer", graph=Foyer, tools=tools, instructions="Sell seats.")
thrifty = Agent(
    name="thrifty", graph=Theatre, tools=tools, instructions="Sell seats.", budget=Budget(tokens=1)
)
AGENTS = [theatre, foyer, thrifty]


@asynccontextmanager
async def open_theatre(world, *moves, **options):
    async with (
        world.worker(AGENTS, in_order(*moves), approvers=APPROVERS, **options),
        server_on(world, AGENTS) as server,
    ):
        yield server


def taken(world):
    return world.database.read(lambda c: c.scalars(select(seats.c.id)).all())


@dataclass(frozen=True)
class Event:
    name: str
    id: str | None
    data: dict


async def events_in(response):
    fields = {}
    async for line in response.aiter_lines():
        if line:
            name, _, value = line.partition(":")
            fields[name] = value.strip()
        else:
            data = json.loads(fields.get("data", "{}"))
            name = fields.get("event") or data.get("type", "keep-alive")
            yield Event(name, fields.get("id"), data)
            fields = {}


@asynccontextmanager
async def following(server, id, after=None):
    headers = bearer(APPLICATION) | ({"Last-Event-ID": after} if after else {})
    url = f"{server.url}/api/runs/{id}/events"
    async with server.http.stream("GET", url, headers=headers) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        yield events_in(response)


async def until(events, name):
    """The events up to the next of this name."""
    seen = [await anext(events)]
    while seen[-1].name != name:
        seen.append(await anext(events))
    return seen
