import json
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

from activities.refund import refunds
from stategate import TryLater
from stategate.deploying import deploy
from stategate.engine import take as steps
from stategate.engine.steps import perform as tools
from stategate.journal import events_of
from stategate.ledger import spent
from stategate.storage import Database
from stategate.storage.schema import reservations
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


async def sprinted(url, script):
    """One sprint's progress, the run's events, and what is still reserved."""
    agent = replace(refund, people=False, express=True)
    with closing(Database(url)) as database:
        payload = {"input": json.dumps(open_ticket(database)), "workflow_id": "w"}
        order = {"do": "start", "agent": agent.name, "run": "r", "payload": payload}
        deployment = deploy([agent], database, model=InProcessModel(script))
        made = await steps.sprint(deployment, order)
        assert database.read(lambda c: spent(c, "r"))[0] == made["status"]["spent"]["tokens"]
        return made, database.read(lambda c: events_of(c, "r")), rows(database, reservations)


async def test_a_turn_is_one_transaction_and_is_charged_what_it_took(database_url, monkeypatch):
    written, write = [], Database.write
    monkeypatch.setattr(steps, "SPRINT_SECONDS", float("inf"))
    monkeypatch.setattr(Database, "write", lambda *given: written.append(1) or write(*given))

    def script(turn):
        written.append("turn")
        return refunding("42.50")(turn)

    made, events, reserved = await sprinted(database_url, script)
    assert written[written.index("turn") :] == ["turn", 1] * 3
    used = sum(x.input_tokens + x.output_tokens for x in events if x.kind == "proposed")
    assert (made["result"]["spent"]["tokens"], reserved) == (used, [])


async def test_a_reply_is_kept_when_the_tool_after_it_fails(sqlite_url, monkeypatch):
    tries = []

    async def busy(step, need):
        tries.append(need)
        raise TryLater("busy", retry_after=9)

    monkeypatch.setattr(steps, "SPRINT_SECONDS", float("inf"))
    monkeypatch.setattr(tools, "perform", busy)
    made, events, reserved = await sprinted(sqlite_url, refunding("42.50"))
    assert (made["next"]["do"], made["pause"], len(tries)) == ("perform", 9, 1)
    assert ([x.kind for x in events[1:]], reserved) == (["proposed", "charged", "allowed"], [])


async def test_a_sprint_that_is_out_of_time_leaves_nothing_reserved(sqlite_url, monkeypatch):
    now, ready = [0], steps.propose.make_ready

    async def late(step, need):
        now[0] += 60
        return await ready(step, need)

    monkeypatch.setattr(steps, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(steps.propose, "make_ready", late)
    made, events, reserved = await sprinted(sqlite_url, refunding("42.50"))
    assert (made["next"]["do"], reserved) == ("perform", [])
    assert [x.kind for x in events].count("proposed") == 2
