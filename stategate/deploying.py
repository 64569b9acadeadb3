"""Puts the core and its extensions together, and checks agents against both."""

import os
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

from stategate.agent.agent import Agent
from stategate.agent.approvers import Approvers
from stategate.agent.faults import find_faults, with_subagents
from stategate.context.extension import ContextExtension
from stategate.engine.deployment import Deployment
from stategate.engine.extension import EXTENSIONS, shipped_bodies
from stategate.errors import DefinitionError
from stategate.graph.faults import rules_of
from stategate.graph.rules import Rules
from stategate.memory import MemoryStore
from stategate.memory.extension import MemoryExtension
from stategate.memory.recall import STORES
from stategate.models import Model
from stategate.otel.extension import TelemetryExtension
from stategate.storage import Database

# What is recalled takes room in the prompt, so memory comes before context.
EXTENSIONS[:] = MemoryExtension(), ContextExtension(), TelemetryExtension()

IS_LISTING = ContextVar("is_listing", default=False)  # a command imports worker.py for its agents


def deploy(
    agents: Iterable[Agent], database: Database, memory: MemoryStore | None = None, **options: Any
) -> Deployment:
    """`options` go to `Deployment`. Memory is by default in the same database."""
    agents = with_subagents(agents)
    for agent in agents:
        check_agent(agent)
    deployment = Deployment(agents, database, **options)
    if memory:
        STORES[deployment] = memory
    for each in EXTENSIONS:
        each.on_deploy(deployment)
    return deployment


def deploy_from_env(agents: Iterable[Agent], *, model: Model | None = None) -> Deployment:
    webhook = os.environ.get("STATEGATE_WEBHOOK_URL") or None
    return deploy(
        agents, Database.from_env(), model=model, approvers=Approvers.from_env(), webhook=webhook
    )


def check_agent(agent: Agent) -> Rules:
    rules, given = rules_of(agent.graph), {kind for each in EXTENSIONS for kind in each.gives}
    faults = [*find_faults(agent, rules, shipped_bodies(), given)]
    faults += (fault for each in EXTENSIONS for fault in each.faults(agent, rules))
    if faults:
        raise DefinitionError("\n  ".join([f"the agent {agent.name!r} is faulty:", *faults]))
    return rules
