import asyncio
import sys
import threading
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import uuid4

import pytest
from temporalio.client import WorkflowFailureError

from stategate import Price
from stategate.audit.pruning import prune
from stategate.batch import activities
from stategate.batch.traces import read_trace
from stategate.local.process import tethered
from stategate.memory import MemoryStore
from stategate.runtime.connection import connect
from stategate.storage import Database, schema
from stategate.testing.bench import Bench
from stategate.testing.scripted import InProcessModel, ScriptedModel, call
from tests.batch.parts import Batches, batches, correct, doubling, job_of, jobs
from tests.shop import rows

ROOT = Path(__file__).parents[2]


@pytest.fixture
def database(sqlite_url):
    with closing(Database(sqlite_url)) as database:
        yield database


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.05)


class Held(InProcessModel):
    """Keeps each sign-off, which follows the commit, waiting until it is let go."""

    def __init__(self):
        super().__init__(correct)
        self.waiting, self.go = set(), asyncio.Event()

    async def complete(self, prompt, on_words=None):
        if prompt.tools[0].name == "sign_off":
            self.waiting.add(prompt.seed)
            await self.go.wait()
        return await super().complete(prompt)


def erring(turn):
    """2 needs a second try, 3 is never right, 4 breaks the validator, 5 fails after its commit."""
    n, is_first = job_of(turn), turn.number == 0
    if "sign_off" in turn.tools:
        return call("sign_off", fine=n != 5)
    if n in (3, 4) or (n == 2 and is_first):
        return call("double", value=0 if n == 4 else 99)
    return correct(turn)


async def test_the_report_counts_each_step_and_a_rerun_repeats_no_commit(temporal, database_url):
    with closing(Database(database_url)) as database:
        async with batches(temporal, database, erring) as batch:
            ending = await batch.run(jobs(1, 2, 3, 4, 5, "six"))
            first = batch.report()
            batch.model.script = correct
            batch.model.requests.clear()
            await batch.run({"failed": True})
            second, paid = batch.report(), batch.paid()

    assert (ending["passed"], ending["failed"], ending["pending"]) == (2, 4, 0)
    assert {(each.step, each.rule, each.unit) for each in first.failures} == {
        ("DOUBLE", "is_twice", 3),
        ("DOUBLE", "is_twice broke", 4),
        ("PAID", "is_fine", 5),
        ("input", "bad_input", 6),
    }
    double = first.steps[0]
    assert (double.reached, double.first_try, double.passed) == (5, 2, 3)
    assert first.bad_rows == ["line 6: n: Input should be a valid integer"]
    assert first.best_repair.step == "DOUBLE"
    assert first.best_repair.pass_rate == pytest.approx((2 + 2 * 2 / 3) / 6)
    assert first.warnings == []

    assert paid == [1, 2, 3, 4, 5]
    assert [each.unit for each in second.failures] == [5, 6]
    assert not {1, 2, 5} & {job_of(turn) for turn in batch.model.requests}
    assert second.tokens > first.tokens
    assert any("run again" in warning for warning in second.warnings)


@pytest.mark.parametrize("how", ["prune", "forget"])
async def test_a_failed_units_input_goes_with_its_run(temporal, database, how):
    async with batches(temporal, database, erring) as batch:
        await batch.run(jobs(3))
        assert rows(database, schema.batch_units)[0].input
        if how == "prune":
            tomorrow = datetime.now(UTC) + timedelta(days=1)
            prune(database, tomorrow, tomorrow, {})
        else:
            database.write(lambda c: c.execute(schema.runs.update().values(user_id="ann")))
            MemoryStore(database).forget("ann", journal=True)
        batch.model.requests.clear()
        assert (await batch.run({"failed": True}))["failed"] == 1
    assert rows(database, schema.batch_units)[0].input is None
    assert not batch.model.requests


def test_a_validator_that_raises_fails_the_unit_whatever_a_later_try_says():
    bench = Bench()
    run = bench.run(
        doubling, {"n": 1}, lambda turn: correct(turn) if turn.number else call("double", value=0)
    )
    failure = bench.database.read(lambda c: read_trace(c, run.id)).failure
    assert failure.step == "DOUBLE"
    assert "it raised ZeroDivisionError" in failure.reason


async def test_pages_bound_the_history_and_each_unit_has_its_own_seed(
    temporal, database, monkeypatch
):
    monkeypatch.setattr(activities, "PAGE_UNITS", 2)
    other = InProcessModel(correct)
    async with batches(temporal, database, correct, endpoints={"other": other}) as batch:
        await batch.run({"pipeline": "doubling", "count": 5, "models": {"PAID": "other"}})
        last = await batch.client.get_workflow_handle(batch.id).fetch_history()
        assert (await batch.run())["passed"] == 5

    assert last.events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    assert not any(
        e.HasField("child_workflow_execution_started_event_attributes") for e in last.events
    )
    assert {turn.tools for turn in batch.model.requests} == {("double",)}
    assert {turn.tools for turn in other.requests} == {("sign_off",)}
    assert len({turn.seed for turn in other.requests}) == 5
    assert "is_twice in DOUBLE never failed (checks: 5). Can it fail?" in batch.report().warnings

    database.write(lambda c: c.execute(schema.journal.update().values(body=None)).close())
    database.write(lambda c: c.execute(schema.batch_units.delete().filter_by(number=1)).close())
    assert sum("do not add up" in warning for warning in batch.report().warnings) == 2


