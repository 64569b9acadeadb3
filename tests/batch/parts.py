"""A small pipeline that pays, and a way to run batches of it."""

import json
from contextlib import asynccontextmanager
from typing import Annotated
from uuid import uuid4

from sqlalchemy import Column, Integer, MetaData, Table, Text

from stategate import (
    Agent,
    Answer,
    Bound,
    Commit,
    Db,
    Fact,
    Graph,
    State,
    Toolbox,
    Write,
    correctable,
)
from stategate.batch import store
from stategate.batch.report import report
from stategate.deploying import deploy
from stategate.runtime.connection import connect
from stategate.serving import project_worker
from stategate.testing.scripted import InProcessModel, call

metadata = MetaData()
payouts = Table("payouts", metadata, Column("id", Text, primary_key=True), Column("n", Integer))
tools = Toolbox(metadata)


class Job(Fact):
    n: int = 1


class Double(Answer):
    """Twice the number."""

    value: int


class Pay(Write):
    n: Annotated[int, Bound(Job, "n")]


class SignOff(Answer):
    """Close the job."""

    fine: bool


@correctable
def is_twice(call: Double, job: Job) -> bool:
    """It has to be twice n."""
    return job.n / call.value == 0.5  # which raises for 0


def is_fine(call: SignOff) -> bool:
    return call.fine


class Doubling(Graph):
    input = Job

    DOUBLE = State(initial=True, tries=2)
    PAY = State()
    PAID = Commit()
    DONE = State(final=True)

    double = DOUBLE.to(PAY, call=Double, when=is_twice)
    pay = PAY.to(PAID, run=Pay)
    sign_off = PAID.to(DONE, call=SignOff, when=is_fine)


@tools.body
def pay(call: Pay, db: Db) -> None:
    db.insert(payouts, id=db.new_id(), n=call.n)


doubling = Agent(
    name="doubling", graph=Doubling, tools=tools, instructions="Double n.", people=False,
    express=True, max_output_tokens=10,
)  # fmt: skip


def job_of(turn):
    return int(turn.text.split('"n":')[1].split("}")[0])


def correct(turn):
    if "double" in turn.tools:
        return call("double", value=2 * job_of(turn))
    return call("sign_off", fine=True)


def jobs(*numbers, **more):
    return {"pipeline": "doubling", "inputs": [{"n": n} for n in numbers], **more}


class Batches:
    def __init__(self, client, database, queue, model=None):
        self.client, self.database, self.queue, self.model = client, database, queue, model
        self.id = f"batch-{uuid4().hex}"

    async def start(self, *payloads):
        return await self.client.start_workflow(
            "batch", args=payloads, id=self.id, task_queue=self.queue
        )

    async def run(self, *payloads):
        return await (await self.start(*payloads)).result()

    def report(self):
        return self.database.read(lambda c: report(c, store.load(c, self.id)))

    def paid(self):
        return sorted(
            row.n for row in self.database.read(lambda c: list(c.execute(payouts.select())))
        )


@asynccontextmanager
async def batches(temporal, database, script, *, price=None, endpoints=None, queue=None):
    model = script if isinstance(script, InProcessModel) else InProcessModel(script, price=price)
    client, queue = await connect(temporal.address), queue or uuid4().hex
    database.migrate(payouts.metadata)
    deployment = deploy([doubling], database, model=model, endpoints=endpoints)
    async with project_worker(client, deployment, queue):
        yield Batches(client, database, queue, model)


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
