"""Running a read, or staging a write as a dry run. Both see the run's earlier staged writes."""

import time

from stategate import ledger
from stategate.agent.agent import body_for
from stategate.attachments.attachment import carried_by
from stategate.engine import bodies
from stategate.engine.extension import EXTENSIONS
from stategate.engine.step import Step
from stategate.engine.steps import delegate
from stategate.engine.workspace import NoLongerPossible, Outcome, Workspace, read_alone, rehearse
from stategate.errors import Refusal
from stategate.gate import events as e
from stategate.gate.needs import Look, Perform
from stategate.gate.refusals import denial_by, refused
from stategate.gate.run import Known
from stategate.gate.way import renumbered, with_results
from stategate.graph.markers import marks
from stategate.graph.tools import ToolInfo
from stategate.jsondata import Json
from stategate.storage.threads import in_thread
from stategate.text import clip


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
        info = bodies.tool_named(step, str(call.tool))
        outcome = await _run(step, info, call.arguments)
        files = carried_by(outcome.fact) if info.kind == "read" else ()
    except Refusal as refusal:
        step.add(refused(step.rules, step.run, call, refusal))
    except ledger.Unaccountable as fault:
        step.add(denial_by(call, fault, "person" if call.by == "person" else "code"))
    except NoLongerPossible as earlier:
        step.add(earlier.denial)
    else:
        step.add(
            e.Performed(
                tool=str(call.tool),
                result=bodies.recorded(outcome.fact),
                changes=outcome.changes,
                value=info.value_in(outcome.fact),
                seconds=round(time.monotonic() - began, 4),
                hidden=info.tool.hidden or None,
                took=_facts_taken(step, info) or None,
                attachments=files or None,
                child=step.order.get("payload", {}).get("child_run"),
                **marks(outcome.fact),
            )
        )
        made = bodies.typed_call(info, call.arguments)
        step.add(*(event for each in EXTENSIONS for event in each.after_call(step, made)))


def _facts_taken(step: Step, tool: ToolInfo) -> tuple[str, ...]:
    body = body_for(step.agent.tools.bodies, tool.tool)
    return tuple(body.facts) if body and tool.kind == "read" else ()


async def _run(step: Step, tool: ToolInfo, arguments: Json, given: Json | None = None) -> Outcome:
    with bodies.unfit_data_refused():
        call, run = bodies.typed_call(tool, arguments), step.run
        if (body := bodies.body_for_call(step, tool)).subagent:
            fact = delegate.result_of(step, tool, arguments)
        elif not body.uses_db:
            facts = run.facts | {name: Known(each, run.now) for name, each in (given or {}).items()}
            fact = await bodies.call_outside(step, body, call, facts=facts)
        elif any(each.tool_kind == "write" for each in _calls(step)):
            return await in_thread(rehearse, step, lambda w: _dry_run(step, w, tool, arguments))
        else:
            return Outcome(await in_thread(read_alone, step, tool, arguments))
        return Outcome(bodies.checked(tool, fact))


def _calls(step: Step) -> list[e.Allowed]:
    return [each.call for each in (*step.run.staged, step.run.passing) if each]


def _dry_run(step: Step, workspace: Workspace, tool: ToolInfo, arguments: Json) -> Outcome:
    run = step.run
    workspace.redo(run.staged)
    arguments = renumbered(tool, arguments, workspace.results)
    facts = with_results(run.facts, workspace.results)
    if tool.kind == "write" and run.passing:
        return workspace.write(run.passing, arguments, facts, len(run.staged))
    return Outcome(workspace.read(tool, arguments, facts))
