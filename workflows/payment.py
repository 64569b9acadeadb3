"""The payment agents: one that may wait for two approvers, and one that never waits."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

from activities.payment import tools
from stategate import Agent, Budget
from statemachines.payment import PaymentGraph

payment = Agent(
    name="payment",
    graph=PaymentGraph,
    tools=tools,
    instructions=(
        "You make the requested payment. Validate the identity first. Then update the payer's "
        "balance by minus the amount and the payee's by the amount, and charge the provider."
    ),
    strikes=1,
    budget=Budget(cost=Decimal("1.00"), value=Decimal("20000.00")),
)

instant_payment = replace(
    payment, name="instant_payment", people=False, express=True, deadline=timedelta(seconds=60)
)
