"""Running a path through the real gate, with made-up results in place of the tools' bodies."""

import json
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import cast

import z3  # type: ignore[import-untyped]

from stategate.errors import InputError
from stategate.gate import events as e
from stategate.gate import needs, signals
from stategate.gate.advance import advance, escalate
from stategate.gate.audience import Person
from stategate.gate.budgets import Budget
from stategate.gate.edits import Edit, editable
from stategate.gate.effects import result_fields
from stategate.gate.fold import after, begin
from stategate.gate.monitor import broken_promises
from stategate.gate.people import hear, request
from stategate.gate.run import Outgoing
from stategate.gate.way import as_then
from stategate.graph.markers import UserWords, fields_marked, leaves
from stategate.graph.rules import Rules
from stategate.graph.states import Chat
from stategate.graph.tools import Fact
from stategate.graph.values import written
from stategate.jsondata import Json, validate
from stategate.proof.decisions import Theory
from stategate.proof.examples import Example, NoExample
from stategate.proof.fetches import Fetch
from stategate.proof.symbols import USUAL_TIME, Record
from stategate.proof.terms import Items
from stategate.proof.worlds import PathMove, World

_TRIALS, _MOST_TRIALS = 100, 200  # with values by chance: for one path, and for one promise
_RESUMED = Budget(hops=10**9, tokens=10**9)  # a person can raise any limit


@dataclass(frozen=True)
class Counterexample:
    reason: str
    entries: tuple[tuple[e.Event, datetime], ...]


class _Astray(Exception):
    """The gate did not go the way of the path."""


def confirm(
    theory: Theory, world: World, promise: str, budget: Budget, people: bool
) -> Counterexample | None:
    try:
        example = _example(theory, world)
    except NoExample:
        return None
    is_blind = example.is_blind and theory.trials.setdefault(promise, 0) < _MOST_TRIALS
    for trial in range(1 + (_TRIALS if is_blind else 0)):
        if trial:
            theory.trials[promise] += 1
            example.vary(theory.trials[promise])
        try:
            driver = _Driver(theory, world, example, _RESUMED if people else budget, people)
            driver.drive()
        except (NoExample, InputError):
            continue
        for each in broken_promises(theory.rules, driver.entries):
            if each.promise == promise:
                return Counterexample(each.reason, tuple(driver.entries[: each.index + 1]))
    return None


def _example(theory: Theory, world: World, also: Sequence[Record] = ()) -> Example:
    steps = [each for each in world.steps if isinstance(each, PathMove)]
    records = [theory.latest[theory.rules.input.__name__]]
    for step in steps:
        parts = (step.decision.call, *step.decision.looks.values(), step.result)
        records += filter(None, parts)
    timed = [step.decision.scope for step in steps if step.decision.wait is not None]
    times = [scope.leaves[scope.now.formula.get_id()] for scope in timed]
    return Example(world.claims, dict.fromkeys([*records, *also]), times)


def run_along(
    theory: Theory, world: World, also: Sequence[Record] = ()
) -> tuple[list[tuple[e.Event, datetime]], Example] | None:
    """A run of the real gate that goes the whole path. Its example has values for `also` too."""
    try:
        driver = _Talker(theory, world, _example(theory, world, also), _RESUMED, True)
        driver.drive()
    except (NoExample, InputError):
        return None
    return None if driver.plan else (driver.entries, driver.example)


