"""Runs to audit: refunds, and a small agent with an owner, a secret and an effect."""

import asyncio
import json
from typing import Annotated

from sqlalchemy import text

from stategate import (
    Agent,
    Commit,
    Database,
    Effect,
    Entity,
    Fact,
    Graph,
    History,
    Id,
    LookUpHistory,
    Owner,
    RunInfo,
    Sensitive,
    State,
    Toolbox,
    journal,
)
from stategate.engine.take import take
from stategate.journal.packing import pack, unpack
from stategate.storage.schema import journal as table
from stategate.testing.scripted import InProcessModel, in_order
from tests.shop import open_ticket, refunding
from workflows.refund import refund


class Errand(Fact):
    user: Annotated[Id | None, Owner] = None
    parcel: Annotated[Id, Entity("parcel")] = "P-1"
    note: str = ""


class Send(Effect):
    """Send the parcel."""

    card: Annotated[str, Sensitive]
    to: Annotated[Id, Entity("address")] = "A-1"
    memo: str = ""


class Post(Graph):
    input = Errand
    OPEN = State(initial=True)
    SENT = Commit(final=True)
    look = OPEN.allows(LookUpHistory)
    send = OPEN.to(SENT, call=Send)


tools = Toolbox()


@tools.body
def look_up_history(call: LookUpHistory, run: RunInfo, database: Database) -> History:
    return call.answer(run, database)


@tools.body
def send(call: Send) -> None:
    if call.memo == "lost":
        raise ConnectionError("no answer")


post = Agent(name="post", graph=Post, tools=tools, instructions="Send the parcel.")


def errand(bench, *moves, agent=post, **fields):
    bench.database.migrate()
    return bench.run(agent, fields, in_order(*moves))


def refund_run(bench, number, amount="780.00", **ticket):
    return bench.run(refund, open_ticket(bench.database, number, **ticket), refunding(amount))


def reset(bench, run, seq, amount):
    """What a Temporal reset does: a new execution goes on from an earlier head."""
    entries = bench.database.read(
        lambda c: list(journal.chain(c, run.id, journal.find_run(c, run.id).head))
    )
    deployment = bench._deploy(refund, InProcessModel(refunding(amount)))

    async def drive():
        head, task = entries[seq - 1].hash, "tick"
        while task not in ("wait", "finish"):
            order = {"do": task, "agent": "refund", "run": run.id, "execution": "again"}
            made = await take(deployment, order | {"head": head, "payload": {}})
            head, task = made["head"], made["next"]["do"]

    asyncio.run(drive())


def sql(bench, statement, **values):
    bench.execute(text(statement).bindparams(**values))


def rewrite(bench, run, seq, old, new):
    """Change a step and hash its chain anew, as someone with the database's password could."""
    parent = ""
    for row in sorted((r for r in bench.rows(table) if r.run_id == run.id), key=lambda r: r.seq):
        changed = pack(unpack(row.body).replace(json.dumps(old), json.dumps(new)))
        body = changed if row.seq == seq else row.body
        hashed = journal.body_hash(row.salt, body)
        own = journal.row_hash(2, run.id, row.seq, row.step, row.kind, row.at, parent, hashed)
        values = {"body": body, "body_hash": hashed, "parent": parent, "hash": own}
        bench.execute(table.update().where(table.c.id == row.id).values(values))
        parent = own
    sql(bench, "UPDATE stategate_runs SET head = :head WHERE id = :id", head=parent, id=run.id)
