"""The part of `fold.after` that follows a caller's call, from its proposal to its ruling."""

from dataclasses import replace

from stategate.gate import events as e
from stategate.gate import rulings
from stategate.gate.effects import effect_with
from stategate.gate.rulings import Followed
from stategate.gate.run import Run
from stategate.jsondata import Json

_STAGED = "it is staged: nothing is written or sent until the run commits"


def note(before: Run, run: Run, event: e.Event) -> None:
    """It changes `run` in place."""
    if isinstance(event, e.Proposed | e.Ignored) and event.key:
        run.keys |= {event.key}
    if isinstance(event, e.Offered | e.Proposed | e.Heard | e.Ended):
        run.offer = event if isinstance(event, e.Offered) else None
    if isinstance(event, e.Proposed) and event.key:
        run.call = rulings.proposed(event, event.key)
    elif run.call and not run.call.is_over:
        run.call = _after(run.call, before, run, event)
        if run.call.changes:
            run.last_change = None if run.call.now.verdict == "denied" else run.call
    is_dropped = isinstance(event, e.Settled) and event.event != "approve"
    if is_dropped or isinstance(event, e.Heard | e.Unwound):
        run.last_change = None


def _after(call: Followed, before: Run, run: Run, event: e.Event) -> Followed:
    match event:
        case e.Allowed(by="model"):
            changes = event.tool_kind in ("write", "effect")
            reason = _STAGED if changes else None
            return replace(call, changes=changes).told(verdict="done", reason=reason)
        case e.Performed() if (made := before.running) and event.result and not event.hidden:
            is_own = made.by != "code" and made.tool == call.tool
            return _learnt(call, None if is_own else made.fact, event.result, made.untrusted)
        case e.Denied() if not call.is_committed:
            return _denied(call, event.reason)
        case e.Requested():
            who = "the user to confirm" if event.confirmation else "a person to approve"
            return _waiting(call, run, event.id, f"it waits for {who} it")
        case e.Frozen() if not (run.queue or run.staged):  # the call itself is through
            said = filter(None, (call.now.reason, f"a person has to raise {event.budget} now"))
            return call.at_rest(run.state, is_over=True, request=event.id, reason="; ".join(said))
        case e.Frozen():
            return _waiting(call, run, event.id, f"it waits for a person to raise {event.budget}")
        case e.Answered(verdict="edit"):
            return replace(call, is_edited=True)
        case e.Settled() if event.event != "approve":
            return _denied(call, event.reason)
        case e.Settled() | e.Resumed():
            is_judged = not run.queue
            return replace(call, stands=False).told(
                verdict="done" if is_judged else "denied", reason=None
            )
        case e.Committed(compensates=None):
            edited = ", after a person had edited its arguments" if call.is_edited else ""
            return replace(call, is_committed=True).told(reason=f"it is committed{edited}")
        case e.Delivered(status="unknown") if run.started.people and not run.abandoned:
            return _waiting(call, run, event.effect, "a person has to find out whether it arrived")
        case e.Delivered():
            return _delivered(call, run, event)
        case e.Unwound():
            return _denied(call, event.reason)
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
        call = replace(call, stands=False).told(verdict="done", reason="it is committed")
    if event.result is None or event.hidden:
        return call
    is_own = effect_with(run, event.effect).tool == call.tool
    return _learnt(call, None if is_own else event.fact, event.result, bool(event.untrusted))


def _denied(call: Followed, reason: str | None) -> Followed:
    return replace(call, stands=False).told(verdict="denied", reason=reason, result=None)


def _waiting(call: Followed, run: Run, request: str, reason: str) -> Followed:
    return call.at_rest(run.state, verdict="waiting", request=request, reason=reason)


def _ended(call: Followed, before: Run, ended: e.Ended) -> Followed:
    """Its own reason may name values that only the guards were to see."""
    is_lost = before.staged and (call.changes or ended.rule)
    if call.now.verdict != "denied" and (
        is_lost or before.running or call.now.verdict == "waiting"
    ):
        call = _denied(call, None)
    is_by_rule = ended.rule and not call.now.reason
    why = f"the run has ended as {ended.outcome}" + (f" by {ended.rule}" if is_by_rule else "")
    reason = "; ".join(filter(None, (call.now.reason, why)))
    return call.at_rest(before.state, is_over=True, outcome=ended.outcome, reason=reason)
