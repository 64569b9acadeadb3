"""The refund agent: its instructions and its limits."""

from decimal import Decimal

from activities.refund import tools
from stategate import Agent, Budget
from statemachines.refund import RefundGraph

refund = Agent(
    name="refund",
    graph=RefundGraph,
    tools=tools,
    instructions=(
        "You handle a refund ticket. Read the ticket, the ledger and the policy, each once. "
        "Then refund the amount in the ticket's body, or decline."
    ),
    budget=Budget(cost=Decimal("1.00"), value=Decimal("10000.00")),
)
