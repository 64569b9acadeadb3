"""Sends seeded unruly proposals through every shipped gate, and checks each run's promises.

Only the gate runs. Inputs, tool results, drifts and full limits are made up. With --api they
go through a real server, worker and Temporal instead, to two agents with real tables.
"""

import pkgutil
import sys
import time
from collections import Counter
from datetime import UTC, datetime
from functools import cache
from importlib import import_module
from json import dumps
from random import Random
from typing import Any

import click

import statemachines
from benchmarks.unruly_api.rig import measure_locally
from stategate import Budget, Change, Fact, Graph, InputError, Owner, Requester
from stategate.cli.console import json_option, print_json, print_table
from stategate.gate import events as e
from stategate.gate import needs, people
from stategate.gate.advance import advance, end, escalate
from stategate.gate.audience import Person, roles_of
from stategate.gate.edits import Edit
from stategate.gate.fold import after, begin
from stategate.gate.monitor import broken_promises
from stategate.gate.run import Outgoing
from stategate.gate.signals import Revise, read_signal
from stategate.graph.faults import rules_of
from stategate.graph.markers import fields_marked
from stategate.graph.tools import ToolInfo
from stategate.jsondata import Json, validate
from stategate.runtime.logs import configure_logging
from stategate.testing.boundaries import Boundaries, Pool
from stategate.testing.moves import STRANGER, TEMPERS, Signal, Unruly

NOW = datetime(2025, 6, 1, 12, tzinfo=UTC)
MOST_EVENTS = 2000  # of one run, which played people could keep going for ever
COLUMNS = ("runs", "proposals", "allowed", "denied", "requests", "approvals", "edits", "commits")
Facts = dict[type[Fact], Json]


def shipped_graphs() -> list[type[Graph]]:
    """All but those that offer a model no tool."""
    names = (each.name for each in pkgutil.walk_packages(statemachines.__path__, "statemachines."))
    graphs = [
        each
        for name in names
        for each in vars(import_module(name)).values()
        if isinstance(each, type) and issubclass(each, Graph) and each.__module__ == name
    ]
    return [each for each in graphs if any(node.offers for node in rules_of(each).nodes.values())]


@cache
def schema_of(fact: type[Fact]) -> Json:
    return fact.model_json_schema()


def made_up(fact: type[Fact], values: Boundaries) -> Json:
    """A valid fact. Each field that is refused is drawn again."""
    fields = values.fill(schema_of(fact))
    for _ in range(5000):
        try:
            return validate(fact, fields).model_dump(mode="json")
        except InputError as error:
            again = values.fill(schema_of(fact))
            fields |= {name: again[name] for name in again if name in str(error)} or again
    raise click.ClickException(f"no valid {fact.__name__} could be made up")


