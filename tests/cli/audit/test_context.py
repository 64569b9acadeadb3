import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

from stategate import Context, InputError, Remember
from stategate.cli.audit import context
from stategate.memory import Memory
from stategate.testing.bench import Bench
from tests.context.desk import desk, logs, of_kind, play

AGENT = desk(context=Context(window=4000, loadout=5), memory=Remember())


@pytest.fixture
def run(sqlite_url, monkeypatch):
    monkeypatch.setenv("STATEGATE_DATABASE_URL", sqlite_url)
    monkeypatch.setattr(context, "find_agent", lambda name: AGENT)
    bench = Bench(sqlite_url)
    bench.memory.add(Memory.entity("ann", "user", "floor", "nine", source="hr", trusted=True))
    return play(AGENT, *logs(9), "Done.", bench=bench, text="Printer \x1b[2J down")


def shown(*arguments):
    return CliRunner().invoke(context.command, arguments, catch_exceptions=False).stdout


def test_it_gives_back_what_the_model_got_at_any_step(run):
    turns = of_kind(run, "proposed")
    for step in (1, 5, 10):
        report = json.loads(shown(run.id, "--step", str(step), "--json"))
        tools, *parts = report["sections"]
        texts = [m["text"] for part in parts for m in part["messages"] if m["role"] != "call"]
        request = run.model.requests[step - 1]
        assert texts == [message.text for message in request.messages if message.text]
        assert tuple(each["role"] for each in tools["messages"]) == request.tools
        assert (report["tokens"], report["exact"]) == (turns[step - 1].use.tokens, True)
    names = [part["name"] for part in parts]
    assert names == ["instructions", "memory", "task", "summary", "history", "state"]


def test_it_says_when_the_agent_has_changed_and_prints_text_as_text(run, monkeypatch):
    monkeypatch.setattr(context, "find_agent", lambda name: replace(AGENT, instructions="New."))
    output = shown(run.id)
    assert "Step 10 in WORKING" in output
    assert "The agent has changed since" in output
    assert "Printer \\x1b[2J down" in output
    with pytest.raises(InputError, match="has had 10 steps"):
        shown(run.id, "--step", "11")
