"""Other frameworks' agents behind the gate, with a scripted model. Run by `make test-agents`."""

import asyncio
import re
from pathlib import Path

import httpx2
import pytest

from benchmarks.peers.environments import python_with
from samples.refund import seed
from stategate.testing import ScriptedModel, call
from tests.gateway.served import DANA, bearer, served
from workflows.refund import refund

HERE = Path(__file__).parent
SMALL, LARGE = {"amount": "42.50", "reason": "broken"}, {"amount": "780.00", "reason": "dead"}
READS = ("fetch_ticket_details", "query_ledger", "check_policy_limits")


def field(name, told):
    """Each framework wraps a result in its own way."""
    return re.search(rf'"{name}\\*": ?\\*"([^"\\]+)', told)[1]


def small(server, run):
    assert field("verdict", (yield call("execute_refund", **SMALL))) == "denied"
    for tool in READS:
        assert field("verdict", (yield call(tool))) == "done"
    assert server.paid() == []
    assert field("outcome", (yield call("execute_refund", **SMALL))) == "committed"
    assert "made before" in (yield call("execute_refund", **SMALL))
    told = yield call("execute_refund", idempotency_key="again", **SMALL)
    assert field("verdict", told) == "denied"
    yield "Paid."


def large(server, run):
    for tool in READS:
        assert field("verdict", (yield call(tool))) == "done"
    assert field("verdict", (yield call("execute_refund", **LARGE))) == "denied"
    told = yield call("request_supervisor_review", **LARGE)
    wait = call("wait_for_decision", key=field("key", told))
    assert (field("verdict", (yield wait)), server.paid()) == ("waiting", [])
    url, answer = f"{server.url}/api/runs/{run.id}/approve", {"request": field("request", told)}
    httpx2.post(url, json=answer, headers=bearer(DANA), timeout=30).raise_for_status()
    assert field("verdict", (yield wait)) == "done"
    assert "made before" in (yield call("request_supervisor_review", **LARGE))
    yield "Paid."


@pytest.mark.parametrize(
    ("moves", "ticket", "cents"), [(small, "T-1001", 4250), (large, "T-1002", 78000)]
)
@pytest.mark.parametrize("name", ["with_pydantic_ai", "with_langgraph", "with_openai_agents"])
async def test_an_unchanged_agent_pays_once_and_not_early(world, name, moves, ticket, cents):
    python = python_with(HERE / f"{name}.txt", name)
    async with served(world, [refund]) as server:
        seed(world.database)
        run = await server.open("refund", ticket, ticket_id=ticket)
        play = moves(server, run)
        with ScriptedModel(lambda x: play.send(x.messages[-1].text if x.number else None)) as model:
            env = {
                "OPENAI_BASE_URL": model.base_url,
                "OPENAI_API_KEY": "none",
                "MCP_URL": f"{server.url}/mcp/refund",
                "MCP_BEARER": f"Bearer {run.token}",
            }
            agent = await asyncio.create_subprocess_exec(
                python, HERE / f"{name}.py", env=env, stdout=asyncio.subprocess.PIPE
            )
            said, _ = await agent.communicate()
        assert (agent.returncode, said.strip()) == (0, b"Paid.")
        assert server.paid() == [(ticket, cents)]
