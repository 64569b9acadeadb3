"""The part of `fold.after` that follows a caller's call, from its proposal to its ruling."""

from dataclasses import replace

from stategate.gate import events as e
from stategate.gate import rulings
from stategate.gate.effects import effect_with
from stategate.gate.rulings import Followed
from stategate.gate.run import Run
from stategate.jsondata import Json

_STAGED = "it is staged: nothing is written or sent until the run commits"
_TAKE_THE_TURN = (e.Proposed, e.Heard, e.Moved, e.Requested, e.Frozen, e.Ended)


def note(before: Run, run: Run, event: e.Event) -> None:
    """It changes `run` in place."""
    if isinstance(event, e.Proposed | e.Ignored) and event.key:
        run.keys |= {event.key}
        run.out_of_turn = run.out_of_turn + 1 if isinstance(event, e.Ignored) else 0
    if isinstance(event, e.Offered):
        run.offer = event
    elif isinstance(event, _TAKE_THE_TURN) or (isinstance(event, e.Upgraded) and not run.recheck):
        run.offer = None
    if isinstance(event, e.Proposed) and event.key:
        run.call = rulings.proposed(event, event.key)
    elif run.call and not run.call.is_over:
        run.call = _after(run.call, before, run, event)
        if run.call.changes:
            run.last_change = None if run.call.now.verdict == "denied" else run.call
    is_dropped = isinstance(event, e.Settled) and event.event != "approve"
    if isinstance(event, e.Heard) or (is_dropped and not _is_committed(run.last_change)):
        run.last_change = None


def _is_committed(call: Followed | None) -> bool:
    return bool(call and call.commit)


def _after(call: Followed, before: Run, run: Run, event: e.Event) -> Followed:
    match event:
        case e.Allowed(by="model"):
            changes = event.tool_kind in ("write", "effect")
            reason = _STAGED if changes else None
            return replace(call, changes=changes).told(verdict="done", reason=reason)
        case e.Performed() if (made := before.running) and event.result and not event.hidden:
            is_own = made.by != "code" and made.tool == call.tool
            return _learnt(call, None if is_own else made.fact, event.result, made.untrusted)
        case e.Denied():  # no model hears why the commit or a code step was denied
            is_own = event.by == "model"
            return _denied(call, event.reason if is_own else f"{event.rule} has stopped it")
        case e.Requested():
            who = "the user to confirm" if event.confirmation else "a person to approve"
            return _waiting(call, run, event.id, f"it waits for {who} it")
        case e.Frozen() if not (run.queue or run.staged):  # the call itself is through
            parts = filter(None, (call.now.reason, f"a person has to raise {event.budget} now"))
            return call.at_rest(run.state, is_over=True, request=event.id, reason="; ".join(parts))
        case e.Frozen():
            return _waiting(call, run, event.id, f"it waits for a person to raise {event.budget}")
        case e.Answered(verdict="edit"):
            return replace(call, is_edited=True)
        case e.Settled() if event.event != "approve":
            return _denied(call, event.reason)
        case e.Settled() | e.Resumed():
            return _denied(call, None) if run.queue else _done(call)
        # After a reset, the receipt may be another call's.
        case e.Committed(compensates=None) if not event.repeated or event.digest == before.digest:
            is_made = call.now.verdict != "denied" and not call.commit
            return _done(replace(call, commit=event.ordinal)) if is_made else call
        case e.Delivered(status="unknown") if run.started.people and not run.abandoned:
            call = _delivered(call, run, event)
            return _waiting(call, run, event.effect, "a person has to find out whether it arrived")
        case e.Delivered():
            return _delivered(call, run, event)
        case e.Unwound(whole=True):
            left = replace(call, commit=0) if event.commit == call.commit else call
            return _denied(left, f"{call.failure or 'an effect failed'}; all else was undone")
        case e.Unwound():
            return _denied(call, f"{call.failure or 'an effect failed'}; a person has to finish it")
        case e.Offered():
            return call.at_rest(run.state, is_over=True, offered=list(event.tools))
        case e.Ended():
            return _ended(call, before, event)
    return call


def _learnt(call: Followed, fact: str | None, value: Json, untrusted: bool) -> Followed:
    known = {"facts": call.now.facts | {fact: value}} if fact else {"result": value}
    return call.told(**known, untrusted=call.now.untrusted or untrusted)


def _delivered(call: Followed, run: Run, event: e.Delivered) -> Followed:
    if call.now.verdict == "waiting":
        call = _done(call)
    if event.status != "delivered" and not any(each.cause for each in run.sending):
        # Any other detail may be an exception's text.
        why = f" ({event.detail})" if event.refused else ""
        how = "may not have been" if event.status == "unknown" else "was not"
        call = replace(call, failure=f"{effect_with(run, event.effect).tool} {how} delivered{why}")
    if event.result is None or event.hidden:
        return call
    is_own = effect_with(run, event.effect).tool == call.tool
    return _learnt(call, None if is_own else event.fact, event.result, bool(event.untrusted))


def _done(call: Followed, but: str | None = None) -> Followed:
    edited = ", after a person had edited its arguments" if call.is_edited else ""
    reason = f"it is committed{edited}" if call.commit else _STAGED if call.changes else None
    reason = f"{reason}, but then: {but}" if but else reason
    return replace(call, stands=False).told(verdict="done", reason=reason)


def _denied(call: Followed, reason: str | None) -> Followed:
    """What is committed is never called denied, or its caller would do it again."""
    if call.commit:
        return _done(call, but=reason)
    return replace(call, stands=False).told(verdict="denied", reason=reason, result=None)


def _waiting(call: Followed, run: Run, request: str, reason: str) -> Followed:
    return call.at_rest(run.state, verdict="waiting", request=request, reason=reason)


def _ended(call: Followed, before: Run, ended: e.Ended) -> Followed:
    """Its own reason may name values that only the guards were to see."""
    is_dropped = ended.rule and any(each.is_staged for each in before.way)
    is_lost = not call.commit and (call.changes or is_dropped or before.running)
    if call.now.verdict == "waiting" or (is_lost and call.now.verdict == "done"):
        call = _denied(call, None)
    is_by_rule = ended.rule and not call.now.reason
    why = f"the run has ended as {ended.outcome}" + (f" by {ended.rule}" if is_by_rule else "")
    reason = "; ".join(filter(None, (call.now.reason, why)))
    return call.at_rest(before.state, is_over=True, outcome=ended.outcome, reason=reason)
