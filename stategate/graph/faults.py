"""Faults in a graph's definition, each with its place and its fix."""

import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from functools import cache
from graphlib import CycleError, TopologicalSorter

from stategate.errors import DefinitionError
from stategate.graph.guards import Parameter
from stategate.graph.machine import Graph
from stategate.graph.markers import (
    Bound,
    Confidence,
    Origin,
    Trusted,
    UserWords,
    Value,
    attachment_fields,
    marker,
    markers_of,
    models_in,
)
from stategate.graph.rules import ANSWERS, ESCALATE, FAIL, Edge, Node, Rules, fact_of, is_between
from stategate.graph.sentences import sentence_faults
from stategate.graph.shapes import fact_faults, tool_faults
from stategate.graph.states import Approval, Chat, Commit
from stategate.graph.tools import Fact, ToolInfo, info_of, is_staged_tool, is_tool

_RESERVED = {*dir(Graph), "model", "state_field", "history_values"} - {"send", "prepare"}


@cache
def rules_of(graph: type[Graph]) -> Rules:
    """The graph's rules, or a `DefinitionError` that lists all its faults."""
    rules = Rules(graph)
    if faults := find_faults(rules):
        raise DefinitionError("\n  ".join([f"{graph.__name__} is faulty:", *faults]))
    return rules


def find_faults(rules: Rules) -> list[str]:
    faults = [*_names(rules), *_paths(rules), *_cycles(rules), *_attachments(rules)]
    for name, node in rules.nodes.items():
        faults += [f"{node.state.place}: {name} {fault}" for fault in _state(rules, node)]
        for edge in node.edges:
            faults += [f"{edge.place}: {edge.name} {fault}" for fault in _edge(rules, node, edge)]
    for each in rules.infos:
        faults += [f"tool {each.name} {fault}" for fault in _tool(rules, each)]
    for name, fact in rules.facts.items():
        if issubclass(fact, Fact) and not is_tool(fact):
            faults += [f"fact {name} {fault}" for fault in fact_faults(fact)]
    return list(dict.fromkeys(faults))


def _names(rules: Rules) -> Iterator[str]:
    if not (isinstance(rules.input, type) and issubclass(rules.input, Fact)):
        yield "input has to be a subclass of Fact"
    for each in rules.infos:
        if rules.tools[each.name] is not each:
            yield f"two tools are named {each.name}: rename one"
        fact = fact_of(each)
        if fact and rules.facts[fact.__name__] is not fact:
            yield f"two facts are named {fact.__name__}: rename one"
        if fact and fact.__name__ == rules.input.__name__:
            yield f"{each.name} would overwrite the input: give its result a class of its own"
    for name in dict.fromkeys([*rules.nodes, *(edge.name for edge in rules.edges)]):
        if name in _RESERVED:
            yield f"the name {name} is python-statemachine's own: choose another"
    for name in dir(rules.graph):
        hook = re.match(r"(on|before|after)_|prepare_event", name)
        if hook and name not in {edge.name for edge in rules.edges}:
            yield f"{name} is a callback, and a graph runs none: make it a guard or a code step"


def _attachments(rules: Rules) -> Iterator[str]:
    for each in rules.infos:
        for name in attachment_fields(each.tool):
            if name in each.free:
                yield f"tool {each.name} lets the model name a file as {name}: make it Bound"
    is_fact = isinstance(rules.input, type) and issubclass(rules.input, Fact)
    for name in attachment_fields(rules.input) if is_fact else ():
        if UserWords in markers_of(rules.input)[name]:
            yield f"the input's {name} is a file, and not the user's words: remove UserWords"


def _paths(rules: Rules) -> Iterator[str]:
    reached = rules.reachable([rules.initial])
    ending = {n for n, node in rules.nodes.items() if node.state.ends or type(node.state) is Chat}
    while more := {edge.source for edge in rules.edges if edge.target in ending} - ending:
        ending |= more
    for name, node in rules.nodes.items():
        if is_between(name):
            continue
        if name not in reached:
            yield f"{node.state.place}: {name} cannot be reached: add a transition, or remove it"
        elif name not in ending:
            yield f"{node.state.place}: {name} cannot be left: add a way to a final state"


