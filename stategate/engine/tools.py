"""Running a read, or staging a write as a dry run. Both see the run's earlier staged writes."""

import time

from stategate import ledger
from stategate.engine import bodies, subagents
from stategate.engine.step import Step
from stategate.engine.threads import in_body_thread, in_thread
from stategate.engine.toolbox import body_for
from stategate.engine.workspace import (
    NoLongerPossible,
    Outcome,
    Workspace,
    final_denial,
    read_alone,
    rehearse,
)
from stategate.errors import Refusal
from stategate.gate import events as e
from stategate.gate.changes import Json
from stategate.gate.graph import Chat
from stategate.gate.needs import Look, Perform
from stategate.gate.parsing import clip
from stategate.gate.run import Known
from stategate.gate.tools import Signature
from stategate.gate.values import marks
from stategate.gate.way import renumbered, with_results


async def look(step: Step, need: Look) -> None:
    asked: Json = {"tool": need.tool.name, "arguments": need.arguments, "given": need.given}
    try:
        outcome = await _run(step, need.tool, need.arguments, need.given)
    except Refusal as refusal:
        step.add(e.Looked(**asked, refusal=clip(str(refusal), 500)))
    except NoLongerPossible as earlier:
        step.add(earlier.denial)
    else:
        step.add(e.Looked(**asked, result=bodies.recorded(outcome.fact), **marks(outcome.fact)))


async def perform(step: Step, need: Perform) -> None:
    call, began = need.call, time.monotonic()
    try:
        signature = bodies.signature_named(step, str(call.tool))
        outcome = await _run(step, signature, call.arguments)
    except Refusal as refusal:
        step.add(_refused(step, call, clip(str(refusal), 500)))
    except ledger.Unaccountable as fault:
        step.add(final_denial(call, fault, "person" if call.by == "person" else "code"))
    except NoLongerPossible as earlier:
        step.add(earlier.denial)
    else:
        step.add(
            e.Performed(
                tool=str(call.tool),
                result=bodies.recorded(outcome.fact),
                changes=outcome.changes,
                seconds=round(time.monotonic() - began, 4),
                hidden=signature.tool.hidden or None,
                took=_facts_taken(step, signature) or None,
                child=step.order.get("payload", {}).get("child_run"),
                **marks(outcome.fact),
            )
        )
        if signature.tool.__builtin__:
            from stategate.engine.builtins import consequences

            step.add(*consequences(step, bodies.typed_call(signature, call.arguments)))


def _facts_taken(step: Step, tool: Signature) -> tuple[str, ...]:
    body = body_for(step.agent.tools.bodies, tool.tool)
    return tuple(body.facts) if body and tool.kind == "read" else ()


def _refused(step: Step, call: e.Allowed, reason: str) -> e.Denied:
    signature = step.rules.tools.get(str(call.tool))
    in_chat = isinstance(step.rules.nodes[step.run.state].state, Chat)
    # Where the model chose no argument of a read, another turn cannot mend it.
    is_hopeless = not in_chat and call.tool_kind == "read" and not (signature and signature.free)
    by = "code" if is_hopeless and call.by == "model" else call.by
    return e.Denied(
        **call.model_dump(include={"state", "call", "tool", "arguments", "entities"}),
        by=by,
        cause="refused",
        rule="refused",
        reason=reason,
        strike=by == "model" and not in_chat,
    )


async def _run(step: Step, tool: Signature, arguments: Json, given: Json | None = None) -> Outcome:
    with bodies.unfit_data_refused():
        call, run = bodies.typed_call(tool, arguments), step.run
        if tool.tool.__builtin__:
            from stategate.engine.builtins import answer

            fact = await in_body_thread(lambda: answer(step, call))
        elif subagents.subagent_of(step, tool.name):
            fact = subagents.result_of(step, tool, arguments)
        elif not (body := bodies.body_of(step, tool)).uses_db:
            facts = run.facts | {name: Known(each, run.now) for name, each in (given or {}).items()}
            fact = await bodies.call_outside(step, body, call, facts=facts)
        elif any(each.tool_kind == "write" for each in _calls(step)):
            return await in_thread(rehearse, step, lambda w: _dry_run(step, w, tool, arguments))
        else:
            return Outcome(await in_thread(read_alone, step, tool, arguments))
        return Outcome(bodies.checked(tool, fact))


def _calls(step: Step) -> list[e.Allowed]:
    return [each.call for each in (*step.run.staged, step.run.passing) if each]


def _dry_run(step: Step, workspace: Workspace, tool: Signature, arguments: Json) -> Outcome:
    run = step.run
    workspace.redo(run.staged)
    arguments = renumbered(tool, arguments, workspace.results)
    facts = with_results(run.facts, workspace.results)
    if tool.kind == "write" and run.passing:
        return workspace.write(run.passing, arguments, facts, len(run.staged))
    return Outcome(workspace.read(tool, arguments, facts))
