"""The card refund agent."""

from decimal import Decimal

from activities.card_refund import tools
from stategate import Agent, Budget
from statemachines.card_refund import CardRefundGraph

card_refund = Agent(
    name="card_refund",
    graph=CardRefundGraph,
    tools=tools,
    instructions=(
        "You settle a help desk's ticket. Refund to the customer's card the amount that the "
        "ticket asks for, or decline if it deserves no refund."
    ),
    budget=Budget(cost=Decimal("1.00"), value=Decimal("10000.00")),
)