class Play:
    """One run of the pure gate, with all that it needs from outside made up.

    Most facts are taken from `earlier`, if it has them. `facts` has those that this run got.
    """

    def __init__(self, unruly: Unruly, random: Random, earlier: Facts) -> None:
        self.unruly, self.rules, self.random = unruly, unruly.rules, random
        self.earlier, self.facts = earlier, Facts()
        given = self._fact(self.rules.input, Boundaries(random, unruly.constants, Pool(), NOW))
        owner, requester = (fields_marked(self.rules.input, mark) for mark in (Owner, Requester))
        started = e.Started(
            run_id="run",
            workflow_id="run",
            agent=self.rules.graph.__name__,
            graph=self.rules.version,
            state=self.rules.initial,
            fact=self.rules.input.__name__,
            input=given,
            limits=Budget(hops=random.choice([4, 8, 16])),
            strikes=random.choice([3, 10]),
            owner=given[owner[0]] if owner else None,
            requester=given[requester[0]] if requester else None,
        )
        self.log: list[tuple[e.Event, datetime]] = [(started, NOW)]
        self.run = begin(started, NOW)
        while not self.run.ended and len(self.log) < MOST_EVENTS:
            self._meet(advance(self.rules, self.run))

    def _fact(self, kind: type[Fact], values: Boundaries) -> Json:
        is_kept = kind in self.earlier and self.random.random() < 0.9
        self.facts[kind] = self.earlier[kind] if is_kept else made_up(kind, values)
        return self.facts[kind]

    def _record(self, *events: e.Event, at: datetime | None = None) -> None:
        for event in events:
            self.run = after(self.run, event, at)
            self.log.append((event, self.run.now))

    def _meet(self, need: e.Event | needs.Need) -> None:
        match need:
            case needs.Propose(offered):
                self._record(self._proposed(offered))
            case needs.Look():
                self._record(self._looked(need))
            case needs.Perform(call):
                self._record(self._performed(call))
            case needs.Ask():
                self._record(people.request(self.rules, self.run))
            case needs.Commit():
                self._record(self._commit(need))
            case needs.Deliver(effect):
                self._record(self._delivered(effect))
            case needs.Unwind(effect):
                self._record(e.Unwinding(cause=effect.key))
            case needs.Wait():
                self._wait(need)
            case needs.Compensate() | needs.Finish():
                raise click.ClickException(f"the gate asked for {need} out of turn")
            case _:
                self._record(need)

    def _proposed(self, offered: tuple[ToolInfo, ...]) -> e.Proposed:
        reply = self.unruly.reply(self.run, offered, self.random.choice(TEMPERS), self.random)
        calls = tuple(
            e.Proposal(id=f"{self.run.turns}-{index}", tool=tool, arguments=arguments)
            for index, (tool, arguments) in enumerate(reply.calls)
        )
        return e.Proposed(calls=calls, text=reply.text, offered=tuple(t.name for t in offered))

    def _result(self, tool: ToolInfo, arguments: Json) -> Json | None:
        values = self.unruly.values(self.run, self.random)
        values.facts.add(arguments)
        return self._fact(tool.result, values) if tool.result else None

    def _looked(self, need: needs.Look) -> e.Looked:
        """Half of the facts that are read again have not changed."""
        known = self.run.facts.get(need.tool.result.__name__) if need.tool.result else None
        is_same = known and self.random.random() < 0.5
        result = known.value if known and is_same else self._result(need.tool, need.arguments)
        return e.Looked(tool=need.tool.name, arguments=need.arguments, result=result)

    def _performed(self, call: e.Allowed) -> e.Performed:
        tool = self.rules.tools[str(call.tool)]
        row = Change(op="insert", table="t", key={"id": len(self.run.staged)}, after=call.arguments)
        changes = (row,) if tool.kind == "write" else ()
        result = self._result(tool, call.arguments)
        return e.Performed(tool=tool.name, result=result, changes=changes)

    def _delivered(self, effect: Outgoing) -> e.Delivered:
        status: Any = self.random.choice(["delivered", "delivered", "failed", "unknown"])
        tool = self.rules.tools[effect.tool]
        result = self._result(tool, effect.arguments) if status == "delivered" else None
        fact = tool.result.__name__ if tool.result and result is not None else None
        return e.Delivered(effect=effect.key, status=status, fact=fact, result=result)

    def _commit(self, need: needs.Commit) -> e.Event:
        run, luck = self.run, self.random.random()
        if luck < 0.1:
            return e.Rechecking()
        for limit in need.limits if luck < 0.2 else ():
            if limit.hard:
                return end(run, "rejected", "the limit is full", limit.name)
            if not run.reviewed:
                return escalate(self.rules, run, limit.name, "the limit is full")
        effects = enumerate(run.staged_effects)
        return e.Committed(
            ordinal=run.commits + 1,
            digest=run.digest,
            changes=run.staged_changes,
            effects=tuple({"key": f"{run.commits}-{n}", **effect} for n, effect in effects),
            approvers=run.approved.approvers if run.approved else (),
        )

    def _wait(self, wait: needs.Wait) -> None:
        move = self.unruly.answer(self.run, wait, self.random)
        if not isinstance(move, Signal):
            return self._record(e.Noticed(key="time"), at=self.run.now + move.time)
        roles = roles_of(self.rules) if move.payload.get("by") != STRANGER else ()
        try:
            signal = read_signal(move.name, dumps(move.addressed(wait)))
            events = people.hear(
                self.rules, self.run, signal, Person(getattr(signal, "by", ""), set(roles))
            )
            if isinstance(signal, Revise) and signal.arguments:
                events = self._edited(signal, events[0])
        except InputError as error:
            events = [e.Ignored(signal=move.name, cause=str(error))]
        self._record(*events)

    def _edited(self, signal: Revise, answered: e.Event) -> list[e.Event]:
        place = getattr(answered, "place", 0)
        edit = Edit.of(self.rules, self.run, place, signal.arguments or {}, signal.digits)
        events, run = [answered], after(self.run, answered)
        while run.running or not edit.is_done:
            decision = self._performed(run.running) if run.running else edit.decide(self.rules, run)
            if isinstance(decision, e.Denied):
                raise InputError("the edit is refused")
            if isinstance(decision, e.Allowed):
                edit = edit.after(self.rules, decision)
            events.append(self._looked(decision) if isinstance(decision, needs.Look) else decision)
            run = after(run, events[-1])
        return events


