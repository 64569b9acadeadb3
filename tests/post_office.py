"""An agent whose write is followed by two effects. The order's id says how they fare."""

from typing import Annotated

from sqlalchemy import Column, MetaData, Table, Text

from stategate import (
    Agent,
    Approval,
    Bound,
    Commit,
    Db,
    Effect,
    Entity,
    Fact,
    Graph,
    Id,
    Money,
    Never,
    Refusal,
    State,
    Toolbox,
    Value,
    Write,
)
from stategate.testing import call

metadata = MetaData()
parcels = Table("parcels", metadata, Column("id", Text, primary_key=True), Column("status", Text))
tools = Toolbox(metadata)


class Order(Fact):
    id: Id


class Shipped(Fact):
    number: Id


class Pack(Write):
    id: Annotated[Id, Bound(Order, "id")]
    to: Annotated[Id, Entity("person")]
    worth: Annotated[Money, Value]


class Ship(Effect[Shipped]):
    id: Annotated[Id, Bound(Order, "id")]


class Tell(Effect):
    id: Annotated[Id, Bound(Order, "id")]
    number: Annotated[Id, Bound(Shipped, "number")]


@tools.body
def pack(call: Pack, db: Db) -> None:
    db.insert(parcels, id=call.id, status="packed")


@tools.body
def ship(call: Ship) -> Shipped:
    return Shipped(number=f"N-{call.id}")


@tools.body
def tell(call: Tell) -> None:
    if call.id in ("reversed", "incomplete"):
        raise Refusal("no address")


@tools.undo
def recall(call: Ship) -> None:
    if call.id == "incomplete":
        raise Refusal("too late")


@tools.compensation
def unpack(call: Ship, db: Db) -> None:
    db.set(parcels, call.id, status="unpacked")


def agent_with(line):
    def is_small(call: Pack) -> bool:
        return call.worth <= line

    class Posting(Graph):
        input = Order

        OPEN = State(initial=True)
        REVIEW = Approval()
        SENT = Commit(final=True)
        UNSENT = State(final=True)
        DROPPED = State(final=True)

        go = OPEN.to(SENT, call=Pack, then=[Ship, Tell], when=is_small)
        ask = OPEN.to(REVIEW, call=Pack, then=[Ship, Tell], otherwise=True)
        approve = REVIEW.to(SENT)
        reject = REVIEW.to(DROPPED)
        expire = REVIEW.to(DROPPED)
        fail = SENT.to(UNSENT)

        promises = (Never("a_false_hope", UNSENT),)

    return Agent(name="post", graph=Posting, tools=tools, instructions="Post it.")


post = agent_with(100)


def packing(worth="5.00"):
    return lambda turn: call("pack", to="ada", worth=worth)
