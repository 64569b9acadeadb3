"""The decision on one call, in this order: offered, arguments, origin, guards.

Exactly one transition may match. Anything that goes wrong on the way is a denial.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from stategate.errors import InputError
from stategate.gate import origins
from stategate.gate.bindings import (
    Missing,
    bound_arguments,
    class_for,
    staged_call,
    takes_of,
    without_stand_ins,
)
from stategate.gate.checks import check, renewed
from stategate.gate.events import Allowed, Check, Denied, Proposal
from stategate.gate.needs import Look
from stategate.gate.routes import edges_of, others_for
from stategate.gate.run import Run
from stategate.gate.way import as_then, renumbered, results_of
from stategate.graph.coreschema import takes_none
from stategate.graph.markers import Sensitive, fields_marked, marks
from stategate.graph.parameters import spellings
from stategate.graph.rules import Edge, Rules, fact_of, is_between
from stategate.graph.tools import Tool, ToolInfo
from stategate.graph.values import call_from, call_json
from stategate.jsondata import MAX_CHANGE_SET_BYTES, Digits, Json, load_arguments, size_of
from stategate.text import clip

Decision = Allowed | Denied | Look
By = Literal["model", "code", "person", "recheck"]
_MAX_VALUE = Decimal("1e30")  # so that no sum of values can overflow


def offered(rules: Rules, run: Run) -> tuple[ToolInfo, ...]:
    offers = rules.nodes[run.state].offers
    return tuple(rules.tools[name] for name in offers if name not in run.withdrawn)


def decide(rules: Rules, run: Run, proposal: Proposal) -> Decision:
    """Judge a model's call against the run as it is. A `Look` asks for a fact first."""
    case = _Case(rules, run, "model", run.state, proposal.id, clip(proposal.tool, 64))
    edges = rules.nodes[run.state].offers.get(proposal.tool)
    if not edges or proposal.tool in run.withdrawn:
        return case.deny("not_offered", "not_offered", f"it is not offered in {run.state}")
    try:
        fields, digits = load_arguments(proposal.arguments)
    except InputError as error:
        return case.deny("arguments", "json", f"the arguments cannot be read: {error}")
    return case.judge(edges, fields, digits)


def decide_code_step(rules: Rules, run: Run, state: str = "", by: By = "code") -> Decision:
    """Choose among the code steps that leave the run's state, or this one."""
    decisions = []
    for edge in rules.nodes[state or run.state].code:
        case = _Case(rules, run, by, edge.source, None, edge.tool.name if edge.tool else None)
        decisions.append(case.judge([edge], {}))
    return _one_of(decisions)


def decide_again(rules: Rules, run: Run) -> Decision:
    """Put the next call on the way through its guards again, on fresh facts and today's rules."""
    passed = run.way[run.recheck[0]]
    earlier, then, edges = passed.first, as_then(run, passed), edges_of(rules, passed)
    if not edges and passed.is_staged:
        reason = "the graph has changed and no longer offers it"
        case = _Case(rules, then, "recheck", earlier.state, None, earlier.tool)
        return case.deny("not_offered", "not_offered", reason)
    if not edges:  # its guards have gone with it
        return Allowed(by="recheck", state=earlier.state, event=earlier.event)
    tool = edges[0].tool
    arguments = renumbered(tool, earlier.arguments, results_of(run)) if tool else {}
    for field, bound in tool.bound.items() if tool else ():
        if lead := staged_call(run, bound):  # whose own argument may have followed a key
            arguments[field] = lead.arguments.get(bound.field)
    any_tool = run.is_upgraded and earlier.tool_kind == "write"
    denials = []
    for tried in (edges, *([e] for e in others_for(rules, run, edges[0], any_tool=any_tool))):
        name = tried[0].tool.name if tried[0].tool else None
        case = _Case(rules, then, "recheck", tried[0].source, None, name, fresh=True)
        decision = case.judge(tried, arguments, earlier=earlier)
        if not isinstance(decision, Denied):
            return decision
        denials.append(decision)
    return _with_what_changed(denials[0], earlier)


