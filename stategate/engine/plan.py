"""How a host should run the next step: under which name, where, and for how long."""

import re

from stategate.agent.agent import Body, body_for
from stategate.engine.extension import body_of
from stategate.engine.protocol import Next, StepKind
from stategate.engine.step import Step
from stategate.engine.steps.delegate import child_order
from stategate.engine.steps.notify import due_notice, next_notice_at
from stategate.errors import SetupError
from stategate.gate import needs
from stategate.gate.run import Outgoing, Run
from stategate.jsondata import Json
from stategate.masking import masked
from stategate.models import Model
from stategate.text import clip

STEP_KINDS: dict[type[needs.Need], StepKind] = {
    needs.Propose: "propose",
    needs.Look: "look",
    needs.Perform: "perform",
    needs.Ask: "ask",
    needs.Commit: "commit",
    needs.Deliver: "deliver",
    needs.Unwind: "compensate",
    needs.Compensate: "compensate",
}


def plan(step: Step, need: needs.Need | None) -> Next:
    after: Next = _plan(step, need) if need else _catching_up(step.run)
    # People are told only of what Temporal has kept, and a slow webhook holds up no query.
    is_apart = after["do"] in ("finish", "notify") or after.keys() & {"queue", "child"}
    if step.agent.express and not is_apart:
        after["express"] = True
    return after


def _catching_up(run: Run) -> Next:
    """After a step that was found in the journal. An answer that came in time goes first."""
    until = run.request.asked.expires_at if run.request else run.listening_until
    if until and (until := min(until, run.started.deadline or until)) <= run.now:
        return {"do": "wait", "until": until.isoformat()}
    return {"do": "tick"}


def model_queue(model: Model) -> str:
    return "model." + re.sub(r"[^A-Za-z0-9_.-]", "_", model.name)


def tool_queue(body: Body) -> str:
    return f"tool.{body.tool.__name__}"


def _plan(step: Step, need: needs.Need) -> Next:
    run = step.run
    match need:
        case needs.Finish():
            return {"do": "finish"}
        case needs.Wait():
            if due_notice(step, need):
                return {"do": "notify", "summary": "tell the webhook"}
            times = [each for each in (need.until, next_notice_at(step, need)) if each]
            return {"do": "wait", "until": min(times).isoformat()} if times else {"do": "wait"}
        case needs.Propose():
            return _proposal(step)
        case needs.Look():
            return _tool(step, "look", need.tool.name, need.arguments)
        case needs.Perform():
            return _tool(step, "perform", str(need.call.tool), need.call.arguments)
        case needs.Deliver():
            return _delivery(step, need.effect)
        case needs.Unwind():
            return {"do": "compensate", "summary": f"{need.effect.tool} failed", "local": True}
        case needs.Compensate():
            return {"do": "compensate", "summary": f"compensate {need.effect.tool}", "local": True}
        case needs.Ask():
            return {"do": "ask", "summary": "ask for approval", "local": True}
        case needs.Commit():
            # Never local: the history has to know of a commit before it is tried.
            return {"do": "commit", "summary": f"commit {len(run.staged_changes)} changes"}


def _proposal(step: Step) -> Next:
    after: Next = {"do": "propose", "summary": f"model in {step.run.state}"}
    if deadline := step.run.started.deadline:
        after["until"] = deadline.isoformat()
    try:
        model = step.deployment.model_for(step.agent, step.run)
    except SetupError:  # the step itself reports it
        return after
    after["seconds"] = model.timeout
    if model.per_second and model in step.deployment.models(step.agent):
        after["queue"] = model_queue(model)
    return after


def _delivery(step: Step, effect: Outgoing) -> Next:
    after = _tool(step, "deliver", effect.tool, effect.arguments)
    info = step.rules.tools.get(effect.tool)
    if effect.undoes and info and (undo := body_for(step.agent.tools.undos, info.tool)):
        after |= {"summary": f"undo {after['summary']}", "seconds": undo.limit.seconds}
    return after


def _tool(step: Step, kind: StepKind, name: str, arguments: Json) -> Next:
    words = (str(each) for each in arguments.values() if isinstance(each, str | int))
    short = (word for word in words if re.fullmatch(r"[\w.@+-]{1,40}", word))
    summary = " ".join([name, *masked(list(short), step.run.secrets)])
    after: Next = {"do": kind, "summary": clip(summary, 80)}
    info = step.rules.tools.get(name)
    body = info and body_of(step.agent, info.tool)
    if body and body.subagent:
        if kind == "perform":
            after["child"] = child_order(step, body.subagent, body.share, arguments)
    elif body:
        after["seconds"] = body.timeout.total_seconds()
        if body.per_second:
            after["queue"] = tool_queue(body)
        elif body.local and kind != "deliver":
            after["local"] = True
    return after
