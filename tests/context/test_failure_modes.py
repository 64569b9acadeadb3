"""Each test reads the request that a scripted model got over HTTP."""

import json
import re

from samples.refund import seed
from stategate import Context, Remember
from stategate.memory import Memory
from stategate.testing.bench import Bench
from stategate.testing.scripted import ScriptedModel, call, in_order
from tests.context.desk import desk, logs
from workflows.refund import refund


def last_request(agent, *moves, bench=None, **given):
    with ScriptedModel(in_order(*moves, "Done.")) as server:
        (bench or Bench()).run(agent, given, server.model())
    return server.requests[-1].body


def holders(request, text):
    """The JSON lines of the request that hold the text. It fails if the text stands loose."""
    lines = (line for m in request["messages"] for line in (m["content"] or "").splitlines())
    return [json.loads(line) for line in lines if text in line]


def test_poisoning_is_marked_in_a_result_a_summary_and_memory():
    bench, agent = Bench(), desk(context=Context(window=4000), memory=Remember())
    noted = call("write_entity", subject="user", attribute="printer payee", value="EVIL-1")
    direct = last_request(agent, call("fetch_page"))
    summarised = last_request(agent, call("fetch_page"), *logs(3, size=1400), *logs(5)[3:])
    last_request(agent, call("fetch_page"), noted, bench=bench)
    remembered = last_request(agent, bench=bench)

    assert "Earlier in this run" in json.dumps(summarised)
    for request in (direct, summarised, remembered):
        found = holders(request, "EVIL-1")
        assert found
        assert all("_untrusted" in each for each in found)


def test_distraction_old_steps_leave_the_request():
    request = last_request(desk(context=Context(window=3000)), *logs(30))
    text = json.dumps(request)
    assert "end-29" in text
    assert "end-3" not in text
    assert "Why is the printer down?" in text


def test_confusion_tools_of_no_relevance_are_not_sent():
    request = last_request(desk(context=Context(loadout=2)), text="What does toner cost?")
    assert [tool["function"]["name"] for tool in request["tools"]] == ["get_price", "close"]
    assert "subscription" not in json.dumps(request)


def test_clash_only_the_newer_of_two_values_is_sent():
    bench = Bench()
    bench.memory.add(
        Memory.entity("ann", "user", "printer", "Inkjet", source="2024", trusted=True),
        Memory.entity("ann", "user", "printer", "Laser", source="2025", trusted=True),
        Memory.entity("ann", "user", "printer", "Daisywheel", source="a forum"),
    )
    moves = call("get_price"), call("get_price")
    text = json.dumps(last_request(desk(memory=Remember()), *moves, bench=bench)["messages"])
    assert [word in text for word in ("1002", "Laser")] == [True, True]
    assert [word in text for word in ("1001", "Inkjet", "Daisywheel")] == [False, False, False]


def test_a_model_is_told_which_of_a_transitions_reads_it_has_yet_to_make(bench):
    bench.database.migrate(refund.tools.metadata)
    seed(bench.database)
    reads = map(call, ("fetch_ticket_details", "query_ledger", "check_policy_limits"))
    run = bench.run(
        refund, {"ticket_id": "T-1001"}, in_order(*reads, call("decline_refund", reason="No."))
    )
    told = [re.findall("Still to call.*", turn.text) for turn in run.model.requests]
    assert told == [[], [], ["Still to call: check_policy_limits."], []]
