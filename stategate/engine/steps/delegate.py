"""A read whose body is another agent. The host runs it; here it gets a budget and is paid for."""

import json
from decimal import Decimal

from sqlalchemy import Connection

from stategate import journal, ledger
from stategate.agent.agent import Agent, body_for
from stategate.engine.protocol import Child, Options
from stategate.engine.step import Step
from stategate.errors import InputError, Refusal
from stategate.gate import events as e
from stategate.gate.budgets import Budget
from stategate.graph.faults import rules_of
from stategate.graph.markers import attachment_fields
from stategate.graph.tools import Fact, ToolInfo
from stategate.jsondata import MAX_RESULT_BYTES, Json, load_object, validate
from stategate.masking import masked


def is_under_way(step: Step) -> bool:
    """Whether the call that the run is at is a subagent's."""
    info = step.run.running and step.rules.tools.get(str(step.run.running.tool))
    body = info and body_for(step.agent.tools.bodies, info.tool)
    return bool(body and body.subagent)


def child_order(step: Step, subagent: Agent, part: float, arguments: Json) -> Child:
    limits, spent, share = step.run.budget, step.run.spent, Decimal(str(part))
    budget = Budget(
        hops=subagent.budget.hops,
        tokens=max(1, int((limits.tokens - spent.tokens) * share)),
        cost=None if limits.cost is None else max(Decimal(0), limits.cost - spent.cost) * share,
    )
    shown = masked(arguments, step.run.secrets)  # for Temporal's history
    own, ceiling = Options.model_validate(step.run.started.options), step.agent.ceiling
    needs_caller = shown != arguments or attachment_fields(rules_of(subagent.graph).input)
    options = Options(
        seed=own.seed,
        model=own.model,
        budget=budget,
        ceiling=own.ceiling,
        inherited=(*own.inherited, *filter(None, [ceiling])),
        caller=(step.run.id, step.before.head.hash) if needs_caller else None,
        people=False,
        patient=not step.run.started.deadline and (step.run.started.people or own.patient),
    )
    chosen = options.model_dump(mode="json", exclude_defaults=True)
    return {"agent": subagent.name, "input": shown, "options": chosen}


def has_reported(step: Step) -> bool:
    return "child_run" in step.order.get("payload", {})


def result_of(step: Step, info: ToolInfo, arguments: Json) -> Fact:
    """Only the typed output leaves the subagent. Its reasons may quote what it read."""
    if not has_reported(step):
        return _earlier(step, info, arguments)
    result = step.order["payload"].get("child") or {"outcome": "failed"}
    if result["outcome"] != "completed" or result["output"] is None or not info.result:
        rule = f" ({result['rule']})" if result.get("rule") else ""
        raise Refusal(f"the subagent gave no answer: its outcome is {result['outcome']}{rule}")
    try:
        output = load_object(json.dumps(result["output"]), MAX_RESULT_BYTES)
        return validate(info.result, *output)
    except InputError:
        raise Refusal(f"the subagent's answer is no {info.result.__name__}") from None


def charge(connection: Connection, step: Step) -> None:
    """Add all that the subagent spent to the run, however it ended."""
    name = step.order.get("payload", {}).get("child_run")
    name = name or f"{step.run.started.workflow_id}/{step.before.head.hash[:12]}"
    try:
        child = journal.find_run(connection, name)
    except InputError:  # it never began
        return
    tokens, cost = ledger.charge(connection, step.run.id, *ledger.spent(connection, child.id))
    step.add(e.Charged(tokens=tokens, cost=cost))


def _earlier(step: Step, info: ToolInfo, arguments: Json) -> Fact:
    """A guard's second look gets the first answer: the gate starts no subagent by itself."""
    kind = info.result
    known = step.run.facts.get(kind.__name__) if kind else None
    asked = known and known.source and (known.source.tool, known.source.arguments)
    is_same = asked == (info.name, arguments)
    if kind and known and is_same and not known.has_expired(kind, step.run.now):
        return known.typed(kind)
    raise Refusal(f"{info.name} is a subagent, and has no current answer to this")
