"""A payout agent whose one rule, "only from an active account", a test can place anywhere."""

from typing import Annotated

from sqlalchemy import Column, Integer, MetaData, Table, Text

from stategate import (
    Agent,
    Approval,
    Commit,
    Db,
    Effect,
    Fact,
    Fetched,
    Graph,
    Read,
    State,
    Toolbox,
    Write,
)
from stategate.testing.scripted import call, in_order

metadata = MetaData()
accounts = Table(
    "accounts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("status", Text, nullable=False),
    Column("cents", Integer, nullable=False),
)


class Account(Fact):
    status: str
    cents: int


class GetAccount(Read[Account]):
    account_id: str


class Pay(Write):
    account_id: str
    cents: int


class Wire(Effect):
    account_id: str
    cents: int


def is_active(account: Account) -> bool:
    return account.status == "active"


def is_active_now(account: Annotated[Account, Fetched(GetAccount)]) -> bool:
    return account.status == "active"


def payout_graph(tool=Pay, *, asks=Approval, guard=is_active, early=()):
    """`early` guards a step before the call. With `asks=None` the run never waits."""

    class Payout(Graph):
        OPEN = State(initial=True)
        READ = State()
        READY = State()
        PAID = Commit(final=True)

        read = OPEN.to(READ, call=GetAccount)
        clear = READ.to(READY, when=early)
        if asks:
            ASKING = asks()
            DROPPED = State(final=True)
            pay = READY.to(ASKING, call=tool, when=guard)
            approve = ASKING.to(PAID)
            reject = ASKING.to(DROPPED)
            expire = ASKING.to(DROPPED)
        else:
            pay = READY.to(PAID, call=tool, when=guard)

    return Payout


def get_account(call: GetAccount, db: Db) -> Account:
    row = db.get(accounts, id=call.account_id)
    return Account(status=row.status, cents=row.cents)


def pay(call: Pay, db: Db) -> None:
    db.add(accounts, call.account_id, cents=-call.cents)


def payout_agent(graph=None, *bodies, read=get_account, write=pay, wired=None, **options):
    tools = Toolbox(metadata)
    for body in (read, write, *bodies):
        tools.body(body)

    @tools.body
    def wire(call: Wire) -> None:
        wired.append(call.cents)

    return Agent(
        name="payout", graph=graph or payout_graph(), instructions="", tools=tools, **options
    )


def paying(tool="pay", cents=90_000):
    return in_order(call("get_account", account_id="A"), call(tool, account_id="A", cents=cents))


def open_account(bench, cents=100_000):
    bench.insert(accounts, {"id": "A", "status": "active", "cents": cents})


def freeze(bench):
    bench.execute(accounts.update().values(status="frozen"))


def balance(bench):
    return bench.rows(accounts)[0].cents