def _with_what_changed(denial: Denied, earlier: Allowed) -> Denied:
    if not denial.checks:
        return denial
    *passed, failed = denial.checks
    then = next((each.values for each in earlier.checks if each.rule == failed.rule), {})
    was = {name: each for name, each in then.items() if failed.values.get(name, each) != each}
    checks = (*passed, failed.model_copy(update={"was": was or None}))
    return denial.model_copy(update={"checks": checks})


def decide_for_person(
    rules: Rules,
    run: Run,
    edges: Sequence[Edge],
    fields: Json,
    digits: Digits,
    *,
    edited: tuple[str, ...],
    fresh: bool,
) -> Decision:
    """No origin rule applies to the arguments that are `edited`."""
    tool = edges[0].tool.name if edges[0].tool else None
    case = _Case(rules, run, "person", edges[0].source, None, tool, fresh)
    return case.judge(edges, fields, digits, edited=edited)


@dataclass(frozen=True)
class _Case:
    rules: Rules
    run: Run
    by: By
    state: str
    call: str | None
    tool: str | None
    fresh: bool = False  # whether its guards have each fact read again

    def judge(
        self,
        edges: Sequence[Edge],
        fields: Json,
        digits: Digits | None = None,
        *,
        earlier: Allowed | None = None,
        edited: tuple[str, ...] = (),
    ) -> Decision:
        info = edges[0].tool
        if info is None:
            return _one_of([self._through(edge, None, {}, {}) for edge in edges])
        try:
            run = self.run if earlier else renewed(self.rules, self.run, info)
            if isinstance(run, Look):
                return run
            takes = earlier.takes if earlier else takes_of(run, info)
            given = fields if earlier else _with_bound(run, info, fields)
            tool, given = class_for(info.tool, takes), without_stand_ins(given, takes)
            call = call_from(tool, given, digits, aliases=self.by != "person")
            facts = marks(call) | {"arguments": call_json(call, without=tuple(takes or ()))}
            if not earlier:
                _require_room(run, info, facts["arguments"])
            terms: Json = {"value": _value(info, call), "takes": takes or None}
            if earlier:
                terms |= {"origins": earlier.origins, "doubts": earlier.doubts}
            elif isinstance(trust := self._trust(info, call, facts, edited), Denied):
                return trust
            else:
                terms |= trust
        except Exception as error:  # users' validators and serializers run here
            is_ours = isinstance(error, InputError | Missing)
            reason = str(error) if is_ours else f"checking them raised {type(error).__name__}"
            marked = fields_marked(info.tool, Sensitive)
            hidden = (fields.get(key) for name in marked for key in spellings(info.tool, name))
            secrets = tuple(str(each) for each in hidden if each)
            missing = isinstance(error, Missing) or None
            return self.deny("arguments", "arguments", reason, secrets=secrets, missing=missing)
        return _one_of([self._through(edge, call, facts, terms) for edge in edges])

    def _trust(
        self, info: ToolInfo, call: Tool, facts: Json, edited: tuple[str, ...]
    ) -> Json | Denied:
        """Where the arguments came from, and why a person has to see them."""
        sources, unmet = origins.trace(self.rules, self.run, info, call)
        sources |= dict.fromkeys(edited, origins.EDITED)
        rules = {name: info.origins[name] for name in unmet if name not in edited}
        for name, rule in rules.items():
            if rule.otherwise != "ask":
                return self.deny("origin", f"origin:{name}", origins.demand(name, rule), **facts)
        doubts = (*map(origins.demand, rules, rules.values()), *_unsure(info, call))
        return {"origins": sources, "doubts": doubts}

    def deny(self, cause: Any, rule: str, reason: str, **more: Any) -> Denied:
        return Denied(
            **self._common(),
            cause=cause,
            rule=rule,
            reason=reason,
            strike=self.by == "model",
            **more,
        )

    def _common(self, edge: Edge | None = None) -> dict[str, Any]:
        # A turn has paid for its first call. Each further call and each loop of code costs a hop.
        is_further_call = self.by == "model" and self.run.turn is None
        is_code_loop = self.by == "code" and edge is not None and edge.loop
        return {
            "by": self.by,
            "state": self.state,
            "call": self.call,
            "tool": self.tool,
            "hops": int(is_further_call or is_code_loop),
        }

    def _through(self, edge: Edge, call: Tool | None, facts: Json, terms: Json) -> Decision:
        checks: list[Check] = []
        proposed = self.run.proposed_at if self.by in ("recheck", "person") else None
        for guard in edge.guards:
            answer = check(self.rules, self.run, guard, call, fresh=self.fresh, proposed=proposed)
            if isinstance(answer, Look):
                return answer
            checks.append(answer)
            if not answer.passed:
                read = tuple(p.type.__name__ for p in guard.parameters if p.source == "fact")
                hint = f": {guard.says}" if guard.correctable and guard.says else ""
                said = "rules it out" if answer.negated else f"said no{hint}"
                return self.deny(
                    "guard",
                    answer.rule,
                    f"the guard {answer.rule} {said}",
                    checks=checks,
                    withdrawn_until=None if guard.correctable else read,
                    **facts,
                )
        tool = edge.tool
        fact = tool and fact_of(tool)
        lacks = tuple(sorted(edge.together - self.run.visited - {self.tool}))
        return Allowed(
            **self._common(edge),
            **facts,
            **terms,
            event=edge.name,
            moves=not lacks and self.by in ("model", "code"),
            lacks=lacks if lacks and self.by == "model" else None,
            tool_kind=tool.kind if tool else None,
            fact=fact.__name__ if fact else None,
            untrusted=bool(tool and tool.tool.untrusted),
            bound=tuple(tool.bound) if tool and tool.bound and tool.kind == "answer" else None,
            follows=is_between(edge.source) or None,
            checks=tuple(checks),
        )


