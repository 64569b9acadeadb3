"""Every short run of a graph whose values are all 0 or 1, through the real gate.

It answers needs itself, since it forks a run at every choice and every result of a read: on the
engine, each of those branches would need a database of its own.
"""

import json
from collections import deque
from datetime import UTC, datetime
from itertools import takewhile

from stategate import Budget, InputError
from stategate.gate import events as e
from stategate.gate import needs, signals
from stategate.gate.advance import advance, escalate
from stategate.gate.audience import Person
from stategate.gate.edits import Edit
from stategate.gate.fold import after, begin
from stategate.gate.monitor import broken_promises
from stategate.gate.people import hear, request

NOW = datetime(2030, 1, 1, tzinfo=UTC)
BITS = (0, 1)


def broken_in_some_run(rules, choices):
    """The promises that a run breaks with at most this many calls and answers."""
    queue, seen, broken = deque(), set(), set()
    for bit in BITS:
        started = e.Started(
            run_id="r",
            workflow_id="w",
            agent="a",
            graph=rules.version,
            state=rules.initial,
            fact=rules.input.__name__,
            input={"n": bit},
            limits=Budget(hops=1000),
        )
        queue.append((begin(started, NOW), (started,), choices))
    while queue:
        run, events, left = queue.popleft()
        if _is_worth_judging(seen, events):
            entries = [(event, NOW) for event in events]
            broken |= {each.promise for each in broken_promises(rules, entries)}
        if isinstance(events[-1], e.Moved | e.Requested):
            if (key := _key(run, events)) in seen:
                continue
            seen.add(key)
        for more in _ways_on(rules, run, events):
            cost = any(isinstance(x, e.Settled) or _is_call(x) for x in more)
            if left >= cost and not any(isinstance(x, e.Denied | e.Ended) for x in more):
                step = queue.append if cost else queue.appendleft
                step((_after(run, more), (*events, *more), left - cost))
    return broken


def _is_call(event):
    return isinstance(event, e.Allowed) and event.by != "recheck"


def _milestones(events):
    names = ("target", "tool", "offered")
    return [(x.kind, getattr(x, n)) for x in events for n in names if hasattr(x, n)]


def _is_worth_judging(seen, events):
    if not isinstance(events[-1], e.Allowed | e.Moved | e.Proposed):
        return isinstance(events[-1], e.Committed | e.Started)
    key = frozenset(_milestones(events[:-1])), *_milestones(events[-1:]), events[-1].kind
    key += tuple(x.target for x in events if isinstance(x, e.Moved))[-1:]
    return key not in seen and not seen.add(key)


def _key(run, events):
    """All that the rest of the run, and the promises' verdicts on it, depend on."""
    known, looked, decided, committed = {}, [], [], []
    for event in events:
        if isinstance(event, e.Performed):
            known[event.tool] = event.result
        elif isinstance(event, e.Looked):
            looked.append(event.result)
        elif isinstance(event, e.Allowed):
            if event.tool_kind == "write" and event.by != "recheck":
                context = sorted(known.items()), looked
                decided.append((event.tool, str((event.event, event.arguments, context))))
            known |= {event.tool: event.arguments} if event.tool_kind == "answer" else {}
            looked = []
        elif isinstance(event, e.Committed):
            committed.append(event.digest)
    staged = decided[len(decided) - len(run.staged) :]
    way = [(x.call.event, sorted((n, str(f.value)) for n, f in x.facts.items())) for x in run.way]
    last = run.request and (run.last.event, run.last.by == "code")
    facts = sorted((name, str(each.value)) for name, each in run.facts.items())
    done = frozenset(each for each in _milestones(events) if each[0] != "proposed")
    return str((run.state, events[-1].kind, last, facts, staged, way, committed)), done


def _after(run, events):
    for event in events:
        run = after(run, event)
    return run


def _ways_on(rules, run, events):
    match need := advance(rules, run):
        case needs.Propose():
            offered = tuple(each.name for each in need.offered)
            for tool in need.offered:
                for fields in [{"n": bit} for bit in BITS] if tool.free else [{}]:
                    call = e.Proposal(id="c", tool=tool.name, arguments=json.dumps(fields))
                    yield [e.Proposed(calls=(call,), offered=offered)]
        case needs.Look():
            read = _read_since_last_write(events) if run.recheck else []
            yield from ([look] for look in read or _looks(need))
        case needs.Perform():
            results = [{"n": b} for b in BITS] if need.call.fact else [None]
            yield from ([e.Performed(tool=need.call.tool, result=each)] for each in results)
        case needs.Ask():
            yield [request(rules, run)]
        case needs.Commit() if not _is_rechecked(events):
            yield [e.Rechecking()]
        case needs.Commit():
            yield [e.Committed(ordinal=run.commits + 1, digest=_calls(run), changes=())]
            yield from [[escalate(rules, run, "limit", "")]] if need.limits else []
        case needs.Wait():
            yield from _answers(rules, run)
        case needs.Finish():
            return
        case _:
            yield [need]


def _is_rechecked(events):
    decisions = (x for x in reversed(events) if isinstance(x, e.Allowed | e.Settled))
    return getattr(next(decisions), "by", "") == "recheck"


def _read_since_last_write(events):
    """In one transaction, the same read gives the same until something is written."""
    since = takewhile(lambda x: not isinstance(x, e.Rechecking | e.Performed), reversed(events))
    return [x for x in since if isinstance(x, e.Looked)][:1]


def _calls(run):
    return " ".join(sorted(each.call.tool for each in run.staged))


def _looks(need):
    results = [{"n": 0}, {"n": 1}, None]
    return [e.Looked(tool=need.tool.name, arguments=need.arguments, result=r) for r in results]


def _answers(rules, run):
    who = {"by": "dana", "request": run.request.asked.id}
    yield [e.Settled(request=who["request"], event="expire")]
    plain = [signals.Approve(**who), signals.Reject(**who), signals.Revise(**who, note="no")]
    for signal in plain + [signals.Revise(**who, arguments={"n": bit}) for bit in BITS]:
        try:
            events = hear(rules, run, signal, Person("dana"))
        except InputError:
            continue
        edits = getattr(signal, "arguments", None)
        if edits:
            yield from _edited(rules, run, events, Edit.of(rules, run, events[0].place, edits, {}))
        else:
            yield events


def _edited(rules, run, events, edit):
    now = _after(run, events)
    if now.running:
        for result in [{"n": b} for b in BITS] if now.running.fact else [None]:
            done = e.Performed(tool=now.running.tool, result=result)
            yield from _edited(rules, run, [*events, done], edit)
    elif edit.is_done:
        yield events
    elif isinstance(verdict := edit.decide(rules, now), needs.Look):
        for look in _looks(verdict):
            yield from _edited(rules, run, [*events, look], edit)
    elif isinstance(verdict, e.Allowed):
        yield from _edited(rules, run, [*events, verdict], edit.after(rules, verdict))
