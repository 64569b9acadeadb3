import asyncio
import json
from contextlib import closing
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from benchmarks.peers import records, report
from benchmarks.peers.__main__ import parse
from benchmarks.peers.contenders import Contender, _tools
from benchmarks.peers.contenders._statement import steps
from benchmarks.peers.driver import time_batch
from benchmarks.peers.flows import PAGE_BYTES, Flow, page_text
from benchmarks.peers.harness import Load, Row, compare
from benchmarks.peers.processes import ContenderError, start_driver, start_model
from benchmarks.peers.stub import Stub
from stategate.models import Model
from stategate.testing.bench import Bench


def exchange(tool, result, **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return [
        {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": result},
    ]


async def ask(messages, offered=("read_page", "save_report")):
    stub = Stub()
    await stub.answer("/script", b'{"flow": "steps-10"}')
    tools = [{"function": {"name": name}} for name in offered]
    request = json.dumps({"model": "scripted", "messages": messages, "tools": tools})
    status, reply = await stub.answer("/v1/chat/completions", request.encode())
    return status, reply, (await stub.answer("/counts", b""))[1]


async def test_the_stub_follows_a_transcript_trimmed_to_its_last_exchange():
    assert len(page_text(7).encode()) == PAGE_BYTES
    _, reply, counts = await ask(exchange("read_page", page_text(7), page=7))
    [call] = reply["choices"][0]["message"]["tool_calls"]
    assert call["function"] == {"name": "read_page", "arguments": '{"page": 8}'}
    assert counts == {"model_calls": 1, "tool_results": 1}


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        (exchange("read_page", page_text(6), page=7), "wrong result"),
        (exchange("read_page", page_text(7)[:500], page=7), "wrong result"),
        (exchange("read_page", page_text(10), page=10), "save_report is next but was not offered"),
        (exchange("save_report", "Saved."), "should have ended"),
    ],
)
async def test_the_stub_refuses_other_work_than_the_flow(messages, cause):
    status, reply, counts = await ask(messages, offered=["read_page"])
    assert (status, counts["refused"], counts.get("model_calls")) == (400, 1, None)
    assert cause in reply["error"]["message"]


async def test_a_working_contender_gets_rows_and_a_broken_one_gets_none(temporal, tmp_path, capfd):
    loads = [Load(Flow("refund"), 1, 2, concurrency=2), Load(Flow("steps-2"), 1)]
    loads.append(Load(Flow("approval"), 1))
    rows, failed = await compare(["absent", "bare-temporal"], loads, 1, temporal.address, tmp_path)

    assert failed == ["absent"]
    assert [(row.contender, row.flow, row.runs) for row in rows] == [
        ("bare-temporal", "refund", 3),
        ("bare-temporal", "steps-2", 1),
        ("bare-temporal", "approval", 1),
    ]
    assert rows[0].events >= 8 * 3  # Scheduled, started and completed, for each call.
    assert rows[1].history_bytes > 2 * PAGE_BYTES
    printed = capfd.readouterr()
    assert printed.out == ""
    assert "absent failed" in printed.err


async def test_figures_are_refused_when_a_write_or_a_call_is_missing(temporal, tmp_path):
    async with (
        start_model(latency=0) as model,
        start_driver("bare-temporal", temporal.address, model, tmp_path) as driver,
    ):
        records.seed(driver.database, Flow("refund"), [])
        with closing(records.connect(driver.database)) as db:
            db.execute(
                "CREATE TRIGGER lose BEFORE INSERT ON ledger_entries WHEN NEW.amount_cents < 0"
                " BEGIN SELECT RAISE(IGNORE); END"
            )
        with pytest.raises(ContenderError, match="1 of 1 writes missing or wrong"):
            await driver.batch(Flow("refund"), count=1, concurrency=1)

        async with start_model(latency=0) as bypassed:
            model.post("/script", flow="steps-1")
            with pytest.raises(ContenderError, match=r"the model counted \{\}"):
                await replace(driver, model=bypassed).batch(Flow("steps-1"), 1, concurrency=1)


