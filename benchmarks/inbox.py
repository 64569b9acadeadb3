"""The time that the inbox's pages and searches take over HTTP, with copies of real runs."""

import asyncio
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta
from statistics import median
from typing import Any

import click
import httpx2
from sqlalchemy import text

from activities.refund import customers, orders, tickets
from benchmarks.memory import show
from stategate.gateway import local_gateway
from stategate.jsondata import Json
from stategate.runtime.logs import configure_logging
from stategate.storage import Database, schema
from stategate.testing.bench import Bench
from stategate.testing.scripted import call, in_order
from workflows.refund import refund

_REPEATS = 21


def fill(bench: Bench, waiting: int, decided: int) -> str:
    """Copies of the rows of one real run that waits, and of one that was rejected."""
    order = {"customer_id": "C-1", "total_cents": 200_000, "placed_on": bench.now.date()}
    bench.insert(customers, {"id": "C-1", "name": "Ada", "balance_cents": 0})
    bench.insert(orders, {"id": "O-1", **order})
    bench.insert(tickets, {"id": "T-1", "order_id": "O-1", "body": "It broke.", "status": "open"})
    reads = [*map(call, ("fetch_ticket_details", "query_ledger", "check_policy_limits"))]
    review = call("request_supervisor_review", amount="780.00", reason="It broke.")
    real, other = (bench.run(refund, {"ticket_id": "T-1"}, in_order(*reads, review)) for _ in "ab")
    other.reject("erin", "There is no photo of the damage.")
    runs = {row.id: row._asdict() for row in bench.rows(schema.runs)}
    decision = bench.rows(schema.decisions)[0]._asdict()

    def copies(row: Json, count: int, key: str, name: str, time: str) -> Iterator[Json]:
        for n in range(1, count):
            own = {key: f"{name}-{n}", time: bench.now - timedelta(seconds=n)}
            yield row | own | ({"words": f"{row['words']} {name}{n}x"} if "words" in row else {})

    mention = {"entity": "customer:C-1"}
    bench.insert(schema.runs, *copies(runs[real.id], waiting, "id", "waiting", "waiting_since"))
    bench.insert(schema.runs, *copies(runs[other.id], decided, "id", "decided", "ended_at"))
    bench.insert(schema.decisions, *copies(decision, decided, "run_id", "decided", "at"))
    bench.insert(schema.mentions, *copies(mention, decided, "run_id", "decided", "started_at"))
    bench.insert(schema.keys, {"name": "listed", "value": ""})
    bench.execute(text("ANALYZE"))
    return real.id


async def measure(database: Database, run_id: str, waiting: int, decided: int) -> Json:
    async def milliseconds(path: str, expected: str) -> float:
        began = time.perf_counter()
        if expected not in (await web.get(url + path)).text:
            raise click.ClickException(f"{path} does not show {expected}")
        return (time.perf_counter() - began) * 1000

    count = f'class="count">{waiting:,}<'
    pages = {
        "first_page": ("/", count),
        "last_page": (f"/?page={waiting}", count),
        "search": (f"/?q=ada+waiting{waiting - 1}x", f"/runs/waiting-{waiting - 1}"),
        "search_in_vain": ("/?q=nobody", "Nothing that waits"),
        "history": ("/history", "Erin rejected it"),
        "history_last_page": (f"/history?page={-(-decided // 50)}", f"/runs/decided-{decided - 1}"),
        "history_search": (f"/history?q=decided{decided - 1}x", f"/runs/decided-{decided - 1}"),
        "request": (f"/runs/{run_id}", "Earlier decisions"),
    }
    no_client: Any = None  # reading asks nothing of Temporal
    async with (
        local_gateway([refund], database, no_client, user="dana") as link,
        httpx2.AsyncClient(timeout=60, trust_env=False) as web,
    ):
        await web.get(link)
        url = link.partition("/sign-in")[0]
        report: Json = {"waiting": waiting, "decided": decided}
        report["first_load_ms"] = await milliseconds("/", count)
        for name, page in pages.items():
            report[f"{name}_p50_ms"] = median([await milliseconds(*page) for _ in range(_REPEATS)])
    return report


@click.command(help=__doc__)
@click.option("--waiting", type=click.IntRange(2), default=10_000)
@click.option("--decided", type=click.IntRange(2), default=100_000)
@click.option("--database", help="The URL of an empty database. The default is a SQLite file.")
@click.option("--json", "as_json", is_flag=True)
def main(waiting: int, decided: int, database: str | None, as_json: bool) -> None:
    configure_logging("WARNING")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(database or f"sqlite:///{folder}/inbox.db")
        with closing(bench.database):
            run_id = fill(bench, waiting, decided)
            show(asyncio.run(measure(bench.database, run_id, waiting, decided)), as_json)


if __name__ == "__main__":
    main()
