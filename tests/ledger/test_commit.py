from contextlib import suppress
from datetime import timedelta
from decimal import Decimal

import pytest
from sqlalchemy import func, select

from stategate import Change, Refusal
from stategate.errors import DefinitionError, InputError, StategateError
from stategate.ledger import (
    Receipt,
    Tally,
    Violation,
    count,
    exceeded,
    find_receipt,
    take_turn,
    write_receipt,
)
from stategate.ledger.outbox import Delivery, claim, enqueue, mark
from stategate.storage import Database, DatabaseUnavailable
from tests.ledger.bank import NOW, accounts, balances, transact, write
from tests.storage.racing import meeting, race

DAY = timedelta(days=1)


def credit(db):
    db.add(accounts, "A", cents=10)


@pytest.mark.parametrize(
    "check",
    [
        lambda db: False,
        lambda db: None,
        lambda db: 1,
        lambda db: 1 / 0,
        lambda db: credit(db) or True,
    ],
)
def test_an_invariant_holds_only_by_returning_true(database, check):
    def books_balance(db, changes):
        """The books balance.

        More words.
        """
        return check(db)

    with pytest.raises(Violation) as broken:
        write(database, credit, lambda db, changes: True, books_balance)
    assert (broken.value.rule, broken.value.reason) == ("books_balance", "The books balance.")
    assert balances(database)["A"] == 100


def test_an_outage_in_an_invariant_is_no_verdict(postgresql_url):

    def loses_its_connection(db, changes):
        return db.scalar(select(func.pg_terminate_backend(func.pg_backend_pid())))

    with pytest.raises(DatabaseUnavailable):
        write(Database(postgresql_url), lambda db: None, loses_its_connection)


def test_write_skew_cannot_break_an_invariant(database):
    meet = meeting(database, 2)

    def jointly_solvent(db, changes):
        meet()
        return db.scalar(select(func.sum(accounts.c.cents))) >= 0

    def spend(index):
        write(database, lambda db: db.add(accounts, "AB"[index], cents=-150), jointly_solvent)

    results = race(2, spend)
    assert {type(result) for result in results} == {Violation, type(None)}
    assert sum(balances(database).values()) == 50


def test_concurrent_adds_all_land(database):
    assert race(8, lambda _: write(database, credit)) == [None] * 8
    assert balances(database)["A"] == 180


def test_a_receipt_is_written_once(database):
    changes = (Change(op="insert", table="accounts", key={"id": "C"}),)
    receipt = Receipt("run-1", 0, "digest", changes, ({"tool": "mail"},), ("dana",), NOW)
    database.write(lambda connection: write_receipt(connection, receipt))
    assert database.read(lambda connection: find_receipt(connection, "run-1", 0)) == receipt
    with pytest.raises(StategateError, match="already"):
        database.write(lambda connection: write_receipt(connection, receipt))


def tally(amount, key="ada"):
    return Tally("daily", key, Decimal(amount), Decimal("1000.00"), DAY)


def test_a_limit_counts_per_key_within_its_window(database):
    def check(*tallies, at=NOW):
        return database.read(lambda connection: exceeded(connection, tallies, at))

    database.write(lambda connection: count(connection, [tally("999.90")], "run-1", NOW))
    assert check(tally("0.10"), tally("1000", key="bob")) is None
    assert check(tally("0.11")) == (tally("0.11"), Decimal("1000.01"))
    assert check(tally("0.05"), tally("0.06")) == (tally("0.06"), Decimal("1000.01"))
    assert check(tally("1"), at=NOW + DAY - timedelta(microseconds=1))
    assert check(tally("1"), at=NOW - timedelta(seconds=5))  # a host whose clock is behind
    assert check(tally("1000"), at=NOW + DAY) is None
    with pytest.raises(DefinitionError, match="zero or more"):
        tally("-1")


def test_a_limit_holds_under_concurrency(database):
    meet = meeting(database, 8)

    def pay(connection):
        meet()
        take_turn(connection, [tally("300")])
        over = exceeded(connection, [tally("300")], NOW)
        if not over:
            count(connection, [tally("300")], "run-1", NOW)
        return not over

    assert sorted(race(8, lambda _: database.write(pay))) == [False] * 5 + [True] * 3


def test_each_attempt_at_an_effect_is_counted_until_it_is_settled(database):
    def take():
        return database.write(lambda connection: claim(connection, "k", NOW, repeats=True))

    def end(status, detail):
        return database.write(lambda connection: mark(connection, "k", status, detail, NOW))

    with pytest.raises(InputError, match="no effect 'k'"):
        take()
    database.write(lambda connection: enqueue(connection, "k", "run-1", "mail", {"to": "a"}, NOW))
    assert {each.attempts for each in race(4, lambda _: take())} == {0, 1, 2, 3}
    end("unknown", "cut\0off")
    assert take() == take() == Delivery("unknown", 4, "cut?off", NOW)
    assert end("delivered", "ok") == end("unknown", "late") == Delivery("delivered", 4, "ok", NOW)


def test_a_body_that_catches_a_refused_write_goes_on_and_writes_once(database):
    def body(db):
        credit(db)
        try:
            db.insert(accounts, id="C", owner="ada")
        except Refusal:
            db.insert(accounts, id="C", owner="cy", cents=1)
        with suppress(Refusal):
            db.set(accounts, "B", cents=-5000)

    write(database, body)
    assert balances(database) == {"A": 110, "B": 100, "C": 1}


def test_a_transaction_goes_on_after_a_read_that_the_database_refused(database):
    overflow = select(func.abs(accounts.c.cents * 0 - (2**63 - 1) - 1))

    def work(transaction):
        transaction.write(lambda handles: credit(handles.db), "run-1")
        with pytest.raises(Refusal):
            transaction.read(lambda handles: handles.db.scalar(overflow))

    transact(database, work)
    assert balances(database) == {"A": 110, "B": 100}
