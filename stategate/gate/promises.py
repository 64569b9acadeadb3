"""What a graph promises, and whether one run has kept it. `stategate.proof` covers all runs.

A tool class stands for its subclasses too, so `Write` means every write.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from datetime import datetime

from stategate.gate import events as e
from stategate.gate.bindings import class_for, without_stand_ins
from stategate.gate.changes import Json
from stategate.gate.checks import check
from stategate.gate.fold import after, begin
from stategate.gate.graph import Commit, Guards, State, Tools, listed
from stategate.gate.guards import Guard, guard_of
from stategate.gate.matching import difference
from stategate.gate.parsing import canonical, validate
from stategate.gate.rules import Rules
from stategate.gate.run import Known, Run
from stategate.gate.tools import Signature, Tool
from stategate.gate.way import as_then

Milestone = type[Tool] | State | type[Commit]


@dataclass(frozen=True, eq=False)
class Promise:
    name: str


@dataclass(frozen=True, eq=False)
class Never(Promise):
    """None of `what` happens until all of `before` have, or ever, if `before` is left out.

    A tool happens when the gate allows a call, and counts for `before` once its body has run. A
    state happens when it is entered. `Commit`, the class, stands for any commit.
    """

    what: Milestone | Sequence[Milestone]
    _: KW_ONLY
    before: Milestone | Sequence[Milestone] = ()


@dataclass(frozen=True, eq=False)
class NeverOffered(Promise):
    """The model is not told of these tools in these states."""

    tools: Tools
    _: KW_ONLY
    during: State | Sequence[State]


@dataclass(frozen=True, eq=False)
class Always(Promise):
    """Each committed call satisfies all of `holds`, which are written like guards.

    They hold when the call is proposed, and at the commit on each fact as the gate last read it.
    """

    tools: Tools
    _: KW_ONLY
    holds: Guards


@dataclass(frozen=True, eq=False)
class Reviewed(Promise):
    """A call commits only with an approval, or if all of `unless` hold. A Confirmation is none."""

    tools: Tools
    _: KW_ONLY
    unless: Guards = ()


@dataclass(frozen=True, eq=False)
class Confirmed(Reviewed):
    """Like `Reviewed`, but the yes of the run's own user, in a Confirmation, is enough."""


@dataclass(frozen=True, eq=False)
class AtMost(Promise):
    """One run commits no more than this many calls of these tools, taken together."""

    calls: int
    tools: Tools


@dataclass(frozen=True)
class Broken:
    promise: str
    index: int  # of the event that broke it
    reason: str


def broken_promises(rules: Rules, entries: Iterable[tuple[e.Event, datetime]]) -> list[Broken]:
    """The promises that a run broke, given its events and their times as `fold` takes them."""
    watch = _Watch(rules)
    broken: dict[str, Broken] = {}
    for index, (event, at) in enumerate(entries):
        for promise in rules.graph.promises:
            if promise.name not in broken and (reason := watch.breach(promise, event)):
                broken[promise.name] = Broken(promise.name, index, reason)
        watch.note(event, at)
    return list(broken.values())


def covers(milestones: Milestone | Sequence[Milestone], happening: Signature | str | None) -> bool:
    """Whether a call, the entry into a state of this name, or a commit (None) is one of these."""
    if isinstance(happening, Signature):
        return any(
            isinstance(m, type) and issubclass(happening.tool, m) for m in listed(milestones)
        )
    if happening is None:
        return Commit in listed(milestones)
    return any(isinstance(m, State) and m.id == happening for m in listed(milestones))


def conditions(promise: Always | Reviewed, tool: Signature) -> list[Guard]:
    predicates = promise.holds if isinstance(promise, Always) else promise.unless
    return [guard_of(each, tool.tool) for each in listed(predicates)]


