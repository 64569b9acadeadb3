"""What it means for a run that a body, a `Limit` or an invariant says no."""

from collections.abc import Iterable, Iterator
from decimal import Decimal

from stategate.gate import events as e
from stategate.gate.advance import end, escalate
from stategate.gate.decide import By
from stategate.gate.run import Run
from stategate.graph.rules import Rules
from stategate.graph.states import Chat, Limit
from stategate.text import clip


def refused(rules: Rules, run: Run, call: e.Allowed, refusal: Exception) -> e.Denied:
    info, in_chat = rules.tools.get(str(call.tool)), isinstance(rules.nodes[run.state].state, Chat)
    # Where the model chose no argument of a read, another turn cannot mend it.
    is_hopeless = not in_chat and call.tool_kind == "read" and not (info and info.free)
    by = "code" if is_hopeless and call.by == "model" else call.by
    strike = by == "model" and not in_chat
    return denial_by(call, refusal, by).model_copy(update={"rule": "refused", "strike": strike})


def denial_by(call: e.Allowed, refusal: Exception, by: By) -> e.Denied:
    """Unless it is `by` the model, or a person who edits, it ends the run."""
    return e.Denied(
        **call.model_dump(include={"state", "call", "tool", "arguments", "entities"}),
        by=by,
        cause="refused",
        rule=getattr(refusal, "rule", "refused"),
        reason=clip(str(refusal), 500),
    )


def violated(run: Run, rule: str, reason: str) -> e.Ended:
    return end(
        run, "rejected", f"nothing was written, because {rule} would not hold: {reason}", rule
    )


def limits_on(run: Run, limits: Iterable[Limit]) -> list[Limit]:
    """Hard ones first: no person should be asked for what one of them would stop anyway."""
    return [x for x in sorted(limits, key=lambda x: not x.hard) if x.hard or not run.reviewed]


def counted_by(limit: Limit, rules: Rules, run: Run) -> Iterator[tuple[str, Decimal]]:
    """For each staged call that it covers: whose it is, and how much it counts."""
    for call in (each.call for each in run.staged):
        if issubclass(rules.tools[str(call.tool)].tool, limit.tool):
            amount = abs(Decimal(str(call.arguments[limit.sum] or 0))) if limit.sum else Decimal(1)
            yield str(call.arguments[limit.per]) if limit.per else "", amount


def over(limit: Limit, rules: Rules, run: Run, key: str, total: Decimal) -> e.Doubted | e.Ended:
    whose = f" for {limit.per} {key}" if limit.per else ""
    reason = f"{limit.name}{whose} would be {total}, which is over {limit.at_most}"
    if limit.hard:
        return end(run, "rejected", reason, limit.name)
    return escalate(rules, run, limit.name, reason)
