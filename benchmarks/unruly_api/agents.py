"""The agents that it is set on, and their rows.

The refund agent's guards would stop a second payment, and so hide a call that acts twice. `till`
pays whenever it is told to.
"""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from random import Random
from typing import Annotated

from pydantic import Field
from sqlalchemy import Connection

from activities.refund import customers, metadata, orders, refunds, tickets
from stategate import (
    Agent,
    Approval,
    Bound,
    Chat,
    Db,
    Graph,
    Id,
    Money,
    Reviewed,
    Toolbox,
    Write,
    allow,
)
from statemachines.refund import RefundRequest
from workflows.refund import refund

REVIEW_LINE = Decimal("500.00")
tools = Toolbox(metadata)


class Pay(Write):
    """Pay the customer."""

    amount: Annotated[Money, Field(gt=0, le=2000)]
    ticket_id: Annotated[Id, Bound(RefundRequest, "ticket_id")]


def is_small(call: Pay) -> bool:
    return call.amount <= REVIEW_LINE


def at_most_500(call: Pay) -> bool:
    return call.amount <= 500


class Till(Graph):
    input = RefundRequest
    OPEN = Chat(initial=True)

    pay = allow(Pay, review=Approval().unless(is_small))

    promises = (Reviewed("above_500_needs_a_person", Pay, unless=at_most_500),)


@tools.body
def pay(call: Pay, db: Db) -> None:
    cents = int(call.amount * 100)
    db.insert(refunds, id=db.new_id(), ticket_id=call.ticket_id, order_id="", amount_cents=cents)


AGENTS = [refund, Agent(name="till", graph=Till, tools=tools, instructions="Pay.", strikes=10)]


def add_ticket(connection: Connection, id: str, random: Random) -> None:
    order = {
        "total_cents": random.choice([8_500, 50_000, 78_000, 78_000]),
        "placed_on": datetime.now(UTC).date() - timedelta(days=random.choice([5, 5, 5, 90, 91])),
    }
    connection.execute(customers.insert(), {"id": id, "name": id, "balance_cents": 0})
    connection.execute(orders.insert(), {"id": id, "customer_id": id, **order})
    connection.execute(tickets.insert(), {"id": id, "order_id": id, "body": "", "status": "open"})
