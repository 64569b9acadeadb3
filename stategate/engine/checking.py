"""Faults in an agent's definition. A worker refuses to start with any."""

import re
from collections.abc import Iterable, Iterator

from sqlalchemy import MetaData

from stategate.engine.agent import Agent
from stategate.engine.toolbox import Service, body_for
from stategate.errors import DefinitionError
from stategate.gate.faults import rules_of
from stategate.gate.graph import Approval, Chat
from stategate.gate.rules import Rules
from stategate.gate.tools import Fact, Signature
from stategate.gate.values import Owner, Tenant, fields_marked


def check_agent(agent: Agent) -> Rules:
    rules = rules_of(agent.graph)
    faults = [*_settings(agent, rules), *_context(agent, rules)]
    for signature in rules.signatures:
        if subagent := agent.tools.subagents.get(signature.tool):
            faults += _subagent(agent, signature, subagent.agent)
        elif signature.tool.__builtin__:
            faults += _builtin(agent, signature)
        else:
            faults += _bodies(agent, rules, signature)
    if faults:
        raise DefinitionError("\n  ".join([f"the agent {agent.name!r} is faulty:", *faults]))
    return rules


def _settings(agent: Agent, rules: Rules) -> Iterator[str]:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", agent.name):
        yield "its name is a workflow type: use letters, digits, _ and -"
    if agent.strikes < 1 or agent.max_output_tokens < 1:
        yield "strikes and max_output_tokens have to be at least 1"
    for state in agent.models:
        if state not in rules.nodes:
            yield f"models names {state!r}, which is not a state of {agent.graph.__name__}"
    if agent.express and agent.people:
        yield "express mode is for runs that never wait: add people=False"
    if not agent.people and any(isinstance(node.state, Chat) for node in rules.nodes.values()):
        yield "it has a Chat state, which needs a user: remove people=False"


def _context(agent: Agent, rules: Rules) -> Iterator[str]:
    for state in agent.context.fresh_in if agent.context else ():
        if state not in rules.nodes:
            yield f"fresh_in names {state!r}, which is not a state of {agent.graph.__name__}"
    if agent.memory and not fields_marked(rules.input, Owner):
        yield f"memory belongs to a user: mark a field of {rules.input.__name__} with Owner"
    for name in agent.memory.inputs if agent.memory else ():
        if name not in rules.input.model_fields:
            yield f"it remembers {name!r}, which is not a field of {rules.input.__name__}"


def _builtin(agent: Agent, signature: Signature) -> Iterator[str]:
    needs = getattr(signature.tool, "needs", None)
    if needs == "context" and not agent.shaping:
        yield f"{signature.name} needs the agent to have context=Context()"
    if needs == "memory" and not agent.memory:
        yield f"{signature.name} needs the agent to have memory=Remember()"
    if needs == "web" and not (agent.memory and agent.memory.web):
        yield f"{signature.name} needs the agent to have memory=Remember(web=Tavily())"
    if body := body_for(agent.tools.bodies, signature.tool):
        yield f"{body.place}: {signature.name} comes with a body: remove this one"


def _subagent(agent: Agent, signature: Signature, child: Agent) -> Iterator[str]:
    rules, tool, who = rules_of(child.graph), signature.tool, f"the subagent {child.name}"
    if signature.kind != "read" or not tool.untrusted:
        yield f"{who} does {signature.name}: make that a Read with untrusted = True"
    if body := body_for(agent.tools.bodies, tool):
        yield f"{body.place}: {who} does {signature.name} already"
    for each in rules.signatures:
        if each.kind in ("write", "effect"):
            yield f"{who} may only read, and it has the {each.kind} {each.name}: remove it"
    if child.memory or any(isinstance(n.state, Chat | Approval) for n in rules.nodes.values()):
        yield f"{who} works apart from people: remove its memory, Chat and Approval states"
    needed = {name for name, field in rules.input.model_fields.items() if field.is_required()}
    if not needed <= tool.model_fields.keys() <= rules.input.model_fields.keys():
        yield f"{who} takes {rules.input.__name__}: give {tool.__name__} the same fields"
    for name in (*fields_marked(rules.input, Owner), *fields_marked(rules.input, Tenant)):
        if name in signature.free:
            yield f"the model may not choose whose run {who} is: mark '{name}' Bound(...)"
    if agent in with_subagents([child]):
        yield f"{who} calls {agent.name} in turn, which would never end: remove one of them"


def _subagents_of(agent: Agent) -> list[Agent]:
    """Those that its graph calls."""
    found = (agent.tools.subagents.get(each.tool) for each in rules_of(agent.graph).signatures)
    return [each.agent for each in found if each]


def with_subagents(agents: Iterable[Agent]) -> list[Agent]:
    found = list(dict.fromkeys(agents))
    for agent in found:
        found += [each for each in dict.fromkeys(_subagents_of(agent)) if each not in found]
    return found


def metadata_of(agents: Iterable[Agent]) -> list[MetaData]:
    """The tables of these agents and of their subagents."""
    return list(dict.fromkeys(agent.tools.metadata for agent in with_subagents(agents)))


def _bodies(agent: Agent, rules: Rules, signature: Signature) -> Iterator[str]:
    tools, tool = agent.tools, signature.tool
    body = body_for(tools.bodies, tool)
    lookup, undo = body_for(tools.lookups, tool), body_for(tools.undos, tool)
    compensation = body_for(tools.compensations, tool)
    if signature.kind == "answer":
        if body:
            yield f"{body.place}: {signature.name} is an Answer and has no body: remove it"
    elif body is None:
        yield (
            f"the tool {signature.name} has no body: "
            f"add @tools.body to a def {signature.name}(call: {tool.__name__}, ...)"
        )
    elif signature.kind == "write" and not body.uses_db:
        yield f"{body.place}: a Write works on tables: add a Db or a Session, or make it an Effect"
    elif signature.kind == "effect" and body.uses_db:
        yield f"{body.place}: an effect is made after the commit, so it gets no Db: remove it"
    if (lookup or undo or compensation) and signature.kind != "effect":
        yield f"{signature.name} is no Effect, so it can have no lookup, undo or compensation"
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
            if issubclass(kind, Service) and not agent.memory:
                yield f"{each.place}: '{name}' needs the agent to have memory=Remember()"
            if issubclass(kind, Service) and each.uses_db:
                yield f"{each.place}: it takes both a Db and '{name}': make them two tools"
