"""LangGraph's standard agent with its SQLite checkpointer. `return_direct` ends it at the write."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command, interrupt

from benchmarks.peers.contenders import MODEL, Contender, _checkpoints, _tools
from benchmarks.peers.flows import Flow


@dataclass
class Context:
    run_id: str


@tool
def fetch_ticket_details(runtime: ToolRuntime[Context]) -> str:
    """Read the ticket."""
    return _tools.fetch_ticket_details(runtime.context.run_id)


@tool
def query_ledger(runtime: ToolRuntime[Context]) -> str:
    """Read the order's total and what has been refunded."""
    return _tools.query_ledger(runtime.context.run_id)


@tool
def check_policy_limits(runtime: ToolRuntime[Context]) -> str:
    """Read the limits that apply to this refund."""
    return _tools.check_policy_limits(runtime.context.run_id)


@tool(return_direct=True)
def execute_refund(amount: str, reason: str, runtime: ToolRuntime[Context]) -> str:
    """Refund the amount and close the ticket."""
    return _tools.execute_refund(runtime.context.run_id, amount, reason)


@tool(return_direct=True)
def request_supervisor_review(amount: str, reason: str, runtime: ToolRuntime[Context]) -> str:
    """Refund the amount once a supervisor has approved it."""
    interrupt({"amount": amount})
    return _tools.request_supervisor_review(runtime.context.run_id, amount, reason)


@tool
def read_page(page: int, runtime: ToolRuntime[Context]) -> str:
    """Read one page of the statement."""
    return _tools.read_page(runtime.context.run_id, page)


@tool(return_direct=True)
def save_report(summary: str, runtime: ToolRuntime[Context]) -> str:
    """Save the report."""
    return _tools.save_report(runtime.context.run_id, summary)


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


@asynccontextmanager
async def start() -> AsyncIterator[Contender]:
    path = _checkpoints.create()
    model = ChatOpenAI(model=MODEL, use_responses_api=False, max_retries=0)
    async with AsyncSqliteSaver.from_conn_string(str(path)) as checkpointer:
        agents = {
            name: create_agent(
                model,
                tools,
                system_prompt=_tools.INSTRUCTIONS[name],
                context_schema=Context,
                checkpointer=checkpointer,
            )
            for name, tools in TOOLS.items()
        }

        async def invoke(agent: str, given: object, run_id: str) -> object:
            return await agents[agent].ainvoke(
                given,
                {"configurable": {"thread_id": run_id}},
                context=Context(run_id),
                durability="sync",  # As for all the others, a step is saved before the next starts.
            )

        async def run(flow: Flow, run_id: str) -> object:
            opening = {"messages": [{"role": "user", "content": _tools.PROMPT}]}
            return await invoke(flow.agent, opening, run_id)

        approve = partial(invoke, "approval", Command(resume=True))
        yield Contender(run, partial(_checkpoints.history, path, "thread_id"), approve)