def _require_room(run: Run, info: ToolInfo, arguments: Json) -> None:
    """Effects and answers are shown whole to an approver, and a bound argument can be any size."""
    is_shown = info.kind in ("effect", "answer")
    if is_shown and size_of([*run.staged_effects, arguments]) > MAX_CHANGE_SET_BYTES:
        raise InputError(f"what is staged would pass its limit of {MAX_CHANGE_SET_BYTES:,} bytes")


def _with_bound(run: Run, info: ToolInfo, fields: Json) -> Json:
    for key in (key for name in info.bound for key in spellings(info.tool, name)):
        if key in fields:
            raise InputError(f"{key}: Extra inputs are not permitted")
    bound = bound_arguments(run, info)
    for name in (name for name, value in bound.items() if value is None):
        # Only a caller's null means "left out". A default must not stand in for a fact.
        if not (info.tool.model_fields[name].is_required() or takes_none(info.tool, name)):
            raise InputError(f"{name}: is bound to a field that has no value")
    return fields | bound


def _value(info: ToolInfo, call: Tool) -> Decimal:
    value = info.value(call) if info.kind in ("write", "effect") else Decimal(0)
    if value > _MAX_VALUE:
        raise InputError(f"{', '.join(info.valued)}: too large to count")
    return value


def _unsure(info: ToolInfo, call: Tool) -> list[str]:
    stated = {name: getattr(call, name) for name in info.confidences}
    return [
        f"the model's {name} is {stated[name]}, below {rule.ask_below}"
        for name, rule in info.confidences.items()
        if stated[name] is None or stated[name] < rule.ask_below
    ]


def _one_of(decisions: list[Decision]) -> Decision:
    """The verdict over all the transitions that could take a call."""
    if len(decisions) == 1:
        return decisions[0]
    if looks := [each for each in decisions if isinstance(each, Look)]:
        return looks[0]
    allowed = [each for each in decisions if isinstance(each, Allowed)]
    denied = [each for each in decisions if isinstance(each, Denied)]
    # A guard that broke might have matched, so its neighbour may not win by default.
    if broken := [each for each in denied if each.checks and each.checks[-1].error]:
        return broken[0]
    if len(allowed) == 1:
        return allowed[0]
    if not allowed:
        return max(denied, key=lambda each: len(each.checks))
    return Denied(
        **allowed[0].model_dump(include={*Denied.model_fields} - {"kind", "checks"}),
        cause="guard",
        rule="ambiguous",
        reason=f"{' and '.join(each.event for each in allowed)} both match, and only one may",
        checks=tuple(each for one in allowed for each in one.checks),
        strike=allowed[0].by == "model",
    )
