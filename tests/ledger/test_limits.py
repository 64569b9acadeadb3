"""A limit's sum comes from running totals, and is what adding up each tally would give."""

import random
from datetime import timedelta
from decimal import Decimal, localcontext

from sqlalchemy import func, select

from stategate.ledger import Tally, count, exceeded, limits
from stategate.ledger.columns import EXACT
from stategate.storage import uuid7
from stategate.storage.schema import tallies
from tests.ledger.bank import NOW

WINDOWS = [timedelta(seconds=each) for each in (3, 20, 1000)]
AMOUNTS = ["0", "0.1", "0.07", "12", "1E+3", "123456789012345678901234567890.000000001"]


def total(connection, window, now, key="ada"):
    return exceeded(connection, [Tally("paid", key, Decimal(1), Decimal(0), window)], now)[1] - 1


def add(connection, amount, now, window=WINDOWS[-1], key="ada"):
    count(connection, [Tally("paid", key, Decimal(amount), Decimal(0), window)], "run-1", now)


def add_as_released(connection, amount, now, key="ada"):
    row = {"id": uuid7(), "limit_name": "paid", "key": key, "run_id": "run-1"}
    connection.execute(tallies.insert(), {**row, "amount": amount, "at": now})


def test_the_sum_is_exact_with_uneven_clocks_several_windows_old_workers_and_pruning(
    database, monkeypatch
):
    monkeypatch.setattr(limits, "_PLACED_AT_ONCE", 2)
    chance, counted = random.Random(20), []

    def play(connection):
        for second in range(120):
            now = NOW + timedelta(seconds=second + chance.randint(-4, 4))
            amount, key = chance.choice(AMOUNTS), chance.choice(["ada", "ada", "bob"])
            if second < 10 or chance.random() < 0.2:
                add_as_released(connection, amount, now, key)
            else:
                add(connection, amount, now, chance.choice(WINDOWS), key)
            counted.append((key, now, Decimal(amount)))
            if second % 50 == 49:
                old = now - timedelta(seconds=30)
                connection.execute(tallies.delete().where(tallies.c.at < old))
                counted[:] = [each for each in counted if each[1] >= old]
            for window in WINDOWS:
                expected = sum(n for k, at, n in counted if k == key and at > now - window)
                assert total(connection, window, now, key) == expected

    with localcontext(EXACT):
        database.write(play)


def test_commits_give_stored_tallies_their_totals_a_few_at_a_time(database, monkeypatch):
    monkeypatch.setattr(limits, "_PLACED_AT_ONCE", 4)
    loose = select(func.count()).where(tallies.c.running.is_(None))

    def play(connection):
        for _ in range(8):
            add_as_released(connection, "0.10", NOW)
        for second, left in enumerate([5, 2, 0, 0], 1):
            add(connection, "0.10", NOW + timedelta(seconds=second))
            assert connection.scalar(loose) == left
        assert total(connection, WINDOWS[-1], NOW) == Decimal("1.20")

    database.write(play)


def test_a_total_has_no_decimal_places_of_tallies_that_left_the_window(database):
    def play(connection):
        for second, amount in [(0, "0.00001"), (10, "2.50"), (11, "1000")]:
            add(connection, amount, NOW + timedelta(seconds=second))
        return total(connection, WINDOWS[0], NOW + timedelta(seconds=12))

    assert str(database.write(play)) == "1002.50"
