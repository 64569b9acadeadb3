import json
from dataclasses import replace
from datetime import timedelta

import pytest

from stategate import Context, DefinitionError, InputError
from stategate.context.compaction import compaction
from stategate.engine.views import opening
from stategate.gate.needs import Propose
from stategate.graph.faults import rules_of
from stategate.models import ModelError
from stategate.models.messages import Called, Returned
from stategate.prompt.build import build_prompt
from stategate.testing.bench import Bench
from stategate.testing.scripted import call, http_error
from tests.context.desk import INSTRUCTIONS, SHAPED, desk, logs, of_kind, play

OVERFLOW = http_error(400, {"error": {"message": "x", "code": "context_length_exceeded"}})


def summary_in(turn):
    [text] = [m.text for m in turn.messages if m.text.startswith("Earlier in this run:")]
    return json.loads(text.splitlines()[1])


def test_the_monitor_shows_in_status_and_compacts_from_critical():
    run = play(desk(context=Context(window=3000)), *logs(20), "Done.")
    uses = [turn.use for turn in of_kind(run, "proposed")]
    assert {use.level for use in uses} == {"ok", "warning"}
    assert run.status.context.model_dump() == {
        "tokens": uses[-1].tokens,
        "window": 3000,
        "level": uses[-1].level,
        "compactions": len(of_kind(run, "compacted")),
    }
    assert run.status.context.compactions > 1


def test_an_agent_without_context_is_left_alone():
    run = play(desk(), *logs(3), call("get_price"), call("get_price"), "Done.")
    assert run.status.context is None
    assert not {event.kind for event in run.events} & {"pruned", "compacted", "recalled"}


def test_instructions_words_scratchpad_and_guards_facts_outlive_summaries():
    first = call("get_plan"), call("write_scratchpad", text="suspect the fuser"), "Which floor?"
    run = play(desk(context=Context(window=3000)), *first, *logs(30), "Done.").say("Floor nine")
    last = run.model.requests[-1]
    assert last.messages[0].text == INSTRUCTIONS
    assert "get_plan" not in summary_in(last)["text"]
    for text in ("with cover", "suspect the fuser", "Floor nine", "Why is the printer down?"):
        assert text in last.text


def test_a_summary_never_parts_a_call_from_its_reply_at_any_cut_point():
    several = [call("read_log", day=50 + n, size=10) for n in range(3)]
    moves = [*logs(2, size=10), several, call("nonsense"), call("read_log"), several[:2], "Done."]
    run, rules = play(desk(), *moves), rules_of(SHAPED)
    started, *events = run.events
    view = opening(started, at := Bench().now)
    for event in events:
        view = view.after(event, at)
    cut = compaction(rules, view.run, view.transcript, "full", 3000, 0)
    called = []
    for items in range(len(view.transcript.items) + 1):
        transcript = view.after(cut.model_copy(update={"items": items}), at).transcript
        messages = build_prompt("", transcript, "", Propose((), False), max_tokens=1, seed=None)
        calls = [c.id for m in messages.messages if isinstance(m, Called) for c in m.calls]
        assert calls == [m.call_id for m in messages.messages if isinstance(m, Returned)]
        called.append(len(calls))
    assert sorted(set(called)) == [0, 2, 3, 6, 7, 8]


def test_a_summary_is_expanded_by_its_id():
    def expand(turn):
        return call("expand_summary", id=summary_in(turn)["id"])

    run = play(desk(context=Context(window=3000)), *logs(7), expand, "Done.")
    before, after = list(run.model.requests)[-2:]
    assert "end-0" not in before.text
    assert "end-0" in after.results[-1]["excerpts"][0]["text"]


def test_a_summary_by_the_model_is_charged_to_the_budget():
    days = iter([*logs(8), "Done."])
    agent = desk(context=Context(window=3000, summaries="model"))
    run = Bench().run(agent, {}, lambda turn: next(days) if turn.tools else "Logs look fine.")
    turns = sum(each.input_tokens + each.output_tokens for each in of_kind(run, "proposed"))
    assert summary_in(run.model.requests[-1])["text"] == "Logs look fine."
    assert run.status.spent.tokens > turns + 500
    assert run.status.spent.hops == 9


def test_a_summary_that_the_model_refuses_is_made_without_it():
    days = iter([*logs(8), "Done."])
    agent = desk(context=Context(window=3000, summaries="model"))
    run = Bench().run(agent, {}, lambda turn: next(days) if turn.tools else http_error(400))
    assert "read_log" in summary_in(run.model.requests[-1])["text"]


def test_an_overflow_compacts_and_tries_again():
    run = play(desk(context=Context()), *logs(4), OVERFLOW, "Done.")
    refused, again = list(run.model.requests)[-2:]
    assert (len(refused.results), len(again.results)) == (4, 1)
    assert "end-3" in again.text
    assert run.status.reply == "Done."


def test_an_overflow_with_nothing_left_to_cut_is_an_error():
    with pytest.raises(ModelError, match="too long"):
        play(desk(context=Context()), *logs(2), OVERFLOW, OVERFLOW)


def test_many_results_of_one_turn_give_way_to_handles():
    run = play(desk(context=Context(window=3000)), logs(12), "Done.")
    last = run.model.requests[-1]
    assert last.results[0].startswith("Removed to make room. Its handle is")
    assert "end-11" in last.results[-1]["text"]
    assert run.status.context.tokens <= 3000


def test_a_prompt_that_cannot_fit_ends_the_run_with_the_cause():
    run = play(replace(desk(context=Context(window=1000)), instructions="Be kind. " * 400))
    assert (run.result.outcome, run.result.rule) == ("failed", "context")
    assert "raise Context(window=...)" in run.result.reason


def test_a_result_past_its_time_to_live_is_pruned():
    run = play(desk(context=Context()), call("get_price"), "One moment.", "Done.")
    assert run.model.requests[-1].results == [{"cents": 1001}]
    run.sleep(timedelta(minutes=6)).say("And now?")
    assert run.model.requests[-1].results == ["Removed: it is out of date."]


@pytest.mark.parametrize(
    "settings", [{"window": 10}, {"loadout": 0}, {"summaries": "x"}, {"fresh_in": "WORKING"}]
)
def test_faulty_settings_are_refused(settings):
    with pytest.raises(DefinitionError):
        Context(**settings)


def test_a_message_too_long_for_the_window_is_refused_and_the_conversation_goes_on():
    run = play(desk(context=Context(window=3000)), "Hello.", "Go on.")
    with pytest.raises(InputError, match="shorten it"):
        run.say("word " * 2000)
    assert run.say("Sorry.").status.reply == "Go on."
