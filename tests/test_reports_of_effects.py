"""How the tools that read a journal tell of `then=`, undos and edits."""

from stategate.audit import explain
from stategate.batch.outline import outline
from stategate.batch.traces import read_trace
from stategate.cli.develop.narration import Narrator
from stategate.graph.faults import rules_of
from stategate.proof import check
from stategate.replay.whatif import past_runs
from tests.otel.test_telemetry import Application
from tests.post_office import agent_with, packing, post


def test_why_and_the_demo_name_only_the_graphs_own_states(bench):
    run = bench.run(post, {"id": "reversed"}, packing())
    lines = bench.database.read(lambda c: explain(c, run.id)).lines
    assert {"Allowed tell in OPEN", "Facts came from input, ship"} <= set(lines)
    told = Narrator(bench.database).news(run.id)
    assert [text for label, text in told if label == "state"] == ["SENT", "UNSENT"]


def test_a_commit_did_not_change_what_an_edit_took_out_of_an_earlier_call(bench):
    run = bench.run(post, {"id": "fine"}, packing("500.00"))
    run.revise(arguments={"to": "ben"}).approve()
    graph = bench.database.read(lambda c: explain(c, run.id)).graph
    assert [each.target for each in graph.edges if each.cause == "changed"] == ["entity:person:ben"]


def test_a_batch_counts_what_follows_a_call_for_that_calls_step(bench):
    assert [step.name for step in outline(rules_of(post.graph))] == ["OPEN"]
    run = bench.run(post, {"id": "reversed"}, packing())
    found = bench.database.read(lambda c: read_trace(c, run.id))
    assert (list(found.steps), found.failure.step) == (["OPEN"], "OPEN")


def test_a_replay_names_the_state_that_a_call_would_lead_to(bench):
    bench.run(post, {"id": "fine"}, packing())
    [(_, difference)] = bench.database.read(lambda c: list(past_runs(agent_with(1), c)))
    assert difference.reason == "it leads to REVIEW"


def test_a_counterexample_says_why_it_takes_fail():
    [refuted] = check(post.graph).promises
    steps = [line.strip() for line in refuted.counterexample]
    assert steps[-3:] == ["-> SENT", "an effect fails, and all is undone", "-> UNSENT"]
    assert not any("OPEN." in line for line in steps)


def test_telemetry_tells_an_undo_from_its_effect_and_value_by_outcome(bench, monkeypatch):
    app = Application(monkeypatch)
    bench.run(post, {"id": "incomplete"}, packing())
    undos = [
        span.attributes.get("stategate.effect.undo") for span in app.spans("execute_tool ship")
    ]
    assert undos == [None, True]
    assert app.spans("invoke_agent")[0].attributes["error.type"] == "incomplete"
    [value] = app.points("stategate.run.value")
    assert (value.sum, value.attributes["stategate.outcome"]) == (5, "incomplete")