async def test_the_ceiling_stops_the_batch_until_it_is_raised(temporal, database):
    price = Price(Decimal(0), Decimal(1000))  # a call may take a cent
    async with batches(temporal, database, correct, price=price) as batch:
        ending = await batch.run(jobs(1, 2, 3, ceiling="0.005", concurrency=2))
        assert (ending["stopped"], ending["pending"], ending["failed"]) == ("ceiling", 3, 0)
        assert not batch.model.requests
        assert (await batch.run({"ceiling": "5"}))["passed"] == 3
    assert 0 < batch.report().cost <= 5
    assert batch.paid() == [1, 2, 3]


@pytest.mark.parametrize("stop", ["cancel", "terminate"])
async def test_a_stopped_batch_takes_its_running_units_back(temporal, database, stop):
    async with batches(temporal, database, Held()) as batch:
        handle = await batch.start(jobs(1, 2, 3, concurrency=2))
        await until(lambda: len(batch.model.waiting) >= 2)
        await getattr(handle, stop)()
        with pytest.raises(WorkflowFailureError):
            await handle.result()
        assert batch.paid() == [1, 2]  # no more than two ran at once
        again = await batch.start()
        batch.model.go.set()
        assert (await again.result())["passed"] == 3
    assert batch.paid() == [1, 2, 3]


async def test_a_unit_that_is_lost_after_its_commit_is_not_run_again(temporal, database):
    async with batches(temporal, database, Held()) as batch:
        handle = await batch.start(jobs(1))
        await until(lambda: batch.model.waiting)
        await handle.terminate()
        await batch.client.get_workflow_handle(f"{batch.id}:1").terminate()
        assert (await batch.run())["failed"] == 1
        assert (await batch.run({"failed": True}))["failed"] == 1
        batch.model.go.set()
    assert batch.paid() == [1]


async def test_bad_input_fails_the_workflow_with_its_cause(temporal, database):
    cases = [
        ((), "database has no batch"),
        (({"count": 1},), "pipeline: Field required"),
        (("text",), "not a JSON object"),
        ((jobs(1), {}), "one JSON object"),
        (({"pipeline": "doubling"},), "either count or inputs"),
        (({"pipeline": "doubling", "count": "3"},), "count: Input should be a valid integer"),
        (({"pipeline": "dubling", "count": 1},), "no agent 'dubling'"),
        ((jobs(),), "not 0"),
        ((jobs(1, model="absent"),), "STATEGATE_ENDPOINT_ABSENT_MODEL"),
        ((jobs(1, models={"PAY": "x"}),), "no model step 'PAY'"),
    ]
    async with batches(temporal, database, correct) as batch:
        for payloads, cause in cases:
            with pytest.raises(WorkflowFailureError) as failure:
                await batch.run(*payloads)
            assert cause in failure.value.cause.message
        await batch.run(jobs(1))
        with pytest.raises(WorkflowFailureError) as failure:
            await batch.run(jobs(2))
        assert "Choose another id" in failure.value.cause.message


async def test_killing_the_worker_loses_no_unit_and_counts_none_twice(
    temporal, database, sqlite_url, monkeypatch
):
    killed, asked = threading.Event(), Counter()

    def script(turn):
        asked[job_of(turn), turn.tools[0]] += 1
        if (job_of(turn), turn.tools[0]) in [(4, "sign_off"), (5, "double")]:
            killed.wait(120)
        return correct(turn)

    queue = uuid4().hex
    code = "from stategate import serve; from tests.batch.parts import doubling; serve([doubling])"
    with ScriptedModel(script) as model:
        monkeypatch.setenv("TEMPORAL_ADDRESS", temporal.address)
        monkeypatch.setenv("STATEGATE_TASK_QUEUE", queue)
        monkeypatch.setenv("STATEGATE_DATABASE_URL", sqlite_url)
        monkeypatch.setenv("STATEGATE_MODEL", "scripted")
        monkeypatch.setenv("OPENAI_BASE_URL", model.base_url)
        database.migrate(doubling.tools.metadata)
        batch = Batches(await connect(), database, queue)
        handle = await batch.start(jobs(*range(1, 9), concurrency=2))
        with tethered([sys.executable, "-c", code], cwd=ROOT):  # which ends with SIGKILL
            await until(lambda: asked[4, "sign_off"] and asked[5, "double"])
        killed.set()
        assert batch.paid() == [1, 2, 3, 4]
        async with batches(temporal, database, correct, queue=queue) as heir:
            ending = await handle.result()

    assert (ending["units"], ending["passed"]) == (8, 8)
    assert batch.paid() == list(range(1, 9))
    assert [step.reached for step in batch.report().steps] == [8, 8, 8]
    paid_for = {(job_of(turn), turn.tools[0]) for turn in heir.model.requests}
    assert paid_for & set(asked) == {(4, "sign_off"), (5, "double")}  # only what was in flight
