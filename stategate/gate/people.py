"""Requests to people, and what their answers do to a run."""

from pydantic import ValidationError

from stategate.errors import InputError
from stategate.gate import events as e
from stategate.gate import signals as s
from stategate.gate.advance import end
from stategate.gate.audience import Person, may_not_act, may_not_answer, may_read, requester_of
from stategate.gate.budgets import Budget
from stategate.gate.changes import GENERATED
from stategate.gate.edits import place_to_edit
from stategate.gate.effects import effect_with, result_fields
from stategate.gate.run import Run
from stategate.gate.sentence import done_as, sentence
from stategate.gate.veil import veil
from stategate.gate.way import shown_calls
from stategate.gate.wording import call_in_words, check_in_words
from stategate.graph.rules import Rules
from stategate.graph.states import Approval, Chat, Confirmation
from stategate.jsondata import Json, describe, digest, validate
from stategate.text import clip


def request(rules: Rules, run: Run) -> e.Requested:
    """The request for what is staged now. Its id is good for this content, this once."""
    state = rules.nodes[run.state].state
    if not isinstance(state, Approval):
        raise TypeError(f"{run.state} is not an Approval")
    calls = shown_calls(rules, run.staged) or ([run.last] if run.last else [])
    mask = veil(rules, run)
    summary = "; ".join(call_in_words(x.tool, mask(x.arguments)) for x in calls if x.tool)
    again = run.drift and f"asked again, since {run.drift}"
    unseen = "the model went on without an attached file" if run.lacked_a_file else ""
    return e.Requested(
        id=digest([run.id, run.requests + 1, run.digest])[:12],
        digest=run.digest,
        summary=clip(summary or run.state, 1000),
        sentence=sentence(rules, run, mask),
        done_as=done_as(rules, run),
        effects=tuple(
            {"tool": c.tool, "arguments": c.arguments} for c in calls if c.tool_kind == "effect"
        )
        if any(GENERATED in each.arguments.values() for each in calls)
        else None,
        reasons=(*_reasons(rules, state, run), *filter(None, [again, unseen])),
        expires_at=run.now + state.expires,
        approvers=state.approvers,
        roles=state.roles,
        escalate_to=state.escalate_to,
        escalate_at=run.now + state.escalate_after if state.escalate_after else None,
        remind_at=run.now + state.remind_after if state.remind_after else None,
        confirmation=isinstance(state, Confirmation),
    )


def _reasons(rules: Rules, state: Approval, run: Run) -> tuple[str, ...]:
    if run.doubts:
        return tuple(dict.fromkeys(run.doubts))
    if run.last and run.last.by == "person":
        return ("a person edited the request",)
    if isinstance(state, Confirmation):
        return ("the user has the last word",)
    if run.last and run.last.checks and _has_another_way(rules, run, run.last):
        # A transition's last guard is the one that sets it apart.
        return (check_in_words(run.last.checks[-1]),)
    return ("this kind of request always needs a person",)


def _has_another_way(rules: Rules, run: Run, call: e.Allowed) -> bool:
    """Whether such a call might have gone elsewhere. If not, its guards only allowed it."""
    edges = rules.nodes[call.state].edges if call.state in rules.nodes else ()
    return any(
        (x.tool and x.tool.name) == call.tool
        or (x.guards and x.tool and x.tool.kind == call.tool_kind)
        for x in edges
        if x.by != "gate" and x.name != call.event and x.target != run.state
    )