async def test_stategates_steps_agent_compacts_without_a_model_call(tmp_path):
    flow, path = Flow("steps-25"), tmp_path / "records.sqlite"
    records.seed(path, flow, [])
    async with start_model(latency=0) as stub:
        stub.post("/script", flow=flow.name)
        model = Model("scripted", f"http://{stub.address}/v1")
        run = await asyncio.to_thread(Bench(f"sqlite:///{path}").run, steps, {}, model)
        assert stub.post("/counts") == {"model_calls": 26, "tool_results": 25}
    assert records.wrongly_written(path, flow, [run.id]) == []
    assert "compacted" in [event.kind for event in run.events]


def test_a_ratio_is_to_the_better_peer():
    def row(contender, flow, runs_per_s=1, cpu_ms=1, history_bytes=1):
        return Row(contender, flow, runs_per_s, 1, cpu_ms, 1, history_bytes, "", 1, 1)

    rows = [
        row("stategate", "refund", runs_per_s=6),
        row("pydantic-ai", "refund", runs_per_s=2),
        row("openai-agents", "refund", runs_per_s=4),
        row("stategate", "steps-100", cpu_ms=10, history_bytes=10),
        row("pydantic-ai", "steps-100", cpu_ms=30, history_bytes=900),
        row("openai-agents", "steps-100", cpu_ms=50, history_bytes=700),
        row("stategate", "steps-1000", cpu_ms=110, history_bytes=90),
    ]
    measured = [line.split("|")[-2].strip() for line in report.ratios(rows).splitlines()[2:]]
    assert measured == ["1.5", "3", "70", "1.1", "0.9"]
    assert report.ratios(rows[:1]) == ""


def test_a_figure_and_a_ratio_come_with_their_spread():
    rows = [
        Row(name, "steps-10", speeds[1], 1, 1, 1, 1, "", 1, 1, {"runs_per_s": speeds})
        for name, speeds in (("stategate-express", [4, 6, 9]), ("dbos", [4, 3, 2]))
    ]
    assert "| 6 (4 to 9) |" in report.table(rows)
    assert "| 1.2    | 2 (1 to 4.5) |" in report.ratios(rows)


async def test_a_write_before_the_answer_gives_no_figures(tmp_path, monkeypatch):
    path, flow = tmp_path / "records.sqlite", Flow("approval")
    monkeypatch.setenv("STATEGATE_DATABASE_URL", f"sqlite:///{path}")
    records.seed(path, flow, ["T-1"])

    async def hasty(flow, run_id):
        await asyncio.to_thread(_tools.execute_refund, run_id, "780.00", "Broken")

    with pytest.raises(RuntimeError, match="before it was approved"):
        await time_batch(Contender(hasty, None, None), flow, ["T-1"], 1)


def test_the_chart_draws_bars_in_proportion():
    rows = [
        Row("stategate", "refund", 10, 50, 20, 40, 9_000, "temporal events", 32, 74),
        Row("dbos", "refund", 5, 40, 40, 11, 1_800, "checkpoint rows", 32, 74),
    ]
    bars = ElementTree.fromstring(report.chart(rows)).findall("{*}rect[@x]")
    assert [int(bar.get("width")) for bar in bars] == [170, 85, 170, 85, 170, 34]
    assert "11 rows" in report.table(rows)


@pytest.mark.parametrize(
    "arguments",
    [
        "--flow steps-0",
        "--only nobody",
        "--rounds 0",
        "--latency nan",
        "--chart no/such/folder.svg",
        "--only dbos --flow steps-1000",
    ],
)
def test_a_wrong_call_exits_with_2(arguments):
    with pytest.raises(SystemExit, match=r"^2$"):
        parse(arguments.split())
