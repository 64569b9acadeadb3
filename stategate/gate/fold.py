"""The one place where a run's state changes."""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal

from stategate.gate import effects, following, history, way
from stategate.gate import events as e
from stategate.gate.changes import Change
from stategate.gate.run import Known, Passed, Request, Run
from stategate.graph.rules import is_between
from stategate.jsondata import Json

KEPT = 64  # of each list that is only shown, or only searched
KEPT_CHANGES = 1000
RECENT = timedelta(minutes=1)  # a run that takes longer over a fact has waited, whatever for


def begin(started: e.Started, at: datetime) -> Run:
    return Run(
        started=started,
        now=at,
        graph=started.graph,
        state=started.state,
        budget=started.limits,
        facts={started.fact: Known(started.input, at, from_caller=bool(started.untrusted))},
        path=(started.state,),
        words=started.words,
        secrets=started.secrets,
        deployed=started.deployed,
    )


def fold(entries: Iterable[tuple[e.Event, datetime]]) -> Run:
    run = None
    for event, at in entries:
        if isinstance(event, e.Started):
            run = begin(event, at)
        elif run is not None:
            run = after(run, event, at)
    if run is None:
        raise ValueError("a run's events begin with `started`")
    return run


def after(before: Run, event: e.Event, at: datetime | None = None) -> Run:
    run = copy(before)
    run.now = at or run.now
    if isinstance(event, e.Marked) and event.secrets:
        known, run.secrets = len(run.secrets), tuple(dict.fromkeys(run.secrets + event.secrets))
        if isinstance(event, e.Allowed | e.Denied):
            run.chosen_secrets = run.chosen_secrets.union(run.secrets[known:])
    match event:
        case e.Proposed():
            run.queue, run.turns = event.calls, run.turns + 1
            run.struck, run.settled, run.sending = False, None, ()
            if not event.key:  # a caller's call pays for its hop as it is judged
                run.turn = event
                _spend(run, hops=run.spent.hops + 1)
        case e.Charged():
            tokens, cost = max(run.spent.tokens, event.tokens), max(run.spent.cost, event.cost)
            _spend(run, tokens=tokens, cost=cost)
        case e.Looked() if run.wanted:
            run.wanted, run.readings, run.read_at = run.wanted[1:], (*run.readings, event), run.now
        case e.Looked() if not event.for_body:
            run.looked += (event,)
        case e.Outdated():
            is_recent = run.read_at and run.now - run.read_at <= RECENT
            run.wanted, run.readings = event.readings, run.readings if is_recent else ()
            run.drifts += bool(run.read_at)
        case e.Rechecking():
            run.recheck, run.looked = way.due(run.way, unguarded=bool(event.unguarded)), ()
        case e.Allowed():
            _allowed(run, event)
        case e.Denied():
            _denied(run, event)
        case e.Performed() if run.passing:
            passed = replace(run.passing, worked_out=event.value or Decimal(0))
            _done(run, passed, event.result, event.changes, event.took or ())
        case e.Moved():
            _moved(run, event)
        case e.Replied():
            run.reply = run.turn.text if run.turn else ""
            run.turn, run.listening_until = None, event.until
        case e.Heard():
            run.words = (*run.words, event.text)[-KEPT:]
            if event.key:
                run.message_keys = (*run.message_keys, event.key)[-KEPT:]
            run.listening_until, run.strikes, run.tries = None, 0, 0
            _person_spoke(run)
            _waited(run)
        case e.Withheld():
            run.lacked_a_file = True
        case e.Frozen():
            run.frozen, run.freezes = event, run.freezes + 1
        case e.Resumed():
            run.frozen, run.budget, run.looked = None, event.limits, ()
            _count_value(run)
            _waited(run)
        case e.Doubted():
            run.doubts, run.moving = (*run.doubts, event.reason), "escalate"
            run.approved = None
        case e.Requested():
            run.request, run.requests = Request(event, run.staged), run.requests + 1
            run.approved, run.drift, run.last_asked = None, "", event
        case e.Answered():
            _answered(run, event)
        case e.Settled():
            _settled(run, event)
        case e.Noticed(retry_at=None):
            run.noticed, run.unnoticed = (*run.noticed, event.key)[-KEPT:], ()
        case e.Noticed():
            run.unnoticed = (*run.unnoticed, event)[-KEPT:]
        case e.Drifted(restaged=True):
            run.drifts, run.drift = run.drifts + 1, event.reason
            run.approved = run.moving = run.settled = None
        case e.Drifted():
            run.drifts += 1
            _stage_again(run, ask_again=True)
        case e.Upgraded():
            run.graph, run.deployed = event.graph, event.deployed
            if event.state:
                run.state, run.path = event.state, (*run.path[:-1], event.state)
            _stage_again(run, ask_again=False)
        case e.Committed():
            _committed(run, event)
        case e.Delivered() | e.Unwinding() | e.Unwound():
            effects.note(run, event)
        case e.Abandoned():
            run.abandoned = event.reason
        case e.Ended():
            run.ended, run.request, run.frozen, run.listening_until = event, None, None, None
            _drop_staged(run)
    if run.started.proposer:
        following.note(before, run, event)
    return run