def hear(rules: Rules, run: Run, signal: s.Signal, sender: Person) -> list[e.Event]:
    """The events that a signal causes, or an `InputError` that says why it is refused.

    An edit only opens here. It stands if the decisions and the staging that follow succeed.
    """
    if run.ended:
        raise InputError(f"the run has ended: {run.ended.reason}")
    if isinstance(signal, s.Say):
        return _say(rules, run, signal)
    proof = {"by": signal.by, "signature": signal.signature, "verified": sender.verified}
    if isinstance(signal, s.Reveal):
        if not (sender.reveals and may_read(rules, run, sender)):
            raise InputError(f"{signal.by} may not see this run's sensitive values")
        return [e.Acted.model_validate({**proof, "did": "reveal", "note": signal.note})]
    if not isinstance(signal, s.Verdict) and (problem := may_not_act(rules, run, sender)):
        raise InputError(problem)
    if isinstance(signal, s.Stop):
        _frozen(run, signal.freeze)
        reason = f"stopped by {signal.by}" + (f": {signal.note}" if signal.note else "")
        stopped = e.Acted.model_validate({**proof, "did": "stop", "note": signal.note})
        return [stopped, end(run, "rejected", reason, "stop")]
    if isinstance(signal, s.Resume):
        raised = {"limits": _raised(run, signal), "note": signal.note}
        return [e.Resumed.model_validate(proof | raised)]
    if isinstance(signal, s.Reconcile):
        if not any(each.key == signal.effect and each.status == "unknown" for each in run.effects):
            raise InputError(f"no effect {signal.effect!r} has an unknown outcome")
        return [e.Delivered.model_validate(proof | _reconciled(rules, run, signal))]
    asked = _addressed(rules, run, signal, sender)
    answered = e.Answered.model_validate(
        {**proof, "verdict": signal.name, "request": asked.id, "note": signal.note}
    )
    if isinstance(signal, s.Revise) and signal.arguments:
        if run.recheck or run.running or run.wanted:
            raise InputError("the request is being checked again; send the edit once it waits")
        place = place_to_edit(rules, run, signal.arguments, signal.call)
        return [answered.model_copy(update={"verdict": "edit", "place": place})]
    if isinstance(signal, s.Approve):
        return [answered]
    note = f": {signal.note}" if signal.note else ""
    if isinstance(signal, s.Reject):
        reason = f"rejected by {signal.by}{note}"
        return [answered, e.Settled(request=asked.id, event="reject", reason=reason)]
    return [answered, _sent_back(rules, run, asked, f"sent back by {signal.by}{note}")]


def _say(rules: Rules, run: Run, signal: s.Say) -> list[e.Event]:
    if signal.key in run.message_keys:
        raise InputError("a message with this key has been heard already")
    heard = e.Heard(text=signal.text, attachments=signal.attachments or None, key=signal.key)
    if run.request and run.request.asked.confirmation:  # words are never a yes
        return [_sent_back(rules, run, run.request.asked, "the user did not confirm it"), heard]
    node = rules.nodes.get(run.state)
    if not (run.listening_until or (run.offer and node and isinstance(node.state, Chat))):
        raise InputError("the run is not waiting for words")
    return [heard]


def _sent_back(rules: Rules, run: Run, asked: e.Requested, reason: str) -> e.Settled:
    node = rules.nodes.get(run.state)
    if node is None or not node.edge("revise"):
        raise InputError("this request cannot be sent back; approve or reject it")
    return e.Settled(request=asked.id, event="revise", reason=reason)


def _addressed(rules: Rules, run: Run, signal: s.Verdict, sender: Person) -> e.Requested:
    if run.request is None:
        raise InputError("no request is waiting")
    asked = run.request.asked
    if signal.request is None and (run.requests > 1 or sender.verified):
        raise InputError(f"name the request that you answer; the one waiting is {asked.id}")
    if signal.request not in (None, asked.id):
        raise InputError(f"request {signal.request!r} is not the one waiting, which is {asked.id}")
    if run.now >= asked.expires_at:
        raise InputError(f"request {asked.id} has expired")
    if problem := may_not_answer(rules, run, sender):
        raise InputError(problem)
    if isinstance(signal, s.Approve):
        if signal.by in run.request.approvers:
            raise InputError(f"{signal.by} has approved this request already")
        if not asked.confirmation and signal.by == requester_of(run):
            raise InputError(f"{signal.by} made this request and cannot approve it")
    return asked


def _reconciled(rules: Rules, run: Run, signal: s.Reconcile) -> Json:
    effect, fields = effect_with(run, signal.effect), {"effect": signal.effect}
    tool = rules.tools.get(effect.tool) if signal.delivered and not effect.undoes else None
    if not (tool and tool.result):
        if signal.result is not None:
            raise InputError("this outcome has no result: leave it out")
        return fields | {"status": "delivered" if signal.delivered else "failed"}
    try:
        fact = validate(tool.result, signal.result or {})
    except InputError as error:
        raise InputError(
            f'give the {tool.result.__name__} that it made, as "result": {error}'
        ) from None
    return fields | {"status": "delivered"} | result_fields(tool, fact)


def _frozen(run: Run, freeze: str | None) -> e.Frozen:
    if run.frozen is None:
        raise InputError("the run is not frozen")
    if freeze not in (None, run.frozen.id):
        raise InputError(f"freeze {freeze!r} is not the one waiting: {run.frozen.id} is")
    return run.frozen


def _raised(run: Run, signal: s.Resume) -> Budget:
    budget = _frozen(run, signal.freeze).budget
    limits = run.budget.model_dump()
    if budget in limits and not getattr(signal, budget):
        raise InputError(f'the run is out of {budget}; say how much to add, as "{budget}": ...')
    raised = {k: None if v is None else v + getattr(signal, k) for k, v in limits.items()}
    try:
        return Budget.model_validate(raised)
    except ValidationError as error:
        raise InputError(describe(error)) from None
