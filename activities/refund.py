"""The refund agent's tables, tool bodies and invariant."""

from collections.abc import Sequence
from decimal import Decimal

from sqlalchemy import Column, Date, Integer, MetaData, Table, Text, func, select

from stategate import Change, Db, Toolbox
from statemachines.refund import (
    REFUND_DAYS,
    REVIEW_LINE,
    CheckPolicyLimits,
    FetchTicketDetails,
    Order,
    Policy,
    QueryLedger,
    Refund,
    Ticket,
)

metadata = MetaData()
customers = Table(
    "customers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("balance_cents", Integer, nullable=False),
)
orders = Table(
    "orders",
    metadata,
    Column("id", Text, primary_key=True),
    Column("customer_id", Text, nullable=False),
    Column("total_cents", Integer, nullable=False),
    Column("placed_on", Date, nullable=False),
)
tickets = Table(
    "tickets",
    metadata,
    Column("id", Text, primary_key=True),
    Column("order_id", Text, nullable=False),
    Column("body", Text, nullable=False),
    Column("status", Text, nullable=False),
)
refunds = Table(
    "refunds",
    metadata,
    Column("id", Text, primary_key=True),
    Column("ticket_id", Text, nullable=False),
    Column("order_id", Text, nullable=False, index=True),
    Column("amount_cents", Integer, nullable=False),
)
ledger_entries = Table(
    "ledger_entries",
    metadata,
    Column("id", Text, primary_key=True),
    Column("refund_id", Text, nullable=False, index=True),
    Column("account", Text, nullable=False),
    Column("amount_cents", Integer, nullable=False),
)

tools = Toolbox(metadata)


@tools.body
def fetch_ticket_details(call: FetchTicketDetails, db: Db) -> Ticket:
    ticket = db.get(tickets, id=call.ticket_id)
    return Ticket(order_id=ticket.order_id, status=ticket.status, body=ticket.body or "")


@tools.body
def query_ledger(call: QueryLedger, db: Db) -> Order:
    order = db.get(orders, id=call.order_id)
    paid = db.scalar(select(func.sum(refunds.c.amount_cents)).filter_by(order_id=order.id)) or 0
    return Order(
        customer_name=db.scalar(select(customers.c.name).filter_by(id=order.customer_id)) or "",
        customer_id=order.customer_id,
        placed_on=order.placed_on,
        total=Decimal(order.total_cents) / 100,
        left=Decimal(order.total_cents - paid) / 100,
    )


@tools.body(local=True)
def check_policy_limits(call: CheckPolicyLimits) -> Policy:
    return Policy(largest_without_review=REVIEW_LINE, refund_days=REFUND_DAYS)


@tools.body
def refund(call: Refund, db: Db) -> None:
    cents, refund_id = int(call.amount * 100), db.new_id()
    db.insert(
        refunds, id=refund_id, ticket_id=call.ticket_id, order_id=call.order_id, amount_cents=cents
    )
    db.add(customers, call.customer_id, balance_cents=cents)
    db.set(tickets, call.ticket_id, status="closed")
    for account, amount in (("refunds", -cents), (f"customer:{call.customer_id}", cents)):
        db.insert(
            ledger_entries,
            id=db.new_id(),
            refund_id=refund_id,
            account=account,
            amount_cents=amount,
        )


@tools.invariant
def ledger_balances(db: Db, changes: Sequence[Change]) -> bool:
    """Each refund's ledger entries sum to zero."""
    total = select(func.sum(ledger_entries.c.amount_cents))
    new_ids = (change.key["id"] for change in changes if change.table == refunds.name)
    return all(db.scalar(total.where(ledger_entries.c.refund_id == each)) == 0 for each in new_ids)
