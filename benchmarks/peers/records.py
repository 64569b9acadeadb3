"""The business database: seeded before a batch of runs, and audited after it."""

import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path

from benchmarks.peers.flows import SUMMARY, TICKET_BODY, Flow, page_text

_TABLES = """
CREATE TABLE IF NOT EXISTS customers(id TEXT PRIMARY KEY, name TEXT, balance_cents INTEGER);
CREATE TABLE IF NOT EXISTS orders(
    id TEXT PRIMARY KEY, customer_id TEXT, total_cents INTEGER, placed_on DATE);
CREATE TABLE IF NOT EXISTS tickets(id TEXT PRIMARY KEY, order_id TEXT, body TEXT, status TEXT);
CREATE TABLE IF NOT EXISTS refunds(
    id TEXT PRIMARY KEY, ticket_id TEXT, order_id TEXT, amount_cents INTEGER);
CREATE TABLE IF NOT EXISTS ledger_entries(
    id TEXT PRIMARY KEY, refund_id TEXT, account TEXT, amount_cents INTEGER);
CREATE TABLE IF NOT EXISTS pages(number INTEGER PRIMARY KEY, text TEXT);
CREATE TABLE IF NOT EXISTS reports(id TEXT PRIMARY KEY, summary TEXT);
"""

_REFUND_WRITES = """
SELECT t.status, c.balance_cents, r.amount_cents, count(e.id) > 1, sum(e.amount_cents)
FROM tickets t
JOIN orders o ON o.id = t.order_id
JOIN customers c ON c.id = o.customer_id
JOIN refunds r ON r.ticket_id = t.id
JOIN ledger_entries e ON e.refund_id = r.id
WHERE t.id = ? GROUP BY r.id
"""


def connect(path: Path) -> sqlite3.Connection:
    """A connection whose commits survive a power failure."""
    connection = sqlite3.connect(path, timeout=60, isolation_level=None)
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")
    return connection


def seed(path: Path, flow: Flow, runs: list[str]) -> None:
    """Adds what the runs read. A refund's ticket, order and customer all have the run's id."""
    tickets = [] if flow.pages else runs
    with closing(connect(path)) as db, db:
        db.executescript(_TABLES)
        db.execute("BEGIN IMMEDIATE")
        db.executemany(
            "INSERT OR IGNORE INTO pages(number, text) VALUES (?, ?)",
            [(number, page_text(number)) for number in range(1, flow.pages + 1)],
        )
        db.executemany(
            "INSERT INTO customers(id, name, balance_cents) VALUES (?, 'Ada', 0)",
            [(run,) for run in tickets],
        )
        db.executemany(
            "INSERT INTO orders(id, customer_id, total_cents, placed_on) VALUES (?, ?, ?, ?)",
            [(run, run, flow.order_cents, date.today().isoformat()) for run in tickets],
        )
        db.executemany(
            "INSERT INTO tickets(id, order_id, body, status) VALUES (?, ?, ?, 'open')",
            [(run, run, TICKET_BODY) for run in tickets],
        )


def is_untouched(db: sqlite3.Connection, run: str) -> bool:
    """Whether the run's ticket is open, and nothing is refunded for it."""
    query = (
        "SELECT status, (SELECT count(*) FROM refunds WHERE ticket_id = t.id)"
        " FROM tickets t WHERE id = ?"
    )
    return db.execute(query, (run,)).fetchall() == [("open", 0)]


def wrongly_written(path: Path, flow: Flow, runs: list[str]) -> list[str]:
    """The runs whose write is missing, doubled or wrong."""
    expected: tuple[object, ...]
    if not flow.pages:
        query, expected = _REFUND_WRITES, ("closed", flow.refund_cents, flow.refund_cents, True, 0)
    else:
        query, expected = "SELECT summary FROM reports WHERE id = ?", (SUMMARY,)
    with closing(connect(path)) as db:
        return [run for run in runs if db.execute(query, (run,)).fetchall() != [expected]]
