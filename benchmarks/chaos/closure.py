"""An agent that deletes a client, whose invoices the database deletes with it."""

from typing import Annotated

from sqlalchemy import Column, ForeignKey, MetaData, Table, Text
from sqlalchemy.orm import Session

from stategate import (
    Agent,
    Approval,
    Bound,
    Commit,
    Db,
    Fact,
    Fetched,
    Graph,
    Id,
    Read,
    State,
    Toolbox,
    Write,
)

metadata = MetaData()
clients = Table(
    "clients",
    metadata,
    Column("id", Text, primary_key=True),
    Column("status", Text, nullable=False),
)
invoices = Table(
    "invoices",
    metadata,
    Column("id", Text, primary_key=True),
    Column("client_id", ForeignKey(clients.c.id, ondelete="CASCADE"), nullable=False, index=True),
)
tools = Toolbox(metadata)


class ClosureRequest(Fact):
    client_id: Id


class Client(Fact):
    status: str


class GetClient(Read[Client]):
    client_id: Id


class CloseClient(Write):
    """Delete the client."""

    client_id: Annotated[Id, Bound(ClosureRequest, "client_id")]


def is_not_frozen(client: Annotated[Client, Fetched(GetClient)]) -> bool:
    return client.status != "frozen"


class ClosureGraph(Graph):
    input = ClosureRequest

    REQUESTED = State(initial=True, tries=1)
    REVIEW = Approval()
    COMMITTED = Commit(final=True)
    KEPT = State(final=True)

    close = REQUESTED.to(REVIEW, call=CloseClient, when=is_not_frozen)
    approve = REVIEW.to(COMMITTED)
    reject = REVIEW.to(KEPT)
    expire = REVIEW.to(KEPT)


@tools.body
def get_client(call: GetClient, db: Db) -> Client:
    return Client(status=db.get(clients, id=call.client_id).status)


@tools.body
def close_client(call: CloseClient, session: Session) -> None:
    session.execute(clients.delete().filter_by(id=call.client_id))
    session.commit()


closure = Agent(name="closure", graph=ClosureGraph, tools=tools, instructions="Close the client.")
