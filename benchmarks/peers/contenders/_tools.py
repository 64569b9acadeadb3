"""What the peers' tools do. They all share it, so they differ only in their runtime."""

import json
import sqlite3
import threading
from collections.abc import Callable
from decimal import Decimal

from benchmarks.peers import records
from benchmarks.peers.contenders import database

INSTRUCTIONS = {
    "refund": "Read the ticket, the ledger and the policy, then refund what the customer is owed.",
    "approval": "Read the ticket, the ledger and the policy, then ask for the refund's review.",
    "steps": "Read every page of the statement in order, then save a report.",
}
PROMPT = "Begin."

_thread = threading.local()


def _db() -> sqlite3.Connection:
    if not hasattr(_thread, "db"):
        _thread.db = records.connect(database())
    connection: sqlite3.Connection = _thread.db
    return connection


def _row(query: str, *values: str) -> str:
    cursor = _db().execute(query, values)
    columns = (column[0] for column in cursor.description)
    return json.dumps(dict(zip(columns, cursor.fetchall()[0], strict=True)))


def fetch_ticket_details(run: str) -> str:
    """Read the ticket."""
    return _row("SELECT id, order_id, body, status FROM tickets WHERE id = ?", run)


def query_ledger(run: str) -> str:
    """Read the order's total and what has been refunded."""
    return _row(
        "SELECT total_cents, (SELECT coalesce(sum(amount_cents), 0) FROM refunds"
        " WHERE order_id = o.id) AS refunded_cents"
        " FROM orders o JOIN tickets t ON t.order_id = o.id WHERE t.id = ?",
        run,
    )


def check_policy_limits(run: str) -> str:
    """Read the limits that apply to this refund."""
    return _row(
        "SELECT '500.00' AS unreviewed_limit, date(placed_on, '+90 days') AS refundable_until"
        " FROM orders o JOIN tickets t ON t.order_id = o.id WHERE t.id = ?",
        run,
    )


def execute_refund(run: str, amount: str, reason: str) -> str:
    """Refund the amount and close the ticket."""
    cents = int(Decimal(amount) * 100)
    with _db() as db:
        db.execute("BEGIN IMMEDIATE")
        [(order, customer)] = db.execute(
            "SELECT o.id, customer_id FROM orders o JOIN tickets t ON t.order_id = o.id"
            " WHERE t.id = ?",
            (run,),
        )
        db.execute("INSERT INTO refunds VALUES (?, ?, ?, ?)", (run, run, order, cents))
        db.executemany(
            "INSERT INTO ledger_entries VALUES (?, ?, ?, ?)",
            [(f"{run}-1", run, "sales", -cents), (f"{run}-2", run, customer, cents)],
        )
        db.execute(
            "UPDATE customers SET balance_cents = balance_cents + ? WHERE id = ?", (cents, customer)
        )
        db.execute("UPDATE tickets SET status = 'closed' WHERE id = ?", (run,))
    return f"Refunded {amount}: {reason}"


def request_supervisor_review(run: str, amount: str, reason: str) -> str:
    """Refund the amount once a supervisor has approved it."""
    return execute_refund(run, amount, reason)


def read_page(run: str, page: int) -> str:
    """Read one page of the statement."""
    [(text,)] = _db().execute("SELECT text FROM pages WHERE number = ?", (page,))
    return str(text)


def save_report(run: str, summary: str) -> str:
    """Save the report."""
    _db().execute("INSERT INTO reports VALUES (?, ?)", (run, summary))
    return "Saved."


BY_AGENT: dict[str, list[Callable[..., str]]] = {
    "refund": [fetch_ticket_details, query_ledger, check_policy_limits, execute_refund],
    "approval": [
        fetch_ticket_details,
        query_ledger,
        check_policy_limits,
        request_supervisor_review,
    ],
    "steps": [read_page, save_report],
}
BY_NAME = {tool.__name__: tool for tools in BY_AGENT.values() for tool in tools}
REVIEWED = request_supervisor_review.__name__  # each contender waits before it calls this
WRITES = ["execute_refund", REVIEWED, "save_report"]
