import asyncio
import json
import re
from uuid import UUID, uuid4

import jsonschema
import pytest
from pydantic import Field
from temporalio.client import WorkflowHandle, WorkflowUpdateFailedError
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from stategate import Agent, Answer, Approvers, Fact, Graph, allow
from stategate.gateway import limits
from tests.gateway.served import APPLICATION, DANA, OLGA, Caller, bearer, served, server_on
from workflows.refund import refund

SMALL, LARGE = {"amount": "42.50", "reason": "broken"}, {"amount": "780.00", "reason": "dead"}


def refusal(response):
    assert response.json()["error"]
    return response.status_code, response.json()["code"]


async def test_a_caller_pays_the_small_refund_once_and_not_early(refunds):
    run = await refunds.open("refund", "small", ticket_id="T-1001")
    early = await run.call("execute_refund", "early", **SMALL)
    assert (early["verdict"], early["offered"]) == ("denied", ["fetch_ticket_details"])
    ticket = await run.call("fetch_ticket_details", "ticket")
    assert ticket["result"]["order_id"] == "O-1001"
    offer = (await refunds.get(run.token, f"/runs/{run.id}/tools")).json()
    assert [each["name"] for each in offer["tools"]] == ticket["offered"]
    await run.call("query_ledger")
    assert "execute_refund" in (await run.call("check_policy_limits"))["offered"]
    assert await run.call("execute_refund", "early", **SMALL) == early
    assert refunds.paid() == []

    first, *twins = await asyncio.gather(
        *(run.call("execute_refund", "pay", **SMALL) for _ in "123")
    )
    assert (first["verdict"], first["outcome"], first["offered"]) == ("done", "committed", [])
    assert twins == [first, first]
    assert await run.call("execute_refund", "pay", **SMALL) == first
    assert await run.call("fetch_ticket_details", "ticket") == ticket
    assert (await run.call("execute_refund", "again", **SMALL))["verdict"] == "denied"
    assert "made before" in (await run.call("execute_refund", **SMALL))["reason"]
    assert refunds.paid() == [("T-1001", 4250)]
    assert (await refunds.get(APPLICATION, f"/runs/{run.id}")).json()["outcome"] == "committed"

    start = {"agent": "refund", "id": run.id, "input": {"ticket_id": "T-1001"}}
    again = await refunds.post(APPLICATION, "/runs", proposer="caller", **start)
    assert (again.status_code, again.json()["token"]) == (200, run.token)
    assert await run.call("execute_refund", "pay", **SMALL) == first
    assert refusal(await refunds.post(APPLICATION, "/runs", **start)) == (409, "id_in_use")


async def test_the_large_refund_waits_for_an_approver_on_any_server(refunds):
    run = await (await refunds.open("refund", "large", ticket_id="T-1002")).look_first()
    waiting = await run.call("request_supervisor_review", "ask", **LARGE)
    assert (waiting["verdict"], waiting["offered"]) == ("waiting", [])
    assert (await run.call("execute_refund", **SMALL))["verdict"] == "denied"
    path, answer = f"/runs/{run.id}", {"request": waiting["request"]}

    assert refusal(await refunds.post(run.token, f"{path}/approve", by="dana", **answer))[0] == 403
    assert refusal(await refunds.post(run.token, f"{path}/say", text="yes"))[0] == 403
    assert (
        refusal(await refunds.post(APPLICATION, f"{path}/approve", by="dana", **answer))[0] == 403
    )
    assert refusal(await refunds.post(DANA, f"{path}/approve", by="olga", **answer))[0] == 403
    assert refusal(await refunds.post(DANA, f"{path}/approve", sealed="x", **answer))[0] == 400
    assert refusal(await refunds.post(OLGA, f"{path}/approve", **answer))[0] == 404
    assert (await refunds.get(OLGA, "/pending")).json() == {"total": 0, "runs": []}
    [listed] = (await refunds.get(DANA, "/pending")).json()["runs"]
    assert (listed["id"], listed["request"]) == (run.id, waiting["request"])
    assert refunds.paid() == []

    async with server_on(refunds.world, [refund]) as other:
        decided = asyncio.create_task(other.get(run.token, f"{path}/calls", key="ask", wait=30))
        assert (await refunds.post(DANA, f"{path}/approve", **answer)).status_code == 200
        assert (await decided).json()["verdict"] == "done"
        assert (
            await Caller(other, run.id, run.token).call("request_supervisor_review", "ask", **LARGE)
            == waiting
        )
    assert refunds.paid() == [("T-1002", 78000)]


