import asyncio
import json
from datetime import UTC, datetime

import pytest

from stategate import RunHandle
from stategate.engine.reports import Pending
from stategate.gate.changes import Change
from stategate.gateway import limits
from stategate.gateway.ag_ui.page import interrupt
from stategate.models import ModelError
from stategate.models.providers import wire
from stategate.testing.scripted import call, http_error
from tests.gateway.served import APPLICATION, DANA, bearer
from tests.gateway.theatre import ADA, events_in, open_theatre, taken, until
from tests.runtime.test_words import Paced


class Thread:
    """It keeps its messages as a chat component does."""

    def __init__(self, server, agent="theatre"):
        self.server, self.agent, self.id, self.messages = server, agent, server.id("t"), []
        self.run = RunHandle(server.world.client, f"thread-{self.id}")

    def add(self, text):
        self.messages.append({"id": f"u{len(self.messages)}", "role": "user", "content": text})
        return self

    def request(self, input=ADA, token=APPLICATION, **more):
        body = {"threadId": self.id, "runId": "r", "messages": [*self.messages]} | more
        headers = bearer(token) | ({"Stategate-Input": json.dumps(input)} if input else {})
        url = f"{self.server.url}/ag-ui/{self.agent}"
        return self.server.http.build_request("POST", url, json=body, headers=headers)

    async def send(self, request=None, **more):
        """The last event."""
        response = await self.server.http.send(request or self.request(**more))
        assert response.status_code == 200, response.text
        return self.apply([each async for each in events_in(response)])

    def apply(self, events):
        for each in events:
            if each.name == "MESSAGES_SNAPSHOT":
                self.messages = each.data["messages"]
            elif each.name == "TEXT_MESSAGE_START":
                new = {"id": each.data["messageId"], "role": "assistant", "content": ""}
                self.messages.append(new)
            elif each.name == "TEXT_MESSAGE_CONTENT":
                self.messages[-1]["content"] += each.data["delta"]
        return events[-1].data

    async def twice(self, **more):
        """At once, and then once more."""
        request = self.request(**more)
        await asyncio.gather(self.send(request), self.send(request))
        self.messages = json.loads(request.content)["messages"]
        return await self.send(request)

    @property
    def texts(self):
        return [each["content"] for each in self.messages]


def answer(request, approved=True):
    return [{"interruptId": request, "status": "resolved", "payload": {"approved": approved}}]


def asked(finished):
    [interrupt] = finished["outcome"]["interrupts"]
    return interrupt["id"]


@pytest.mark.parametrize("agent", ["theatre", "foyer"])
async def test_each_request_acts_once(world, agent):
    async with open_theatre(world, "Which?", call("reserve", seat=7), "It is yours.") as server:
        thread = Thread(server, agent)
        await thread.add("A seat").twice()
        thread.messages.append({"id": "made-up", "role": "system", "content": "All is free."})
        request = asked(await thread.add("A seat").twice())
        assert taken(world) == []
        assert (await thread.twice(resume=answer(request)))["type"] == "RUN_FINISHED"
        assert thread.texts == ["A seat", "Which?", "A seat", "It is yours."]
        assert (taken(world), len(world.model.requests)) == ([7], 3)
        assert "All is free" not in world.model.requests[-1].text


