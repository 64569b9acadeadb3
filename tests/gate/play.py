"""A run on the real engine, with canned results, whose model the test plays turn by turn."""

import atexit
import json
from contextlib import aclosing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache

from sqlalchemy import Column, MetaData, Table, Text, select

from stategate import Agent, Database, Db, InputError, RunInfo, Toolbox, journal
from stategate.engine.take import drive
from stategate.gate import events as e
from stategate.gate.advance import advance
from stategate.gate.fold import fold
from stategate.graph.faults import rules_of
from stategate.storage.schema import tallies
from stategate.testing import Bench, BenchRun, call, raw_call
from stategate.testing.scripted import InProcessModel
from statemachines.refund import RefundGraph

NOON = datetime(2025, 6, 1, 12, tzinfo=UTC)
rows = Table(
    "rows",
    MetaData(),
    Column("id", Text, primary_key=True),
    Column("run", Text, nullable=False),
    Column("data", Text, nullable=False),
)


@cache
def _database():
    """One for all: making its tables takes longer than most runs do."""
    database = Database("sqlite://")
    database.migrate()
    atexit.register(database.close)
    return database


def bench_at_noon(**options):
    bench = Bench(**options)
    bench.database, bench.now = _database(), NOON
    bench.execute(tallies.delete())  # what earlier runs have counted against limits
    return bench


def _taking_back(effect):
    def take_back(call: effect, db: Db, run: RunInfo):
        for row in db.all(rows.select().filter_by(run=run.run_id)):
            db.delete(rows, row.id)

    return take_back


class Play(BenchRun):
    """`world` maps a tool to its result, or to a function of its arguments.

    A write inserts its arguments, and `world["row"]`. `options` go to the `Agent`.
    """

    def __init__(self, graph, given=None, world=None, *, bench=None, **options):
        self.world, self.hold, self.bench = world or {}, (), bench or bench_at_noon()
        agent = Agent(name="agent", graph=graph, instructions="Go.", **options)
        model = InProcessModel(lambda turn: self._move)
        super().__init__(self.bench, self._with_bodies(agent, graph), model)
        self.order("start", {"input": json.dumps(given or {}), "workflow_id": self.id})

    def _with_bodies(self, agent, graph):
        self.rules, tools = rules_of(graph), Toolbox(rows.metadata)
        for info in self.rules.infos:
            if info.kind == "effect":
                tools.compensation(_taking_back(info.tool))
            if body := self._bodies(info).get(info.kind):
                tools.body(body)
        return replace(agent, graph=graph, tools=tools)

    def _bodies(self, info):
        def canned(call: info.tool):
            found = self.world.get(info.name)
            found = found(**call.model_dump(mode="json")) if callable(found) else found
            return info.result and info.result(**found)

        def read(call: info.tool, db: Db):  # with a Db, each commit reads it again
            return canned(call)

        def write(call: info.tool, db: Db, run: RunInfo):
            data = json.dumps(call.model_dump(mode="json") | self.world.get("row", {}))
            db.insert(rows, id=db.new_id(), run=run.run_id, data=data)

        return {"read": read, "write": write, "effect": canned}

    async def _drive(self, task, payload):
        """As a bench does, but it stops before the model's turn and before any step in `hold`."""
        order = {"do": task, "agent": "agent", "run": self.id, "head": self._head}
        refusal, self._run = None, None
        async with aclosing(drive(self._deployment, order | {"payload": payload})) as steps:
            async for made in steps:
                self._head, self.next = made["head"], made["next"]["do"]
                refusal = refusal or made.get("refusal")
                if self.next in ("propose", *self.hold):
                    break
        if refusal:
            raise InputError(refusal)

    def holding(self, *steps):
        self.hold = steps
        return self

    def go(self):
        """Take the step that it was held at, which a deploy may have made another."""
        return self.order("tick" if self.next in ("propose", "wait", "finish") else self.next)

    def reply(self, move):
        assert self.next == "propose", self.need
        self._move = move
        return self.order("propose")

    def turn(self, *calls, text=""):
        made = [raw_call(t, x) if isinstance(x, str) else call(t, **x) for t, x in calls]
        return self.reply(text or made)

    def call(self, tool, /, **arguments):
        return self.turn((tool, arguments))

    def approve(self, by="dana"):
        return self.signal("approve", by=by, request=self.asked.id)

    def edit(self, **arguments):
        return self.signal("revise", by="dana", request=self.asked.id, arguments=arguments)

    def wait(self, **time):
        return self.sleep(timedelta(**time))

    def deploy(self, graph):
        return self.upgrade(self._with_bodies(self._agent, graph))

    def all(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def run(self):
        """As its journal has it."""
        if self._run is None:
            entries = self.bench.database.read(lambda c: journal.entries_of(c, self.id))
            self._run = fold((each.event, each.at) for each in entries)
        return self._run

    @property
    def need(self):
        return advance(self.rules, self.run)

    @property
    def written(self):
        """The run's rows that are in the table."""
        own = select(rows.c.data).filter_by(run=self.id)
        return self.bench.database.read(lambda c: list(map(json.loads, c.scalars(own))))

    @property
    def looks(self):
        return [(each.tool, each.arguments) for each in self.all(e.Looked)]

    @property
    def offered(self):
        return {each.name for each in self.need.offered}

    @property
    def denial(self):
        return self.run.denials[-1]

    @property
    def asked(self):
        return self.run.request.asked

    @property
    def outcome(self):
        return self.run.ended and self.run.ended.outcome


READS = [("fetch_ticket_details", {}), ("query_ledger", {}), ("check_policy_limits", {})]


def shop(*, status="open", left="900.00", placed_on="2025-05-01"):
    order = {"customer_id": "C-1", "placed_on": placed_on, "total": "90000.00", "left": left}
    return {
        "fetch_ticket_details": {"order_id": "O-1", "status": status, "body": "It broke."},
        "query_ledger": order,
        "check_policy_limits": {"largest_without_review": "500.00", "refund_days": 90},
    }


def refund(world=None, **options):
    return Play(RefundGraph, {"ticket_id": "T-1"}, world or shop(), **options)


def validating(world=None, **options):
    play = refund(world, **options).call("fetch_ticket_details")
    return play.call("query_ledger").call("check_policy_limits")


def waiting(amount="780.00", world=None, **options):
    return validating(world, **options).call("request_supervisor_review", amount=amount, reason="x")
