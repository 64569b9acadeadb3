"""What time or an operator can mend makes a run wait. The waits are shortened by settings."""

import asyncio
import dataclasses
import sqlite3
import threading
from contextlib import closing
from datetime import timedelta

import pytest
from sqlalchemy import create_engine, event, text

from benchmarks.postgres import PostgresServer
from stategate import Db, RunFailed
from stategate.storage import DatabaseUnavailable, schema
from stategate.testing.scripted import call, http_error
from tests.shop import rows
from tests.wallet import Relabel, balances, fill, wallet_agent, wallets
from tests.world import QUICK, eventually, stall_of, world_on

SPEND = call("spend", wallet="a", cents=30)
REVIEWED = [SPEND, call("ask_for_review")]


class Outage:
    """A script that answers with an error until it is over."""

    def __init__(self, error):
        self.error, self.is_over = error, False

    def __call__(self, turn):
        return [SPEND, call("finish")] if self.is_over else self.error


async def history_length(world, run):
    return len((await world.raw(run).fetch_history()).events)


@pytest.mark.parametrize(("status", "express"), [(503, False), (429, True)])
async def test_a_run_waits_for_its_model_at_no_cost(world, status, express):
    fill(world.database, a=100)
    outage = Outage(http_error(status))
    agent = wallet_agent(express=express, people=not express)
    async with world.worker([agent], outage, timing=dataclasses.replace(QUICK, backoff=0.02)):
        run = await world.start(agent, {})
        assert str(status) in (await stall_of(run)).cause
        await eventually(lambda: len(world.model.requests) > 1)
        [row], length = rows(world.database, schema.runs), await history_length(world, run)
        assert (row.waits_for, str(status) in row.status) == ("stalled", True)
        await eventually(lambda: len(world.model.requests) > 4)
        assert await history_length(world, run) == length
        assert (await run.status()).spent.tokens == 0
        outage.is_over = True
        assert (await run.result()).outcome == "committed"
        assert (await run.status()).stalled is None
    assert [row.waits_for for row in rows(world.database, schema.runs)] == [None]


async def test_the_next_attempt_waits_as_long_as_the_other_side_asks(world):
    async with world.worker(
        [agent := wallet_agent()], Outage(http_error(429, headers={"retry-after": "77"}))
    ):
        run = await world.start(agent, {})
        await stall_of(run)
        events = (await world.raw(run).fetch_history()).events
        [timer] = (e for e in events if e.HasField("timer_started_event_attributes"))
        assert timer.timer_started_event_attributes.start_to_fire_timeout.seconds == 77
        await run.cancel()
        with pytest.raises(RunFailed, match="cancelled"):
            await run.result()
    assert len(world.model.requests) == 1


@pytest.mark.parametrize(
    ("options", "rule"),
    [({"deadline": timedelta(seconds=1)}, "deadline"), ({"people": False}, "stalled")],
)
async def test_a_wait_ends_with_the_deadline_or_a_callers_patience(world, options, rule):
    timing = dataclasses.replace(QUICK, patience=0.5)
    async with world.worker(
        [agent := wallet_agent(**options)], Outage(http_error(503)), timing=timing
    ):
        result = await (await world.start(agent, {})).result()
    assert (result.outcome, result.rule) == ("expired", rule)


async def approved_during(world, begin, end, cause):
    fill(world.database, a=100)
    async with world.worker([agent := wallet_agent()], lambda _: REVIEWED):
        run = await world.start(agent, {})
        request = (await run.until_waiting()).pending.request
        await asyncio.to_thread(begin)
        await world.raw(run).signal("approve", {"by": "dana", "request": request})
        late = await world.start(agent, {})
        assert cause in (await stall_of(run)).cause
        assert cause in (await stall_of(late)).cause
        await asyncio.to_thread(end)
        assert (await run.result()).outcome == "committed"
        assert (await late.until_waiting()).pending
    assert balances(world.database) == {"a": 70}


async def test_runs_wait_for_a_database_that_is_down(temporal):
    with PostgresServer(fsync=False) as server:
        async with world_on(temporal, server.create_database()) as world:
            await approved_during(world, server.stop, server.start, "database")


