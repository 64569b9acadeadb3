"""Pydantic AI with `TemporalDurability`. The write is the output tool, so it ends the run."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from pydantic_ai import Agent, RunContext, ToolOutput, UsageLimits
from pydantic_ai.durable_exec.temporal import (
    PydanticAIPlugin,
    PydanticAIWorkflow,
    TemporalDurability,
)
from pydantic_ai.models.openai import OpenAIChatModel
from temporalio import activity, workflow

from benchmarks.peers.contenders import MODEL, Contender, _tools
from benchmarks.peers.contenders._temporal import TIMEOUT, Approvable, serve


def fetch_ticket_details(context: RunContext[str]) -> str:
    """Read the ticket."""
    return _tools.fetch_ticket_details(context.deps)


def query_ledger(context: RunContext[str]) -> str:
    """Read the order's total and what has been refunded."""
    return _tools.query_ledger(context.deps)


def check_policy_limits(context: RunContext[str]) -> str:
    """Read the limits that apply to this refund."""
    return _tools.check_policy_limits(context.deps)


def read_page(context: RunContext[str], page: int) -> str:
    """Read one page of the statement."""
    return _tools.read_page(context.deps, page)


# Tools become activities by themselves; output functions run in the workflow and start their own.
async def execute_refund(context: RunContext[str], amount: str, reason: str) -> str:
    """Refund the amount and close the ticket."""
    return await workflow.execute_activity(
        _tools.execute_refund, args=[context.deps, amount, reason], start_to_close_timeout=TIMEOUT
    )


async def request_supervisor_review(context: RunContext[str], amount: str, reason: str) -> str:
    """Refund the amount once a supervisor has approved it."""
    await workflow.instance().approval()
    return await execute_refund(context, amount, reason)


async def save_report(context: RunContext[str], summary: str) -> str:
    """Save the report."""
    return await workflow.execute_activity(
        _tools.save_report, args=[context.deps, summary], start_to_close_timeout=TIMEOUT
    )


def build(name: str, reads: list[Callable[..., str]], write: Callable[..., object]) -> Agent:
    return Agent(
        OpenAIChatModel(MODEL),
        name=name,
        instructions=_tools.INSTRUCTIONS[name],
        deps_type=str,
        tools=reads,
        output_type=ToolOutput(write, name=write.__name__),
        capabilities=[TemporalDurability()],
    )


AGENTS = {
    "refund": build(
        "refund", [fetch_ticket_details, query_ledger, check_policy_limits], execute_refund
    ),
    "approval": build(
        "approval",
        [fetch_ticket_details, query_ledger, check_policy_limits],
        request_supervisor_review,
    ),
    "steps": build("steps", [read_page], save_report),
}


@workflow.defn
class PydanticAgent(PydanticAIWorkflow, Approvable):
    __pydantic_ai_agents__ = tuple(AGENTS.values())

    @workflow.run
    async def run(self, name: str, run_id: str) -> str:
        unlimited = UsageLimits(request_limit=None)
        return (await AGENTS[name].run(_tools.PROMPT, deps=run_id, usage_limits=unlimited)).output


def start() -> AbstractAsyncContextManager[Contender]:
    writes = [activity.defn(_tools.execute_refund), activity.defn(_tools.save_report)]
    return serve(PydanticAgent, writes, [PydanticAIPlugin()])
