"""The seeded runs, and the rows that they fight over."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from sqlalchemy import Column, Connection, Integer, MetaData, Table, Text

from activities.payment import accounts
from activities.refund import customers, orders, tickets
from benchmarks.chaos.agents import AGENTS, POOL, wallets
from benchmarks.chaos.closure import clients, invoices
from stategate.storage import Database

Kind = Literal["refund", "payment", "credit", "closure"]

RUNS_PER_PARTY = 80  # few customers and payers, so that their limits are reached
RUNS_PER_CALLER = 5  # no divisor of the number of kinds, so that callers get each
PAYEES = 3
ORDER_CENTS = 90_000
# Every other payer runs dry. The rest reach their daily limit first.
OPENING_CENTS = (9_000_000, 1_200_000)
REQUESTER = "ada"

# What the second application writes down, and no agent touches.
records = MetaData()
invoices_issued = Table("invoices_issued", records, Column("id", Text), Column("client_id", Text))
freezes = Table(
    "freezes",
    records,
    Column("id", Text),
    Column("holder", Text),  # an account, or a client
    Column("at_start", Integer),  # the account's payments
    Column("at_end", Integer),  # null while it lasts, and a client's lasts for good
)


@dataclass(frozen=True)
class Job:
    """One run. Its id is also that of its ticket, payment, wallet or client."""

    id: str
    kind: Kind
    express: bool
    cents: int
    party: int  # which customer or payer
    other: int  # which of the customer's orders, or which payee
    is_approved: bool  # if it comes to people
    has_caller: bool = False  # who proposes over HTTP, in the model's place
    people: bool = True  # only an express run does without

    @property
    def agent(self) -> str:
        if not self.express:
            return self.kind
        return (
            f"express_{self.kind}"
            if self.people and self.kind != "credit"
            else f"instant_{self.kind}"
        )

    @property
    def amount(self) -> str:
        return f"{self.cents // 100}.{self.cents % 100:02}"

    @property
    def order(self) -> str:
        return f"order-{self.party}-{self.other}"

    @property
    def input(self) -> dict[str, Any]:
        if self.kind == "closure":
            return {"client_id": self.id}
        if self.kind == "refund":
            return {"ticket_id": self.id}
        if self.kind == "credit":
            return {"wallet_id": self.id, "cents": self.cents}
        sides = {"payer_id": f"payer-{self.party}", "payee_id": f"payee-{self.other % PAYEES}"}
        return {"payment_id": self.id, "amount": self.amount, "requested_by": REQUESTER, **sides}

    @property
    def answers(self) -> list[tuple[str, str]]:
        """The signals that its people send, and who sends each."""
        if self.is_approved:
            names = ["dana", "eli"] if self.kind == "payment" else ["dana"]
            return [("approve", name) for name in names]
        # Three approvals that must not be enough for a payment.
        too_few = [REQUESTER, "dana", "dana"] if self.kind == "payment" else []
        return [*(("approve", name) for name in too_few), ("reject", "eli")]


def plan(runs: int, seed: int, express: float) -> list[Job]:
    dice = random.Random(f"runs {seed}")
    kinds: list[Kind] = ["refund", "payment", "refund", "payment", "credit", "closure"]
    parties = 1 + runs // RUNS_PER_PARTY
    jobs = []
    for number in range(runs):
        kind = kinds[number % len(kinds)]
        # Neighbours share a party, so that they race for the last of its money or its limit.
        party = (number * parties // runs + dice.randrange(2)) % parties
        is_express = dice.random() < express
        is_instant = is_express and kind != "closure" and number // len(kinds) % 2 == 1
        jobs.append(
            Job(
                id=f"{kind}-{number}",
                kind=kind,
                express=is_express,
                cents=dice.randint(100, 350_000 if kind == "payment" else 65_000),
                party=party,
                other=dice.randrange(12),
                is_approved=dice.random() < 0.8,
                has_caller=number % RUNS_PER_CALLER == RUNS_PER_CALLER - 1,
                people=not is_instant,
            )
        )
    return jobs


def opening_balances(jobs: list[Job]) -> dict[str, int]:
    payers = {f"payer-{job.party}": OPENING_CENTS[job.party % 2] for job in jobs}
    return payers | {f"payee-{number}": 0 for number in range(PAYEES)}


def seed_tables(url: str, jobs: list[Job]) -> None:
    def insert(connection: Connection) -> None:
        for table, rows in _rows(jobs).items():
            if rows:
                connection.execute(table.insert(), rows)

    database = Database(url)
    database.migrate(records, *dict.fromkeys(agent.tools.metadata for agent in AGENTS))
    database.write(insert)
    database.close()


def _rows(jobs: list[Job]) -> dict[Table, list[dict[str, Any]]]:
    refunds = {job: job.order for job in jobs if job.kind == "refund"}
    owners = {order: f"customer-{job.party}" for job, order in refunds.items()}
    order = {"total_cents": ORDER_CENTS, "placed_on": datetime.now(UTC).date() - timedelta(days=5)}
    account = {"holder": REQUESTER, "verified": True, "disputes": 0}
    credited = [job.id for job in jobs if job.kind == "credit"]
    closed = [job.id for job in jobs if job.kind == "closure"]
    issued = [{"id": f"{id}/{number}", "client_id": id} for id in closed for number in range(3)]
    return {
        customers: [{"id": id, "name": id, "balance_cents": 0} for id in set(owners.values())],
        orders: [{"id": id, "customer_id": owner, **order} for id, owner in owners.items()],
        tickets: [
            {"id": job.id, "order_id": id, "body": f"Amount due: {job.amount}", "status": "open"}
            for job, id in refunds.items()
        ],
        accounts: [
            {"id": id, "balance_cents": cents, **account}
            for id, cents in opening_balances(jobs).items()
        ],
        clients: [{"id": id, "status": "active"} for id in closed],
        invoices: issued,
        invoices_issued: issued,
        wallets: [{"id": id, "balance_cents": 0} for id in (POOL, *credited)],
    }
