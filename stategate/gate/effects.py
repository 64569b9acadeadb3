"""After a commit: its effects go out in order, and if one fails, all is undone in reverse order."""

from dataclasses import replace

from stategate.gate import events as e
from stategate.gate import needs
from stategate.gate.budgets import Outcome
from stategate.gate.run import Known, Outgoing, Run, Sending
from stategate.graph.markers import marks
from stategate.graph.tools import Fact, ToolInfo
from stategate.graph.values import fact_json
from stategate.jsondata import Json

KEPT = 64  # effects of earlier commits
_NEVER_ARRIVED = ("failed", "compensated", "skipped", "undone")


def next_for_effects(run: Run) -> e.Unwound | needs.Need | None:
    for sending in run.sending:
        effects = effects_of(run, sending.commit)
        if sending.cause:
            return _unwinding(run, sending, effects)
        if first := next((each for each in effects if each.status != "delivered"), None):
            return _under_way(run, first) or needs.Unwind(first)
    return None


def effects_of(run: Run, commit: int) -> list[Outgoing]:
    return [each for each in run.effects if each.commit == commit and not each.undoes]


def effect_with(run: Run, key: str) -> Outgoing:
    return next(each for each in run.effects if each.key == key)


def undo_key(key: str) -> str:
    return f"{key}:undo"


def arguments_of(run: Run, effect: Outgoing) -> Json:
    """With what the effects before it have returned."""
    found = ((name, run.facts.get(fact), field) for name, (fact, field) in effect.takes.items())
    return effect.arguments | {name: known and known.value.get(f) for name, known, f in found}


def result_fields(tool: ToolInfo, fact: Fact) -> Json:
    """What a `Delivered` says of an effect's result."""
    return marks(fact) | {
        "fact": type(fact).__name__,
        "result": fact_json(fact),
        "untrusted": tool.tool.untrusted or None,
        "hidden": tool.tool.hidden or None,
    }


def shortfall(run: Run) -> tuple[Outcome, str] | None:
    """Unless all that the run committed was delivered: its outcome, and why."""
    if left := [each.reason for each in run.unwound if not each.whole]:
        return "incomplete", "; ".join(left)
    explained = {each.commit for each in run.unwound}
    rest = [x for x in run.effects if x.status != "delivered" and x.commit not in explained]
    if rest:
        return "incomplete", "; ".join(map(_in_words, rest))
    return ("reversed", run.unwound[-1].reason) if run.unwound else None


def _under_way(run: Run, effect: Outgoing) -> needs.Need | None:
    if effect.status == "pending":
        return needs.Deliver(effect)
    if effect.status == "unknown" and run.started.people and not run.abandoned:
        return needs.Wait("reconcile", effect.key)
    return None


def _unwinding(run: Run, sending: Sending, effects: list[Outgoing]) -> e.Unwound | needs.Need:
    undos = {each.undoes: each for each in run.effects if each.undoes}
    for effect in reversed(effects):
        if effect.key in undos and (need := _under_way(run, undos[effect.key])):
            return need
        # The tables keep saying that it happened for as long as it may have.
        if effect.compensation == "due" and effect.status in _NEVER_ARRIVED:
            return needs.Compensate(effect)
    cause = effect_with(run, sending.cause)
    left = [
        _what_stands(each, undos.get(each.key)) for each in effects if each.status == "delivered"
    ]
    left += (
        _in_words(each)
        for each in effects
        if each is not cause and (each.status == "unknown" or each.compensation == "failed")
    )
    compensations = {each.compensation for each in effects}
    if "failed" in compensations or (sending.has_writes and "done" not in compensations):
        left.append("the writes stand")
    whole = not left and cause.status != "unknown"
    reason = "; ".join([_in_words(cause), *(["all else was undone"] if whole else left)])
    return e.Unwound(commit=sending.commit, whole=whole, reason=reason)


