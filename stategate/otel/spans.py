"""What each event is in a trace. Text from users, models or tools goes only into `content`."""

from collections.abc import Mapping
from typing import Any

from opentelemetry.trace import SpanKind

from stategate.gate import events as e
from stategate.gate.run import Run
from stategate.gate.wording import denial_in_words
from stategate.models.settings import vendor_of
from stategate.otel import names as n
from stategate.otel.traces import Span


def span_of(run: Run, event: e.Event, waits: Mapping[str, float]) -> Span | None:
    match event:
        case e.Proposed(key=None):  # a caller's call is no call to a model
            return _chat(event)
        case e.Denied(cause="refused"):
            return _tool(event.tool, {n.ERROR: "refused"}, {n.REASON: event.reason})
        case e.Allowed() | e.Denied():
            return _gate(event)
        case e.Performed():
            result = {n.TOOL_RESULT: event.result}
            return _tool(event.tool, {}, result, seconds=event.seconds, child_run=event.child)
        case e.Looked():
            asked = {n.TOOL_ARGUMENTS: event.arguments, n.TOOL_RESULT: event.result}
            return _tool(event.tool, {n.ERROR: "refused" if event.refusal else None}, asked)
        case e.Delivered():
            effect = next((each for each in run.effects if each.key == event.effect), None)
            error = None if event.status == "delivered" else event.status
            is_undo = True if effect and effect.undoes else None
            status = {n.EFFECT_STATUS: event.status, n.EFFECT_UNDO: is_undo, n.ERROR: error}
            content = {n.REASON: event.detail or None, n.TOOL_RESULT: event.result}
            return _tool(effect.tool if effect else None, status, content)
        case e.Heard():
            return Span("user", {}, {n.INPUT_MESSAGES: _message("user", event.text)})
        case e.Doubted():
            return Span("gate", {n.VERDICT: "ask", n.RULE: event.rule}, {n.REASON: event.reason})
        case e.Settled():
            answer = {n.REQUEST: event.request, n.ANSWER: event.event}
            return Span("approval", answer, seconds=waits.get(event.request, 0))
        case e.Frozen():
            return Span("freeze", {n.BUDGET: event.budget}, {n.REASON: event.reason})
        case e.Committed():
            return Span("commit", {n.CHANGES: len(event.changes)})
        case e.Ended():
            return _root(run, event)
    return None


def known_tool(decision: e.Allowed | e.Denied) -> str | None:
    """The name of a tool that is not offered is whatever the model wrote."""
    is_free_text = isinstance(decision, e.Denied) and decision.cause == "not_offered"
    return None if is_free_text else decision.tool


def model_call(event: e.Proposed) -> dict[str, str]:
    provider = n.NATIVE_PROVIDERS.get(vendor_of(event.model) or "", n.OPENAI)
    return {n.OPERATION: n.CHAT, n.PROVIDER: provider, n.MODEL: event.model}


def _chat(event: e.Proposed) -> Span:
    attributes = model_call(event) | {
        n.INPUT_TOKENS: event.input_tokens,
        n.OUTPUT_TOKENS: event.output_tokens,
        n.CACHED_TOKENS: event.cached_tokens,
        n.COST: float(event.cost),
        n.OFFERED: event.offered,
        n.ERROR: "unreadable_reply" if event.fault else None,
    }
    # Calls show on the gate's spans. Until it has read them, nobody knows what in them is secret.
    reason = "tool_call" if event.calls else "stop"
    said = _message("assistant", event.text, finish_reason=reason) if event.text else None
    name = f"{n.CHAT} {event.model}"
    return Span(name, attributes, {n.OUTPUT_MESSAGES: said}, event.seconds, SpanKind.CLIENT)


def _gate(event: e.Allowed | e.Denied) -> Span:
    attributes: dict[str, Any] = {
        n.VERDICT: "allow",
        n.STATE: event.state,
        n.BY: event.by,
        n.TOOL: known_tool(event),
        n.GUARDS_PASSED: tuple(check.label for check in event.checks if check.passed),
    }
    content: dict[str, Any] = {n.TOOL_ARGUMENTS: event.arguments}
    if isinstance(event, e.Denied):
        attributes |= {n.VERDICT: "deny", n.RULE: event.rule, n.CAUSE: event.cause}
        content[n.REASON] = denial_in_words(event)
    return Span(f"gate {known_tool(event) or ''}".strip(), attributes, content)


def _tool(
    name: str | None, attributes: dict[str, Any], content: dict[str, Any], **more: Any
) -> Span:
    own = {n.OPERATION: n.EXECUTE_TOOL, n.TOOL: name}
    return Span(f"{n.EXECUTE_TOOL} {name or ''}".strip(), own | attributes, content, **more)


def _root(run: Run, event: e.Ended) -> Span:
    started = run.started
    attributes = {
        n.OPERATION: n.INVOKE_AGENT,
        n.PROVIDER: n.OPENAI,
        n.AGENT_VERSION: run.graph,
        n.STATE: run.state,
        n.OUTCOME: event.outcome,
        n.RULE: event.rule or None,
        n.COST: float(run.spent.cost),
        n.ERROR: event.outcome if event.outcome in ("failed", "incomplete") else None,
    }
    given = [{"role": "user", "parts": [{"type": "input", "content": started.input}]}]
    seconds = (run.now - run.facts[started.fact].at).total_seconds()
    content = {n.INPUT_MESSAGES: given, n.REASON: event.reason}
    return Span(f"{n.INVOKE_AGENT} {started.agent}", attributes, content, seconds, is_root=True)


def _message(role: str, text: str, **more: str) -> list[dict[str, Any]]:
    return [{"role": role, "parts": [{"type": "text", "content": text}], **more}]
