"""The advisor agent: its instructions, its memory and its limits."""

from decimal import Decimal

from activities.advisor import tools
from stategate import Agent, Budget, Remember
from stategate.memory import Kind
from statemachines.advisor import AdvisorGraph

advisor = Agent(
    name="advisor",
    graph=AdvisorGraph,
    tools=tools,
    instructions=(
        "You help an investor to review a portfolio. Choose the findings that matter most for "
        "their goal, and recommend each one's subject and action, with at most its amount. "
        "Give each reason in one plain sentence, with no digits."
    ),
    # Only facts are shown to the model: past answers hold the names from the file.
    memory=Remember(kinds=[Kind.ENTITY], inputs=["goal", "risk"]),
    budget=Budget(cost=Decimal("1.00")),
)