async def test_a_flood_of_calls_keeps_no_approver_out(refunds, monkeypatch):
    run = await (await refunds.open("refund", "flood", ticket_id="T-1002")).look_first()
    request = (await run.call("request_supervisor_review", **LARGE))["request"]
    path, sent, may_go = f"/runs/{run.id}", [], asyncio.Event()
    send = WorkflowHandle.execute_update

    async def crowded(handle, name, *given, **options):
        """Holds calls on their way, and turns the first answer away as Temporal does."""
        sent.append(name)
        if name == "propose":
            await may_go.wait()
        elif sent.count(name) == 1:
            raise WorkflowUpdateFailedError(ApplicationError("no", type="UnprocessedUpdate"))
        return await send(handle, name, *given, **options)

    monkeypatch.setattr(WorkflowHandle, "execute_update", crowded)
    monkeypatch.setattr(limits, "MAX_CALLS_OF_A_RUN", 3)
    calls = [asyncio.create_task(refunds.post(run.token, f"{path}/calls", tool=x)) for x in "abcd"]
    [refused], held = await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
    assert refusal(refused.result()) == (429, "busy")
    assert (await refunds.post(DANA, f"{path}/approve", request=request)).status_code == 200
    assert sent == ["propose", "approve", "approve"]
    may_go.set()
    assert [(await each).json()["verdict"] for each in held] == ["denied"] * 3
    assert (refunds.paid(), refunds.gateway.limits._turns) == ([("T-1002", 78000)], {})


async def test_an_answer_that_is_sent_again_does_not_meet_the_next_request(refunds):
    run = await (await refunds.open("refund", "again", ticket_id="T-1002")).look_first()
    path, edit = f"/runs/{run.id}", {"arguments": {"amount": "600.00"}}
    assert refusal(await refunds.post(DANA, f"{path}/approve")) == (409, "refused")
    await run.call("request_supervisor_review", **LARGE)
    assert (await refunds.post(DANA, f"{path}/revise", **edit)).status_code == 200
    request = (await refunds.get(DANA, path, wait=30)).json()["pending"]["request"]
    assert "name the `request`" in (await refunds.post(DANA, f"{path}/approve")).json()["error"]
    assert refunds.paid() == []
    assert (await refunds.post(DANA, f"{path}/approve", request=request)).status_code == 200


async def test_a_start_is_known_again_whatever_default_was_made_for_it(world):
    class Visit(Fact):
        id: UUID = Field(default_factory=uuid4)
        roles: list[str] = Field(default_factory=list)

    class Leave(Answer):
        pass

    class Lobby(Graph):
        input = Visit
        leave = allow(Leave)

    async with served(world, [Agent(name="lobby", graph=Lobby, instructions="")]) as server:
        run = await server.open("lobby", "visit", roles=["staff"])
        start = {"agent": "lobby", "id": run.id, "proposer": "caller"}
        again = await server.post(APPLICATION, "/runs", input={"roles": ["staff"]}, **start)
        assert again.json()["token"] == run.token
        for other in ({}, {"roles": ["staff"], "id": str(uuid4())}):
            assert refusal(await server.post(APPLICATION, "/runs", input=other, **start))[0] == 409


async def test_a_runs_token_reads_its_own_run_and_only_what_a_model_may(refunds):
    run = await (await refunds.open("refund", "mine", ticket_id="T-1002")).look_first()
    other = await refunds.open("refund", "other", ticket_id="T-1001")
    await run.call("request_supervisor_review", **LARGE)
    seen = await refunds.get(run.token, f"/runs/{run.id}")
    assert seen.json()["pending"]["request"]
    assert "balance_cents" not in seen.text
    assert "balance_cents" in (await refunds.get(APPLICATION, f"/runs/{run.id}")).text
    for id in (other.id, "none"):
        assert refusal(await refunds.get(run.token, f"/runs/{id}")) == (404, "no_such_run")
        assert refusal(await refunds.post(run.token, f"/runs/{id}/calls", tool="x"))[0] == 404
    assert refusal(await refunds.post(run.token, "/runs", agent="refund"))[0] == 403
    assert refusal(await refunds.get(run.token, "/pending"))[0] == 403
    forged = f"{other.token.rpartition('.')[0]}.{run.token.rpartition('.')[2]}"
    assert refusal(await refunds.get(forged, f"/runs/{other.id}"))[0] == 401


async def test_a_token_does_not_reach_a_later_run_with_its_id(refunds):
    first = await (await refunds.open("refund", "id", ticket_id="T-1001")).look_first()
    await first.call("decline_refund", reason="no")
    await refunds.get(APPLICATION, f"/runs/{first.id}")
    second = await refunds.open("refund", "id", ticket_id="T-1004")
    await second.call("fetch_ticket_details", "k")
    assert (await first.call("query_ledger"))["verdict"] == "denied"
    assert refusal(await refunds.get(first.token, f"/runs/{first.id}"))[0] == 404
    assert refusal(await refunds.get(first.token, f"/runs/{first.id}/calls", key="k"))[0] == 409
    assert (await refunds.get(second.token, f"/runs/{second.id}")).json()["turns"] == 1


