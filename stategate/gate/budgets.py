"""What a run may spend, and what it has spent."""

from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field

from stategate.jsondata import Record

Amount = Annotated[Decimal, Field(ge=0, lt=10**15, allow_inf_nan=False)]


class Budget(Record):
    """A run's limits. At one of them it freezes, with its work kept. `None` sets no limit."""

    hops: int = Field(default=8, ge=1)  # calls and declared loops since a person last spoke
    tokens: int = Field(default=200_000, ge=1)
    cost: Amount | None = None  # paid for the model, in US dollars
    value: Amount | None = None  # the sum of the staged arguments that are marked `Value`


class Spent(Record):
    hops: int = 0
    tokens: int = 0
    cost: Decimal = Decimal(0)
    value: Decimal = Decimal(0)
    strikes: int = 0


Outcome = Literal[
    "committed", "reversed", "incomplete", "completed", "rejected", "expired", "failed", "cancelled"
]
