"""The triage agent: its instructions and its limits."""

from decimal import Decimal

from activities.triage import tools
from stategate import Agent, Budget
from statemachines.triage import TriageGraph

triage = Agent(
    name="triage",
    graph=TriageGraph,
    tools=tools,
    instructions=(
        "You triage an incident on a log database. Read the ticket, run each diagnostic once, and "
        "name the cause. If the disk is full, check the backup of the oldest partition and ask to "
        "drop it. If that is not safe, hand over."
    ),
    budget=Budget(hops=16, cost=Decimal("1.00")),  # the strikes run out before the hops do
)