def _cycles(rules: Rules) -> Iterator[str]:
    ahead = {n: [e.target for e in node.edges if not e.loop] for n, node in rules.nodes.items()}
    try:
        TopologicalSorter(ahead).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        back = next(e for e in rules.nodes[cycle[-2]].edges if e.target == cycle[-1] and not e.loop)
        yield (
            f"{back.place}: {' -> '.join(cycle)} is a cycle that is not declared: "
            "add loop=True to the transition that goes back"
        )


def _state(rules: Rules, node: Node) -> Iterator[str]:
    state = node.state
    if node.code and (node.offers or isinstance(state, Chat)):
        yield "has both code steps and a model's turn: split it into two states"
    if not (node.code or node.offers or state.ends or isinstance(state, Chat | Approval)):
        yield "offers no tool and has no code step: add one (escalate is taken only at a commit)"
    if state.ends and any((each.name, each.by) != (FAIL, "gate") for each in node.edges):
        yield "is final, so only fail = STATE.to(...), with no call= or when=, may leave it"
    if state.tries is not None and state.tries < 1:
        yield "needs tries of at least 1"
    if (state.outcome or state.output) and not state.ends:
        yield "has an outcome or an output but is not final: add final=True"
    if state.output and state.output not in rules.facts.values():
        yield f"gives out {state.output.__name__}, which no tool returns"
    if isinstance(state, Approval):
        for event in ("approve", "reject", "expire"):
            if not node.edge(event):
                yield f"has no transition named {event}: add {event} = {state.id}.to(...)"
        if state.approvers < 1 or state.expires.total_seconds() <= 0:
            yield "needs at least one approver and some time to answer"
        if state.escalate_to and not (state.escalate_after and state.roles):
            yield "has escalate_to, which needs roles and escalate_after"
    for limit in state.limits if isinstance(state, Commit) else ():
        staged = (each.tool for each in rules.infos if each.kind in ("write", "effect"))
        counted = [tool for tool in staged if issubclass(tool, limit.tool)]
        if not counted:
            yield f"limits {limit.tool.__name__}, which is not a write or effect of this graph"
        for field in (limit.per, limit.sum):
            if field and field not in limit.tool.model_fields:
                yield f"has the limit {limit.name}, but its tool has no argument '{field}'"
            elif any(field in _from_effects(rules, info_of(each)) for each in counted):
                yield f"has the limit {limit.name}, and '{field}' is known only after the commit"


def _edge(rules: Rules, node: Node, edge: Edge) -> Iterator[str]:
    target = rules.nodes[edge.target].state
    if any(other.name == edge.name and other.target != edge.target for other in node.edges):
        yield f"leads from {edge.source} to two states: give each transition its own name"
    if is_between(edge.target) and sum(each.name == edge.name for each in node.edges) > 1:
        yield "has then=, so it needs a name of its own"
    if edge.by == "gate":
        if edge.tool or edge.guards:
            yield "is taken by the gate itself: remove its call=, run= and when="
        if edge.name == ESCALATE and not isinstance(target, Approval):
            yield "has to lead to an Approval"
        if edge.name == FAIL and isinstance(node.state, Commit):
            if isinstance(target, Commit | Approval):
                yield "has nothing staged, so it cannot lead to a Commit or an Approval"
        elif edge.name not in (*ANSWERS, ESCALATE):
            yield f"leaves an Approval, so it has to be named one of {', '.join(ANSWERS)}"
        if edge.name in ("reject", "expire", "revise") and isinstance(target, Commit | Approval):
            yield "drops what was staged, so it cannot lead to a Commit or an Approval"
        if edge.name == "approve" and isinstance(target, Approval):
            yield "leads to another Approval: use one, with approvers=2"
    for guard in edge.guards:
        for each in guard.parameters:
            if each.source == "fact" and each.type not in rules.facts.values():
                yield f"has the guard {guard.name}, which reads {_unreadable(each.type)}"
            if fault := never_given(rules, each):
                yield f"has the guard {guard.name}, {fault}"
    if edge.tool:
        yield from _call(rules, node, edge, edge.tool)


def never_given(rules: Rules, parameter: Parameter) -> str | None:
    """An `Earlier` that is always empty would let everything through."""
    for kind in parameter.type if parameter.source == "earlier" else ():
        if not any(map(replace(parameter, type=kind).given_by, rules.infos)):
            return f"whose Earlier[{kind.__name__}] is no write, effect or write's result here"
    return None


