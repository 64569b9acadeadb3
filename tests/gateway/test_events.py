import asyncio
from datetime import UTC, datetime

from stategate import RunHandle, journal
from stategate.gate.events import Heard
from stategate.gateway import limits, sse, transcript
from stategate.models import ModelError
from stategate.models.providers import wire
from stategate.testing.scripted import call
from tests.attachments.files import png
from tests.gateway.served import APPLICATION, DANA, bearer, server_on
from tests.gateway.theatre import ADA, AGENTS, CARD, following, open_theatre, taken, theatre, until
from tests.runtime.test_words import Paced
from tests.world import eventually


def told(events):
    return [each for each in events if each.id]


def count_calls(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or real(*given))
    return calls


async def test_a_conversation_is_told_once_across_servers(any_world, monkeypatch):
    world, moves = any_world, (call("reserve", seat=7), f"Charged to {CARD}.")
    async with open_theatre(world, *moves) as server:
        run = await world.start(theatre, ADA)
        async with following(server, run.id) as events:
            await run.say(f"Seat 7\n\ndata: on {CARD}")
            first = told(await until(events, "confirmation"))
        pending = (await run.until_waiting()).pending
        assert first[1].data["text"] == "Seat 7\n\ndata: on •••"
        assert first[2].data["sentence"] == pending.sentence
        await server.post(APPLICATION, f"/runs/{run.id}/approve", request=pending.request)
        async with server_on(world, AGENTS) as other, following(other, run.id, first[-1].id) as new:
            rest = await until(new, "reply")
            assert rest[0].data == {"text": "", "added": "", "taken_back": True}
            assert rest[-1].data["text"] == "Charged to •••."
            await run.until_waiting()
            with monkeypatch.context() as patch:
                whole_reads = count_calls(patch, transcript, "begin")
                await run.cancel()
                rest += [each async for each in new]
            assert not whole_reads
        assert [each.name for each in first + told(rest)] == [
            *("started", "message", "confirmation", "settled", "committed", "reply", "ended")
        ]
        assert (rest[-2].data["outcome"], rest[-1].name, taken(world)) == ("committed", "end", [7])
        async with following(server, run.id, "of another run") as events:
            again = [each async for each in events]
        assert told(again) == first + told(rest)
        assert CARD not in str(again)


async def test_words_are_taken_back_and_cost_no_query(world, monkeypatch):
    model = Paced()
    async with open_theatre(world, model=model) as server:
        run = await world.start(theatre, ADA)
        await run.say("Hello")
        async with following(server, run.id) as events:

            async def words(move):
                model.give(move)
                data = (await until(events, "words"))[-1].data
                return data["added"], data["taken_back"]

            assert await words("Perhaps") == ("Perhaps", False)
            queries = count_calls(monkeypatch, RunHandle, "status")
            assert await words("Perhaps so") == (" so", False)
            assert not queries
            assert await words(ModelError("it broke off")) == ("", True)
            assert await words("Good") == ("Good", False)
            await world.raw(run).signal("say", {"text": "And?"})
            model.give(wire.Draft("Good day."))
            model.give("Nothing")
            seen = [each for each in await until(events, "words") if each.name != "status"]
            model.give(wire.Draft("Nothing else."))
            assert [each.data["text"] for each in seen] == ["Good day.", "And?", "Nothing"]
            assert not seen[-1].data["taken_back"]
            assert (await until(events, "reply"))[-1].data["text"] == "Nothing else."


async def test_an_idle_stream_asks_nothing_and_holds_a_place_until_either_side_goes(
    world, monkeypatch
):
    monkeypatch.setattr(limits, "MAX_STREAMS", 1)
    monkeypatch.setattr(sse, "KEEP_ALIVE_SECONDS", 0.3)
    async with open_theatre(world) as server:
        run = await world.start(theatre, ADA)
        path = f"/runs/{run.id}/events"
        await run.until_waiting()
        assert (await server.get(DANA, path)).status_code == 403
        assert (await server.get(APPLICATION, "/runs/none/events")).status_code == 404
        async with following(server, run.id) as events:
            await until(events, "status")
            await until(events, "keep-alive")
            looks = count_calls(monkeypatch, type(world.raw(run)), "describe")
            assert (await server.get(APPLICATION, path)).json()["code"] == "too_many_streams"
            looks.clear()
            await until(events, "keep-alive")
            await until(events, "keep-alive")
            assert not looks
        await eventually(lambda: not server.gateway.limits._streams, 10)
        async with following(server, run.id) as events:
            await until(events, "status")
            server.gateway.limits.close()
            assert "end" not in [each.name async for each in events]
        async with following(server, run.id) as events:
            await until(events, "status")
            await world.raw(run).terminate()
            *_, trouble, end = [each async for each in events]
        assert (trouble.data["code"], end.name) == ("run_failed", "end")
        async with following(server, run.id) as events:
            assert [each.name async for each in events] == ["started", "trouble", "end"]


async def test_a_photo_goes_with_a_message_that_is_heard_once(world):
    async with open_theatre(world, "A fine ticket.") as server:
        run = await world.start(theatre, ADA)

        def store(token, content):
            url = f"{server.url}/api/attachments?name=ticket.png"
            return server.http.post(url, content=content, headers=bearer(token))

        assert (await store(DANA, png())).status_code == 403
        assert (await store(APPLICATION, b"no picture")).status_code == 400
        photo = (await store(APPLICATION, png())).json()
        say = {"text": "Look", "attachments": [photo], "key": "k"}
        twins = [server.post(APPLICATION, f"/runs/{run.id}/say", **say) for _ in "12"]
        assert sorted(each.status_code for each in await asyncio.gather(*twins)) == [200, 409]
        async with following(server, run.id) as events:
            [message] = [x for x in await until(events, "status") if x.name == "message"]
        assert photo.pop("upload")
        assert message.data["attachments"] == [photo]
        assert "data:image/png" in str(world.model.requests[0].body)


def test_a_reader_on_another_fork_is_told_to_begin_again(any_bench):
    def check(connection):
        def heard(execution, head, text):
            events = [(Heard(text=text), datetime.now(UTC))]
            return journal.append(connection, "run", execution, head, events)

        root = heard("first", journal.Head(), "root")
        dropped = heard("first", root, "dropped")
        tip = heard("reset", heard("reset", root, "one"), "two")
        new = journal.chain_after(connection, "run", root, tip.hash)
        assert [each.event.text for each in new] == ["one", "two"]
        assert journal.chain_after(connection, "run", tip, tip.hash) == []
        assert journal.chain_after(connection, "run", dropped, tip.hash) is None

    any_bench.database.migrate()
    any_bench.database.write(check)
