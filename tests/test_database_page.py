"""The manual's pages on the ledger and on a team's own schema, run as they stand."""

import pytest
from sqlalchemy import text

from stategate import Agent, Change, Commit, Graph, State
from stategate.gate.wording import change_in_words
from stategate.ledger import find_receipt
from stategate.testing.bench import Bench
from stategate.testing.scripted import call, in_order
from tests.manual import block, load_page


@pytest.fixture
def club(postgresql_url):
    bench = Bench(postgresql_url)
    rows = """INSERT INTO members (name, status) VALUES ('Ada', 'lapsed');
        INSERT INTO bookings (member_id, room) VALUES (1, 'north'), (1, 'south')"""
    bench.database.write(lambda c: c.exec_driver_sql(block("database", "sql") + rows).close())
    yield bench
    bench.database.close()


@pytest.fixture
def run(club, tmp_path, monkeypatch):
    agent = load_page("database", tmp_path, monkeypatch).closing
    return club.run(
        agent, {"member_id": 1}, in_order(call("close_membership", reason="Moved away"))
    )


def count(bench, table):
    return bench.database.read(lambda c: c.scalar(text(f"SELECT count(*) FROM {table}")))


def test_the_request_shows_every_row_and_the_receipt_has_the_real_ones(club, run):
    shown = sorted(run.status.pending.changes, key=lambda each: each.table)
    assert list(map(change_in_words, shown)) == block("database", "text").splitlines()
    assert (count(club, "members"), count(club, "audit")) == (1, 0)
    assert run.approve().result.outcome == "committed"
    receipt = club.database.read(lambda connection: find_receipt(connection, run.id, 1))
    [key] = (each.key["id"] for each in receipt.changes if each.table == "farewells")
    assert count(club, f"farewells WHERE id = {key}") == count(club, "audit") == 1
    assert (count(club, "bookings"), len(receipt.changes)) == (0, 5)


def test_a_renewal_stops_the_commit(club, run):
    club.execute(text("UPDATE members SET status = 'active'"))
    assert (run.approve().result.rule, count(club, "bookings")) == ("has_lapsed", 2)


def test_another_booking_is_asked_about(club, run):
    club.execute(text("INSERT INTO bookings (member_id, room) VALUES (1, 'east')"))
    again = run.approve().status.pending
    assert again.reasons[-1] == "asked again, since it would now also delete bookings 3"
    assert (len(again.changes), count(club, "bookings")) == (6, 3)
    assert run.approve().result.outcome == "committed"


def test_the_ledgers_examples_work(any_bench, tmp_path, monkeypatch):
    page = load_page("ledger", tmp_path, monkeypatch)

    class Transfers(Graph):
        OPEN = State(initial=True)
        DONE = Commit(final=True)
        transfer = OPEN.to(DONE, call=page.Transfer)

    def transfer(cents):
        agent = Agent(name="transfers", graph=Transfers, tools=page.tools, instructions="")
        script = in_order(call("transfer", source="A", target="B", cents=cents))
        return any_bench.run(agent, {}, script).result

    any_bench.insert(page.wallets, *({"id": name, "cents": 100} for name in "AB"))
    assert transfer(30).changes[0] == Change.model_validate_json(block("ledger", "json"))
    assert "No wallet goes below zero" in transfer(71).reason