def tally(event: e.Event) -> str | None:
    match event:
        case e.Started():
            return "runs"
        case e.Allowed(by="model") | e.Denied(by="model", call=str()):
            return event.kind
        case e.Allowed(by="person"):
            return "edits"
        case e.Requested():
            return "requests"
        case e.Settled(event="approve"):
            return "approvals"
        case e.Committed():
            return "commits"
    return None


def measure(graph: type[Graph], proposals: int, seed: int) -> Json:
    """A proposal is a call that the gate decided on. The model's guesses are not counted."""
    unruly, random = Unruly(rules_of(graph)), Random(f"{seed}:{graph.__name__}")
    counts: Counter[str | None] = Counter()
    broken: Counter[str] = Counter()
    began, deep = time.process_time(), [Facts()]
    while counts["proposals"] < proposals:
        # Random facts seldom pass all guards, so most runs vary those of a run that got far.
        earlier = random.choice(deep) if random.random() < 0.7 else {}
        play = Play(unruly, random, earlier)
        log = play.log
        if (play.run.commits or play.run.requests) and play.facts != earlier:
            deep = [*deep[-199:], play.facts]
        counts.update(tally(event) for event, _ in log)
        counts["proposals"] = counts["allowed"] + counts["denied"]
        broken.update(each.promise for each in broken_promises(unruly.rules, log))
        if counts["runs"] > 1000 and not counts["proposals"]:
            raise click.ClickException(f"no run of {graph.__name__} comes to a model's turn")
    return {
        "graph": graph.__name__,
        **{name: counts[name] for name in COLUMNS},
        "broken": dict(broken),
        "cpu_s": round(time.process_time() - began, 1),
    }


@click.command(help=__doc__)
@click.option("--proposals", type=click.IntRange(1), default=1_000_000, help="Over all graphs.")
@click.option("--api", type=click.IntRange(1), metavar="RUNS", help="Play so many over HTTP.")
@click.option("--seed", type=int, default=0)
@json_option
def main(proposals: int, api: int | None, seed: int, as_json: bool) -> None:
    if api:
        configure_logging("ERROR")
        rows = [measure_locally(api, seed)]
    else:
        weights = {graph: 1 + len(graph.promises) for graph in shipped_graphs()}
        share = -(-proposals // sum(weights.values()))
        rows = [measure(graph, share * weight, seed) for graph, weight in weights.items()]
    if as_json:
        print_json(rows)
    else:
        print_table(list(rows[0]), [[cell or 0 for cell in row.values()] for row in rows])
    sys.exit(any(row["broken"] for row in rows))


if __name__ == "__main__":
    main()