class _Driver:
    """Plays the model, the tools, the ledger and the people, as the path has them act."""

    def __init__(
        self, theory: Theory, world: World, example: Example, budget: Budget, people: bool
    ) -> None:
        self.rules: Rules = theory.rules
        self.plan = deque(world.steps)
        steps = [each for each in world.steps if isinstance(each, PathMove)]
        given = theory.latest[self.rules.input.__name__]
        timed = [step.decision.scope for step in steps if step.decision.wait is not None]
        self.example = example
        self.results: dict[int, Record | None] = {}  # by the identity of the event that allowed it
        self.sent: dict[str, Record | None] = {}  # the results of the last commit's effects
        started = e.Started(
            run_id="proof",
            workflow_id="proof",
            agent=self.rules.graph.__name__,
            graph=self.rules.version,
            state=self.rules.initial,
            fact=self.rules.input.__name__,
            input=self._valid(given),
            limits=budget,
            people=people,
            words=self._words(steps),
        )
        # Long enough before, so that requests and facts can expire on the way there.
        at = (self.example.time(timed[0]) if timed else USUAL_TIME) - timedelta(days=365)
        self.run = begin(started, at)
        self.entries: list[tuple[e.Event, datetime]] = [(started, at)]

    def drive(self) -> None:
        try:
            for _ in range(30 * (len(self.plan) + 1)):
                self._wait_for_step()
                self._read_again()
                self._meet(advance(self.rules, self.run))
        except _Astray:
            return  # what has happened up to here is judged as it is

    def _meet(self, need: e.Event | needs.Need) -> None:
        head = self.plan[0] if self.plan else None
        match need:
            case needs.Propose():
                self._propose(need)
            case needs.Look():
                self._look(need)
            case needs.Perform():
                result = self.results[id(need.call)]
                tool = self.rules.tools[str(need.call.tool)]
                fact = result and validate(result.model, self.example.fields(result))
                made: Json = {
                    "result": fact and written(fact),
                    "value": tool.value_in(cast(Fact, fact)),
                }
                self._record(e.Performed(tool=tool.name, **made))
            case needs.Ask():
                self._record(request(self.rules, self.run))
            case needs.Commit():
                self._transact(need)
            case needs.Wait("approve") if isinstance(head, str):
                self._answer(head, need)
            case needs.Deliver():
                self._deliver(need.effect)
            case needs.Unwind():
                self._record(e.Unwinding(cause=need.effect.key))
            case needs.Wait() | needs.Finish() | needs.Compensate():
                raise _Astray
            case _:
                self._record(need)

    def _record(self, event: e.Event) -> None:
        self.run = after(self.run, event)
        self.entries.append((event, self.run.now))
        if isinstance(event, e.Allowed):
            self.results[id(event)] = self._step().result
            self.plan.popleft()
        elif isinstance(event, e.Doubted) and self.plan and self.plan[0] == "escalate":
            self.plan.popleft()
        elif isinstance(event, e.Denied):
            raise _Astray

    def _step(self) -> PathMove:
        if not (self.plan and isinstance(self.plan[0], PathMove)):
            raise _Astray
        return self.plan[0]

    def _wait_for_step(self) -> None:
        head = self.plan[0] if self.plan else None
        is_busy = self.run.running or self.run.request  # an answer is settled before time passes
        if isinstance(head, PathMove) and head.decision.wait is not None and not is_busy:
            self._wait(self.example.time(head.decision.scope))

    def _read_again(self) -> None:
        """Also the facts that only the promise names, which no guard will ask for."""
        if not self.run.recheck or self.run.running or self.run.looked:
            return
        facts = as_then(self.run, self.run.way[self.run.recheck[0]]).facts
        for kind, record in self._step().decision.looks.items():
            if isinstance(kind, type) and (source := facts[kind.__name__].source):
                read: Json = {"tool": source.tool, "arguments": source.arguments}
                self._record(e.Looked(**read, result=self._valid(record)))

    def _wait(self, until: datetime) -> None:
        self.run = replace(self.run, now=max(self.run.now, until))

    def _propose(self, need: needs.Propose) -> None:
        offered = tuple(each.name for each in need.offered)
        if not self.plan:
            self._record(e.Proposed(offered=offered))
            raise _Astray
        name, arguments = self._call()
        call = e.Proposal(id=f"call-{self.run.turns}", tool=name, arguments=json.dumps(arguments))
        self._record(e.Proposed(calls=(call,), offered=offered))

    def _call(self) -> tuple[str, Json]:
        decision = self._step().decision
        if not (decision.edge.tool and decision.call):
            raise _Astray
        fields = self.example.fields(decision.call)
        return decision.edge.tool.name, {name: fields[name] for name in decision.edge.tool.free}

    def _look(self, need: needs.Look) -> None:
        decision = self._step().decision
        record, found = decision.looks.get(need.tool.result), None
        for (key, is_read), fetch in decision.fetches.items():
            if is_read and key[0] is need.tool.tool and (one := self._fetched(fetch, need)):
                record, found = decision.looks[key], one
                break
        found = found or record
        result = self._valid(found) if record and found and self.example.has(record) else None
        known = self.run.facts.get(need.tool.result.__name__) if need.tool.result else None
        if record is None and known:  # the path has it that nothing has changed
            result = known.value
        refusal = "" if result is not None else "there is none"
        name, arguments = need.tool.name, need.arguments
        self._record(e.Looked(tool=name, arguments=arguments, result=result, refusal=refusal))

    def _fetched(self, fetch: Fetch, need: needs.Look) -> Record | None:
        """The result that the path has for a read with these arguments."""
        given = {}
        for name, value in fetch.arguments.items():
            with suppress(NoExample):
                given[name] = self.example.plain(value)
        if isinstance(fetch.result, Record):
            return fetch.result if given.items() <= need.arguments.items() else None
        lists = {name: each for name, each in given.items() if isinstance(each, list)}
        for n, items in enumerate(zip(*lists.values(), strict=False)):
            if [need.arguments[name] for name in lists] == [*items]:
                return cast(Record, cast(Items, fetch.result).at(z3.IntVal(n)))
        return None

    def _transact(self, need: needs.Commit) -> None:
        move = self.plan.popleft() if self.plan else "commit"
        if move == "recheck":  # where nothing has changed, each check gives what it gave
            self._record(e.Rechecking())
        elif move == "escalate" and (soft := [each for each in need.limits if not each.hard]):
            name = soft[0].name
            self._record(escalate(self.rules, self.run, name, f"the limit {name} is reached"))
        elif move == "commit":
            run, ordinal = self.run, self.run.commits + 1
            sent = (each.first for each in run.staged if each.call.tool_kind == "effect")
            self.sent = {f"{ordinal}:{n}": self.results[id(x)] for n, x in enumerate(sent, 1)}
            keyed = zip(self.sent, run.staged_effects, strict=True)
            effects = tuple({"key": key, **each} for key, each in keyed)
            self._record(
                e.Committed(ordinal=ordinal, digest=run.digest, changes=(), effects=effects)
            )
        else:
            raise _Astray

    def _deliver(self, effect: Outgoing) -> None:
        if self.plan and self.plan[0] == "fail":
            self.plan.popleft()
            return self._record(e.Delivered(effect=effect.key, status="failed"))
        tool, result, fields = self.rules.tools[effect.tool], self.sent[effect.key], {}
        if result and tool.result:
            fields = result_fields(tool, validate(tool.result, self._valid(result)))
        self._record(e.Delivered(effect=effect.key, status="delivered", **fields))

    def _answer(self, move: str, wait: needs.Wait) -> None:
        self.plan.popleft()
        asked = self.run.request.asked if self.run.request else None
        if asked is None or wait.until is None:
            raise _Astray
        if move == "expire":
            self._wait(wait.until)
        elif move == "approve":
            for number in range(asked.approvers):
                self._hear(signals.Approve(by=f"person {number + 1}", request=asked.id), asked)
        elif move == "reject":
            self._hear(signals.Reject(by="person 1", request=asked.id), asked)
        elif move == "revise":
            self._hear(signals.Revise(by="person 1", request=asked.id, note="again"), asked)
        else:
            self._edit(asked)

    def _hear(self, signal: signals.Signal, asked: e.Requested) -> None:
        for event in hear(
            self.rules, self.run, signal, Person(getattr(signal, "by", ""), set(asked.roles))
        ):
            self._record(event)

    def _edit(self, asked: e.Requested) -> None:
        _, edits = self._call()
        if not (edits and (places := editable(self.rules, self.run))):
            raise _Astray
        edit = Edit.of(self.rules, self.run, places[-1], edits, {})
        self._hear(
            signals.Revise(by="person 1", request=asked.id, arguments=edits, call=len(places)),
            asked,
        )
        self._wait_for_step()
        while isinstance(verdict := edit.decide(self.rules, self.run), needs.Look):
            self._look(verdict)
        self._record(verdict)

    def _valid(self, record: Record) -> Json:
        return written(validate(record.model, self.example.fields(record)))

    def _words(self, steps: list[PathMove]) -> tuple[str, ...]:
        """Where the user can speak, they have said all that a call has to take from their words."""
        has_chat = any(isinstance(node.state, Chat) for node in self.rules.nodes.values())
        if not (has_chat or fields_marked(self.rules.input, UserWords)):
            return ()
        said = ["please"]
        for decision in (step.decision for step in steps):
            if decision.edge.tool and decision.call:
                fields = self.example.fields(decision.call)
                for name, origin in decision.edge.tool.origins.items():
                    values = leaves(fields[name]) if UserWords in origin.sources else ()
                    said += [str(leaf) for _, leaf, _ in values]
        return ("\n".join(dict.fromkeys(said)),)


class _Talker(_Driver):
    """Its user also names each text that a guard may look for in their words, such as an id."""

    def _words(self, steps: list[PathMove]) -> tuple[str, ...]:
        said, texts = super()._words(steps), list[str]()
        for decision in (step.decision for step in steps):
            parameters = (each for guard in decision.edge.guards for each in guard.parameters)
            if said and any(each.source == "words" for each in parameters):
                records = filter(None, (decision.call, *decision.looks.values()))
                values = leaves([self.example.fields(each) for each in records])
                texts += [leaf for _, leaf, _ in values if isinstance(leaf, str)]
        return (*said, "\n".join(dict.fromkeys(texts))) if texts else said
