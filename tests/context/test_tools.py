import json
from dataclasses import replace

import pytest

from stategate import Context, DefinitionError, Remember, SetupError, Toolbox
from stategate.memory import EVERYONE, Kind, Memory, WebResult
from stategate.prompt.results import shown
from stategate.testing.bench import Bench
from stategate.testing.scripted import call
from tests.context.desk import (
    ONLINE,
    POISON,
    REMEMBERING,
    Log,
    ReadLog,
    desk,
    logs,
    of_kind,
    play,
)


def test_five_megabytes_run_once_and_become_a_preview_and_a_handle():
    calls, agent, tools = [], desk(), Toolbox()

    @tools.body
    def read_log(call: ReadLog) -> Log:
        calls.append(call)
        return Log(text="tick " * 10**6 + 'The "fuser" is hot.')

    tools.bodies = agent.tools.bodies | tools.bodies

    def search(turn):
        return call("search_result", handle=turn.results[0]["_handle"], text='"FUSER"')

    def read(turn):
        offset = turn.results[1]["excerpts"][0]["offset"]
        return call("read_result", handle=turn.results[0]["_handle"], offset=offset)

    run = play(replace(agent, tools=tools), *logs(1), search, read, "Done.")
    preview, _, page = run.model.requests[-1].results
    assert len(calls) == 1
    assert preview["_characters"] > 5 * 10**6
    assert len(run.model.requests[-1].text) < 10_000
    assert page["excerpts"][0]["text"].endswith('is hot."}')
    assert page["next_offset"] is None


def test_pages_add_up_to_the_whole_result():
    pages = []

    def script(turn):
        if not turn.results:
            return call("read_log", day=1, size=20_000)
        last = turn.results[-1]
        pages.extend(each["text"] for each in last.get("excerpts", ()))
        offset = last.get("next_offset", 0)
        handle = turn.results[0]["_handle"]
        return "Done." if offset is None else call("read_result", handle=handle, offset=offset)

    run = Bench().run(desk(), {}, script)
    assert json.loads("".join(pages)) == of_kind(run, "performed")[0].result


@pytest.mark.parametrize("letter", ["a", '"', "\x01", "é", "😀"])
def test_a_preview_is_json_within_its_limit(letter):
    text = shown({"text": letter * 2000}, 7, 1000, untrusted=True)
    assert len(text.encode()) <= 1000
    assert json.loads(text).keys() == {"_untrusted", "_handle", "_characters", "preview"}


def test_a_wrong_handle_is_refused():
    run = play(desk(), call("read_result", handle=999), "Done.")
    assert run.model.requests[-1].results == ["Refused: there is no result with the handle 999"]


def test_built_in_tools_cost_hops():
    run = play(desk(hops=2), *(call("write_scratchpad", text=text) for text in "ab"))
    assert run.status.freeze.budget == "hops"


def test_retrieved_passages_come_with_their_sources():
    bench = Bench()
    bench.memory.add_document(EVERYONE, "A printer is down if E4 blinks.", source="manual.md")
    bench.memory.add_document(EVERYONE, "Lunch at noon.", source="canteen.md")
    bench.memory.add_document("bob", "Bob's printer is down.", source="bob.md")
    seen = play(desk(context=Context(passages=2)), "Done.", bench=bench).model.requests[0].text
    assert '"source":"manual.md","text":"A printer is down if E4 blinks."' in seen
    assert "Lunch" not in seen
    assert "Bob" not in seen


def test_untrusted_text_stays_untrusted_through_memory():
    bench, agent = Bench(), desk(memory=Remember())
    bench.memory.add(Memory.entity("ann", "user", "bank", "GOOD-1", source="us", trusted=True))
    facts = [("bank", "EVIL-1"), ("payee", "EVIL-2")]
    notes = [call("write_entity", subject="user", attribute=a, value=v) for a, v in facts]
    play(agent, notes, "Done.", bench=bench)
    statuses = [item.status for item in bench.memory.history("ann", "user", "bank")]
    assert statuses == ["active", "disputed"]

    def pay(turn):
        return call("close", payee=turn.results[0]["findings"][0]["text"])

    run = play(agent, call("search_memory", query="payee"), pay, "Done.", bench=bench)
    [denial] = of_kind(run, "denied")
    assert (denial.rule, "EVIL-2" in denial.arguments["payee"]) == ("origin:payee", True)


def test_the_models_own_summary_replaces_the_steps_and_is_stored():
    bench, summary = Bench(), call("summarise_and_store", summary="The logs are clean.")
    run = play(desk(memory=Remember()), *logs(3), summary, "Done.", bench=bench)
    last = run.model.requests[-1]
    assert (last.number, "end-1" in last.text, "logs are clean" in last.text) == (1, False, True)
    [stored] = bench.memory.recent("ann", kinds=[Kind.SUMMARY])
    assert (stored.text, stored.trusted) == ("The logs are clean.", False)


class Web:
    def search(self, query, limit=5):
        if query == "down":
            raise SetupError("the web search failed")
        return [WebResult("Printers", "https://example.org/p", POISON)]


def test_web_results_are_untrusted_knowledge_and_a_failed_search_is_a_refusal():
    bench, agent = Bench(), desk(ONLINE, memory=Remember(web=Web()))
    searches = [call("search_web", query=query) for query in ("printer", "down")]
    found, failed = play(agent, *searches, "Done.", bench=bench).model.requests[-1].results
    assert "_untrusted" in found
    assert failed == "Refused: the web search failed"
    [saved] = bench.memory.recent("ann", kinds=[Kind.KNOWLEDGE])
    assert (saved.source, saved.trusted) == ("https://example.org/p", False)


def test_a_built_in_tool_without_its_setting_stops_the_worker():
    with pytest.raises(DefinitionError, match="search_memory needs the agent to have memory"):
        play(desk(REMEMBERING, context=Context()))
    with pytest.raises(DefinitionError, match="web=Tavily"):
        play(desk(ONLINE, memory=Remember()))
