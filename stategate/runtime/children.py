"""Calling an agent from one of the user's own workflows."""

from typing import Any

from temporalio import workflow

from stategate.agent.agent import Agent
from stategate.engine.reports import Result
from stategate.graph.tools import Fact
from stategate.graph.values import fact_json


async def run_child(agent: Agent | str, input: Fact, **options: Any) -> Result:
    """Run an agent as a child workflow. `options` go to Temporal's `execute_child_workflow`."""
    # Temporal's default terminates it with its parent, perhaps between a commit and its effect.
    options.setdefault("parent_close_policy", workflow.ParentClosePolicy.REQUEST_CANCEL)
    name = agent if isinstance(agent, str) else agent.name
    result = await workflow.execute_child_workflow(name, fact_json(input), **options)
    return Result.model_validate(result)