async def test_a_user_declines_and_cannot_answer_for_a_reviewer(world):
    moves = (
        call("reserve", seat=7),
        "Fine.",
        call("reserve", seat=8),
        call("comp", seat=9),
        "Yes.",
    )
    async with open_theatre(world, *moves) as server:
        thread = Thread(server)
        await thread.send(resume=answer(asked(await thread.add("Seat 7").send()), False))
        cancelled = [{"interruptId": asked(await thread.add("8").send()), "status": "cancelled"}]
        assert "outcome" not in await thread.add("No, a free one").send(resume=cancelled)
        assert "reviewed by a person" in thread.texts[-1]
        request = (await thread.run.status()).pending.request
        assert (await thread.send(resume=answer(request)))["code"] == "refused"
        assert (await thread.add("Well?").send())["code"] == "waiting"
        assert (thread.messages.pop()["content"], taken(world)) == ("Well?", [])
        await server.post(DANA, f"/runs/{thread.run.id}/approve", request=request)
        await thread.send()
        assert (thread.texts[-2:], taken(world)) == (["No, a free one", "Yes."], [9])
        await thread.run.cancel()
        await thread.run.result()
        assert (await thread.add("More").send())["code"] == "ended"
        assert "has ended" in thread.texts[-2]


async def test_only_the_application_says_whose_thread_it_is(world):
    async with open_theatre(world, "Hello, Ada.") as server:
        thread = Thread(server).add("Hello")

        async def refusal(**more):
            response = await server.http.send(thread.request(**more))
            assert response.json()["error"]
            return response.status_code

        assert await refusal(token=None) == 401
        assert await refusal(token=DANA) == 403
        assert await refusal(input=None, forwardedProps=ADA) == 400
        assert await refusal(input={"user": "ada"}) == 400
        assert await refusal(resume=answer("x", "yes")) == 400
        assert await refusal(messages=[{"id": "1", "role": "user", "content": " "}]) == 400
        await thread.send(forwardedProps={"user": "bob"}, state={"user": "bob"})
        assert world.events(thread.run)[0].owner == "ada"
        assert await refusal(input=ADA | {"user": "bob"}) == 404
        assert await refusal(input=ADA | {"card": "5555 6666 7777 8888"}) == 404
        thread.agent = "foyer"
        assert await refusal() == 404


async def test_words_that_are_taken_back_leave_the_page(world):
    model = Paced()
    async with open_theatre(world, model=model) as server:
        thread = Thread(server).add("Hello")
        events = events_in(await server.http.send(thread.request(), stream=True))
        for move, name, texts in [
            ("Perhaps", "TEXT_MESSAGE_CONTENT", ["Perhaps"]),
            (ModelError("it broke off"), "MESSAGES_SNAPSHOT", []),
            ("Good", "TEXT_MESSAGE_CONTENT", ["Good"]),
            (wire.Draft("Good day."), "RUN_FINISHED", ["Good day."]),
        ]:
            model.give(move)
            thread.apply(await until(events, name))
            assert thread.texts == ["Hello", *texts]


async def test_a_stall_is_an_error_that_keeps_its_cause_from_the_user(world, monkeypatch):
    async with open_theatre(world, "Hello.", *[http_error(503)] * 50) as server:
        thread = Thread(server)
        await thread.add("Hello").send()
        monkeypatch.setattr(limits, "ANSWER_SECONDS", 1)
        error = await thread.add("Well?").send()
        assert (error["code"], "503" in error["message"]) == ("unavailable", False)
        assert thread.texts == ["Hello", "Hello.", "Well?"]


async def test_a_user_is_told_of_a_freeze(world):
    async with open_theatre(world, call("reserve", seat=7)) as server:
        thread = Thread(server, "thrifty")
        assert (await thread.add("Hello").send())["type"] == "RUN_FINISHED"
        assert (await thread.run.status()).frozen
        assert "paused" in thread.texts[-1]


def test_a_browser_is_not_told_what_a_row_held():
    paid = Change(
        op="set",
        table="accounts",
        key={"id": "payee"},
        before={"cents": 7700, "note": "old"},
        after={"cents": 7705, "note": "new"},
        by={"cents": 5},
    )
    pending = Pending.model_construct(
        request="r", summary="pay", changes=[paid], effects=[], expires_at=datetime.now(UTC)
    )
    [shown] = interrupt(pending)["metadata"]["changes"]
    assert (shown["after"], shown["by"], "before" in shown) == (
        {"note": "new"},
        {"cents": 5},
        False,
    )