def _spend(run: Run, **totals: object) -> None:
    run.spent = run.spent.model_copy(update=totals)


def _decided(run: Run, event: e.Allowed | e.Denied) -> None:
    run.looked = ()
    if event.hops:
        _spend(run, hops=run.spent.hops + event.hops)
    if event.by == "model":
        run.turn = None
        if run.queue and run.queue[0].id == event.call and not run.running:
            run.queue = run.queue[1:]


def _allowed(run: Run, event: e.Allowed) -> None:
    if event.by == "recheck":
        passed = replace(run.way[run.recheck[0]], call=event)
    else:
        run.last, run.sending = run.last if event.follows else event, ()
        run.proposed_at = run.proposed_at if event.by == "person" else run.now
        at = run.proposed_at or run.now
        passed = Passed(event, event, run.facts, run.looked, run.words, at, run.waits)
    _decided(run, event)
    if event.moves:
        run.moving = event.event
    if event.tool_kind == "write" or (event.tool_kind == "read" and event.by != "recheck"):
        run.passing = passed
    else:
        _done(run, passed, event.arguments if event.tool_kind == "answer" else None)


def _done(
    run: Run,
    passed: Passed,
    result: Json | None,
    changes: tuple[Change, ...] = (),
    took: tuple[str, ...] = (),
) -> None:
    call, run.passing, run.looked = passed.call, None, ()
    was = run.way[run.recheck[0]].call.arguments if call.by == "recheck" else None
    if call.tool_kind == "write":
        results = (*passed.results[:1], result) if result is not None else ()
        passed = replace(passed, changes=changes, results=results)
    if call.by == "recheck":
        place, run.recheck = run.recheck[0], run.recheck[1:]
        run.way = (*run.way[:place], passed, *run.way[place + 1 :])
    else:
        run.way = way.extended(run.way, passed)
    if call.fact and result is not None and _is_latest(run, passed):
        beside = {name: _without(run.facts[name], call.fact) for name in took if name in run.facts}
        _learn(run, call.fact, Known(result, run.now, call, passed.first, run.waits, beside))
    if passed.is_staged:
        run.doubts = tuple(dict.fromkeys(run.doubts + call.doubts))
        _count_value(run)
    elif call.by != "recheck" and call.tool_kind == "read":
        run.visited |= {str(call.tool)}
    elif call.tool_kind == "answer" and (call.by != "recheck" or run.output == was):
        run.output = result
    if run.paused and not run.recheck:
        run.passing, run.paused = run.paused, None


def _count_value(run: Run) -> None:
    """A high-water mark, so that staging the same change again is not paid for twice."""
    if run.budget.value is None or run.value <= run.budget.value:  # or the run freezes now
        _spend(run, value=max(run.spent.value, run.value))


def _is_latest(run: Run, passed: Passed) -> bool:
    """A write that runs again does not replace what the run has learnt since."""
    if passed.call.by != "recheck":
        return True
    known = run.facts.get(str(passed.call.fact))
    is_first = len(passed.results) == 1
    is_own = is_first or known is None or known.proposal is passed.first
    return is_own and passed.call.tool_kind != "read"


def _without(known: Known, fact: str) -> Known:
    """A fact that builds on an earlier one of its class would otherwise keep them all."""
    beside = {n: _without(each, fact) for n, each in known.beside.items() if n != fact}
    return replace(known, beside=beside) if known.beside else known


