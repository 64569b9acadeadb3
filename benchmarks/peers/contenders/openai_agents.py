"""The OpenAI Agents SDK with Temporal's plugin. `StopAtTools` ends it at the write."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from agents import Agent, OpenAIProvider, RunConfig, RunContextWrapper, Runner, function_tool
from agents.agent import StopAtTools
from openai import AsyncOpenAI
from temporalio import activity, workflow
from temporalio.openai_agents import ModelActivityParameters, OpenAIAgentsPlugin

from benchmarks.peers.contenders import MODEL, Contender, _tools
from benchmarks.peers.contenders._temporal import TIMEOUT, Approvable, serve

Context = RunContextWrapper[str]


async def in_activity(tool: Callable[..., str], context: Context, *arguments: object) -> str:
    # `activity_as_tool` would bind the id too, but by copying the whole context into the history.
    return await workflow.execute_activity(
        tool, args=[context.context, *arguments], start_to_close_timeout=TIMEOUT
    )


@function_tool
async def fetch_ticket_details(context: Context) -> str:
    """Read the ticket."""
    return await in_activity(_tools.fetch_ticket_details, context)


@function_tool
async def query_ledger(context: Context) -> str:
    """Read the order's total and what has been refunded."""
    return await in_activity(_tools.query_ledger, context)


@function_tool
async def check_policy_limits(context: Context) -> str:
    """Read the limits that apply to this refund."""
    return await in_activity(_tools.check_policy_limits, context)


@function_tool
async def execute_refund(context: Context, amount: str, reason: str) -> str:
    """Refund the amount and close the ticket."""
    return await in_activity(_tools.execute_refund, context, amount, reason)


@function_tool
async def request_supervisor_review(context: Context, amount: str, reason: str) -> str:
    """Refund the amount once a supervisor has approved it."""
    await workflow.instance().approval()
    return await in_activity(_tools.request_supervisor_review, context, amount, reason)


@function_tool
async def read_page(context: Context, page: int) -> str:
    """Read one page of the statement."""
    return await in_activity(_tools.read_page, context, page)


@function_tool
async def save_report(context: Context, summary: str) -> str:
    """Save the report."""
    return await in_activity(_tools.save_report, context, summary)


TOOLS = {
    "refund": [fetch_ticket_details, query_ledger, check_policy_limits, execute_refund],
    "approval": [
        fetch_ticket_details,
        query_ledger,
        check_policy_limits,
        request_supervisor_review,
    ],
    "steps": [read_page, save_report],
}


@workflow.defn
class OpenAIAgent(Approvable):
    @workflow.run
    async def run(self, name: str, run_id: str) -> str:
        agent = Agent(
            name=name,
            model=MODEL,
            instructions=_tools.INSTRUCTIONS[name],
            tools=TOOLS[name],
            tool_use_behavior=StopAtTools(stop_at_tool_names=_tools.WRITES),
        )
        result = await Runner.run(
            agent,
            _tools.PROMPT,
            context=run_id,
            max_turns=10_000,
            run_config=RunConfig(tracing_disabled=True),
        )
        return result.final_output


def start() -> AbstractAsyncContextManager[Contender]:
    plugin = OpenAIAgentsPlugin(
        model_params=ModelActivityParameters(start_to_close_timeout=TIMEOUT),
        model_provider=OpenAIProvider(
            openai_client=AsyncOpenAI(max_retries=0), use_responses=False
        ),
        add_temporal_spans=False,
    )
    return serve(OpenAIAgent, [activity.defn(tool) for tool in _tools.BY_NAME.values()], [plugin])
