"""What a commit has read stays true beside an application that works at READ COMMITTED."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from sqlalchemy import Connection, MetaData, text

from activities.refund import refunds
from stategate import Database, SetupError
from stategate.ledger.postgresql import locks
from stategate.testing.bench import Bench
from tests.ledger.bank import transact
from tests.shop import open_ticket, refunding
from tests.storage.racing import meeting, race
from workflows.refund import refund

SHOP = """
CREATE TABLE orders (id int PRIMARY KEY, total int);
CREATE TABLE tickets (id int PRIMARY KEY, order_id int);
CREATE TABLE refunds (id serial PRIMARY KEY, order_id int REFERENCES orders, cents int);
CREATE VIEW owed AS SELECT o.id, total - coalesce(sum(cents), 0) AS cents
  FROM orders o LEFT JOIN refunds r ON r.order_id = o.id GROUP BY o.id;
CREATE FUNCTION owed_on(n int) RETURNS bigint LANGUAGE plpgsql
  AS 'BEGIN RETURN (SELECT cents FROM owed WHERE id = n); END';
INSERT INTO orders SELECT n, 780 FROM generate_series(1, 50) n;
INSERT INTO tickets SELECT n + 100, n FROM generate_series(1, 50) n;
"""
PAID = "(SELECT coalesce(sum(cents), 0) FROM refunds WHERE order_id = {})"
PLANNED = [
    "SELECT cents FROM owed WHERE id = 7",
    f"SELECT 780 - {PAID.format(7)}",
    f"SELECT total - {PAID.format('o.id')} FROM orders o JOIN tickets t ON t.order_id = o.id "
    "WHERE t.id = 107",
    f"SELECT total - {PAID.format('o.id')} FROM orders o "
    "WHERE id = (SELECT order_id FROM tickets WHERE id = 107)",
]
OPAQUE = "SELECT owed_on(7)"


def connect(url, **options):
    return psycopg.connect(url.replace("+psycopg", ""), **options)


@pytest.fixture
def shop(postgresql_url):
    with connect(postgresql_url) as connection:
        connection.execute(SHOP)
    with closing(Database(postgresql_url)) as database:
        yield database


def refund_if_owed(database, query, meanwhile=lambda: None):
    def work(transaction):
        owed = transaction.read(lambda h: h.of(Connection).scalar(text(query)))
        meanwhile()
        insert = text("INSERT INTO refunds (order_id, cents) VALUES (7, 780)")
        return owed >= 780 and transaction.write(lambda h: h.of(Connection).execute(insert), "")

    return bool(transact(database, work, MetaData()))


def once_it_waits(url, holder, future):
    with connect(url, autocommit=True) as connection:
        blocked = "SELECT count(*) FROM pg_stat_activity WHERE %s = ANY(pg_blocking_pids(pid))"
        while not connection.execute(blocked, [holder.info.backend_pid]).fetchone()[0]:
            assert not future.done(), "it did not wait for the lock"
            time.sleep(0.01)


def paid(database):
    return database.read(
        lambda connection: connection.scalar(text("SELECT sum(cents) FROM refunds"))
    )


def test_another_application_locks_the_order_and_refunds_it_while_the_sample_commits(
    postgresql_url,
):
    bench = Bench(postgresql_url)
    run = bench.run(refund, open_ticket(bench.database, 1, total_cents=78_000), refunding("780.00"))
    with connect(postgresql_url) as other, ThreadPoolExecutor(1) as pool:
        other.execute("SELECT * FROM orders FOR UPDATE")
        approving = pool.submit(run.approve)
        once_it_waits(postgresql_url, other, approving)
        other.execute("INSERT INTO refunds VALUES ('R', 'T-0', 'O-1', 78000)")
        other.commit()
        assert approving.result().result.rule == "within_what_is_left"
    assert [row.amount_cents for row in bench.rows(refunds)] == [78_000]
    bench.database.close()


@pytest.mark.parametrize("query", [*PLANNED, OPAQUE])
def test_any_query_waits_for_the_lock_and_then_sees_the_refund(shop, postgresql_url, query):
    with connect(postgresql_url) as other, ThreadPoolExecutor(1) as pool:
        other.execute("SELECT FROM orders WHERE id = 7 FOR UPDATE")
        refunding = pool.submit(refund_if_owed, shop, query)
        once_it_waits(postgresql_url, other, refunding)
        other.execute("INSERT INTO refunds (order_id, cents) VALUES (7, 780)")
        other.commit()
        assert (refunding.result(), paid(shop)) == (False, 780)


@pytest.mark.parametrize("query", PLANNED)
def test_the_rows_of_other_orders_are_left_alone(shop, postgresql_url, query):
    with connect(postgresql_url) as other:
        other.execute("UPDATE orders SET total = 1 WHERE id <> 7")
        other.execute("INSERT INTO refunds (order_id, cents) VALUES (8, 1)")
        assert refund_if_owed(shop, query)


def test_a_row_that_is_added_with_no_lock_is_found_before_the_commit(shop, postgresql_url):
    with connect(postgresql_url, autocommit=True) as other:
        other.execute("ALTER TABLE refunds DROP CONSTRAINT refunds_order_id_fkey")
        once = iter(["INSERT INTO refunds (order_id, cents) VALUES (7, 780)"])
        assert not refund_if_owed(shop, PLANNED[0], lambda: other.execute(next(once, "SELECT")))
    assert paid(shop) == 780


@pytest.mark.parametrize("most_rows", [10_000, 0])
def test_of_commits_that_find_no_row_and_add_one_only_one_lands(shop, monkeypatch, most_rows):
    monkeypatch.setattr(locks, "MAX_ROWS", most_rows)
    shop.write(
        lambda c: c.execute(text("ALTER TABLE refunds DROP CONSTRAINT refunds_order_id_fkey"))
    )
    meet = meeting(shop, 4)
    results = race(4, lambda _: refund_if_owed(shop, PLANNED[1], meet))
    assert (sorted(results), paid(shop)) == ([False, False, False, True], 780)


def test_a_read_that_rolls_its_session_back_keeps_its_locks(shop, postgresql_url):
    def read(handles):
        handles.of(Connection).execute(text(PLANNED[0]))
        handles.of(Connection).rollback()

    def work(transaction):
        transaction.read(read)
        with (
            connect(postgresql_url) as other,
            pytest.raises(psycopg.errors.LockNotAvailable),
        ):
            other.execute("SELECT FROM orders WHERE id = 7 FOR UPDATE NOWAIT")

    transact(shop, work, MetaData())


def test_in_a_deadlock_the_application_wins_and_the_commit_starts_again(shop, postgresql_url):
    def work(transaction):
        for order in (1, 2):
            query = text(f"SELECT total FROM orders WHERE id = {order}")
            total = transaction.read(lambda h, query=query: h.of(Connection).scalar(query))
        return total

    with connect(postgresql_url) as other, ThreadPoolExecutor(1) as pool:
        other.execute("UPDATE orders SET total = 5 WHERE id = 2")
        committing = pool.submit(transact, shop, work, MetaData())
        once_it_waits(postgresql_url, other, committing)
        other.execute("UPDATE orders SET total = 5 WHERE id = 1")
        other.commit()
        assert committing.result() == 5


@pytest.mark.parametrize("query", [PLANNED[0], OPAQUE])
def test_what_a_write_reads_is_held_too_even_through_the_drivers_cursor(
    shop, postgresql_url, query
):
    def service(handles):
        cursor = handles.of(Connection).connection.cursor()
        if cursor.execute(query).fetchone()[0] >= 780:
            cursor.execute("INSERT INTO refunds (order_id, cents) VALUES (7, 780)")

    with connect(postgresql_url) as other, ThreadPoolExecutor(1) as pool:
        other.execute("SELECT FROM orders WHERE id = 7 FOR UPDATE")
        refunding = pool.submit(transact, shop, lambda t: t.write(service, ""), MetaData())
        once_it_waits(postgresql_url, other, refunding)
        other.execute("INSERT INTO refunds (order_id, cents) VALUES (7, 780)")
        other.commit()
        refunding.result()
    assert paid(shop) == 780


def test_a_role_that_cannot_lock_what_a_function_reads_is_told_the_grant(shop):
    role = f"reader_{uuid.uuid4().hex}"
    grants = f"CREATE ROLE {role}; GRANT SELECT ON orders, refunds, owed TO {role}"
    shop.write(lambda connection: connection.execute(text(grants)).close())

    def read(handles):
        handles.of(Connection).execute(text(f"SET LOCAL ROLE {role}"))
        handles.of(Connection).execute(text(OPAQUE))

    with pytest.raises(SetupError, match="GRANT SELECT, UPDATE ON"):
        transact(shop, lambda transaction: transaction.read(read), MetaData())