async def test_a_start_can_be_sent_again_and_bad_requests_name_their_cause(refunds):
    run = await refunds.open("refund", "one", ticket_id="T-1001")
    start = {
        "agent": "refund",
        "id": run.id,
        "input": {"ticket_id": "T-1001"},
        "proposer": "caller",
    }
    again = await refunds.post(APPLICATION, "/runs", **start)
    assert (again.status_code, again.json()["token"]) == (200, run.token)
    for change, expected in [
        ({"input": {"ticket_id": "T-1002"}}, (409, "id_in_use")),
        ({"proposer": "model"}, (409, "id_in_use")),
        ({"input": {"ticket": 1}}, (400, "invalid")),
        ({"id": "a/b"}, (400, "invalid")),
        ({"id": ".."}, (400, "invalid")),
        ({"agent": "nobody"}, (404, "no_such_agent")),
        ({"input": {"ticket_id": "x" * 400_000}}, (413, "too_large")),
    ]:
        assert refusal(await refunds.post(APPLICATION, "/runs", **start | change)) == expected
    calls = f"/runs/{run.id}/calls"
    await run.call("fetch_ticket_details", "k")
    assert refusal(await refunds.post(run.token, calls, tool="query_ledger", key="k"))[0] == 409
    for body in (b"", b"[1]", b"{", b'{"tool": 1}', b'{"tool": "a", "tool": "b"}', b"\xff"):
        sent = refunds.http.post(
            f"{refunds.url}/api{calls}", content=body, headers=bearer(run.token)
        )
        assert refusal(await sent) == (400, "invalid")
    assert refusal(await refunds.get(APPLICATION, "/nothing")) == (404, "no_such_route")
    assert refusal(await refunds.get(APPLICATION, "/runs/%00")) == (404, "no_such_run")


async def test_a_number_reaches_the_gate_as_it_was_written(refunds):
    run = await (await refunds.open("refund", "digits", ticket_id="T-1001")).look_first()
    body = (
        '{"tool": "execute_refund", "arguments": {"reason": "r", "amount": 42.500000000000000001}}'
    )
    url = f"{refunds.url}/api/runs/{run.id}/calls"
    answer = await refunds.http.post(url, content=body, headers=bearer(run.token))
    assert (answer.json()["verdict"], refunds.paid()) == ("denied", [])


async def test_every_route_that_is_described_needs_a_token(refunds):
    described = (await refunds.get(None, "/openapi.json")).json()
    routes = [(method, path) for path, each in described["paths"].items() for method in each]
    assert {("post", "/api/runs/{id}/calls"), ("post", "/ag-ui/{agent}")} <= {*routes}
    named = re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(described))
    assert {*named} <= described["components"]["schemas"].keys()
    assert "image/png" in described["paths"]["/api/attachments"]["post"]["requestBody"]["content"]
    for method, path in routes:
        for token in (None, "wrong"):
            url = refunds.url + path.format(id="x", agent="refund")
            assert refusal(await refunds.http.request(method, url, headers=bearer(token)))[0] == 401
    run = await refunds.open("refund", "described", ticket_id="T-1001")
    status = (await refunds.get(APPLICATION, f"/runs/{run.id}")).json()
    for name, value in (("Ruling", await run.call("fetch_ticket_details")), ("Standing", status)):
        jsonschema.validate(value, {"$ref": f"#/components/schemas/{name}", **described})


async def test_a_server_with_no_tokens_starts_and_lets_nobody_in(world):
    async with server_on(world, [refund], token=None, approvers=Approvers()) as server:
        for token in (APPLICATION, DANA):
            assert refusal(await server.post(token, "/runs", agent="refund"))[0] == 401
        assert (await server.http.get(server.url)).status_code == 401


async def test_an_outage_of_temporal_is_called_one(world, monkeypatch):
    async def away(*given, **options):
        raise RPCError("tcp connect error", RPCStatusCode.UNAVAILABLE, b"")

    monkeypatch.setattr(WorkflowHandle, "describe", away)
    async with server_on(world, [refund]) as server:
        assert refusal(await server.get(APPLICATION, "/runs/x")) == (503, "unavailable")


async def test_a_long_poll_returns_with_the_change_and_has_a_limit(refunds, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STREAMS_OF_A_TOKEN", 1)
    run = await refunds.open("refund", "poll", ticket_id="T-1001")
    path = f"/runs/{run.id}"
    version = (await refunds.get(run.token, path)).json()["version"]
    polls = [
        asyncio.create_task(refunds.get(run.token, path, after=version, wait=30)) for _ in "12"
    ]
    [refused], [held] = await asyncio.wait(polls, return_when=asyncio.FIRST_COMPLETED)
    assert refusal(refused.result()) == (429, "too_many_streams")
    await run.call("fetch_ticket_details")
    assert (await held).json()["version"] != version


def test_a_rate_has_a_burst_and_each_bearer_its_own():
    counted, rate = limits.Limits(), limits.Rate(0.001, 2)
    for who in "aab":
        counted.count(who, rate, "requests")
    with pytest.raises(limits.Refused, match="too many requests"):
        counted.count("a", rate, "requests")