def _what_stands(effect: Outgoing, undo: Outgoing | None) -> str:
    if undo is None:
        return f"{effect.tool} stands"
    if undo.status == "unknown":
        return f"it is unknown whether {effect.tool} was undone ({undo.detail})"
    return f"{effect.tool} stands, as its undo failed ({undo.detail})"


def _in_words(effect: Outgoing) -> str:
    detail = f" ({effect.detail})" if effect.detail else ""
    if effect.status == "unknown":
        return f"it is unknown whether {effect.tool} was delivered{detail}"
    return f"{effect.tool} was {'undone' if effect.status == 'undone' else 'not delivered'}{detail}"


def note(run: Run, event: e.Committed | e.Delivered | e.Unwinding | e.Unwound) -> None:
    """The part of `fold.after` that follows effects. It changes the run in place."""
    match event:
        case e.Committed(compensates=str(key)):
            status = effect_with(run, key).status
            _put(run, key, status="compensated" if status == "failed" else status)
            _put(run, key, compensation="done")
            run.compensations += 1
        case e.Committed(effects=effects) if effects:
            new = tuple(Outgoing(commit=event.ordinal, **each) for each in effects)
            run.effects = (run.effects if run.sending else run.effects[-KEPT:]) + new
            run.sending += (Sending(event.ordinal, bool(event.changes)),)
        case e.Delivered():
            _delivered(run, event)
        case e.Unwinding():
            _begin_unwinding(run, event)
        case e.Unwound():
            run.sending = tuple(each for each in run.sending if each.commit != event.commit)
            run.unwound, run.failure = (*run.unwound[-KEPT:], event), event
            run.made = tuple(x for x in run.made if not (event.whole and x.commit == event.commit))
            gone = {each.fact for each in effects_of(run, event.commit) if each.status == "undone"}
            run.facts = {name: each for name, each in run.facts.items() if name not in gone}


def _delivered(run: Run, event: e.Delivered) -> None:
    effect = effect_with(run, event.effect)
    _put(run, effect.key, status=event.status, detail=event.detail or effect.detail)
    if event.compensate or (effect.compensation == "due" and effect.status == event.status):
        _put(run, effect.key, compensation="due" if event.compensate else "failed")
    arguments = arguments_of(run, effect)
    _put(run, effect.key, arguments=arguments, takes={}, fact=event.fact, result=event.result)
    if event.status == "delivered" and effect.undoes:
        _put(run, effect.undoes, status="undone")
    if event.fact and event.result is not None:
        known = Known(event.result, run.now, source_of(run, event), waits=run.waits)
        run.facts = {**run.facts, event.fact: known}
    if all(each.status == "delivered" for each in effects_of(run, effect.commit)):
        run.sending = tuple(each for each in run.sending if each.commit != effect.commit)


def source_of(run: Run, event: e.Delivered) -> e.Allowed:
    """The call that made a delivery's fact known."""
    effect = effect_with(run, event.effect)
    return e.Allowed(
        by="code",
        state=run.state,
        event="",
        tool=effect.tool,
        tool_kind="effect",
        arguments=effect.arguments,
        fact=event.fact,
        untrusted=bool(event.untrusted),
    )


def _begin_unwinding(run: Run, event: e.Unwinding) -> None:
    commit = effect_with(run, event.cause).commit
    run.sending = tuple(
        replace(each, cause=event.cause) if each.commit == commit else each for each in run.sending
    )
    for effect in effects_of(run, commit):
        if effect.status == "pending":
            _put(run, effect.key, status="skipped")
        if effect.key in event.compensations:
            _put(run, effect.key, compensation="due")
        if effect.key in event.undos:
            key = undo_key(effect.key)
            run.effects += (
                Outgoing(key, effect.tool, effect.arguments, commit, undoes=effect.key),
            )


def _put(run: Run, key: str, **fields: object) -> None:
    run.effects = tuple(
        replace(each, **fields) if each.key == key else each  # type: ignore[arg-type]
        for each in run.effects
    )
