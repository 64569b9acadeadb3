"""Faults in an agent's definition. A worker refuses to start with any."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping

from sqlalchemy import MetaData

from stategate.agent.agent import WHAT_BODIES_TAKE, Agent, Body, RunInfo, body_for
from stategate.graph.faults import rules_of
from stategate.graph.markers import Owner, Requester, Tenant, UserWords, fields_marked
from stategate.graph.rules import Rules
from stategate.graph.states import Approval, Chat
from stategate.graph.tools import Fact, Tool, ToolInfo
from stategate.ledger import is_handle
from stategate.storage import Database


def find_faults(
    agent: Agent, rules: Rules, shipped: Mapping[type[Tool], Body], given: Container[type]
) -> Iterator[str]:
    """Extensions have the `shipped` bodies, and fill in parameters of the `given` types."""
    yield from _settings(agent, rules)
    for info in rules.infos:
        body = body_for(agent.tools.bodies, info.tool)
        if body_for(shipped, info.tool):
            if body:
                yield f"{body.place}: {info.name} comes with a body: remove this one"
        elif body and body.subagent:
            yield from _subagent(agent, info, body.subagent)
        else:
            yield from _bodies(agent, rules, info, given)


def _settings(agent: Agent, rules: Rules) -> Iterator[str]:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", agent.name):
        yield "its name is a workflow type: use letters, digits, _ and -"
    if agent.strikes < 1 or agent.max_output_tokens < 1:
        yield "strikes and max_output_tokens have to be at least 1"
    for state in agent.models:
        if state not in rules.nodes:
            yield f"models names {state!r}, which is not a state of {agent.graph.__name__}"
    for name, settings in (("context", agent.context), ("memory", agent.memory)):
        if settings is not None and getattr(settings, "belongs_in", None) != name:
            yield f"{name}= cannot be {settings!r}: write context=Context() or memory=Remember()"
    for mark in (Owner, Requester, Tenant, UserWords) if agent.callers_open_runs else ():
        for name in fields_marked(rules.input, mark):
            yield (
                f"a caller that opens its own run would choose '{name}', which says who the user "
                "is or what they said: remove callers_open_runs, and open runs in your application"
            )
    if not agent.people and any(isinstance(node.state, Chat) for node in rules.nodes.values()):
        yield "it has a Chat state, which needs a user: remove people=False"


def _subagent(agent: Agent, info: ToolInfo, child: Agent) -> Iterator[str]:
    rules, tool, who = rules_of(child.graph), info.tool, f"the subagent {child.name}"
    if info.kind != "read" or not tool.untrusted:
        yield f"{who} does {info.name}: make that a Read with untrusted = True"
    for each in rules.infos:
        if each.kind in ("write", "effect"):
            yield f"{who} may only read, and it has the {each.kind} {each.name}: remove it"
    if child.memory or any(isinstance(n.state, Chat | Approval) for n in rules.nodes.values()):
        yield f"{who} works apart from people: remove its memory, Chat and Approval states"
    needed = {name for name, field in rules.input.model_fields.items() if field.is_required()}
    if not needed <= tool.model_fields.keys() <= rules.input.model_fields.keys():
        yield f"{who} takes {rules.input.__name__}: give {tool.__name__} the same fields"
    for name in (*fields_marked(rules.input, Owner), *fields_marked(rules.input, Tenant)):
        if name in info.free:
            yield f"the model may not choose whose run {who} is: mark '{name}' Bound(...)"
    if agent in with_subagents([child]):
        yield f"{who} calls {agent.name} in turn, which would never end: remove one of them"


def _subagents_of(agent: Agent) -> list[Agent]:
    """Those that its graph calls."""
    found = (body_for(agent.tools.bodies, each.tool) for each in rules_of(agent.graph).infos)
    return [each.subagent for each in found if each and each.subagent]


def with_subagents(agents: Iterable[Agent]) -> list[Agent]:
    found = list(dict.fromkeys(agents))
    for agent in found:
        found += [each for each in dict.fromkeys(_subagents_of(agent)) if each not in found]
    return found


def endpoints_of(agents: Iterable[Agent]) -> list[str]:
    """The endpoints that the agents ask for by name."""
    choices = (each for agent in agents for each in (agent.model, *agent.models.values()))
    return [each for each in choices if isinstance(each, str)]


def metadata_of(agents: Iterable[Agent]) -> list[MetaData]:
    """The tables of these agents and of their subagents."""
    return list(dict.fromkeys(agent.tools.metadata for agent in with_subagents(agents)))


def _bodies(agent: Agent, rules: Rules, info: ToolInfo, given: Container[type]) -> Iterator[str]:
    tools, tool = agent.tools, info.tool
    body = body_for(tools.bodies, tool)
    lookup, undo = body_for(tools.lookups, tool), body_for(tools.undos, tool)
    compensation = body_for(tools.compensations, tool)
    if info.kind == "answer":
        if body:
            yield f"{body.place}: {info.name} is an Answer and has no body: remove it"
    elif body is None:
        yield (
            f"the tool {info.name} has no body: "
            f"add @tools.body to a def {info.name}(call: {tool.__name__}, ...)"
        )
    elif info.kind == "write" and not body.uses_db:
        yield f"{body.place}: a Write works on tables: add a Db or a Session, or make it an Effect"
    elif info.kind == "effect" and body.uses_db:
        yield f"{body.place}: an effect is made after the commit, so it gets no Db: remove it"
    if (lookup or undo or compensation) and info.kind != "effect":
        yield f"{info.name} is no Effect, so it can have no lookup, undo or compensation"
    if lookup and lookup.uses_db:
        yield f"{lookup.place}: a lookup asks the other side, so it gets no Db: remove it"
    if undo and undo.uses_db:
        yield f"{undo.place}: an undo calls the outside: for tables, use @tools.compensation"
    if compensation and not compensation.uses_db:
        yield f"{compensation.place}: a compensation works on tables: add a Db, or make it an undo"
    for each in filter(None, (body, lookup, undo, compensation)):
        for name, kind in list(each.parameters.items())[1:]:
            if issubclass(kind, Fact) and kind not in rules.facts.values():
                yield f"{each.place}: '{name}' is neither the input nor any tool's result"
            elif kind in given and each.uses_db:
                yield f"{each.place}: it takes both a Db and '{name}': make them two tools"
            elif not (
                kind in given or is_handle(kind) or issubclass(kind, Fact | RunInfo | Database)
            ):
                yield f"{each.place}: annotate '{name}' with {WHAT_BODIES_TAKE}"
