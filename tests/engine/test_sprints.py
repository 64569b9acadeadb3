import json
from contextlib import closing
from dataclasses import replace

from activities.refund import refunds
from stategate.deploying import deploy
from stategate.engine import take as steps
from stategate.engine.steps import perform as tools
from stategate.storage import Database
from stategate.testing.scripted import InProcessModel, http_error
from tests.shop import open_ticket, refunding, rows
from workflows.refund import refund


async def test_a_repeated_sprint_calls_neither_the_model_nor_a_tool(sqlite_url, monkeypatch):
    calls, perform = [], tools.perform

    def script(turn):
        calls.append("model")
        return refunding("42.50")(turn)

    async def counted(step, need):
        calls.append("tool")
        await perform(step, need)

    monkeypatch.setattr(tools, "perform", counted)
    monkeypatch.setattr(steps, "SPRINT_SECONDS", float("inf"))
    agent = replace(refund, people=False, express=True)
    with closing(Database(sqlite_url)) as database:
        payload = {"input": json.dumps(open_ticket(database)), "workflow_id": "w"}
        order = {"do": "start", "agent": agent.name, "run": "r", "payload": payload}
        deployment = deploy([agent], database, model=InProcessModel(script))
        first, again = [await steps.sprint(deployment, order) for _ in range(2)]
        assert len(rows(database, refunds)) == 1
    assert first["result"]["outcome"] == "committed"
    assert again == first
    assert (calls.count("model"), calls.count("tool")) == (3, 4)


async def test_a_sprint_that_meets_a_rate_limit_hands_back_the_wait(sqlite_url, monkeypatch):
    monkeypatch.setattr(steps, "SPRINT_SECONDS", float("inf"))
    agent = replace(refund, people=False, express=True)
    model = InProcessModel(lambda _: http_error(429, headers={"retry-after": "7"}))
    with closing(Database(sqlite_url)) as database:
        payload = {"input": json.dumps(open_ticket(database)), "workflow_id": "w"}
        order = {"do": "start", "agent": agent.name, "run": "r", "payload": payload}
        made = await steps.sprint(deploy([agent], database, model=model), order)
    assert (made["next"]["do"], made["pause"]) == ("propose", 7)
