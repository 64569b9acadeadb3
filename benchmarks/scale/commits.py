"""What a commit costs: on PostgreSQL, under a limit with a long history, and when it is too big."""

import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import product
from statistics import median

from sqlalchemy import Connection, Text
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from benchmarks.peers.processes import start_model
from benchmarks.peers.report import with_spread
from benchmarks.scale.agents import REFUNDS
from benchmarks.scale.rig import Rig, Row, Vitals
from benchmarks.scale.throughput import profile, timed
from stategate import Database, Refusal, ledger
from stategate.errors import StategateError
from stategate.storage import uuid7
from stategate.storage.lent import Lent
from stategate.storage.schema import tallies

ROUNDS = 5
FEW, MANY = 1_000, 100_000
_DAY = timedelta(days=1)


class Base(DeclarativeBase):
    pass


class Note(Base):
    __tablename__ = "notes"

    id: Mapped[str] = mapped_column(Text, primary_key=True)
    words: Mapped[str] = mapped_column(Text)


async def refunds(rig: Rig, runs: int = 32) -> list[Row]:
    """The worker's CPU for a refund. Databases and modes take turns, and medians are given."""
    async with AsyncExitStack() as stack:
        rigs = [replace(rig, url=url, queue=name) for name, url in stack.enter_context(_urls(rig))]
        model = await stack.enter_async_context(start_model(latency=0))
        workers = [await stack.enter_async_context(each.worker(model)) for each in rigs]
        rounds: dict[tuple[str, str], list[Vitals]] = defaultdict(list)
        for _, mode, (each, worker) in product(
            range(ROUNDS), REFUNDS, zip(rigs, workers, strict=True)
        ):
            _, vitals = await timed(each, model, [worker], mode, runs, at_once=32)
            rounds[mode, each.queue] += vitals
    rows: list[Row] = []
    for (mode, name), vitals in rounds.items():
        ratios = [a.cpu / b.cpu for a, b in zip(vitals, rounds[mode, "SQLite"], strict=True)]
        middle = sorted(vitals, key=lambda each: each.cpu)[ROUNDS // 2]
        over = with_spread(median(ratios), ratios, 1)
        rows.append(
            {"Mode": mode, "Database": name, **profile([middle], runs), "Over SQLite": over}
        )
    return rows


async def limit(rig: Rig, runs: int = 100) -> list[Row]:
    """A commit of one row under a limit, with no model and no journal to hide the limit's share."""
    rows: list[Row] = []
    for name, database in _databases(rig):
        for size in (FEW, MANY):
            _fill(database, size)
        times = [[_commit(database, size) for size in (FEW, MANY)] for _ in range(runs)]
        (few, few_wall), (many, many_wall) = (
            [1000 * median(each) for each in zip(*of_size, strict=True)]
            for of_size in zip(*times, strict=True)
        )
        rows.append(
            {
                "Database": name,
                f"CPU ms, {FEW:,} tallies": round(few, 2),
                f"CPU ms, {MANY:,}": round(many, 2),
                "Ratio": round(many / few, 2),
                "Ratio of elapsed time": round(many_wall / few_wall, 2),  # with the server's work
            }
        )
    return rows


async def oversize(rig: Rig, runs: int = MANY) -> list[Row]:
    """A body sets out to insert `runs` rows, one by one, and is refused."""
    rows: list[Row] = []
    for name, database in _databases(rig):
        for kind in (ledger.Db, Session, Connection):
            _refuse(database, kind, "x" * 10_000, FEW)  # the first pays for imports
            for width in (10, 10_000):
                refuse = partial(_refuse, database, kind, "x" * width)
                (_, near), (written, far) = refuse(4 * FEW), refuse(runs)
                tracemalloc.start()
                refuse(runs)
                peak = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
                rows.append(
                    {
                        "Database": name,
                        "Body": kind.__name__,
                        "Bytes a row": width,
                        "Stopped at row": written,
                        "CPU ms": round(1000 * far),
                        f"Over {4 * FEW:,} rows": round(far / near, 2),
                        "Peak MB": round(peak / 1e6, 1),
                    }
                )
    return rows


@contextmanager
def _urls(rig: Rig) -> Iterator[list[tuple[str, str]]]:
    from benchmarks.postgres import PostgresServer

    with PostgresServer() as server:
        yield [("SQLite", rig.url), ("PostgreSQL", server.create_database())]


def _databases(rig: Rig) -> Iterator[tuple[str, Database]]:
    with _urls(rig) as urls:
        for name, url in urls:
            with closing(Database(url)) as database:
                database.migrate(Base.metadata)
                yield name, database


def _fill(database: Database, size: int) -> None:
    """As that many commits would have left them, over the last twelve hours."""
    start, step = datetime.now(UTC) - _DAY / 2, _DAY / 2 / size
    alike = {"limit_name": "daily", "key": str(size), "amount": "0.01", "run_id": "earlier"}
    rows = [
        {**alike, "id": uuid7(), "at": start + n * step, "running": str(Decimal(n + 1) / 100)}
        for n in range(size)
    ]
    database.write(lambda c: c.execute(tallies.insert().returning(tallies.c.id), rows).close())


def _commit(database: Database, size: int) -> tuple[float, float]:
    counted = [ledger.Tally("daily", str(size), Decimal("0.01"), Decimal(10**6), _DAY)]

    def commit(connection: Lent) -> None:
        _write(connection, lambda handles: handles.db.insert(Note, id=uuid7(), words="paid"))
        now = datetime.now(UTC)
        ledger.take_turn(connection, counted)
        if ledger.exceeded(connection, counted, now):
            raise StategateError("no figures, as the limit was passed")
        ledger.count(connection, counted, "run", now)

    cpu, wall = time.process_time(), time.perf_counter()
    database.write(commit)
    return time.process_time() - cpu, time.perf_counter() - wall


def _write(connection: Lent, body: Callable[[ledger.Handles], object]) -> None:
    with ledger.watched(connection, Base.metadata, ledger.Contention(), commits=True) as made:
        made.write(body, "seed", is_last=True)
        made.confirm()


def _refuse(database: Database, kind: type, words: str, rows: int) -> tuple[int, float]:
    """The row at which it was stopped, and the seconds of CPU."""
    written, insert = 0, Base.metadata.tables["notes"].insert()

    def body(handles: ledger.Handles) -> None:
        nonlocal written
        handle = handles.of(kind)
        for written in range(1, rows + 1):
            row = {"id": str(written), "words": words}
            if kind is Session:
                handle.add(Note(**row))
            elif kind is Connection:
                handle.execute(insert, row)
            else:
                handle.insert(Note, **row)

    began = time.process_time()
    try:
        database.rehearse(partial(_write, body=body))
    except Refusal:
        return written, time.process_time() - began
    raise StategateError(f"no figures, as {rows:,} rows were not refused")


PARTS = {"refunds": refunds, "limit": limit, "oversize": oversize}