async def test_runs_wait_for_a_database_that_is_read_only(temporal, postgres, postgresql_url):
    name, admin = postgresql_url.rpartition("/")[2], create_engine(postgres.url())

    def set_read_only(to):
        with admin.begin() as connection:
            connection.execute(
                text(f"ALTER DATABASE {name} SET default_transaction_read_only={to}")
            )

    def fail_over():
        set_read_only("on")
        with admin.begin() as connection:
            others = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = :name"
            connection.execute(text(others), {"name": name})
        with pytest.raises(DatabaseUnavailable):
            world.database.write(lambda c: c.execute(wallets.delete()))

    # The connections of the outage stay read-only, so the worker has to let go of them.
    async with world_on(temporal, postgresql_url) as world:
        await approved_during(world, fail_over, lambda: set_read_only("off"), "read-only")
    admin.dispose()


async def test_runs_wait_for_a_disk_that_is_full(world):
    is_full = threading.Event()

    @event.listens_for(world.database.engine, "before_cursor_execute")
    def write(connection, cursor, statement, *_):
        if is_full.is_set() and statement.startswith("INSERT"):
            cursor.execute("PRAGMA max_page_count = 1")  # SQLite then allows no further page
            try:
                cursor.execute("CREATE TABLE filler AS SELECT zeroblob(10000000)")
            finally:
                cursor.execute("PRAGMA max_page_count = 1000000000")

    await approved_during(world, is_full.set, is_full.clear, "full")


def spending_or_relabelling(turn):
    return [
        call("relabel", wallet="a", label="x") if "stuck" in turn.text else SPEND,
        call("finish"),
    ]


async def test_a_body_that_hangs_times_out_and_holds_up_nobody(any_world):
    world, agent, release = any_world, wallet_agent(), threading.Event()
    fill(world.database, a=100)
    del agent.tools.bodies[Relabel]

    @agent.tools.body(timeout=timedelta(seconds=0.3))
    def hang(call: Relabel, db: Db) -> None:
        db.set(wallets, "a", label="late")
        release.wait(120)
        db.set(wallets, "a", label="later")

    try:
        async with world.worker([agent], spending_or_relabelling):
            stuck = await world.start(agent, {"asked_by": "stuck"})
            assert "hang" in (await stall_of(stuck)).cause
            assert (await (await world.start(agent, {})).result()).outcome == "committed"
    finally:  # the worker has stopped, though the body has not
        release.set()
    assert [(row.cents, row.label) for row in rows(world.database, wallets)] == [(70, "")]


async def test_runs_that_wait_for_a_row_say_so_and_hold_up_no_other(temporal, postgresql_url):
    def script(turn):
        return [call("spend", wallet="b" if "other" in turn.text else "a", cents=1), call("finish")]

    agent, timing = wallet_agent(), dataclasses.replace(QUICK, lock=0.1)
    agent.tools.invariants.clear()  # it reads every wallet
    async with world_on(temporal, postgresql_url) as world:
        fill(world.database, a=100, b=100)
        async with world.worker([agent], script, timing=timing):
            with world.database.engine.begin() as holder:
                holder.execute(wallets.update().where(wallets.c.id == "a").values(label="held"))
                held = [await world.start(agent, {}) for _ in range(20)]
                for each in held:
                    assert "holds a row" in (await stall_of(each)).cause
                other = await world.start(agent, {"asked_by": "other"})
                assert (await other.result()).outcome == "committed"
            assert {(await each.result()).outcome for each in held} == {"committed"}
        assert balances(world.database) == {"a": 80, "b": 99}


async def test_a_run_waits_for_a_locked_sqlite_file(world, sqlite_url):
    with closing(
        sqlite3.connect(sqlite_url.removeprefix("sqlite:///"), check_same_thread=False)
    ) as other:
        world.database.migrate()
        await approved_during(
            world, lambda: other.execute("BEGIN IMMEDIATE"), other.rollback, "lock"
        )
