"""What a run shows of itself: its status and its result. Sensitive values are masked in both."""

from functools import cache
from typing import Any

from stategate.engine.deployment import Deployment
from stategate.engine.views import View
from stategate.engine.words import LONGEST_REPLY
from stategate.gate.changes import Change
from stategate.gate.decide import offered
from stategate.gate.run import Request, Run
from stategate.gate.veil import veil
from stategate.gate.wording import denial_in_words
from stategate.graph.faults import rules_of
from stategate.graph.markers import sensitive_fields
from stategate.graph.rules import Rules
from stategate.jsondata import MAX_CHANGE_SET_BYTES, Json, size_of
from stategate.masking import Mask, masked
from stategate.prompt.transcript import Transcript
from stategate.text import clip

SHOWN_DENIALS = 10


def status_of(view: View, deployment: Deployment) -> Json:
    run = view.run
    rules = rules_of(deployment.agent(run.started.agent).graph)
    is_incomplete = run.ended is not None and run.ended.outcome == "incomplete"
    return {
        "agent": run.started.agent,
        "run": run.id,
        "state": run.state,
        "path": list(run.path),
        "spent": run.spent.model_dump(mode="json"),
        "limits": run.budget.model_dump(mode="json"),
        "frozen": run.frozen is not None,
        "freeze": run.frozen and run.frozen.model_dump(mode="json", exclude={"kind"}),
        "pending": run.request and pending_of(run, run.request, veil(rules, run)),
        "effects": _effects(run),
        "commits": run.commits,
        "unfinished": _mask(run, run.ended.reason) if run.ended and is_incomplete else None,
        "offered": _offered(run, rules),
        "denials": [
            {"tool": each.tool, "rule": each.rule, "reason": _mask(run, denial_in_words(each))}
            for each in run.denials[-SHOWN_DENIALS:]
        ],
        "listening": run.listening_until is not None,
        "reply": _mask(run, clip(run.reply, LONGEST_REPLY)) or None,
        "turns": run.turns,
        "signed": deployment.approvers.signed,
        **_for_people(run, rules, deployment),
        **_context(view.transcript),
    }


def _for_people(run: Run, rules: Rules, deployment: Deployment) -> Json:
    """Keys that most runs never have, and that take no room in their histories."""
    is_unsure = any(each.status == "unknown" for each in run.effects)
    if not (run.requests or run.freezes or is_unsure or run.started.proposer):
        return {}
    fields = sensitive_in(rules)
    return {
        **({"proposer": run.started.proposer} if run.started.proposer else {}),
        "link": deployment.link_to(run),
        "notice_error": run.unnoticed[-1].error if run.unnoticed and not run.ended else None,
        "sealing": {"key": deployment.seal_key, "fields": fields} if fields else None,
    }


@cache
def sensitive_in(rules: Rules) -> list[str]:
    models = [*(each.tool for each in rules.infos), *rules.facts.values()]
    return sorted({name for each in models for name in sensitive_fields(each)})


def _offered(run: Run, rules: Rules) -> list[str]:
    is_open = run.state in rules.nodes and not (run.ended or run.frozen or run.sending)
    return [each.name for each in offered(rules, run)] if is_open else []


def _context(transcript: Transcript) -> Json:
    if (use := transcript.use) is None:
        return {}
    return {
        "context": use.model_dump() | {"level": use.level, "compactions": transcript.compactions}
    }


def result_of(run: Run) -> Json:
    if run.ended is None:
        raise ValueError("the run has not ended")
    changes = _changes(_mask(run, run.changes))
    while len(changes) > 1 and size_of(changes) > 2 * MAX_CHANGE_SET_BYTES:
        changes = changes[len(changes) // 2 :]  # the receipts have them all
    output = run.ended.output
    if size_of(output) > MAX_CHANGE_SET_BYTES:
        output = {"omitted": "the output is too large for Temporal; the journal has it"}
    return {
        "outcome": run.ended.outcome,
        "state": run.state,
        "reason": _mask(run, run.ended.reason),
        "rule": run.ended.rule or None,
        "changes": changes,
        "effects": _effects(run),
        "output": _mask(run, output),
        "spent": run.spent.model_dump(mode="json"),
    }


def pending_of(run: Run, request: Request, mask: Mask) -> Json:
    asked = request.asked
    content = {
        "summary": asked.summary,
        "reasons": list(asked.reasons),
        "effects": [
            {name: each[name] for name in ("tool", "arguments")} for each in request.effects
        ],
        "output": None if run.staged else run.output,
        "origins": run.last.origins if run.last else {},
    }
    return {
        "request": asked.id,
        **mask(content),
        # It was masked value by value. As a whole, a model could make it its secret.
        "sentence": asked.sentence or mask(asked.headline),
        "changes": _changes(mask(request.changes)),
        "expires_at": asked.expires_at.isoformat(),
        "needs": asked.approvers,
        "approved_by": list(request.approvers),
        "roles": list(asked.roles),
        "escalate_to": list(asked.escalate_to),
        "escalate_at": asked.escalate_at and asked.escalate_at.isoformat(),
        "confirmation": asked.confirmation,
    }


def _changes(changes: tuple[Change, ...]) -> list[Json]:
    return [each.model_dump(mode="json", exclude_defaults=True) for each in changes]


def _effects(run: Run) -> list[Json]:
    return [
        {"effect": e.key, "tool": e.tool, "status": e.status, "detail": _mask(run, e.detail)}
        | ({"undoes": e.undoes} if e.undoes else {})
        for e in run.effects
        if not (e.undoes and e.status == "delivered")  # the effect itself says that it is undone
    ]


def _mask(run: Run, value: Any) -> Any:
    return masked(value, run.secrets)
