"""The time that the gate adds to a call through HTTP, with a real server, worker and Temporal."""

import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import click
import httpx2
from sqlalchemy import Column, Integer, MetaData, Table, Text

from benchmarks.processes import ServerProcess, environment
from stategate import (
    Agent,
    Budget,
    Chat,
    Db,
    Fact,
    Graph,
    Read,
    Toolbox,
    Write,
    allow,
    correctable,
)
from stategate.cli.console import json_option, print_json, print_table
from stategate.jsondata import Json
from stategate.local import TemporalServer
from stategate.local.process import tethered
from stategate.storage import Database

WARM_UP, MOST_CALLS, START_SECONDS = 3, 1000, 60
MODULE = "benchmarks.gateway"

wallets = Table(
    "wallets", MetaData(), Column("id", Text, primary_key=True), Column("cents", Integer)
)
tools = Toolbox(wallets.metadata)


class Opening(Fact):
    pass


class Balance(Fact):
    cents: int


class GetBalance(Read[Balance]):
    """Read the wallet."""


class Credit(Write):
    """Add to the wallet."""

    cents: int


@correctable
def is_small(call: Credit) -> bool:
    return call.cents <= 100


class Wallet(Graph):
    input = Opening
    OPEN = Chat(initial=True)

    read = allow(GetBalance)
    credit = allow(Credit, when=is_small)


@tools.body
def get_balance(call: GetBalance, db: Db) -> Balance:
    return Balance(cents=db.get(wallets, id="W").cents)


@tools.body
def credit(call: Credit, db: Db) -> None:
    db.add(wallets, "W", cents=call.cents)


_ROOM = MOST_CALLS + WARM_UP + 1
AGENTS = [
    Agent(
        name="wallet",
        graph=Wallet,
        tools=tools,
        instructions="",
        budget=Budget(hops=_ROOM),
        strikes=_ROOM,
    )
]


@contextmanager
def served(folder: Path, url: str) -> Iterator[httpx2.Client]:
    """A client with the application's token."""
    token = secrets.token_hex(24)
    with ExitStack() as stack:
        temporal = stack.enter_context(TemporalServer(ui=False))
        settings = {"STATEGATE_DATABASE_URL": url, "TEMPORAL_ADDRESS": temporal.address}
        log = stack.enter_context((folder / "worker.log").open("wb"))
        work = f"import stategate, {MODULE} as it; stategate.serve(it.AGENTS)"
        options = {"env": environment(settings), "cwd": folder, "stdout": log, "stderr": log}
        stack.enter_context(tethered([sys.executable, "-c", work], **options))
        server = ServerProcess(folder / "server", MODULE, settings | {"STATEGATE_API_TOKEN": token})
        stack.enter_context(closing(server))
        deadline = time.monotonic() + START_SECONDS
        while not (address := server.address()):
            if time.monotonic() > deadline:
                raise click.ClickException(f"the server did not start:\n{server.log.read_text()}")
            time.sleep(0.05)
        yield stack.enter_context(
            httpx2.Client(
                base_url=f"{address}/api", headers=_bearer(token), timeout=60, trust_env=False
            )
        )


def _bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


def milliseconds(call: Callable[[], object], calls: int, pause: float = 0) -> list[float]:
    times = []
    for _ in range(WARM_UP + calls):
        began = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - began))
        time.sleep(pause)
    return times[WARM_UP:]


def through_the_gate(http: httpx2.Client, call: Json, verdict: str, calls: int) -> list[float]:
    start = {"agent": "wallet", "proposer": "caller"}
    run = http.post("/runs", json=start).raise_for_status().json()

    def propose() -> None:
        body = call | {"key": secrets.token_hex(8)}
        answer = http.post(f"/runs/{run['id']}/calls", json=body, headers=_bearer(run["token"]))
        if (answer.json().get("verdict"), answer.json().get("outcome")) != (verdict, None):
            raise click.ClickException(f"{call} got another answer: {answer.text}")

    return milliseconds(propose, calls, pause=0.02)  # which keeps to a token's rate


def measure(folder: Path, calls: int) -> list[Json]:
    url = f"sqlite:///{folder / 'gateway.db'}"
    with closing(Database(url)) as database:
        database.migrate(wallets.metadata)
        database.write(lambda c: c.execute(wallets.insert(), {"id": "W", "cents": 0}))
        read = partial(database.read, lambda c: get_balance(GetBalance(), Db(c)))
        write = partial(database.write, lambda c: credit(Credit(cents=1), Db(c, writable=True)))
        cases: dict[str, tuple[Json, str, Callable[[], object] | None]] = {
            "read": ({"tool": "get_balance"}, "done", read),
            "denied": ({"tool": "credit", "arguments": {"cents": 101}}, "denied", None),
            "write": ({"tool": "credit", "arguments": {"cents": 1}}, "done", write),
        }
        with served(folder, url) as http:
            rows = [
                _row(
                    name,
                    through_the_gate(http, call, verdict, calls),
                    median(milliseconds(body, calls)) if body else 0,
                )
                for name, (call, verdict, body) in cases.items()
            ]
        if read().cents != 2 * (WARM_UP + calls):
            raise click.ClickException("not every write was committed once")
    return rows


def _row(name: str, times: list[float], bare: float) -> Json:
    figures = {"median": median(times), "p95": quantiles(times, n=20, method="inclusive")[-1]}
    figures |= {"bare_body": bare, "added": median(times) - bare}
    return {"call": name} | {f"{key}_ms": round(each, 1) for key, each in figures.items()}


@click.command(help=__doc__)
@click.option("--calls", type=click.IntRange(2, MOST_CALLS), default=50, help="Of each kind.")
@json_option
def main(calls: int, as_json: bool) -> None:
    with TemporaryDirectory(prefix="stategate-gateway-") as folder:
        rows = measure(Path(folder), calls)
    if as_json:
        print_json(rows)
    else:
        print_table(list(rows[0]), [list(row.values()) for row in rows])


if __name__ == "__main__":
    main()
