from datetime import timedelta
from decimal import Decimal

import pytest
from sqlalchemy import select

from stategate.errors import DefinitionError, InputError
from stategate.ledger import Ceiling, Reservation, Shortfall, book_spend, charge, reserve, spent
from stategate.storage import schema
from tests.ledger.bank import NOW, read
from tests.storage.racing import race

MINUTE = timedelta(minutes=1)
HOURLY = Ceiling("hourly", Decimal(10), 60 * MINUTE)
EVER = Ceiling("ever", Decimal(10))


def hold(database, cost, *ceilings, run=0, tokens=10, at=NOW, cost_limit=None):
    limits = {"token_limit": 1000, "cost_limit": cost_limit, "ceilings": ceilings, "now": at}
    return database.write(lambda c: reserve(c, f"run-{run}", tokens, Decimal(cost), **limits))


def end(database, reservation, cost, tokens=1, at=NOW):
    return database.write(lambda c: book_spend(c, reservation, tokens, Decimal(cost), at))


def totals(database):
    return database.read(lambda connection: spent(connection, "run-0"))


def test_the_worst_case_is_swapped_for_the_actual_once(database):
    held = hold(database, "2.5", EVER)
    assert totals(database) == (10, Decimal("2.5"))
    assert end(database, held, "0.25") == end(database, held, "0.25") == (1, Decimal("0.25"))
    assert isinstance(hold(database, "9.75", EVER, run=1), Reservation)
    charged = database.write(lambda c: charge(c, "run-0", 2, Decimal("1e-12")))
    assert charged == (3, Decimal("0.250000001"))


def test_a_shortfall_changes_nothing_and_says_whether_waiting_helps(database):
    held = hold(database, 6, EVER, tokens=600)
    assert hold(database, 0, tokens=401) == Shortfall("tokens", temporary=True)
    assert hold(database, 2, cost_limit=Decimal(7)) == Shortfall("cost", temporary=True)
    assert hold(database, 5, EVER) == Shortfall("ceiling:ever", temporary=True)
    assert hold(database, 11, EVER, tokens=401) == Shortfall("ceiling:ever", temporary=False)
    assert totals(database) == (600, 6)
    end(database, held, 6, tokens=600)
    assert hold(database, 0, tokens=401) == Shortfall("tokens", temporary=False)
    assert hold(database, 2, cost_limit=Decimal(7)) == Shortfall("cost", temporary=False)
    assert hold(database, 5, EVER) == Shortfall("ceiling:ever", temporary=False)
    assert isinstance(hold(database, 4, EVER, tokens=400, cost_limit=Decimal(10)), Reservation)


def test_a_crashed_call_frees_the_ceiling_but_stays_on_its_run(database):
    late = hold(database, 10, EVER)
    assert isinstance(hold(database, 1, EVER, run=1, at=NOW + 9 * MINUTE), Shortfall)
    assert isinstance(hold(database, 1, EVER, run=1, at=NOW + 10 * MINUTE), Reservation)
    assert totals(database) == (10, 10)
    end(database, late, 9, at=NOW + 11 * MINUTE)  # it was only slow, and still counts
    assert isinstance(hold(database, 1, EVER, run=1, at=NOW + 11 * MINUTE), Shortfall)


def test_spend_leaves_a_window_but_never_early(database):
    at = NOW + MINUTE / 2
    end(database, hold(database, 10, HOURLY, EVER), 10, at=at)
    assert isinstance(hold(database, 1, HOURLY, at=NOW + 60 * MINUTE), Shortfall)
    assert isinstance(hold(database, 1, HOURLY, at=at + 60 * MINUTE), Reservation)
    assert isinstance(hold(database, 1, EVER, at=at + 6000 * MINUTE), Shortfall)


def test_what_a_ceiling_reads_does_not_grow_with_calls(database):
    for second in range(20):
        at = NOW + timedelta(seconds=second)
        end(database, hold(database, "0.01", HOURLY, EVER, at=at), "0.01", at=at)
    buckets = read(database, lambda db: db.all(select(schema.ceiling_buckets.c.cost_nanos)))
    assert buckets == [(200_000_000,)] * 2
    assert read(database, lambda db: db.all(select(schema.reservations))) == []


def test_ceilings_hold_under_concurrency(database):
    def call(run):
        held = hold(database, 3, *[HOURLY, EVER][:: 1 if run % 2 else -1], run=run)
        if isinstance(held, Reservation):
            end(database, held, 3)
        return type(held).__name__

    assert sorted(race(8, call)) == ["Reservation"] * 3 + ["Shortfall"] * 5


def test_a_runs_limit_holds_under_concurrency(database):
    race(8, lambda _: hold(database, 0, tokens=300))
    assert totals(database) == (900, 0)


def test_absurd_usage_stops_the_run_and_negative_usage_is_refused(database):
    held = hold(database, 1, EVER)
    with pytest.raises(InputError, match="-5 tokens"):
        end(database, held, 0, tokens=-5)
    end(database, held, "1e30", tokens=10**30)
    assert hold(database, 0) == Shortfall("tokens", temporary=False)
    with pytest.raises(InputError, match="no run 'run-99'"):
        hold(database, 1, run=99)


@pytest.mark.parametrize(
    "arguments",
    [
        (" ", 1),
        ("a\0", 1),
        ("a", 1.5),
        ("a", Decimal(-1)),
        ("a", Decimal("NaN")),
        ("a", 1, 60),
        ("a", 1, timedelta(0)),
    ],
)
def test_a_faulty_ceiling_is_refused(arguments):
    with pytest.raises(DefinitionError, match="ceiling"):
        Ceiling(*arguments)
