"""Whether one run has kept its graph's promises. `stategate.proof` covers all runs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from stategate.gate import events as e
from stategate.gate.bindings import class_for, without_stand_ins
from stategate.gate.checks import check
from stategate.gate.fold import after, begin
from stategate.gate.matching import difference
from stategate.gate.run import Known, Run
from stategate.gate.way import as_then
from stategate.graph.promises import (
    Always,
    AtMost,
    Confirmed,
    Never,
    NeverOffered,
    Promise,
    Reviewed,
    conditions,
    covers,
)
from stategate.graph.rules import Rules
from stategate.graph.states import listed
from stategate.graph.tools import ToolInfo
from stategate.graph.values import call_from
from stategate.jsondata import Json, canonical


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


class _Watch:
    """Follows a run, and keeps what the promises need and the run's state forgets."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.run: Run | None = None
        self.done: set[ToolInfo | str | None] = set()
        self.committed: list[ToolInfo] = []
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

    def _happenings(self, event: e.Event) -> Iterator[ToolInfo | str | None]:
        match event:
            case e.Started():
                yield event.state
            case e.Moved():
                yield event.target
            case e.Allowed() if event.tool in self.rules.tools and event.by != "recheck":
                yield self.rules.tools[str(event.tool)]
            case e.Committed():
                yield None

    def _committing(self, event: e.Event) -> list[tuple[ToolInfo, e.Allowed]]:
        if not (self.run and isinstance(event, e.Committed)) or event.compensates:
            return []
        return [(self.rules.tools[str(each.call.tool)], each.call) for each in self.run.staged]

    def _too_early(self, promise: Never, event: e.Event) -> str | None:
        for happening in self._happenings(event):
            if not covers(promise.what, happening):
                continue
            name = happening.name if isinstance(happening, ToolInfo) else happening or "a commit"
            if not listed(promise.before):
                return f"it came to {name}"
            for first in listed(promise.before):
                if not any(covers(first, each) for each in self.done):
                    return f"{name} came before {getattr(first, '__name__', None) or first.id}"
        return None

    def _unmet(self, promise: Always | Reviewed, tool: ToolInfo, call: e.Allowed) -> str | None:
        guards, unasked = conditions(promise, tool), ""
        if isinstance(promise, Reviewed):
            if self._is_approved(by_anyone=isinstance(promise, Confirmed)):
                return None
            unasked = "without a person"
            if not guards:
                return unasked
        for each in filter(None, (self.proposals.get(id(call)), call)):
            given = without_stand_ins(each.arguments, each.takes)
            run, made = self._as_decided(each), call_from(class_for(tool.tool, each.takes), given)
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
