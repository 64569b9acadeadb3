"""What the model, the tools and the people do in one run, and that put to a version's real gate."""

import json
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from stategate.errors import InputError
from stategate.gate import events as e
from stategate.gate import needs, signals
from stategate.gate.advance import advance, escalate
from stategate.gate.audience import Person
from stategate.gate.effects import result_fields
from stategate.gate.fold import after, begin
from stategate.gate.people import hear, request
from stategate.gate.wording import call_in_words
from stategate.graph.rules import Rules
from stategate.graph.states import Approval, Confirmation
from stategate.graph.tools import Fact
from stategate.graph.values import written
from stategate.jsondata import Json, validate
from stategate.proof.comparison.legs import is_forced
from stategate.proof.comparison.suspicions import Approvers
from stategate.proof.examples import Example, NoExample
from stategate.proof.symbols import Scope

Entries = list[tuple[e.Event, datetime]]


@dataclass(frozen=True)
class Act:
    kind: str  # call, branch, an answer, limit, commit or deliver
    at: datetime
    tool: str = ""
    arguments: Json = field(default_factory=dict)
    chosen: tuple[str, ...] = ()  # the arguments that the model gave
    looks: tuple[e.Looked, ...] = ()
    result: Json | None = None
    is_spare: bool = False  # a version that does not ask for it is no stricter for that
    people: tuple[Person, ...] = ()
    is_confirmation: bool = False
    fails: bool = False


@dataclass(frozen=True)
class Script:
    started: e.Started
    at: datetime
    acts: tuple[Act, ...]
    further: Mapping[type, Json]  # by class: the facts, or their fields, that one version lacks


@dataclass(frozen=True)
class Ending:
    entries: Entries
    calls: int  # that were played
    stop: str | None  # what the gate did in place of the next act; "" if that shows nothing


def script_of(
    rules: Rules, entries: Entries, further: Mapping[type, Json], who: Approvers | None
) -> Script:
    (started, began), *rest = entries
    acts: list[Act] = []
    looks: list[e.Looked] = []
    state, late = rules.initial, timedelta(0)
    for event, when in rest:
        at = when + late
        match event:
            case e.Moved():
                state = event.target
            case e.Looked():
                looks.append(event)
            case e.Allowed():
                acts.append(replace(_decided(rules, event, at), looks=tuple(looks)))
                looks = []
            case e.Performed():
                acts[-1] = replace(acts[-1], result=event.result)
            case e.Settled() if isinstance(asked := rules.nodes[state].state, Approval):
                own = who if who and who.state == state else Approvers(state)
                roles = {own.role} if own.role else set(asked.roles[:1])
                people = tuple(Person(f"person {n + 1}", roles) for n in range(asked.approvers))
                late += own.delay
                act = Act(
                    event.event, when + late, people=people, is_spare=event.event == "approve"
                )
                acts.append(replace(act, is_confirmation=isinstance(asked, Confirmation)))
            case e.Doubted() if event.rule != "doubt":
                acts.append(Act("limit", at, tool=event.rule, is_spare=True))
            case e.Committed():
                acts.append(Act("commit", at))
            case e.Delivered():
                fails = event.status == "failed"
                acts.append(Act("deliver", at, result=event.result, fails=fails))
    if not isinstance(started, e.Started):
        raise TypeError("a run begins with its start")
    return Script(started, began, tuple(acts), further)


def play(rules: Rules, script: Script) -> Ending:
    player = _Player(rules, script)
    try:
        player.play()
    except _Stopped as stopped:
        return Ending(player.entries, player.calls, str(stopped))
    return Ending(player.entries, player.calls, None)


def _decided(rules: Rules, event: e.Allowed, at: datetime) -> Act:
    if not event.tool:
        return Act("branch", at, is_spare=True)
    edges = (each for each in rules.nodes[event.state].edges if each.name == event.event)
    is_spare = any(is_forced(rules, each) for each in edges)
    chosen = rules.tools[event.tool].free if event.by == "model" else ()
    return Act("call", at, event.tool, event.arguments, chosen, is_spare=is_spare)