def _learn(run: Run, fact: str, known: Known) -> None:
    if run.withdrawn and (fact not in run.facts or run.facts[fact].value != known.value):
        run.withdrawn = {tool: read for tool, read in run.withdrawn.items() if fact not in read}
    run.facts = {**run.facts, fact: known}


def _denied(run: Run, event: e.Denied) -> None:
    _decided(run, event)
    run.denials = (*run.denials, event)[-KEPT:]
    if event.by == "person" and run.request:  # a refused edit leaves the request standing
        return
    if event.cause == "refused":
        run.passing, run.moving, run.has_receipt = None, None, False
    # Where nobody watches, a guard that breaks must not be got round by another try.
    is_broken = any(each.is_broken for each in event.checks)
    if event.by != "model" or (is_broken and not run.started.people):
        run.fatal = event
    if event.cause == "not_offered":
        run.queue = ()
    if event.tool and event.withdrawn_until is not None:
        run.withdrawn = {**run.withdrawn, event.tool: event.withdrawn_until}
    if event.strike and not run.struck:
        run.struck, run.strikes, run.tries = True, run.strikes + 1, run.tries + 1
        _spend(run, strikes=run.spent.strikes + 1)


def _moved(run: Run, event: e.Moved) -> None:
    run.moving, run.state, run.has_receipt = None, event.target, False
    run.failure, run.last = None, None if run.failure else run.last
    if event.source != event.target:
        if not is_between(event.target) and (event.target,) != run.path[-1:]:
            run.path = (*run.path, event.target)[-KEPT:]
        run.visited, run.tries, run.approved = frozenset(), 0, None
    run.way = way.moved(run.way, event)


def _person_spoke(run: Run) -> None:
    run.withdrawn = {}
    _spend(run, hops=0)


def _waited(run: Run) -> None:
    run.waits, run.readings, run.read_at, run.unnoticed = run.waits + 1, (), None, ()


def _answered(run: Run, event: e.Answered) -> None:
    run.looked = ()
    if event.verdict == "approve" and run.request:
        run.request = replace(run.request, approvers=(*run.request.approvers, event.by))
    elif event.verdict == "edit":
        run.request = None
        if event.place is not None:
            run.facts, run.way = run.way[event.place].facts, run.way[: event.place]
        elif run.way and run.way[-1].first is run.last:
            run.way = run.way[:-1]


def _settled(run: Run, event: e.Settled) -> None:
    request, run.request, run.settled, run.moving = run.request, None, event, event.event
    run.looked = ()
    _waited(run)
    _spend(run, hops=run.spent.hops + event.hops)
    if event.event == "approve":
        run.approved = request
        return
    _drop_staged(run)
    run.output = None
    if event.event == "revise":
        _person_spoke(run)


def _drop_staged(run: Run) -> None:
    run.way, run.recheck, run.doubts, run.approved = way.unstaged(run.way), (), (), None
    run.drifts, run.drift, run.wanted, run.readings, run.read_at = 0, "", (), (), None
    run.passing = run.paused = None  # a write that is being staged again goes with the rest


def _stage_again(run: Run, *, ask_again: bool) -> None:
    passing = run.passing
    if passing and passing.is_staged:
        run.way, run.passing = run.way if run.recheck else (*run.way, passing), None
    run.recheck = tuple(n for n, each in enumerate(run.way) if each.is_staged)
    run.looked = run.wanted = ()
    if run.passing and run.recheck:  # the read has to see the staged writes
        run.passing, run.paused = None, run.passing
    last = run.last
    if (
        run.recheck
        and last
        and not last.tool
        and (last.state, last.event) == (run.state, run.moving)
    ):
        run.moving = None  # the branch that led to the commit is chosen again as well
    if run.approved:  # back to waiting: `advance` lets the approvals stand only for the same digest
        run.request = None if ask_again else run.approved
        run.approved = run.moving = run.settled = None


def _committed(run: Run, event: e.Committed) -> None:
    run.commits = max(run.commits, event.ordinal)  # after a reset, a compensation may come late
    run.changes = (run.changes + event.changes)[-KEPT_CHANGES:]
    effects.note(run, event)
    if event.compensates:
        return
    run.committed_value, run.has_receipt = run.value, True
    run.made += tuple(history.staged_as_made(run, event.ordinal))
    _drop_staged(run)
    run.way = ()