def _unreadable(kind: type) -> str:
    name = kind.__name__
    if is_tool(kind):
        return (
            f"{name}. A guard sees only its own transition's call: use Earlier[{name}] for others"
        )
    return (
        f"{name}. That is not this call, the input or any tool's result: "
        "add its read, or use Fetched(...)"
    )


def _call(rules: Rules, node: Node, edge: Edge, tool: ToolInfo) -> Iterator[str]:
    if edge.together and (tool.kind != "read" or edge.guards or len(node.offers[tool.name]) > 1):
        yield "lists several tools: they have to be reads, without when=, offered here only once"
    if edge.by == "code" and any(tool.tool.model_fields[each].is_required() for each in tool.free):
        how = "has then=" if is_between(edge.source) else "is a code step"
        yield f"{how}, so nobody chooses {tool.name}'s arguments: mark each Bound(...)"
    if tool.kind not in ("write", "effect"):
        return
    staging = rules.reachable([edge.target], lambda e: _keeps_staged(rules, e))
    if not any(_is_commit(rules, name) for name in staging):
        yield f"stages {tool.name}, and nothing commits it: lead it to a Commit state"
    for last in (
        edge,
        *(e for e in rules.edges if e.source in staging and _keeps_staged(rules, e)),
    ):
        commits = _is_commit(rules, last.target)
        if last.name == "approve" and last.by == "gate" and not commits:
            yield f"stages {tool.name}, so approve has to lead from {last.source} to a Commit"
        unasked = commits and last.by != "gate" and not rules.nodes[last.source].edge(ESCALATE)
        if unasked and tool.may_ask:
            source = last.source.partition(".")[0]
            yield f"may need a person: add escalate = {source}.to(AN_APPROVAL)"


def _tool(rules: Rules, tool: ToolInfo) -> Iterator[str]:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool.name):
        yield "needs a name of at most 64 ASCII letters, digits and underscores"
    yield from sentence_faults(tool, rules.facts)
    if tool.kind == "read" and tool.result is None:
        yield "does not say what it returns: subclass Read[SomeFact]"
    if tool.result and not issubclass(tool.result, Fact):
        yield f"returns {tool.result.__name__}, which has to be a subclass of Fact"
    if tool.may_ask and tool.kind not in ("write", "effect"):
        yield "commits nothing, so it cannot be sent to a person: deny instead"
    yield from tool_faults(tool)
    for name, bound in tool.bound.items():
        is_staged = is_staged_tool(bound.fact) and info_of(bound.fact) in rules.infos
        if not (is_staged or bound.fact in rules.facts.values()):
            yield f"binds '{name}' to {bound.fact.__name__}, which is no input and no tool's result"
        elif bound.field not in bound.fact.model_fields:
            yield f"binds '{name}' to {bound.fact.__name__}.{bound.field}, which does not exist"
    for name in _from_effects(rules, tool) & {*tool.valued, *tool.origins, *tool.confidences}:
        yield f"has a marker on '{name}', which may be known only after the commit: remove it"
    for name, origin in tool.origins.items():
        known = (UserWords, Trusted, *rules.facts.values())
        if not origin.sources or any(source not in known for source in origin.sources):
            yield f"takes '{name}' from an unknown origin: name UserWords, Trusted or a fact"
    for name in (*tool.valued, *tool.confidences):
        types = [each for each in markers_of(tool.tool)[name] if isinstance(each, type)]
        if str in types or not {int, float, Decimal}.intersection(types):
            yield f"marks '{name}' as a Value or a Confidence, so it has to be a number"
    for nested in models_in(tool.tool)[1:]:
        for name, found in markers_of(nested).items():
            if Value in found or any(marker(found, kind) for kind in (Bound, Origin, Confidence)):
                yield f"has a marker on {nested.__name__}.{name}: move it to a field of the tool"


def _from_effects(rules: Rules, tool: ToolInfo) -> set[str]:
    """The arguments of an effect that are bound to the result of one."""
    results = [each.result for each in rules.infos if each.kind == tool.kind == "effect"]
    return {name for name, bound in tool.bound.items() if bound.fact in results}


def _is_commit(rules: Rules, state: str) -> bool:
    return isinstance(rules.nodes[state].state, Commit)


def _keeps_staged(rules: Rules, edge: Edge) -> bool:
    """Whether changes that were staged before this edge's source are still staged on it."""
    drops = edge.by == "gate" and edge.name in ("reject", "expire", "revise")
    return not drops and not _is_commit(rules, edge.source)