class _Stopped(Exception):
    """The gate does not go on as the script does."""


class _Player:
    def __init__(self, rules: Rules, script: Script) -> None:
        self.rules, self.script, self.acts = rules, script, deque(script.acts)
        self.entries: Entries = []
        self.calls = 0
        self.result: Json | None = None  # of the call that was last allowed

    def play(self) -> None:
        rules, script = self.rules, self.script
        given = written(self._fact(rules.input, script.started.input))
        own = {"graph": rules.version, "state": rules.initial, "fact": rules.input.__name__}
        started = script.started.model_copy(update=own | {"input": given})
        self.run = begin(started, script.at)
        self.entries.append((started, script.at))
        for _ in range(50 * (len(self.acts) + 1)):
            if not (self.acts or self.run.running):
                return
            if self.acts and self.acts[0].kind in ("call", "branch") and not self.run.running:
                self._wait(self.acts[0].at)
            self._meet(advance(rules, self.run))
        raise _Stopped

    def _meet(self, need: e.Event | needs.Need) -> None:
        match need:
            case needs.Propose():
                self._propose([each.name for each in need.offered])
            case needs.Look():
                self._look(need)
            case needs.Perform():
                tool = self.rules.tools[str(need.call.tool)]
                fact = self._fact(tool.result, self.result or {}) if tool.result else None
                result = written(fact) if fact else None
                self._record(e.Performed(tool=tool.name, result=result, value=tool.value_in(fact)))
            case needs.Ask():
                self._record(request(self.rules, self.run))
            case needs.Wait("approve"):
                self._answer()
            case needs.Commit():
                self._commit(need)
            case needs.Deliver():
                self._deliver(need)
            case needs.Unwind():
                self._record(e.Unwinding(cause=need.effect.key))
            case needs.Wait() | needs.Finish() | needs.Compensate():
                raise _Stopped
            case e.Ended():
                raise _Stopped(f"ends the run as {need.outcome}: {need.reason}")
            case e.Denied():
                raise _Stopped(f"denies {need.tool or 'the step'}: {need.reason}")
            case e.Allowed():
                self._allowed(need)
            case _:
                self._record(need)

    def _record(self, event: e.Event) -> None:
        self.run = after(self.run, event)
        self.entries.append((event, self.run.now))

    def _wait(self, until: datetime) -> None:
        self.run = replace(self.run, now=max(self.run.now, until))

    def _next(self, *kinds: str, tools: Iterable[str] | None = None) -> Act | None:
        """The next act, if it is of this kind. Those that can be spared are passed over."""
        while self.acts:
            act = self.acts[0]
            if act.kind in kinds and (tools is None or act.tool in tools or not act.is_spare):
                return act
            if not act.is_spare:
                return None
            self._done()
        return None

    def _done(self) -> None:
        self.calls += self.acts.popleft().kind == "call"

    def _propose(self, offered: list[str]) -> None:
        if not (act := self._next("call", tools=offered)):
            is_early = self.acts and self.acts[0].kind == "commit"
            raise _Stopped(
                f"does not commit yet, and offers {', '.join(offered)}" if is_early else ""
            )
        self._wait(act.at)
        if act.tool not in offered:
            raise _Stopped(f"offers only {', '.join(offered)} there")
        names = {*act.chosen, *self.rules.tools[act.tool].free}
        text = json.dumps({name: each for name, each in act.arguments.items() if name in names})
        call = e.Proposal(id=f"call-{self.run.turns}", tool=act.tool, arguments=text)
        self._record(e.Proposed(calls=(call,), offered=tuple(offered)))

    def _allowed(self, event: e.Allowed) -> None:
        if event.tool:
            act = self._next("call", tools=[event.tool])
            if act is None or act.tool != event.tool:
                raise _Stopped(f"first runs {event.tool}")
            if any(act.arguments.get(k, each) != each for k, each in event.arguments.items()):
                raise _Stopped(f"calls {call_in_words(event.tool, event.arguments)} instead")
            self.result = act.result
        if event.tool or self.acts[0].kind == "branch":
            self._done()
        self._record(event)

    def _look(self, need: needs.Look) -> None:
        name, kind = need.tool.name, need.tool.result
        looks = [each for act in self.acts for each in act.looks if each.tool == name]
        look = next((each for each in looks if each.arguments == need.arguments), None)
        known = self.run.facts.get(kind.__name__) if kind else None
        is_again = known and known.source and known.source.arguments == need.arguments
        fields = look.result if look else known.value if known and is_again else {}
        result = written(self._fact(kind, fields)) if kind and fields is not None else None
        refusal = "there is none" if result is None else ""
        self._record(e.Looked(tool=name, arguments=need.arguments, result=result, refusal=refusal))

    def _answer(self) -> None:
        if self.run.request is None:
            raise _Stopped
        asked, have = self.run.request.asked, len(self.run.request.approvers)
        if have or not (act := self._next("approve", "reject", "revise", "expire")):
            whom = "the user's confirmation" if asked.confirmation else "a review"
            more = f": it has {have} of {asked.approvers} approvals" if have else ""
            raise _Stopped(f"waits in {self.run.state} for {whom}{more}")
        self._done()
        self._wait(asked.expires_at if act.kind == "expire" else act.at)
        if act.kind == "expire":
            return
        if act.is_confirmation and not asked.confirmation:
            raise _Stopped(f"waits in {self.run.state} for a review")
        for person in act.people[: asked.approvers if act.kind == "approve" else 1]:
            signal: signals.Signal = {
                "approve": signals.Approve(by=person.name, request=asked.id),
                "reject": signals.Reject(by=person.name, request=asked.id),
                "revise": signals.Revise(by=person.name, request=asked.id, note="again"),
            }[act.kind]  # type: ignore[assignment]
            try:
                events = list(hear(self.rules, self.run, signal, person))
            except InputError as error:
                raise _Stopped(f"refuses the answer: {error}") from None
            for event in events:
                self._record(event)
        if act.kind == "approve" and len(act.people) < asked.approvers:
            self._answer()

    def _commit(self, need: needs.Commit) -> None:
        soft = [each.name for each in need.limits if not each.hard]
        if self.acts[0].kind == "limit" and (name := self.acts[0].tool) in soft:
            self._done()
            return self._meet(escalate(self.rules, self.run, name, f"the limit {name} is reached"))
        if not self._next("commit"):
            raise _Stopped
        self._done()
        run, ordinal = self.run, self.run.commits + 1
        effects = [{"key": f"{ordinal}:{n}", **x} for n, x in enumerate(run.staged_effects, 1)]
        self._record(
            e.Committed(ordinal=ordinal, digest=run.digest, changes=(), effects=(*effects,))
        )

    def _deliver(self, need: needs.Deliver) -> None:
        if not (act := self._next("deliver")):
            raise _Stopped
        self._done()
        tool, key = self.rules.tools[need.effect.tool], need.effect.key
        if act.fails:
            return self._record(e.Delivered(effect=key, status="failed"))
        fact = self._fact(tool.result, act.result or {}) if tool.result else None
        fields = result_fields(tool, fact) if fact else {}
        self._record(e.Delivered(effect=key, status="delivered", **fields))

    def _fact(self, kind: type[Fact], given: Json) -> Fact:
        fields = {name: each for name, each in given.items() if name in kind.model_fields}
        try:
            rest = {} if len(fields) == len(kind.model_fields) else self._made_up(kind)
            return validate(kind, rest | fields)
        except NoExample:
            raise _Stopped from None
        except InputError as error:  # a made-up value that does not fit shows nothing
            raise _Stopped("" if rest else f"refuses that {kind.__name__}: {error}") from None

    def _made_up(self, kind: type[Fact]) -> Json:
        record = Scope("made up").record("", kind)
        return self.script.further.get(kind) or Example(frozenset(), [record]).fields(record)