class _Watch:
    """Follows a run, and keeps what the promises need and the run's state forgets."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.run: Run | None = None
        self.done: set[Signature | str | None] = set()
        self.committed: list[Signature] = []
        self.decisions: dict[int, tuple[Run, Json, e.Allowed]] = {}  # by the event's identity
        self.proposals: dict[int, e.Allowed] = {}  # the first decision on a call that was rechecked
        self.read: Json = {}  # the results of the check at hand, by tool and arguments

    def note(self, event: e.Event, at: datetime) -> None:
        if isinstance(event, e.Started):
            self.run = begin(event, at)
        elif self.run:
            if isinstance(event, e.Allowed):
                self._note_decision(replace(self.run, now=at), event)
            elif isinstance(event, e.Rechecking | e.Upgraded):
                self.read = {}
            self.committed += [tool for tool, _ in self._committing(event)]
            self.run = after(self.run, event, at)
        if isinstance(event, e.Performed) and event.tool in self.rules.tools:
            self.done.add(self.rules.tools[event.tool])
        elif not (isinstance(event, e.Allowed) and event.tool_kind in ("read", "write")):
            self.done.update(self._happenings(event))

    def breach(self, promise: Promise, event: e.Event) -> str | None:
        match promise:
            case Never():
                return self._too_early(promise, event)
            case NeverOffered() if self.run and covers(promise.during, self.run.state):
                for name in event.offered if isinstance(event, e.Proposed) else ():
                    if name in self.rules.tools and covers(promise.tools, self.rules.tools[name]):
                        return f"{name} was offered in {self.run.state}"
            case AtMost() if now := [tool for tool, _ in self._committing(event)]:
                count = sum(covers(promise.tools, tool) for tool in self.committed + now)
                if count > promise.calls:
                    return f"{count} calls were committed, and the most is {promise.calls}"
            case Always() | Reviewed():
                for tool, call in self._committing(event):
                    if covers(promise.tools, tool) and (why := self._unmet(promise, tool, call)):
                        return f"{tool.name} was committed {why}"
        return None

    def _happenings(self, event: e.Event) -> Iterator[Signature | str | None]:
        match event:
            case e.Started():
                yield event.state
            case e.Moved():
                yield event.target
            case e.Allowed() if event.tool in self.rules.tools and event.by != "recheck":
                yield self.rules.tools[str(event.tool)]
            case e.Committed():
                yield None

    def _committing(self, event: e.Event) -> list[tuple[Signature, e.Allowed]]:
        if not (self.run and isinstance(event, e.Committed)) or event.compensates:
            return []
        return [(self.rules.tools[str(each.call.tool)], each.call) for each in self.run.staged]

    def _too_early(self, promise: Never, event: e.Event) -> str | None:
        for happening in self._happenings(event):
            if not covers(promise.what, happening):
                continue
            name = happening.name if isinstance(happening, Signature) else happening or "a commit"
            if not listed(promise.before):
                return f"it came to {name}"
            for first in listed(promise.before):
                if not any(covers(first, each) for each in self.done):
                    return f"{name} came before {getattr(first, '__name__', None) or first.id}"
        return None

    def _unmet(self, promise: Always | Reviewed, tool: Signature, call: e.Allowed) -> str | None:
        guards, unasked = conditions(promise, tool), ""
        if isinstance(promise, Reviewed):
            if self._is_approved(by_anyone=isinstance(promise, Confirmed)):
                return None
            unasked = "without a person"
            if not guards:
                return unasked
        for each in filter(None, (self.proposals.get(id(call)), call)):
            given = without_stand_ins(each.arguments, each.takes)
            run, made = self._as_decided(each), validate(class_for(tool.tool, each.takes), given)
            for guard in guards:
                answer = check(self.rules, run, guard, made, fresh=False, proposed=run.proposed_at)
                if not (isinstance(answer, e.Check) and answer.passed):
                    return f"{unasked} although {guard.name} did not hold".strip()
        return None

    def _is_approved(self, *, by_anyone: bool) -> bool:
        run = self.run
        if run is None or run.approved is None or difference(run.approved, run):
            return False
        return by_anyone or run.reviewed

    def _as_decided(self, call: e.Allowed) -> Run:
        """The run at this check of a call, with each fact as the gate last read it."""
        run, read, _ = self.decisions[id(call)]
        facts = dict(run.facts)
        for name, known in run.facts.items():
            source = known.source
            result = read.get(canonical([source.tool, source.arguments])) if source else None
            if result is not None and known.can_be_read_again(self.rules.facts[name]):
                facts[name] = Known(result, run.now, source)
        return replace(run, facts=facts)

    def _note_decision(self, run: Run, call: e.Allowed) -> None:
        if call.by == "person":  # an edit passes through states without a move
            self.done.add(call.state)
        if call.by == "recheck":
            passed = run.way[run.recheck[0]]
            run = as_then(run, passed)
            if passed.is_staged and passed.first.by != "person":
                self.proposals[id(call)] = passed.first
        else:
            self.read = {}
            run = run if call.by == "person" else replace(run, proposed_at=run.now)
        if call.by in ("recheck", "person"):
            self.read = self.read | {canonical([x.tool, x.arguments]): x.result for x in run.looked}
        if call.tool_kind in ("write", "effect"):
            self.decisions[id(call)] = run, self.read, call
