"""The time that `why` takes on a large journal, leaving out the start of the process.

The journal is made of copies of three real refund runs (paid, approved, rejected).
Each copy has an order of its own, and all have one customer, which is the hot entity.
"""

import math
import random
import time
from collections.abc import Callable
from functools import partial
from statistics import quantiles
from typing import Any

import click
from sqlalchemy import Connection, Text, cast, func, literal, select

from activities.refund import customers, orders, tickets
from benchmarks.memory import show
from stategate.audit import explain, trace
from stategate.chunking import chunked
from stategate.journal import count_in
from stategate.journal.packing import pack, unpack
from stategate.runtime.logs import configure_logging
from stategate.storage import schema
from stategate.testing.bench import Bench
from stategate.testing.scripted import call, in_order
from workflows.refund import refund

_TABLES = (schema.runs, schema.mentions, schema.receipts)
_EPOCH = 1_700_000_000


def original(bench: Bench, number: int) -> str:
    order, ticket = f"O-seed{number}", f"T-seed{number}"
    placed = {"customer_id": "C-1", "total_cents": 200_000, "placed_on": bench.now.date()}
    bench.insert(orders, {"id": order, **placed})
    bench.insert(tickets, {"id": ticket, "order_id": order, "body": "Broken.", "status": "open"})
    tool, amount = (
        ("request_supervisor_review", "780.00") if number else ("execute_refund", "42.50")
    )
    reads = [call("query_ledger"), call("check_policy_limits")]
    moves = in_order(
        call("fetch_ticket_details"), reads, call(tool, amount=amount, reason="Broken.")
    )
    run = bench.run(refund, {"ticket_id": ticket}, moves)
    if number:
        run.approve() if number == 1 else run.reject()
    return run.id


def clone(connection: Connection, run_id: str, seed: int, copies: int) -> None:
    """The hashes are copied too, so the copies would not verify."""
    _clone_steps(connection, run_id, seed, copies)
    numbers = select(literal(seed).label("n")).cte("numbers", recursive=True, nesting=True)
    numbers = numbers.union_all(select(numbers.c.n + 3).where(numbers.c.n + 3 < copies))
    n, text = numbers.c.n, cast(numbers.c.n, Text)
    name, began = "run-" + text, _seconds_on(connection, n)
    for table in _TABLES:
        own: dict[str, Any] = {"run_id": name, "workflow_id": name, "started_at": began}
        own["id"] = name
        if table is schema.mentions:
            own["entity"] = func.replace(table.c.entity, f"seed{seed}", text)
        key = table.c.id if table is schema.runs else table.c.run_id
        rows = select(*(own.get(c.name, c) for c in table.c)).join_from(
            numbers, table, key == run_id
        )
        connection.execute(table.insert().from_select(table.c.keys(), rows))


def _clone_steps(connection: Connection, run_id: str, seed: int, copies: int) -> None:
    mark = f"seed{seed}"
    for row in connection.execute(schema.journal.select().filter_by(run_id=run_id)).all():
        text, same = unpack(row.body), row._asdict()
        for numbers in chunked(range(seed, copies, 3)):
            rows = [same | {"id": f"run-{n}-{row.seq}", "run_id": f"run-{n}"} for n in numbers]
            if mark in text:
                for n, copy in zip(numbers, rows, strict=True):
                    copy["body"] = pack(text.replace(mark, str(n)))
            connection.execute(schema.journal.insert(), rows)


def _entries(connection: Connection) -> int:
    return sum(map(count_in, connection.scalars(select(schema.journal.c.kind))))


def _seconds_on(connection: Connection, seconds: Any) -> Any:
    if connection.dialect.name == "sqlite":
        return func.datetime(_EPOCH + seconds, "unixepoch")
    return func.to_timestamp(_EPOCH + seconds)


def fill(bench: Bench, entries: int) -> int:
    """Returns the number of copies."""
    bench.insert(customers, {"id": "C-1", "name": "Ada", "balance_cents": 0})
    originals = [original(bench, seed) for seed in range(3)]
    copies = 3 * math.ceil(entries / bench.database.read(_entries))
    for seed, run_id in enumerate(originals):
        bench.database.write(partial(clone, run_id=run_id, seed=seed, copies=copies))
    return copies


def timed(bench: Bench, ask: Callable[[Connection], Any]) -> float:
    start = time.perf_counter()
    if not bench.database.read(lambda connection: list(ask(connection).lines)):
        raise click.ClickException("a question got no answer")
    return (time.perf_counter() - start) * 1000


@click.command(help=__doc__)
@click.option("--entries", type=click.IntRange(100), default=1_000_000)
@click.option("--queries", type=click.IntRange(2), default=100)
@click.option("--database", default="sqlite://", help="The URL of an empty database.")
@click.option("--json", "as_json", is_flag=True)
def main(entries: int, queries: int, database: str, as_json: bool) -> None:
    configure_logging()
    bench, chance = Bench(database), random.Random(0)
    copies = fill(bench, entries)
    if not bench.database.is_sqlite:  # Autovacuum would do it within a minute.
        bench.database.write(lambda connection: connection.exec_driver_sql("ANALYZE"))
    size = bench.database.read(_entries)
    report: dict[str, Any] = {"entries": size, "runs": copies + 3}
    questions: dict[str, Callable[[Connection], Any]] = {
        "run": lambda c: explain(c, f"run-{chance.randrange(copies)}"),
        "entity": lambda c: trace(c, f"order:O-{chance.randrange(copies)}"),
        "hot_entity": lambda c: trace(c, "customer:C-1"),
    }
    for name, ask in questions.items():
        cpu = time.process_time()
        cuts = quantiles([timed(bench, ask) for _ in range(queries)], n=20)
        report[f"{name}_cpu_ms"] = (time.process_time() - cpu) * 1000 / queries
        report |= {f"{name}_p50_ms": cuts[9], f"{name}_p95_ms": cuts[18]}
    bench.database.close()
    show(report, as_json)


if __name__ == "__main__":
    main()
