"""Drives a run through `advance` and `fold.after`, answering each need by hand."""

import json
from datetime import UTC, datetime, timedelta

from stategate import Budget, Change, Refusal
from stategate.gate import events as e
from stategate.gate import needs, people
from stategate.gate.advance import advance
from stategate.gate.edits import Edit
from stategate.gate.fold import after, begin
from stategate.gate.signals import read_signal
from stategate.graph.faults import rules_of
from statemachines.refund import RefundGraph

NOON = datetime(2025, 6, 1, 12, tzinfo=UTC)


class Driver:
    """`world` maps a tool to its result, or to a function of its arguments."""

    def __init__(self, graph, given=None, world=None, *, limits=None, **options):
        self.rules, self.world = rules_of(graph), world or {}
        self.hold = ()  # needs to stop at, besides those that always stop it
        self.commits, self.looks = [], []
        started = e.Started(
            run_id="run",
            workflow_id="workflow",
            agent="agent",
            graph=self.rules.version,
            state=self.rules.initial,
            fact=self.rules.input.__name__,
            input=given or {},
            limits=limits or Budget(),
            **options,
        )
        self.log, self.run = [(started, NOON)], begin(started, NOON)
        self.go()

    def record(self, *events):
        for event in events:
            stored = e.EVENT.validate_json(event.model_dump_json())
            self.log.append((stored, self.run.now))
            self.run = after(self.run, stored)
        return self

    def go(self):
        for _ in range(500):
            self.need = advance(self.rules, self.run)
            event = None if isinstance(self.need, self.hold) else self._answer(self.need)
            if event is None:
                return self
            self.record(event)
        raise AssertionError(f"the run goes round in circles: {self.need}")

    def turn(self, *calls, text=""):
        assert isinstance(self.need, needs.Propose), self.need
        proposals = tuple(
            e.Proposal(
                id=f"c{self.run.turns}-{index}",
                tool=tool,
                arguments=arguments if isinstance(arguments, str) else json.dumps(arguments),
            )
            for index, (tool, arguments) in enumerate(calls)
        )
        return self.record(e.Proposed(calls=proposals, text=text)).go()

    def call(self, tool, /, **arguments):
        return self.turn((tool, arguments))

    def signal(self, name, /, *, roles=(), verified=False, **payload):
        signal = read_signal(name, json.dumps(payload))
        sender = people.Person(frozenset(roles), verified)
        return self.record(*people.hear(self.rules, self.run, signal, sender)).go()

    def approve(self, by="dana", **more):
        return self.signal("approve", by=by, request=self.asked.id, **more)

    def edit(self, **arguments):
        """The decision on a person's edit. A refused one leaves nothing behind."""
        payload = {"by": "dana", "request": self.asked.id, "arguments": arguments}
        signal = read_signal("revise", json.dumps(payload))
        [answered] = people.hear(self.rules, self.run, signal, people.Person())
        run = after(self.run, answered)
        edit = Edit.of(self.rules, self.run, answered.place, signal.arguments, signal.digits)
        while isinstance(decision := edit.decide(self.rules, run), needs.Look):
            run = after(run, self._answer(decision))
        if isinstance(decision, e.Allowed):
            self.record(answered, decision).go()
        return decision

    def wait(self, **time):
        self.run = after(self.run, e.Noticed(key="tick"), self.run.now + timedelta(**time))
        return self.go()

    def holding(self, *kinds):
        self.hold = kinds
        return self

    def upgrade(self, graph):
        self.rules = rules_of(graph)
        return self.go()

    def events(self, kind):
        return [event for event, _ in self.log if isinstance(event, kind)]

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

    def _result(self, tool, arguments):
        result = self.world.get(tool)
        return result(**arguments) if callable(result) else result

    def _answer(self, need):
        match need:
            case needs.Propose() | needs.Wait() | needs.Finish():
                return None
            case needs.Look(tool, arguments):
                self.looks.append((tool.name, arguments))
                try:
                    found = {"result": self._result(tool.name, arguments)}
                except Refusal as refusal:
                    found = {"refusal": str(refusal)}
                return e.Looked(tool=tool.name, arguments=arguments, **found)
            case needs.Perform(call):
                return self._perform(call)
            case needs.Ask():
                return people.request(self.rules, self.run)
            case needs.Commit():
                return self._commit()
            case needs.Deliver(effect):
                status = self.world.get(effect.tool, "delivered")
                return e.Delivered(effect=effect.key, status=status)
            case needs.Unwind(effect):
                return e.Unwinding(cause=effect.key, undos=(), compensations=(effect.key,))
            case needs.Compensate(effect):
                ordinal = self.run.commits + 1
                return e.Committed(ordinal=ordinal, digest="", changes=(), compensates=effect.key)
        return need

    def _perform(self, call):
        try:
            result = self._result(call.tool, call.arguments)
        except Refusal as refusal:
            same = call.model_dump(include={"by", "state", "call", "tool"})
            return e.Denied(**same, cause="refused", rule="refused", reason=str(refusal))
        row = call.arguments | self.world.get("row", {})
        change = Change(op="insert", table="rows", key={"id": len(self.run.staged)}, after=row)
        changes = (change,) if call.tool_kind == "write" else ()
        return e.Performed(tool=call.tool, result=result, changes=changes)

    def _commit(self):
        run = self.run
        self.commits.append([change.after for change in run.staged_changes])
        effects = enumerate(run.staged_effects)
        return e.Committed(
            ordinal=run.commits + 1,
            digest=run.digest,
            changes=run.staged_changes,
            effects=tuple({"key": f"k{index}", **effect} for index, effect in effects),
            approvers=run.approved.approvers if run.approved else (),
        )


def shop(*, status="open", left="900.00", placed_on="2025-05-01"):
    order = {"customer_id": "C-1", "placed_on": placed_on, "total": "90000.00", "left": left}
    return {
        "fetch_ticket_details": {"order_id": "O-1", "status": status, "body": "It broke."},
        "query_ledger": order,
        "check_policy_limits": {"largest_without_review": "500.00", "refund_days": 90},
    }


def refund(world=None, **options):
    return Driver(RefundGraph, {"ticket_id": "T-1"}, world or shop(), **options)


def validating(world=None, **options):
    driver = refund(world, **options).call("fetch_ticket_details")
    return driver.call("query_ledger").call("check_policy_limits")


def waiting(amount="780.00", world=None, **options):
    return validating(world, **options).call("request_supervisor_review", amount=amount, reason="x")
